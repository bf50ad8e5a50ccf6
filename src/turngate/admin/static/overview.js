// The first screen: which client is broken, by what, since when, and in what share of its requests.

import { FILTERS, changed, filtered, go, scope, to } from "./address.js";
import { useApi } from "./api.js";
import { Chart } from "./chart.js";
import { Badge, Card, Empty, FilterLink, Loaded, Pager, SHARE_COLUMN, ScopeBar, Select, Table, When, numeric, offsetIn, pageOf } from "./parts.js";
import { html } from "./view.js";
import { causeName, causeShape, count, number, percent } from "./words.js";

const LIVE = { live: true };
const CLIENT_COLUMNS = [
  { title: "Client", cell: ({ client }) => html`<${FilterLink} name="client" value=${client} />` },
  numeric("Requests", "requests"),
  numeric("Broken", "broken"),
  SHARE_COLUMN,
  { title: "Broken since", numeric: true, cell: ({ first }) => (first ? html`<${When} time=${first} />` : "–") },
];
const CAUSE_COLUMNS = [
  {
    title: "Cause",
    cell: (cause) => html`<a class="rule" href=${to("cause", { id: cause.id })}>${causeName(cause)}</a>
      ${" "}${cause.record && html`<${Badge} event=${cause.record.event} />`}
      <small>${[cause.tool, causeShape(cause) || cause.place].filter(Boolean).join(" · ")}</small>`,
  },
  {
    title: "Client",
    cell: (cause) => html`<${FilterLink} name="client" value=${cause.client} />
      ${cause.first_version && html`<small>since ${cause.first_version}</small>`}`,
  },
  { ...numeric("Conversations", "conversations"), sort: "conversations" },
  {
    title: "Requests",
    numeric: true,
    sort: "count",
    cell: (cause) => html`${number(cause.count)}${cause.in_range < cause.count && html`<small>${number(cause.in_range)} in range</small>`}`,
  },
  { title: "First seen", sort: "first", cell: ({ first }) => html`<${When} time=${first} dated />` },
  { title: "Last seen", sort: "last", cell: ({ last }) => html`<${When} time=${last} />` },
];
const SORTS = CAUSE_COLUMNS.filter(({ sort }) => sort).map(({ sort, title }) => [sort, title]);

export function Overview({ params, status }) {
  const where = scope(params);
  const sort = params.sort ?? "conversations";
  const causes = useApi("causes", { ...where, sort, offset: offsetIn(params), limit: 20 }, LIVE);
  const report = useApi("report", where, LIVE);
  const timeline = useApi("timeline", where, LIVE);
  const hasFailed = causes.error && !causes.data; // Then the other cards are hidden, and the error shows only once.
  const isQuiet = hasFailed || causes.data?.total === 0;
  const isUnused = isQuiet && report.data?.requests === 0;
  return html`
    <${ScopeBar} title="Problems" params=${params} />
    ${!isUnused && !hasFailed && html`<div class="halves glance">
      <${Card} id="clients" title="Clients" note=${report.data && totals(report.data, params)}>
        <${Loaded} from=${report}>${({ clients }) => {
          const page = pageOf(clients, params, "clients", 5);
          return html`<${Table} columns=${CLIENT_COLUMNS} rows=${page.items} rowKey=${(row) => row.client} />
            <${Pager} page=${page} name="clients" />`;
        }}<//>
      <//>
      <${Card} id="over-time" title="Problems over time">
        <${Loaded} from=${timeline}>${(data) => html`<${Chart} timeline=${data} />`}<//>
      <//>
    </div>`}
    <${Loaded} from=${causes}>${(page) => page.total
      ? html`<${Card} id="causes">
          <div class="toolbar">
            <h2>${count(page.total, "cause")}</h2>
            <span class="dim">A cause is one bug in one client. These occurred in this range, and their totals are for all time.</span>
            <span class="grow" />
            <${Select} label="Sort by" options=${SORTS} value=${sort} onChange=${(order) => go(changed({ sort: order, offset: null }))} />
          </div>
          <${Table} columns=${CAUSE_COLUMNS} rows=${page.items} rowKey=${(row) => row.id} sort=${sort} />
          <${Pager} page=${page} />
        <//>`
      : html`<${Quiet} params=${params} status=${status} isUnused=${isUnused} />`}<//>
    ${!isQuiet && html`<div class="columns">
      ${["event", "rule", "model", "upstream"].map((field) => html`<${Top} key=${field} field=${field} params=${params} />`)}
    </div>`}`;
}

const totals = ({ requests, broken, share }, { rule, event }) =>
  `${number(broken)} of ${count(requests, "request")} broken${rule || event ? " in this way" : ""}${share == null ? "" : ` (${percent(share)})`}`;

function Top({ field, params }) {
  const name = `${field}s`;
  const top = useApi(`top/${field}`, { ...scope(params), offset: offsetIn(params, name), limit: 5 }, LIVE);
  return html`<${Card} id=${name} title="By ${field}"><${Loaded} from=${top}>${(page) => html`
    <ol class="ranking">${page.items.map((item) => html`<li key=${item.name}>
      <a href=${filtered({ [field]: item.name })} title=${item.name}>
        <span class="bar" style=${{ width: `${(100 * item.count) / page.records}%` }} />
        <span class="name">${item.name || "(none)"}</span><span>${number(item.count)}</span>
      </a>
    </li>`)}</ol>
    <${Pager} page=${page} name=${name} />`}<//><//>`;
}

function Quiet({ params, status, isUnused }) {
  const longer = Number(params.minutes ?? 1440) < 43200 && html`<p><a href=${filtered({ minutes: 43200 })}>Look at the last 30 days</a></p>`;
  if (FILTERS.some((name) => name in params)) return html`<${Empty} title="No problems match these filters">${longer}<//>`;
  if (!isUnused) return html`<${Empty} title="No problems in this range">${longer}<//>`;
  const { base_url: baseUrl } = status.upstreams[0];
  const body = '{"model":"any","messages":[{"role":"tool","tool_call_id":"call_1","content":"42"}]}';
  const command = `curl ${baseUrl}/chat/completions \\\n  -H 'content-type: application/json' \\\n  -d '${body}'`;
  return html`<${Empty} title="No requests in this range">
    <p>Point your SDK's <code>base_url</code> at <code>${baseUrl}</code> (for Anthropic's SDK, leave out <code>/v1</code>). Broken requests will show up here.</p>
    <p>To try it, send this one. It has a tool result without a tool call:</p>
    <pre tabindex="0">${command}</pre>
    <p>Or paste a request into the <a href="#/playground">playground</a>.</p>
    ${longer}
  <//>`;
}
