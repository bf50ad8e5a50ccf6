// Gives the proxy's verdict on a pasted request as it is typed, helps to compose one, and previews its repair.

import { changed, go } from "./address.js";
import { api, useApi } from "./api.js";
import { useDraft } from "./draft.js";
import { TextField } from "./editor.js";
import { Card, Copy, Loaded, Select, prose } from "./parts.js";
import { Meaning } from "./refusal.js";
import { Edits, Findings, Timeline } from "./timeline.js";
import { html, useLayoutEffect, useRef, useState } from "./view.js";
import { apiTitle, count } from "./words.js";

const ADDITIONS = { user: "User message", assistant: "Assistant message", call: "Tool call", result: "Tool result" };
const TYPING_MS = 200;

export function Playground({ params, status, down }) {
  const samples = useApi("samples");
  return html`
    <div class="toolbar top"><h1>Playground</h1><span class="dim roomy">Paste a request, a curl command or a saved conversation. Nothing is forwarded, logged or stored.</span></div>
    <${Loaded} from=${samples}>${(data) => html`<${Editor} params=${params} status=${status} samples=${data} down=${down} />`}<//>`;
}

const Button = ({ onClick, title, children }) =>
  html`<button type="button" title=${title} aria-disabled=${!onClick} onClick=${onClick || null}>${children}</button>`;

function Editor({ params, status, samples, down }) {
  const draft = useDraft();
  const [composing, setComposing] = useState({});
  const editor = useRef();
  const chosenApi = params.api ?? null;
  const text = draft.text ?? (samples[chosenApi] ?? samples[status.apis[0].name])[draft.sample];
  const isEmpty = !text.trim();
  const chosen = (name) => [name, params[name] ?? draft.route?.[name]];
  const { upstream = status.upstreams[0].name, mode, client } = params;
  const asked = { upstream, mode, client, ...Object.fromEntries(["api", "profile", "model"].map(chosen)) };
  // Settings that were reloaded, or a proxy that is back, may give another verdict.
  const check = useApi("check", { ...asked, envelope: true }, { body: JSON.stringify({ request: text, error: draft.error }), delay: draft.typed ? TYPING_MS : 0, again: [status.revision, !down] });
  const verdict = !check.loading && !check.error && !down && check.data;
  useLayoutEffect(() => void (composing.done && (editor.current.scrollTop = editor.current.scrollHeight)), [composing]);

  async function add(what) {
    setComposing({ busy: true });
    try {
      const composed = await api("compose", { api: verdict.api, add: what }, { method: "POST", body: text });
      if (editor.current?.value === text) draft.edit(composed);
      setComposing({ done: true });
    } catch (error) {
      setComposing({ error, text });
    }
  }

  // The button that was pressed goes away, so the focus moves to the text.
  function use(body, error) {
    draft.edit({ text: body, error, route: verdict.source?.route ?? draft.route });
    editor.current.focus();
  }

  const canAdd = (what) => verdict?.editable && !composing.busy && (what !== "result" || verdict.open_calls.length > 0);
  return html`
    <${Options} params=${params} status=${status} upstream=${upstream} />
    <div class="split">
      <${Card}>
        <div class="toolbar tight">
          <${Button} onClick=${() => draft.replace({ sample: "blank" })}>New<//>
          <${Button} onClick=${() => draft.replace({ sample: "broken" })}>Broken sample<//>
          <span class="grow" />
          <${Button} onClick=${draft.canUndo && draft.undo}>Undo<//>
          <${Copy} text=${text} />
        </div>
        <${TextField} draft=${draft} text=${text} field=${editor} />
        <div class="toolbar tight">
          <span class="dim">Add</span>
          ${Object.entries(ADDITIONS).map(([what, label]) => html`<${Button} onClick=${canAdd(what) && (() => add(what))}
            title=${what === "result" && verdict && !verdict.open_calls.length ? "There is no open call to answer." : null}>${label}<//>`)}
        </div>
        <textarea id="error" rows="2" aria-label="The provider's error" placeholder="The provider's error, if it refused this request"
          spellcheck=${false} autocomplete="off" value=${draft.error} onInput=${(event) => draft.edit({ error: event.target.value }, { typed: Date.now() })} />
        ${composing.error && composing.text === text && html`<p class="failure" role="alert">${composing.error.message}</p>`}
        ${!draft.isKept && html`<p class="dim">The browser cannot store this text, so a reload would lose it.</p>`}
      <//>
      <div aria-live="polite">${isEmpty
        ? html`<${Card} id="verdict"><p class="dim">Paste a request, a curl command or a saved conversation, or press New.</p>
          ${verdict?.error && html`<${Meaning} error=${verdict.error} />`}<//>`
        : html`<${Loaded} from=${down ? { error: down } : check}>${(data) => html`
          <${Verdict} verdict=${data} status=${status} use=${verdict && use} error=${draft.error} />`}<//>`}
      </div>
    </div>`;
}

function Options({ params, status, upstream }) {
  const set = (name) => (value) => go(changed({ [name]: value || null }), { replace: true });
  const same = (names) => names.map((name) => [name, name]);
  const select = (label, name, options, value = params[name] ?? "") =>
    html`<${Select} label=${label} options=${options} value=${value} onChange=${set(name)} />`;
  const field = (label, name, placeholder) => html`<label>${label}<input value=${params[name] ?? ""} placeholder=${placeholder} size="15"
    spellcheck=${false} onInput=${(event) => set(name)(event.target.value)} /></label>`;
  // On a phone they start folded, so that the verdict is on the first screen.
  const [isOpen] = useState(() => !matchMedia("(max-width: 960px)").matches);
  const inUse = ["upstream", "api", "mode", "profile", "model", "client"].map((name) => params[name]).filter(Boolean);
  return html`<details id="options" open=${isOpen}><summary>Options${inUse.length > 0 && `: ${inUse.join(", ")}`}</summary><div class="toolbar top options">
    ${status.upstreams.length > 1 && select("Upstream", "upstream", same(status.upstreams.map(({ name }) => name)), upstream)}
    ${select("API", "api", [["", "Detect"], ...status.apis.map(({ name, title }) => [name, title])])}
    ${select("Mode", "mode", [["", "As configured"], ...same(status.modes)])}
    ${select("Profile", "profile", [["", "As configured"], ...same(status.profiles)])}
    ${field("Model", "model", "as in the request")}
    ${status.upstreams.some(({ clients }) => clients.length) && field("Client", "client", "any")}
  </div></details>`;
}

function headline({ event, unread, is_read: isRead, not_json: notJson, sent, error }) {
  if (error) return ["content", "too_large", "policy"].includes(error.kind) ? ["The provider refused this", "reject"] : ["The provider answered with an error", "warn"];
  if (!isRead) return ["Not checked", "warn"];
  if (event === "rejected") return ["Would be rejected", "reject"];
  if (event === "would_reject") return ["Broken, but observe mode would forward it", "reject"];
  if (event === "repaired") return ["Would be repaired and forwarded", "repaired"];
  if (notJson) return ["Valid as Python, but not as JSON", "warn"];
  if (unread) return ["Not fully checked", "warn"];
  if (event === "warned") return ["Would be forwarded, with warnings", "warn"];
  return [sent ? "Would be forwarded, with changes" : "Would be forwarded", "live"];
}

function Verdict({ verdict, status, use, error }) {
  const { repair, sent, event } = verdict;
  const [title, tone] = headline(verdict);
  const terms = [apiTitle(status, verdict.api), verdict.model ? `model ${verdict.model}` : "no model", `${verdict.profile} profile`, `${verdict.mode} mode`, verdict.history !== "direct" && `${verdict.history} history`];
  const isBroken = verdict.is_read && ["rejected", "would_reject"].includes(event);
  return html`
    <${Card} id="verdict">
      <div><h2 class="headline" data-tone=${tone}>${title}</h2>${verdict.is_read && html`<small>${terms.filter(Boolean).join(" · ")}</small>`}</div>
      ${verdict.error && html`<${Meaning} error=${verdict.error} />`}
      ${verdict.unread && html`<p>${prose(verdict.unread)}</p>`}
      ${verdict.not_json && html`<p>A provider would refuse this very text: ${verdict.not_json}</p>`}
      ${verdict.source && html`<div class="toolbar">
        <p class="grow">${verdict.source.note}</p><${Button} onClick=${use && (() => use(verdict.source.text, error))}>Edit it as JSON<//>
      </div>`}
      <${Findings} outline=${verdict} explanations=${verdict.explanations} status=${status} />
    <//>
    ${repair && html`<${Card} id="repair">
      <div class="toolbar">
        <h2>${verdict.error || repair.edits.some(({ lossy }) => lossy) ? "Rescue" : "Repair"} makes ${count(repair.edits.length, "edit")}</h2>
        <span class="grow" /><${Button} onClick=${use && (() => use(repair.text, ""))}>Use the repaired request<//>
      </div>
      <${Edits} edits=${repair.edits} />
      <${Changes} lines=${repair.changes} />
      ${repair.shape.length > 0 && html`<h2>After the edits</h2>`}
      <${Timeline} outline=${{ ...repair, api: verdict.api, edits: [] }} status=${status} />
    <//>`}
    ${isBroken && !repair && html`<${Card} id="repair"><p class="dim">Repair cannot fix this.</p><//>`}
    ${sent && html`<${Card} id="sent" title="What the upstream would get"><${Changes} lines=${sent.changes} /><//>`}`;
}

const Changes = ({ lines }) => html`<pre class="changes" tabindex="0" aria-label="Changed lines">${lines.map(({ sign, text }) => {
  if (sign === "gap") return html`<span class="dim">⋯ ${text}</span>`;
  return sign === "+" ? html`<ins>+ ${text}</ins>` : sign === "-" ? html`<del>- ${text}</del>` : html`<span>${"  "}${text}</span>`;
})}</pre>`;
