// The parts that several views share.

import { FILTERS, changed, filtered, go, lastVisit, markReturn, restorePlace } from "./address.js";
import { html, useEffect, useLayoutEffect, useState } from "./view.js";
import { ago, clock, day, eventName, hour, named, number, percent } from "./words.js";

export const RANGES = [["60", "Last hour"], ["1440", "Last 24 hours"], ["10080", "Last 7 days"], ["43200", "Last 30 days"]];

// Draws what `useApi` gave: the data, the wait for it, or why there is none.
export function Loaded({ from: { data, error, loading, at }, children: draw }) {
  useLayoutEffect(restorePlace);
  const age = data && at && ` This is from ${hour(at)}.`;
  return html`<div class="loaded ${loading ? "loading" : ""} ${error && data ? "stale" : ""}" aria-busy=${Boolean(loading)}>
    ${error && html`<p class="failure" role="alert">${error.message}${age}${!error.isFinal && " Trying again…"}</p>`}
    ${data ? draw(data) : loading && html`<p class="dim">Loading…</p>`}
  </div>`;
}

export const Card = ({ title, note, id, children }) => html`<section class="card" id=${id}>
  ${title && html`<div class="toolbar"><h2>${title}</h2>${note && html`<span class="dim">${note}</span>`}</div>`}
  ${children}
</section>`;

export const Empty = ({ title, children }) => html`<section class="card empty"><h2>${title}</h2>${children}</section>`;

export const Badge = ({ event }) => html`<span class="badge" data-tone=${event}>${eventName(event)}</span>`;

export const When = ({ time, dated }) => html`<time datetime=${time} title=${clock(time)}>${ago(time)}</time>
  ${dated && html`<small>${day(time)}, ${hour(time)}</small>`}`;

export const Back = ({ view, children }) => html`<a href=${lastVisit(view)} onClick=${markReturn}>← ${children}</a>`;

// The server's texts have code between backticks.
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? html`<code>${part}</code>` : part));

export const Facts = ({ pairs }) => html`<dl>
  ${pairs.filter(([, value]) => value).map(([name, value]) => html`<div key=${name}><dt>${name}</dt><dd>${value}</dd></div>`)}
</dl>`;

export const Tiles = ({ tiles }) => html`<div class="tiles">
  ${tiles.map(([name, value, note, tone]) => html`<div class="tile" key=${name} data-tone=${tone}>
    <span class="dim">${name}</span><strong>${value}</strong><small>${note}</small>
  </div>`)}
</div>`;

export function Select({ label, options, value, onChange }) {
  const all = options.some(([one]) => one === value) ? options : [...options, [value, value]];
  return html`<label>${label}<select aria-label=${label} value=${value} onChange=${(event) => onChange(event.target.value)}>
    ${all.map(([one, text]) => html`<option key=${one} value=${one}>${text}</option>`)}
  </select></label>`;
}

// A column has a `title` and a `cell`, and may be `numeric` or name its `sort`. On a phone each row becomes a block.
export function Table({ columns, rows, rowKey, sort }) {
  const heading = (column) => column.sort
    ? html`<a href=${changed({ sort: column.sort, offset: null })}>${column.title}${sort === column.sort && " ↓"}</a>`
    : column.title;
  const kind = (column) => (column.numeric ? "numeric" : column.wide ? "wide" : null);
  return html`<table>
    <thead><tr>${columns.map((column) => html`<th scope="col" class=${kind(column)}>${heading(column)}</th>`)}</tr></thead>
    <tbody>${rows.map((row) => html`<tr key=${rowKey(row)}>
      ${columns.map((column) => html`<td data-title=${column.title} class=${kind(column)}>${column.cell(row)}</td>`)}
    </tr>`)}</tbody>
  </table>`;
}

export const numeric = (title, field) => ({ title, numeric: true, cell: (row) => number(row[field]) });
export const SHARE_COLUMN = {
  title: "Share",
  numeric: true,
  cell: ({ share }) => html`<span class="share">
    <strong>${percent(share)}</strong><span class="meter"><span style=${{ width: `${100 * (share ?? 0)}%` }} /></span>
  </span>`,
};

export const offsetIn = (params, name = "offset") => Math.max(0, parseInt(params[name], 10) || 0);

// One page of a list that came whole.
export function pageOf(all, params, name, limit) {
  const offset = offsetIn(params, name);
  return { total: all.length, offset, limit, items: all.slice(offset, offset + limit) };
}

export function Pager({ page: { total, offset, limit, items }, name = "offset" }) {
  const lastPage = Math.max(0, Math.ceil(total / limit) - 1) * limit;
  // A list that has shrunk shows its last page.
  useEffect(() => void (offset > lastPage && go(changed({ [name]: lastPage || null }), { replace: true })), [offset, lastPage]);
  if (!items.length || (offset === 0 && total <= limit)) return null;
  const showTop = ({ target }) => target.closest(".card").getBoundingClientRect().top < 0 && target.closest(".card").scrollIntoView();
  const step = (text, to, possible) => html`<a class="button" role="link" aria-disabled=${!possible} onClick=${showTop}
    href=${possible ? changed({ [name]: to || null }) : undefined}>${text}</a>`;
  return html`<div class="pager">
    <span class="dim">${number(offset + 1)}–${number(offset + items.length)} of ${number(total)}</span>
    ${step("Previous", Math.max(0, offset - limit), offset > 0)}
    ${step("Next", offset + limit, offset + limit < total)}
  </div>`;
}

export const ScopeBar = ({ title, params }) => html`<div class="toolbar top">
  <h1>${title}</h1>
  ${FILTERS.filter((name) => name in params).map((name) => html`<a class="chip" key=${name} title="Remove this filter"
    href=${filtered({ [name]: null })}>${name}: ${named(params[name])} ×</a>`)}
  <span class="grow" />
  <${Select} label="Range" options=${RANGES} value=${params.minutes ?? "1440"} onChange=${(minutes) => go(filtered({ minutes }))} />
</div>`;

export const FilterLink = ({ name, value }) =>
  html`<a href=${filtered({ [name]: value }, "")} title="Only this ${name}">${named(value)}</a>`;

export function Copy({ text, label = "Copy" }) {
  const [outcome, setOutcome] = useState(null);
  useEffect(() => {
    const timer = outcome && setTimeout(() => setOutcome(null), 1500);
    return () => clearTimeout(timer);
  }, [outcome]);
  // Unlike navigator.clipboard, this also works on a page that is served over plain HTTP.
  function copy() {
    const fill = (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault());
    document.addEventListener("copy", fill);
    setOutcome(document.execCommand("copy") ? "Copied" : "Not copied");
    document.removeEventListener("copy", fill);
  }
  return html`<button type="button" onClick=${copy}>${outcome ?? label}</button>`;
}

export const NoStore = () => html`<${Empty} title="This proxy runs without a store">
  <p>This page shows records from the store. To get one, start the proxy with <code>--store FILE</code>.</p>
  <p>The records are on the proxy's stdout too. Save that to a file, and read it with <code>turngate logs --from FILE</code>.</p>
<//>`;
