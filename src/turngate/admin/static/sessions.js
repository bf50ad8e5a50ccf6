// The session journal: the list, and one session replayed as a conversation.

import { api, notify, query } from "./api.js";
import { ago, clock, el, facts, fill, table } from "./dom.js";

export async function sessions(main, params, status, signal) {
  const found = status.store ? await api("sessions", {}, { signal }) : [];
  const rows = found.map(({ id, owner, upstream, api, history, length, updated }) => [
    el("a.rule", { href: `#/session?${query({ id, owner, upstream })}` }, id),
    el("code", {}, owner), upstream, api, history, length, ago(updated),
  ]);
  const list = el("section.card", {}, table(["Session", "Owner", "Upstream", "API", "History", "Messages", "Last used"], rows));
  const empty = el("section.card.empty", {}, el("h2", {}, "No sessions yet"),
    el("p", {}, status.sessions ? "Send" : ["Start the proxy with ", el("code", {}, "--sessions"), ", and send"],
      " the header ", el("code", {}, "x-turngate-session"), " with an id of your choice. The journal stores message text."));
  fill(main, el("div.toolbar", {}, el("h1", {}, "Sessions")), found.length ? list : empty);
}

export async function replay(main, { id, owner, upstream }, status, signal) {
  const [path, key] = [`sessions/${encodeURIComponent(id)}`, { owner, upstream }];
  const session = await api(path, key, { signal });
  const remove = () => confirm("Delete this session and its messages?") &&
    api(path, key, { method: "DELETE" }).then(() => (location.hash = "#/sessions"), notify);
  fill(main,
    el("div.toolbar", {}, el("a", { href: "#/sessions" }, "← All sessions"), el("span.grow"),
      el("a.button", { href: `api/${path}?${query({ ...key, view: "export" })}`, download: "session.json" }, "Export"),
      el("button", { type: "button", onclick: remove }, "Delete")),
    el("section.card", {}, el("h1.rule", {}, session.id),
      facts([["Owner", session.owner], ["Upstream", session.upstream], ["API", session.api], ["History", session.history], ["Last used", clock(session.updated)]]),
      session.rows.length ? el("ol.conversation", {}, session.rows.map(row)) : el("p.dim", {}, "This session is pinned, and has no journalled messages.")));
}

function row({ kind, role, id, name, text }) {
  if (kind === "message") return el("li.bubble", { "data-role": role }, el("span.dim", {}, role), el("p", {}, text));
  const what = kind === "call" ? ["→ calls ", el("strong", {}, name)] : "← result of";
  return el(`li.tool.${kind === "call" ? "call" : "result"}`, {}, el("span", {}, what, " ", el("code", {}, id)), text && el("pre", { tabindex: 0 }, text));
}
