// A provider's refusal: what its error means, and what rescue did about it. The words come from the server.

import { prose } from "./parts.js";
import { html } from "./view.js";

const Note = ({ label, text }) => html`<p><strong>${label}:</strong> ${prose(text)}</p>`;

export const Meaning = ({ error: { meaning, rules, next_step: nextStep } }) => html`<div class="callout notes" id="meaning" data-tone="call">
  ${meaning && html`<p>${prose(meaning)}</p>`}
  ${rules.map(({ id, explanation, remedy, incurable }) => html`
    <p><strong class="rule">${id}</strong> ${incurable && html`<span class="badge" data-tone="reject">no edit can help</span> `}${prose(explanation)}</p>
    ${remedy && html`<${Note} label="Change in the client" text=${remedy} />`}`)}
  ${nextStep && html`<${Note} label="Next step" text=${nextStep} />`}
</div>`;

export const Account = ({ account: { notes, tries } }) => html`
  ${notes.length > 0 && html`<div class="callout notes" id="account" data-tone="call">${notes.map((note) => html`<${Note} ...${note} />`)}</div>`}
  ${tries.length > 0 && html`<h2>Tries</h2><ol class="tries">${tries.map((one) => html`<li>${prose(one)}</li>`)}</ol>`}`;
