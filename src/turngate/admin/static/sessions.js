// Stored sessions: the list, and one session replayed as a conversation.

import { go, href, lastVisit, query } from "./address.js";
import { api, useApi } from "./api.js";
import { Back, Card, Empty, Facts, Loaded, Pager, Table, When, numeric, offsetIn } from "./parts.js";
import { html, useState } from "./view.js";
import { apiTitle, clock, count } from "./words.js";

const COLUMNS = [
  { title: "Session", cell: ({ id, owner, upstream }) => html`<a class="rule" href=${href("session", { id, owner, upstream })}>${id}</a>` },
  { title: "Owner", cell: ({ owner }) => html`<code>${owner}</code>` },
  { title: "Upstream", cell: (row) => row.upstream },
  { title: "API", cell: (row) => row.api },
  { title: "History", cell: (row) => row.history },
  numeric("Messages", "length"),
  { title: "Last used", cell: ({ updated }) => html`<${When} time=${updated} />` },
];

export function Sessions({ params, status }) {
  const found = useApi("sessions", { offset: offsetIn(params), limit: 50 }, { live: true });
  return html`
    <div class="toolbar top"><h1>Sessions</h1></div>
    <${Loaded} from=${found}>${(page) => page.total
      ? html`<${Card} title=${count(page.total, "session")} note="An owner is a hash of the client's API key, unless sessions are shared.">
          <${Table} columns=${COLUMNS} rows=${page.items} rowKey=${({ id, owner, upstream }) => query({ id, owner, upstream })} />
          <${Pager} page=${page} />
        <//>`
      : html`<${Empty} title="No sessions yet"><p>
          A session is a stored copy of one conversation, with its message text, that you can read and export here.
        </p><p>
          ${status.sessions ? "Send" : html`Start the proxy with <code>--sessions</code>, and send`} the header${" "}
          <code>x-turngate-session</code> with an id of your choice.
        </p><//>`}<//>`;
}

export function Replay({ params: { id, owner, upstream }, status }) {
  const [path, key] = ["session", { id, owner, upstream }];
  const found = useApi(path, key, { live: true });
  const [failure, setFailure] = useState(null);
  const remove = () => confirm("Delete this session and its messages?") &&
    api(path, key, { method: "DELETE" }).then(() => go(lastVisit("sessions"), { replace: true }), setFailure);
  return html`
    <div class="toolbar top">
      <${Back} view="sessions">All sessions<//><span class="grow" />
      ${found.data && html`
        <a class="button" href="api/${path}?${query({ ...key, view: "export" })}" download="session-${id}.json">Export</a>
        <button type="button" onClick=${remove}>Delete</button>`}
    </div>
    ${failure && html`<p class="failure" role="alert">Not deleted. ${failure.message}</p>`}
    <${Loaded} from=${found}>${(session) => html`<${Card}>
      <h1 class="rule">${session.id}</h1>
      <${Facts} pairs=${[
        ["Owner", session.owner],
        ["Upstream", session.upstream],
        ["API", apiTitle(status, session.api)],
        ["History", session.history],
        ["Last used", clock(session.updated)],
      ]} />
      ${session.caveat && html`<p class="callout" data-tone="warn">${session.caveat}</p>`}
      ${session.rows.length
        ? html`<ol class="conversation">${session.rows.map((row) => html`<${Row} row=${row} />`)}</ol>`
        : html`<p class="dim">No messages are stored for this session.</p>`}
    <//>`}<//>`;
}

function Row({ row: { kind, role, id, name, text, error, refusal } }) {
  if (kind === "note") return html`<li class="callout" data-tone="warn">${text}</li>`;
  if (kind === "reasoning") return html`<li class="reasoning"><details><summary>Reasoning</summary><p>${text}</p></details></li>`;
  if (kind === "message") {
    return html`<li class="bubble" data-role=${role}>
      <span class="dim">${role}</span> ${refusal && html`<span class="badge" data-tone="warn">refusal</span>`}<p>${text}</p>
    </li>`;
  }
  return html`<li class="tool" data-tone=${kind === "call" ? "call" : error ? "reject" : "live"}>
    <span>
      ${kind === "call" ? html`→ calls <strong>${name}</strong>` : `← result${id ? " of" : ""}`} <code>${id}</code>${" "}
      ${error && html`<span class="badge">error</span>`}${kind === "result" && !text && " (empty)"}
    </span>
    ${text && html`<pre tabindex="0">${text}</pre>`}
  </li>`;
}
