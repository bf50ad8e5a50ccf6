// What `turngate report` prints: whether enforcing would break anything that works today.

import { scope } from "./address.js";
import { useApi } from "./api.js";
import { Card, Copy, Empty, FilterLink, Loaded, Pager, SHARE_COLUMN, ScopeBar, Table, Tiles, numeric, pageOf, prose } from "./parts.js";
import { html } from "./view.js";
import { count, named, number, percent, sentence } from "./words.js";

const READINESS = {
  ready: "ready",
  after_rules: "ready with the settings above",
  not_ready: "not ready",
  too_few: "no evidence yet",
  enforced: "enforced",
};
const CLIENT_COLUMNS = [
  { title: "Client", cell: (row) => html`<${FilterLink} name="client" value=${row.client} /><small>${row.versions.filter(Boolean).join(", ")}</small>` },
  numeric("Requests", "requests"),
  numeric("Broken", "broken"),
  SHARE_COLUMN,
  {
    title: "Ready for enforce?",
    wide: true,
    cell: (row) => html`<span class="badge" data-tone=${row.readiness}>${READINESS[row.readiness] ?? row.readiness}</span>
      <small>${prose(sentence(row.advice))}</small>`,
  },
];
const RULES_NOTE = "How the provider answered the requests that each rule flagged. " +
  "“No answer” includes statuses such as 401 and 429. “Not sent” means that turngate rejected or repaired the request.";
const RULE_COLUMNS = [
  { title: "Rule", cell: ({ rule }) => html`<span class="rule"><${FilterLink} name="rule" value=${rule} /></span>` },
  numeric("Flagged", "flagged"),
  numeric("Provider refused", "provider_refused"),
  numeric("Provider accepted", "provider_accepted"),
  numeric("No answer", "no_answer"),
  numeric("Not sent", "not_sent"),
];
const REPLY_COLUMNS = [
  { title: "Model", cell: ({ model }) => html`<${FilterLink} name="model" value=${model} />` },
  numeric("Requests", "requests"),
  numeric("Bad replies", "bad_replies"),
  SHARE_COLUMN,
  { title: "Rules", wide: true, cell: ({ rules }) => rules.map((one) => html`<div><code>${one.rule}</code> (${number(one.count)})</div>`) },
];

export function Report({ params }) {
  const report = useApi("report", scope(params), { live: true });
  function list(name, field, title, note, columns, rows) {
    const page = pageOf(rows, params, name, 20);
    return rows.length > 0 && html`<${Card} key=${name} id=${name} title=${title} note=${note}>
      <${Table} columns=${columns} rows=${page.items} rowKey=${(row) => row[field]} /><${Pager} page=${page} name=${name} />
    <//>`;
  }
  return html`
    <${ScopeBar} title="Report" params=${params} />
    <${Loaded} from=${report}>${(data) => data.clients.length
      ? html`
        <${Tiles} tiles=${tiles(data)} />
        ${data.unmeasured > 0 && html`<p class="dim">
          Shares leave out ${count(data.unmeasured, "request")} from before clean requests were counted.
        </p>`}
        <${Advice} advice=${data.advice} clients=${data.clients} />
        ${list("clients", "client", "Clients", null, CLIENT_COLUMNS, data.clients)}
        ${list("rules", "rule", "Rules", RULES_NOTE, RULE_COLUMNS, data.rules)}
        ${list("models", "model", "Bad replies", null, REPLY_COLUMNS, data.bad_replies)}`
      : html`<${Empty} title="No requests in this range"><p>
          The report shows how often each client sends a broken request, and whether it is ready for <code>enforce</code> mode.
        </p><//>`}<//>`;
}

const tiles = (data) => [
  ["Requests", number(data.requests), count(data.clients.length, "client")],
  ["Broken", percent(data.share), count(data.broken, "request"), data.broken ? "reject" : null],
  ["Conversations repaired", number(data.repaired.conversations), count(data.repaired.requests, "request")],
  [
    "Conversations rescued",
    number(data.rescued.conversations),
    data.rescue_would_mend ? `rescue mode would fix ${count(data.rescue_would_mend, "more request")}` : count(data.rescued.requests, "request"),
  ],
];

function Advice({ advice: { ready, after_rules: afterRules, toml }, clients }) {
  const names = (some) => html`<strong>${some.map(named).join(", ")}</strong>`;
  const unsure = clients.filter(({ readiness, relax }) => readiness === "not_ready" && relax.length).map(({ client }) => client);
  const isEnforced = clients.every(({ readiness }) => readiness === "enforced");
  return html`<${Card} id="advice" title="What to do">
    ${ready.length > 0 && html`<p>Ready for <code>enforce</code>: ${names(ready)}.</p>`}
    ${toml && html`
      <p>The provider accepts the requests that these rules would reject. To make them warnings for these clients alone, add this to your config file.
        ${afterRules.length > 0 && html`${" "}Then these are ready for <code>enforce</code>: ${names(afterRules)}.`}
        ${unsure.length > 0 && html`${" "}Keep these in <code>observe</code> for now: ${names(unsure)}.`}</p>
      <div class="snippet"><pre tabindex="0">${toml.trimEnd()}</pre><${Copy} text=${toml} /></div>
      <p class="dim">A client uses only the first <code>[clients]</code> entry that matches it. If it has one, add its rules there.</p>`}
    ${!ready.length && !toml && (isEnforced
      ? html`<p>Nothing: <code>enforce</code> is on already.</p>`
      : html`<p class="dim">No client is ready to switch to <code>enforce</code>. The table below says why.</p>`)}
  <//>`;
}
