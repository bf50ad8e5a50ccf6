// Chooses the view from the address, and keeps the theme.

import { api, notify } from "./api.js";
import { detail } from "./detail.js";
import { overview } from "./overview.js";
import { playground } from "./playground.js";
import { replay, sessions } from "./sessions.js";

const VIEWS = {
  "": [overview, "problems"],
  record: [detail, "problems"],
  sessions: [sessions, "sessions"],
  session: [replay, "sessions"],
  playground: [playground, "playground"],
};
const main = document.querySelector("main");
let leaving = new AbortController();
let status;
let shown;

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [, name, search] = location.hash.match(/^#?\/?(\w*)\??(.*)/s);
  const [view, tab] = Object.hasOwn(VIEWS, name) ? VIEWS[name] : VIEWS[""];
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.view === tab ? "page" : null;
  const moved = shown && shown !== view;
  if (moved) main.replaceChildren();
  shown = view;
  notify(null);
  try {
    status ??= await api("status");
    const upstreams = status.upstreams.map(({ name, mode, profile }) => `${name}: ${mode} mode, ${profile} profile`);
    document.getElementById("status").textContent = upstreams.join(" · ");
    await view(main, Object.fromEntries(new URLSearchParams(search)), status, signal);
    if (moved || document.activeElement === document.body && location.hash) main.focus({ preventScroll: true });
  } catch (error) {
    notify(error);
  }
}

function setTheme(theme) {
  document.documentElement.style.colorScheme = theme;
  document.getElementById("theme").textContent = theme === "dark" ? "Light theme" : "Dark theme";
}

setTheme(localStorage.getItem("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light"));
document.getElementById("theme").addEventListener("click", () => {
  localStorage.setItem("theme", document.documentElement.style.colorScheme === "dark" ? "light" : "dark");
  setTheme(localStorage.getItem("theme"));
});
addEventListener("hashchange", show);
show();
