// One request: what was wrong with it, what became of it, and its transcript around the fault.

import { to } from "./address.js";
import { useApi } from "./api.js";
import { Back, Badge, Card, Facts, FilterLink, Loaded, Pager, Table, When, offsetIn, prose } from "./parts.js";
import { Account } from "./refusal.js";
import { Edits, Findings } from "./timeline.js";
import { html } from "./view.js";
import { ago, apiTitle, clock, count, eventName, faultName, number, sentence } from "./words.js";

const RECORD_COLUMNS = [
  {
    title: "Request",
    cell: (record) => html`<a class="rule" href=${to("record", { id: record.request_id })}>${record.request_id}</a>
      ${" "}<${Badge} event=${record.event} /><small>${faultName(record)}${record.param && ` at ${record.param}`}</small>`,
  },
  { title: "Client", cell: (record) => record.client ?? "–" },
  { title: "Model", cell: (record) => record.model ?? "–" },
  { title: "Time", cell: (record) => html`<${When} time=${record.timestamp} dated />` },
];

export const RecordTable = ({ records }) =>
  html`<${Table} columns=${RECORD_COLUMNS} rows=${records} rowKey=${(record) => record.request_id + record.event} />`;

export function Record({ params, status }) {
  const path = `records/${encodeURIComponent(params.id)}`;
  const found = useApi(path, {}, { live: true }); // The provider's answer, and what a reply led to, come later.
  const { data } = found;
  return html`
    <div class="toolbar top">
      <${Back} view="">All problems<//>
      ${data?.cause && html`<a href=${to("cause", { id: data.cause.id })}>See the cause (${count(data.cause.conversations, "conversation")})</a>`}
      <span class="grow" />
      ${data?.captured && html`<a class="button" href="api/${path}/body" download="${params.id}.json">Download the body</a>`}
    </div>
    <${Loaded} from=${found}>${() => html`
      ${data.records.map((record, at) => html`<${Section} key=${record.event} record=${record} about=${data} isFirst=${at === 0} status=${status} />`)}
      ${data.problem?.count > 1 && html`<${Repeats} problem=${data.problem} params=${params} />`}`}<//>`;
}

// As in the report, the kind of the provider's error decides. The status decides only where no kind was recorded.
function answered({ upstream_status: status, upstream_kind: kind }) {
  if (status == null) return "No answer from the provider was recorded.";
  if (status < 300 && !kind) return `The provider accepted it (${status}).`;
  const answer = status < 300 ? `${status} with an error` : status;
  const isRefusal = kind ? kind === "content" : [400, 422].includes(status);
  return isRefusal ? `The provider refused it (${answer}).` : `The provider answered ${answer}, which does not show whether it accepts such a request.`;
}

// The server words the outcome of a refusal and of a rescue.
function outcome(record) {
  const { event, edits = [] } = record;
  const lossy = edits.filter((edit) => edit.lossy).length;
  const edited = `${count(edits.length, "edit")}${lossy ? ` (${number(lossy)} lossy)` : ""}`;
  return {
    rejected: "turngate rejected this request. It was not sent to the provider.",
    would_reject: `Forwarded in observe mode. Enforce mode would reject it. ${answered(record)}`,
    warned: `Forwarded with a warning. ${answered(record)}`,
    repaired: `Forwarded after ${edited}.`,
    bad_reply: `The fault is in the model's reply. ${record.reply_withheld ? "The client got an error instead." : "It was passed on to the client."}`,
  }[event];
}

const call = ({ call: { name, id } }) => html`the call <code>${[name, id].filter(Boolean).join(" ")}</code>`;

const Origin = ({ link }) => html`<div class="callout" id="origin" data-tone="bad_reply"><p>
  <strong>The model ${!link.certain && "probably "}caused this.</strong> ${link.model ?? "It"} sent ${call(link)} in a bad reply${" "}
  (<a href=${to("record", { id: link.request_id })}>${link.rule}</a>, ${ago(link.timestamp)}), and the client sent it back.
</p></div>`;

const Sequel = ({ links }) => html`<div class="callout" id="sequel" data-tone="bad_reply">
  <p><strong>The client sent this reply back in later requests.</strong></p>
  ${links.map((link) => html`<p key=${link.request_id}>
    <a href=${to("record", { id: link.request_id })}>${link.rule ?? eventName(link.event)}</a>${" "}
    ${ago(link.timestamp)}, ${!link.certain && "probably "}because of ${call(link)}.
  </p>`)}
</div>`;

function Section({ record, about, isFirst, status }) {
  const { problem, capture } = about;
  const account = about.accounts[record.event];
  const isReply = record.event === "bad_reply";
  const filter = (name) => record[name] && html`<${FilterLink} name=${name} value=${record[name]} />`;
  return html`<${Card}>
    <div class="toolbar"><h1 class="rule">${faultName(record)}</h1><${Badge} event=${record.event} /></div>
    <p class="fate">${account ? prose(account.outcome) : outcome(record)}</p>
    ${account && html`<${Account} account=${account} />`}
    <${Facts} pairs=${[
      ["Client", filter("client")],
      ["Model", filter("model")],
      ["Upstream", filter("upstream")],
      ["API", apiTitle(status, record.api)],
      ["Time", clock(record.timestamp)],
      ["Seen", isFirst && problem?.count > 1 && `${count(problem.count, "time")} since ${clock(problem.first)}`],
      ["Request id", html`<code>${record.request_id}</code>`],
      ["Trace id", record.trace_id && html`<a href=${to("search", { q: record.trace_id })}><code>${record.trace_id}</code></a>`],
      ["Calls at fault", record.reply_calls?.length && html`<code>${record.reply_calls.map(({ name, id }) => `${name} ${id}`).join(", ")}</code>`],
      ["Session", record.session],
      ["Provider's code", record.upstream_code],
      ["Provider's param", record.upstream_param],
      ["Provider's request id", record.upstream_request_id && html`<code>${record.upstream_request_id}</code>`],
    ]} />
    ${!isReply && about.caused_by && html`<${Origin} link=${about.caused_by} />`}
    ${isReply && about.led_to?.length > 0 && html`<${Sequel} links=${about.led_to} />`}
    ${record.session_change && html`<p>${record.session_change}</p>`}
    <${Findings} outline=${record} explanations=${about.explanations} status=${status}>
      ${record.edits && html`<h2>Edits</h2><${Edits} edits=${record.edits} />`}
      ${record.shape.length > 0 && html`<div class="toolbar">
        <h2>Transcript</h2><span class="dim">Roles and tool calls only. Records hold no message text.</span>
      </div>`}
    <//>
    ${isFirst && !about.captured && capture && html`<p class="dim" id="no-body">${sentence(capture.detail)}</p>`}
  <//>`;
}

function Repeats({ problem, params }) {
  const found = useApi("records", { fingerprint: problem.fingerprint, offset: offsetIn(params), limit: 10 }, { live: true });
  return html`<${Card} id="repeats" title="${count(problem.count, "request")} with this problem"
    note=${problem.kept < problem.count && `Only ${number(problem.kept)} of them are kept.`}>
    <${Loaded} from=${found}>${(page) => html`<${RecordTable} records=${page.items} /><${Pager} page=${page} />`}<//>
  <//>`;
}
