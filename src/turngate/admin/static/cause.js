// One cause: what it is, with which release it began, and the conversations that it broke.

import { FILTERS, changed, scope, to } from "./address.js";
import { useApi } from "./api.js";
import { Chart } from "./chart.js";
import { Back, Badge, Card, Facts, FilterLink, Loaded, Pager, RANGES, Table, When, numeric, offsetIn, prose } from "./parts.js";
import { html } from "./view.js";
import { ago, causeName, causeShape, clock, count, duration, named, number, sentence } from "./words.js";

const LIVE = { live: true };
const SEEN = [
  numeric("Requests", "count"),
  { title: "First seen", cell: ({ first }) => html`<${When} time=${first} dated />` },
  { title: "Last seen", cell: ({ last }) => html`<${When} time=${last} dated />` },
];
const VERSION_COLUMNS = [{ title: "Version", cell: ({ version }) => version || "(none)" }, ...SEEN];
const CONVERSATION_COLUMNS = [
  {
    title: "Newest request",
    cell: ({ record, caused_by: origin }) => html`<a class="rule" href=${to("record", { id: record.request_id })}>${record.request_id}</a>
      ${" "}<${Badge} event=${record.event} />
      <small>${[record.param, origin && `the model ${origin.certain ? "" : "probably "}caused it`].filter(Boolean).join(" · ")}</small>`,
  },
  { title: "Model", cell: ({ record }) => record.model ?? "–" },
  ...SEEN,
];

export function Cause({ params }) {
  const cause = useApi(`causes/${encodeURIComponent(params.id)}`, scope(params), LIVE);
  const hasVersions = cause.data?.versions.some(({ version }) => version);
  return html`
    <div class="toolbar top"><${Back} view="">All problems<//><${Filters} params=${params} /></div>
    <${Loaded} from=${cause}>${(data) => html`
      <${Summary} cause=${data} />
      <div class=${hasVersions ? "halves" : ""}>
        <${History} cause=${data} params=${params} />
        ${hasVersions && html`<${Card} id="versions" title="By client version" note="For all time, without filters">
          <${Table} columns=${VERSION_COLUMNS} rows=${data.versions} rowKey=${(row) => row.version} />
        <//>`}
      </div>
      <${Conversations} cause=${data} params=${params} />`}<//>`;
}

function Filters({ params }) {
  const chip = (name, text) => html`<a class="chip" key=${name} title="Remove this filter" href=${changed({ [name]: null, offset: null })}>${text} ×</a>`;
  return [
    ...FILTERS.filter((name) => name in params).map((name) => chip(name, `${name}: ${named(params[name])}`)),
    "minutes" in params && chip("minutes", `last ${duration(60 * params.minutes)}`),
  ];
}

const ofAll = (matching, all) => (matching < all ? `${number(matching)} of ${number(all)} match` : number(all));

function Summary({ cause }) {
  const { record } = cause;
  const finding = record?.findings[0];
  return html`<${Card}>
    <div class="toolbar"><h1 class="rule">${causeName(cause)}</h1>${record && html`<${Badge} event=${record.event} />`}</div>
    ${cause.explanation && html`<p>${prose(cause.explanation)}</p>`}
    <${Facts} pairs=${[
      ["Client", html`<${FilterLink} name="client" value=${cause.client} />`],
      ["First seen in version", cause.first_version],
      ["First seen", `${clock(cause.first)} (${ago(cause.first)})`],
      ["Last seen", ago(cause.last)],
      ["Conversations", ofAll(cause.conversations_in_range, cause.conversations)],
      ["Requests", ofAll(cause.in_range, cause.count)],
      ["Tool", cause.tool && html`<code>${cause.tool}</code>`],
      ["Path", cause.place && html`<code>${cause.place}</code>`],
      ["Shape", causeShape(cause)],
    ]} />
    ${finding && html`<div class="callout" data-tone=${finding.severity}>
      <p>${sentence(finding.message)}</p>
      <p><a href=${to("record", { id: record.request_id })}>See it in the newest request</a></p>
    </div>`}
  <//>`;
}

// Without a range in the address, it takes one that is long enough to show the start.
function History({ cause, params }) {
  const age = (Date.now() - Date.parse(cause.first)) / 60_000;
  const minutes = RANGES.map(([one]) => Number(one)).find((one) => one > age) ?? Math.ceil(age / 1440 + 1) * 1440;
  const timeline = useApi("timeline", { ...scope(params), cause: cause.id, minutes: params.minutes ?? minutes }, LIVE);
  const marks = [{ time: Date.parse(cause.first), label: cause.first_version || "first" }];
  return html`<${Card} title=${params.minutes ? "Over time" : "Since it began"}>
    <${Loaded} from=${timeline}>${(data) => html`<${Chart} timeline=${data} marks=${marks} />`}<//>
  <//>`;
}

function Conversations({ cause, params }) {
  const found = useApi("conversations", { ...scope(params), cause: cause.id, offset: offsetIn(params), limit: 25 }, LIVE);
  const gone = found.data && cause.conversations_in_range - found.data.total;
  return html`<${Card} id="conversations" title=${count(cause.conversations_in_range, "conversation")}
    note=${gone > 0 && `The records of ${number(gone)} have been deleted.`}>
    <${Loaded} from=${found}>${(page) => html`
      <${Table} columns=${CONVERSATION_COLUMNS} rows=${page.items} rowKey=${(row) => row.record.request_id} />
      <${Pager} page=${page} />`}<//>
  <//>`;
}
