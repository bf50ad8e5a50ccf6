// Which agent is broken, where, and since when: the chart, the top lists and the live list of problems.

import { api, notify, query } from "./api.js";
import { ago, badge, clock, el, fill, select, table } from "./dom.js";

const RANGES = [["60", "Last hour"], ["1440", "Last 24 hours"], ["10080", "Last 7 days"], ["43200", "Last 30 days"]];
const FILTERS = ["event", "rule", "model", "client", "upstream"];
const REFRESH_MS = 2000;

const link = (params) => `#/?${query(params)}`;

export async function overview(main, given, status, signal) {
  if (!status.store) {
    fill(main, el("section.card.empty", {}, el("h1", {}, "This proxy runs without a store"),
      el("p", {}, "Its records are on stdout. Read them with ", el("code", {}, "turngate logs --from -"), ".")));
    return;
  }
  const params = { minutes: "1440", ...given };
  const [controls, content] = [toolbar(params), el("div")];
  let last;

  async function refresh() {
    const began = performance.now();
    try {
      if (last && document.hidden) return;
      const data = await Promise.all([api("summary", params, { signal }), api("problems", params, { signal })]);
      const now = JSON.stringify([data, new Date().getMinutes()]);
      if (now !== last) fill(content, data[0].total ? body(...data, params) : empty(params, status));
      if (!controls.isConnected) fill(main, controls, content);
      last = now;
      notify(null);
    } catch (error) {
      notify(error);
    } finally {
      // A large store is asked less often, so that watching it does not take the proxy's time.
      if (!signal.aborted) setTimeout(refresh, Math.max(REFRESH_MS, 10 * (performance.now() - began)));
    }
  }
  await refresh();
}

function toolbar(params) {
  const chips = FILTERS.filter((name) => name in params).map((name) =>
    el("a.chip", { href: link({ ...params, [name]: null }), title: "Remove this filter" }, `${name}: ${params[name] || "(none)"} ×`));
  const range = select("Range", RANGES, params.minutes, (minutes) => (location.hash = link({ ...params, minutes })));
  return el("div.toolbar", {}, el("h1", {}, "Problems"), el("span.live", {}, "live"), chips, el("span.grow"), range);
}

function body(summary, problems, params) {
  return [
    el("section.card", {}, chart(summary, params)),
    el("div.columns", {}, [["rule", "Top rules"], ["model", "Top models"], ["client", "Top clients"]]
      .map(([name, title]) => top(name, title, summary, params))),
    el("section.card", {}, table(["Problem", "Client", "Model", "Count", "First seen", "Last seen"], problems.map(row))),
  ];
}

function chart({ timeline, total, event }, params) {
  const most = Math.max(1, ...timeline.map((span) => span.refused + span.passed));
  const part = (kind, number) => number > 0 && el(`span.${kind}`, { style: { height: `${(100 * number) / most}%` } });
  const bars = timeline.map(({ start, refused, passed }) =>
    el("div", { title: `${clock(start)}: ${refused} refused, ${passed} let through` }, part("passed", passed), part("refused", refused)));
  const events = event.map(({ name, count }) =>
    el("a", { href: link({ ...params, event: name }), "data-key": `event ${name}` }, badge(name), ` ${count.toLocaleString()}`));
  return [
    el("div.toolbar", {}, el("h2", {}, `${total.toLocaleString()} ${total === 1 ? "record" : "records"}`), events,
      el("span.grow"), el("span.key.refused", {}, "refused"), el("span.key.passed", {}, "let through")),
    el("div.chart", { role: "img", "aria-label": `Records over time, at most ${most} in one interval` }, bars),
    el("div.axis", {}, el("span", {}, clock(timeline[0].start)), el("span", {}, `tallest bar: ${most.toLocaleString()}`), el("span", {}, "now")),
  ];
}

function top(name, title, summary, params) {
  const items = summary[name].slice(0, 5).map(({ name: value, count }) =>
    el("li", {}, el("a", { href: link({ ...params, [name]: value }), "data-key": `${name} ${value}`, title: value },
      el("span.bar", { style: { width: `${(100 * count) / summary.total}%` } }),
      el("span.name", {}, value || "(none)"), el("span", {}, count.toLocaleString()))));
  return el("section.card", {}, el("h2", {}, title), el("ol.top", {}, items));
}

function row({ count, first, last, record }) {
  const name = record.rule ?? `${record.upstream_status} ${record.upstream_code ?? ""}`;
  const target = { href: `#/record?${query({ id: record.request_id })}`, "data-key": record.fingerprint };
  return [
    [badge(record.event), " ", el("a.rule", target, name), record.param && el("span.dim", {}, " at ", el("code", {}, record.param))],
    record.client, record.model, el("strong", {}, count.toLocaleString()), ago(first), ago(last),
  ];
}

function empty(params, status) {
  if (FILTERS.some((name) => name in params)) return el("section.card.empty", {}, el("h2", {}, "Nothing matches these filters"));
  const { base_url: baseUrl } = status.upstreams[0];
  const body = '{"model":"any","messages":[{"role":"tool","tool_call_id":"call_1","content":"42"}]}';
  return el("section.card.empty", {},
    el("h2", {}, "No problems in this range"),
    el("p", {}, "Point your SDK's ", el("code", {}, "base_url"), " at ", el("code", {}, baseUrl), ". Valid requests leave no record. To see a first one, send a result that answers no call:"),
    el("pre", { tabindex: 0 }, `curl ${baseUrl}/chat/completions \\\n  -H 'content-type: application/json' \\\n  -d '${body}'`),
    el("p", {}, "Or paste a request into the ", el("a", { href: "#/playground" }, "playground"), "."));
}
