// A transcript's outline as a timeline: each call joined to its result, each fault marked, with its remedy beside it.

import { el, prose } from "./dom.js";

const MAX_LANES = 6;

// One row for each call and each result, and one for each other entry or gap.
function rowsOf(shape, length) {
  const rows = [];
  let expected = 0;
  const gap = (until) => until > expected && rows.push({ gap: until - expected });
  for (const entry of shape) {
    gap(entry.index);
    expected = entry.index + 1;
    const parts = [...(entry.results ?? []).map((result) => ({ result })), ...(entry.calls ?? []).map((call) => ({ call }))];
    if (entry.more) parts.push({ more: entry.more });
    (parts.length ? parts : [{}]).forEach((part, at) => rows.push({ entry, first: at === 0, ...part }));
  }
  gap(length);
  return rows;
}

// A result joins the latest call with its id that is still open, as it does in the check.
function joins(rows) {
  const open = new Map();
  const pairs = [];
  rows.forEach((row, at) => {
    if (row.call?.id) open.set(row.call.id, at);
    if (open.has(row.result)) pairs.push([open.get(row.result), at]), open.delete(row.result);
  });
  const lanes = [];
  return pairs.sort((a, b) => a[0] - b[0]).map(([from, to]) => {
    const free = lanes.findIndex((end) => end < from);
    const lane = free < 0 ? lanes.length : free;
    lanes[lane] = to;
    const style = { gridRow: `${from + 1} / ${to + 1}`, width: `${14 + 7 * (lane % MAX_LANES)}px` };
    return el("div.join", { style, "aria-hidden": "true" });
  });
}

function note(finding, explanations) {
  const explanation = explanations[finding.rule];
  return el(`div.note.${finding.severity === "warn" ? "warn" : "reject"}`, {},
    el("strong", {}, finding.rule), finding.param && [" at ", el("code", {}, finding.param)],
    el("p", {}, finding.message.replace(/^./, (letter) => letter.toUpperCase())),
    explanation && el("details", {}, el("summary", {}, "About this rule"), prose(explanation)));
}

function activity({ call, result, more }) {
  if (call) return ["calls ", el("strong", {}, call.name), " ", el("code", {}, call.id || "no id")];
  if (result != null) return ["answers ", el("code", {}, result || "no id")];
  return more && `and ${more} more`;
}

export function timeline({ api, shape, transcript_length: length, findings = [] }, explanations = {}) {
  const rows = rowsOf(shape, length);
  const notes = new Map();
  const elsewhere = [];
  for (const finding of findings) {
    const index = Number(finding.param?.match(/^(?:messages|input)\[(\d+)\]/)?.[1]);
    const candidates = rows.filter((row) => row.entry?.index === index);
    const named = candidates.findLast((row) => finding.message.includes(`"${row.call?.id ?? row.result}"`));
    const row = (finding.rule === "interrupted_tool_group" ? null : named) ?? candidates[0];
    if (row) notes.set(row, [...(notes.get(row) ?? []), finding]);
    else elsewhere.push(finding);
  }
  const items = rows.map((row, at) => {
    const own = notes.get(row) ?? [];
    const mark = own.length ? (own.some(({ severity }) => severity === "reject") ? ".fault" : ".doubt") : "";
    const style = { gridRow: at + 1 };
    if (row.gap) return el("div.row.gap", { style, role: "listitem" }, `⋯ ${row.gap.toLocaleString()} more`);
    return el(`div.row${mark}`, { style, role: "listitem" },
      el("div.step", {},
        el("code.place", {}, row.first && `${api === "responses" ? "input" : "messages"}[${row.entry.index}]`),
        el("span.role", {}, row.first && el("span", { "data-role": row.entry.role }, row.entry.role)),
        el("span", {}, activity(row))),
      own.length > 0 && el("div", {}, own.map((finding) => note(finding, explanations))));
  });
  return [elsewhere.map((finding) => note(finding, explanations)), el("div.timeline", { role: "list" }, joins(rows), items)];
}

export function edits(list) {
  return el("ol.edits", {}, list.map(({ param, message }) => el("li", {}, el("code", {}, param), ` ${message}`)));
}
