// Building elements. Strings only ever become text nodes, so a caller's markup stays text.

export function el(spec, attributes = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

// Replace a node's content, and keep the keyboard on the element with the same data-key.
export function fill(node, ...children) {
  const key = node.contains(document.activeElement) && document.activeElement.dataset.key;
  node.replaceChildren(...present(children));
  if (key) node.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

export function select(label, options, chosen, onchange) {
  const choices = options.map(([value, text]) => el("option", { value, selected: value === chosen }, text));
  const control = el("select", { onchange: () => onchange(control.value), "data-key": label }, choices);
  return el("label", {}, label, control);
}

export function table(headings, rows) {
  const head = el("thead", {}, el("tr", {}, headings.map((text) => el("th", { scope: "col" }, text))));
  const body = rows.map((cells) => el("tr", {}, cells.map((cell) => el("td", {}, cell))));
  return el("div.scroll", {}, el("table", {}, head, el("tbody", {}, body)));
}

export function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  return el("dl", {}, known.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value))));
}

// The registry writes code between backticks.
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? el("code", {}, part) : part));

export const badge = (event) => el(`span.badge.${event.replace(/\W/g, "")}`, {}, event.replace("_", " "));

export const clock = (timestamp) => new Date(timestamp).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

export function ago(timestamp) {
  const seconds = Math.max(0, (Date.now() - new Date(timestamp)) / 1000);
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [];
  const text = unit ? `${Math.floor(seconds / size)} ${unit} ago` : "just now";
  return el("time", { datetime: timestamp, title: clock(timestamp) }, text);
}
