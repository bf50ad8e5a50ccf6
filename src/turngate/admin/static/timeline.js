// A request's findings: the root cause first, then the outline of its transcript with each call joined to its result.

import { prose } from "./parts.js";
import { html } from "./view.js";
import { count, number, sentence } from "./words.js";

const MAX_LANES = 6;
const MAX_FINDINGS = 50; // The most that one check reports.
const FEW = 4;

// One row for each call and each result, and one for each other entry or gap.
function rowsOf(shape, length) {
  const rows = [];
  let expected = 0;
  const gap = (until) => until > expected && rows.push({ gap: until - expected });
  for (const entry of shape) {
    gap(entry.index);
    expected = entry.index + 1;
    const results = (entry.results ?? []).map((id) => ({ isResult: true, id }));
    const calls = (entry.calls ?? []).map(({ id, name }) => ({ isCall: true, id, name }));
    const parts = entry.role === "assistant" ? [...calls, ...results] : [...results, ...calls];
    if (entry.more) parts.push({ more: entry.more });
    (parts.length ? parts : [{}]).forEach((part, at) => rows.push({ entry, first: at === 0, findings: [], ...part }));
  }
  gap(length);
  return rows;
}

const mentions = ({ message }, id) => message.includes(`"${id}"`);

function placeFindings(rows, findings, key) {
  for (const finding of findings) {
    const candidates = rows.filter((row) => row.entry && finding.param?.startsWith(`${key}[${row.entry.index}]`));
    (candidates.findLast((row) => row.id && mentions(finding, row.id)) ?? candidates[0])?.findings.push(finding);
  }
}

// A result joins the latest call with its id that is still open, as it does in the check. A call or a result with no
// partner in sight and no fault of its own has one in a part that the outline leaves out, and is joined to that part.
function joinsOf(rows, complaints) {
  const open = new Map();
  const joins = [];
  rows.forEach((row, at) => {
    if (row.isCall && row.id) open.set(row.id, at);
    if (row.isResult && open.has(row.id)) joins.push({ from: open.get(row.id), to: at }), open.delete(row.id);
  });
  const joined = new Set(joins.flatMap(({ from, to }) => [from, to]));
  const hides = (row) => row.gap || row.more;
  rows.forEach((row, at) => {
    if (!row.id || joined.has(at) || row.findings.length || complaints.some((one) => mentions(one, row.id))) return;
    const partner = row.isCall
      ? rows.findIndex((other, place) => place > at && hides(other))
      : rows.findLastIndex((other, place) => place < at && hides(other));
    if (partner < 0) return;
    row.outside = true;
    joins.push({ from: Math.min(at, partner), to: Math.max(at, partner), outside: true });
  });
  const lanes = [];
  return joins.sort((a, b) => a.from - b.from).map((join) => {
    const free = lanes.findIndex((end) => end < join.from);
    const lane = free < 0 ? lanes.length : free;
    lanes[lane] = join.to;
    return { ...join, lane: lane % MAX_LANES };
  });
}

function activity(row) {
  const id = html`<code>${row.id || "no id"}</code>`;
  if (row.isCall) return html`calls <strong>${row.name}</strong> ${id}`;
  if (row.isResult) return html`answers ${id}`;
  return row.more && `and ${number(row.more)} more`;
}

const toneOf = (findings) => (findings.some(({ severity }) => severity === "reject") ? "reject" : "warn");

export function Timeline({ outline: { api, shape, transcript_length: length, findings = [], edits = [] }, status }) {
  if (!shape.length) return null;
  const key = status.apis.find(({ name }) => name === api)?.transcript_key ?? "";
  const rows = rowsOf(shape, length);
  placeFindings(rows, findings, key);
  const joins = joinsOf(rows, [...findings, ...edits]);
  const doubt = findings.length >= MAX_FINDINGS && "may be ";
  return html`<div class="timeline" role="list">
    ${joins.map(({ from, to, lane, outside }) => html`<div class="join ${outside ? "outside" : ""}" aria-hidden="true"
      style=${{ gridRow: `${from + 1} / ${to + 1}`, "--lane": lane }} />`)}
    ${rows.map((row, at) => row.gap
      ? html`<div class="row gap" role="listitem" style=${{ gridRow: at + 1 }}>⋯ ${number(row.gap)} not shown</div>`
      : html`<div class="row ${row.findings.length ? "fault" : ""}" role="listitem" style=${{ gridRow: at + 1 }}
          data-tone=${row.findings.length ? toneOf(row.findings) : null}>
          <code class="place">${row.first && `${key}[${row.entry.index}]`}</code>
          <span class="role">${row.first && html`<span data-role=${row.entry.role}>${row.entry.role}</span>`}</span>
          <span class="what">
            <span>${activity(row)}</span>
            ${row.outside && html`<span class="dim">${doubt}${row.isCall ? "answered" : "called"} in a part that is not shown</span>`}
            ${row.findings.length > 0 && html`<span class="flags">${[...new Set(row.findings.map(({ rule }) => rule))].join(", ")}</span>`}
          </span>
        </div>`)}
  </div>`;
}

const Finding = ({ finding: { rule, severity, param, message }, explanation, isRoot }) => html`
  <div class="callout ${isRoot ? "root" : ""}" data-tone=${severity}>
    <p><strong class="rule">${rule}</strong>${param && html` at <code>${param}</code>`}${severity === "warn" && " (a warning)"}</p>
    <p>${sentence(message)}</p>
    ${explanation && html`<details><summary>About this rule</summary>${prose(explanation)}</details>`}
  </div>`;

// The children stand between the root cause and the outline.
export function Findings({ outline, explanations, status, children }) {
  const [root, ...others] = outline.findings;
  const draw = (finding) => html`<${Finding} finding=${finding} explanation=${explanations[finding.rule]} isRoot=${finding === root} />`;
  const capped = outline.findings.length >= MAX_FINDINGS && `. A check stops at ${MAX_FINDINGS}, so there may be others`;
  return html`
    ${root && draw(root)}
    ${others.length > FEW
      ? html`<details class="more"><summary>${count(others.length, "more finding")}${capped}</summary>${others.map(draw)}</details>`
      : others.map(draw)}
    ${children}
    <${Timeline} outline=${outline} status=${status} />`;
}

export function Edits({ edits }) {
  const list = (part, start) => html`<ol class="edits" start=${start}>${part.map(({ param, message, lossy }) => html`<li>
    ${param && html`<code>${param}</code>: `}${message}${" "}
    ${lossy && html`<span class="badge" data-tone="warn" title="This edit removes something that the model would otherwise have seen.">lossy</span>`}
  </li>`)}</ol>`;
  const shown = 2 * FEW;
  return html`${list(edits.slice(0, shown), 1)}
    ${edits.length > shown && html`<details class="more">
      <summary>${count(edits.length - shown, "more edit")}</summary>${list(edits.slice(shown), shown + 1)}
    </details>`}`;
}
