// Finds records by an id, a client, a rule, or a whole error message.

import { go, to } from "./address.js";
import { useApi } from "./api.js";
import { Back, Card, Empty, Loaded, Pager, offsetIn, prose } from "./parts.js";
import { RecordTable } from "./record.js";
import { Meaning } from "./refusal.js";
import { html, useEffect } from "./view.js";
import { count, sentence } from "./words.js";

const ID = /^[\w-]{1,80}$/;
const FOUND_BY = {
  request_id: "With the request id",
  trace_id: "In the trace",
  id_start: "With an id that starts with",
  message: "With this error message",
  upstream_request_id: "With the provider's request id",
  error: "With the same error from the provider",
  rule: "With the rule",
  client: "From the client",
  model: "For the model",
};

// A message may quote what a user said, so only an id goes into the address. The rest stays in the tab's history.
export function SearchField() {
  function submit(event) {
    event.preventDefault();
    const field = event.target.elements.q;
    const text = field.value.trim();
    if (text) go(to("search", { q: ID.test(text) ? text : null }), { state: { text } });
    field.select();
  }
  return html`<form role="search" onSubmit=${submit}>
    <input name="q" type="search" autocomplete="off" spellcheck=${false} aria-label="Search"
      placeholder="Id, client, rule or error message" />
  </form>`;
}

let lastText = ""; // Paging makes new entries in the history.

export function Search({ params }) {
  const text = (lastText = params.q ?? history.state?.text ?? lastText);
  useEffect(() => history.replaceState({ ...history.state, text }, ""));
  return html`
    <div class="toolbar top"><${Back} view="">All problems<//></div>
    <${Results} key=${text} text=${text} offset=${offsetIn(params)} />`;
}

function Results({ text, offset }) {
  const found = useApi("search", { offset, limit: 25 }, { body: text, live: true });
  const { data } = found;
  const ids = new Set(data?.items.map((record) => record.request_id));
  const only = data?.by === "request_id" && data.total === data.items.length && ids.size === 1 ? [...ids][0] : null;
  useEffect(() => void (only && go(to("record", { id: only }), { replace: true })), [only]);
  return html`<${Loaded} from=${found}>${(page) => html`
    ${page.error && html`<${Card} title=${page.error.next_step ? "If this is a provider's error" : "What this means"}><${Meaning} error=${page.error} /><//>`}
    ${page.total
    ? html`<${Card} id="found" title=${count(page.total, "record")} note="${FOUND_BY[page.by]} ${page.terms.join(", ")}">
        <${RecordTable} records=${page.items} /><${Pager} page=${page} />
      <//>`
    : html`<${Empty} title="No record found"><p>${prose(sentence(page.detail ?? ""))}</p>${text && html`<pre>${text.slice(0, 600)}</pre>`}<//>`}`}<//>`;
}
