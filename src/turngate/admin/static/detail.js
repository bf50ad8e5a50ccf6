// One request's record.

import { api, query } from "./api.js";
import { badge, clock, el, facts, fill } from "./dom.js";
import { edits, timeline } from "./timeline.js";

export async function detail(main, { id }, status, signal) {
  const path = `records/${encodeURIComponent(id)}`;
  const { records, problem, captured, explanations } = await api(path, {}, { signal });
  const download = el("a.button", { href: `api/${path}/body`, download: `${id}.json` }, "Download the body");
  fill(main, el("div.toolbar", {}, el("a", { href: "#/" }, "← All problems"), el("span.grow"), captured && download),
    records.map((record, at) => section(record, at === 0 && problem, explanations)));
}

function section(record, problem, explanations) {
  const filter = (name) => record[name] && el("a", { href: `#/?${query({ [name]: record[name] })}` }, record[name]);
  const seen = problem && problem.count > 1 && `${problem.count.toLocaleString()} times, from ${clock(problem.first)} to ${clock(problem.last)}`;
  return el("section.card", {},
    el("div.toolbar", {}, el("h1.rule", {}, record.rule ?? `The upstream answered ${record.upstream_status}`), badge(record.event)),
    facts([
      ["Client", filter("client")], ["Model", filter("model")], ["Upstream", filter("upstream")], ["API", record.api],
      ["Time", clock(record.timestamp)], ["Seen", seen], ["Request id", el("code", {}, record.request_id)],
      ["Trace id", record.trace_id && el("code", {}, record.trace_id)], ["Session", record.session],
      ["Provider's code", record.upstream_code], ["Provider's param", record.upstream_param],
    ]),
    record.event === "upstream_rejected" && el("p", {}, "This request passed every rule. Its outline may show what the provider disliked."),
    record.session_change && el("p", {}, record.session_change),
    timeline(record, explanations),
    record.edits && [el("h2", {}, "Edits"), edits(record.edits)]);
}
