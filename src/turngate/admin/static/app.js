// The frame: the header, whether the proxy answers, and the view that the address names.

import { lastVisit, to, useAddress } from "./address.js";
import { useApi } from "./api.js";
import { Cause } from "./cause.js";
import { Overview } from "./overview.js";
import { NoStore } from "./parts.js";
import { Playground } from "./playground.js";
import { Record } from "./record.js";
import { Report } from "./report.js";
import { Search, SearchField } from "./search.js";
import { Replay, Sessions } from "./sessions.js";
import { preference } from "./storage.js";
import { html, render, useEffect, useLayoutEffect, useRef, useState } from "./view.js";
import { clock } from "./words.js";

const TABS = { "": "Problems", report: "Report", sessions: "Sessions", playground: "Playground" };
const VIEWS = {
  "": { View: Overview, tab: "" },
  cause: { View: Cause, tab: "" },
  record: { View: Record, tab: "" },
  search: { View: Search, tab: "" },
  report: { View: Report, tab: "report" },
  sessions: { View: Sessions, tab: "sessions" },
  session: { View: Replay, tab: "sessions" },
  playground: { View: Playground, tab: "playground", storeless: true },
};

function Theme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const [chosen, choose] = useState(preference.get("theme"));
  useLayoutEffect(() => void (document.documentElement.style.colorScheme = chosen ?? ""), [chosen]);
  const other = (chosen ?? system) === "dark" ? "light" : "dark";
  const name = other === "dark" ? "Dark theme" : "Light theme";
  const toggle = () => (preference.set("theme", other), choose(other));
  return html`<button id="theme" type="button" aria-label=${name} title=${name} onClick=${toggle} />`;
}

function Status({ status: { data, error } }) {
  if (error) return html`<span id="status" class="key" data-tone="down">${error.isFinal ? "no access" : "no answer"}</span>`;
  if (!data) return html`<span id="status" class="key">connecting</span>`;
  const modesOf = (all) => [...new Set(all.map(({ mode }) => mode))].join(", ");
  const apart = ({ clients, mode }) => clients.filter((client) => client.mode !== mode);
  const [modes, others] = [modesOf(data.upstreams), modesOf(data.upstreams.flatMap(apart))];
  const own = others && ` (some clients: ${others})`;
  const each = data.upstreams.flatMap((upstream) => [
    `${upstream.name}: ${upstream.mode} mode, ${upstream.profile} profile`,
    ...apart(upstream).map(({ pattern, mode }) => `  ${pattern}: ${mode} mode`),
  ]).join("\n");
  return html`<span id="status" class="key" data-tone=${data.ready ? "live" : "warn"} title=${each}>
    ${data.ready ? "live" : "stopping"} · ${modes}${own}
  </span>`;
}

function App() {
  const { view, params } = useAddress();
  const status = useApi("status", {}, { live: true, urgent: true, patience: 4000 });
  const { View, tab, storeless } = Object.hasOwn(VIEWS, view) ? VIEWS[view] : VIEWS[""];
  const subject = JSON.stringify([view, params.id, params.owner]);
  const main = useRef();
  useEffect(() => {
    document.title = `${params.id ?? TABS[tab]} · turngate`;
    if (location.hash && !document.activeElement.closest("form")) main.current.focus({ preventScroll: true });
  }, [subject]);
  const link = (name) => (["", "report"].includes(name) ? to(name) : lastVisit(name));
  return html`
    <header>
      <a class="brand" href="#/"><img src="icon.svg" alt="" width="22" height="22" />turngate</a>
      <nav aria-label="Views">
        ${Object.entries(TABS).map(([name, title]) => html`<a href=${link(name)} aria-current=${name === tab ? "page" : null}>${title}</a>`)}
      </nav>
      <${SearchField} />
      <${Status} status=${status} />
      <${Theme} />
    </header>
    ${status.error && html`<p id="outage" role="alert">
      <strong>${status.error.message}</strong> ${status.at && `Nothing here is newer than ${clock(status.at)}. `}This page catches up when it is back.
    </p>`}
    <main tabindex="-1" ref=${main} class=${status.error ? "outage" : status.data ? "" : "loading"}>
      ${status.data && (status.data.store || storeless
        ? html`<${View} key=${subject} params=${params} status=${status.data} down=${status.error} />`
        : html`<${NoStore} />`)}
    </main>`;
}

render(html`<${App} />`, document.getElementById("app"));
