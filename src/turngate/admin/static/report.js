// What `turngate report` prints: whether enforcing would break anything that works today.

import { scope } from "./address.js";
import { useApi } from "./api.js";
import { Card, Copy, Empty, FilterLink, Loaded, Pager, ScopeBar, Share, Table, Tiles, numeric, pageOf, prose } from "./parts.js";
import { html } from "./view.js";
import { count, named, number, percent, sentence } from "./words.js";

const READINESS = {
  ready: "ready",
  after_rules: "ready after [rules]",
  not_ready: "not ready",
  too_few: "too few requests",
  enforced: "enforced",
};
const SHARE = { title: "Share", numeric: true, cell: ({ share }) => html`<${Share} value=${share} />` };
const CLIENT_COLUMNS = [
  { title: "Client", cell: (row) => html`<${FilterLink} name="client" value=${row.client} /><small>${row.versions.filter(Boolean).join(", ")}</small>` },
  numeric("Requests", "requests"),
  numeric("Broken", "broken"),
  SHARE,
  {
    title: "For enforce",
    wide: true,
    cell: (row) => html`<span class="badge" data-tone=${row.readiness}>${READINESS[row.readiness] ?? row.readiness}</span>
      <small>${prose(sentence(row.advice))}</small>`,
  },
];
const RULE_COLUMNS = [
  { title: "Rule", cell: ({ rule }) => html`<span class="rule"><${FilterLink} name="rule" value=${rule} /></span>` },
  numeric("Flagged", "flagged"),
  numeric("Provider refused", "provider_refused"),
  numeric("Provider accepted", "provider_accepted"),
  numeric("No telling answer", "no_answer"),
  numeric("Not sent as it was", "not_sent"),
];
const REPLY_COLUMNS = [
  { title: "Model", cell: ({ model }) => html`<${FilterLink} name="model" value=${model} />` },
  numeric("Requests", "requests"),
  numeric("Bad replies", "bad_replies"),
  SHARE,
  { title: "Rules", wide: true, cell: ({ rules }) => rules.map((one) => html`<div><code>${one.rule}</code> ${number(one.count)}</div>`) },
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
        <${Advice} advice=${data.advice} />
        ${list("clients", "client", "Clients", null, CLIENT_COLUMNS, data.clients)}
        ${list("rules", "rule", "Rules", "What the provider made of the requests that each one flagged.", RULE_COLUMNS, data.rules)}
        ${list("models", "model", "Bad replies", null, REPLY_COLUMNS, data.bad_replies)}`
      : html`<${Empty} title="No requests in this range" />`}<//>`;
}

const tiles = (data) => [
  ["Requests", number(data.requests), count(data.clients.length, "client")],
  ["Broken", percent(data.share), count(data.broken, "request"), data.broken ? "reject" : null],
  ["Conversations repaired", number(data.repaired.conversations), count(data.repaired.requests, "request")],
  [
    "Conversations rescued",
    number(data.rescued.conversations),
    data.rescue_would_mend ? `rescue would mend ${count(data.rescue_would_mend, "refusal")}` : count(data.rescued.requests, "request"),
  ],
];

function Advice({ advice: { ready, after_rules: afterRules, toml } }) {
  const names = (clients) => html`<strong>${clients.map(named).join(", ")}</strong>`;
  return html`<${Card} id="advice" title="What to do">
    ${ready.length > 0 && html`<p>Ready for <code>enforce</code>: ${names(ready)}.</p>`}
    ${toml && html`
      <p>The provider accepts what these rules refuse, so let them only warn.
        ${afterRules.length > 0 && html`${" "}Then also ready: ${names(afterRules)}.`}</p>
      <div class="snippet"><pre tabindex="0">${toml.trimEnd()}</pre><${Copy} text=${toml} /></div>`}
    ${!ready.length && !toml && html`<p class="dim">No client can move to <code>enforce</code> on this evidence. The table says why.</p>`}
  <//>`;
}
