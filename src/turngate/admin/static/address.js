// The address says what the page shows: "#/view?name=value". The tab remembers how far each address was scrolled.

import { tab } from "./storage.js";
import { useLayoutEffect, useState } from "./view.js";

export const FILTERS = ["event", "rule", "model", "client", "upstream"];

export const query = (values) => String(new URLSearchParams(Object.entries(values).filter(([, value]) => value != null)));
export const href = (view, values = {}) => `#/${view}?${query(values)}`.replace(/\?$/, "");

function current() {
  const [, view, search] = location.hash.match(/^#?\/?(\w*)\??(.*)/s);
  return { view, params: Object.fromEntries(new URLSearchParams(search)), hash: location.hash || "#/" };
}

// The scope is the range and the filters. Links carry it from view to view, and the tab keeps it while a view has none.
const UNFILTERED = ["sessions", "session", "playground"];
const inForce = ({ view, params }) => (UNFILTERED.includes(view) ? (tab.get("scope") ?? {}) : params);
export const scope = (params = inForce(current())) => Object.fromEntries(["minutes", ...FILTERS].map((name) => [name, params[name]]));
export const to = (view, values = {}) => href(view, { ...values, ...scope() });
export const changed = (values) => href(current().view, { ...current().params, ...values });

// A link with other filters. It drops the offsets, so each list starts again at its first page.
export const filtered = (values, view = current().view) => href(view, { ...scope(), sort: current().params.sort, ...values });

export function go(address, { replace = false, state = null } = {}) {
  history[replace ? "replaceState" : "pushState"](state, "", address);
  dispatchEvent(new Event("hashchange"));
}

let shown = current();
let awaitedPlace = history.state?.visited ? tab.get(`place ${shown.hash}`) : null;
let returning = false;

// For a link that leads back to a list as it was left.
export const lastVisit = (view) => tab.get(`last ${view}`) ?? (UNFILTERED.includes(view) ? href(view) : to(view));
export const markReturn = () => (returning = true);

// The scroll position can only be restored once everything above it has loaded.
export function restorePlace() {
  if (awaitedPlace == null || document.querySelector(".loading")) return;
  scrollTo(0, awaitedPlace);
  awaitedPlace = null;
}

const keepPlace = () => tab.set(`place ${shown.hash}`, awaitedPlace ?? scrollY);

function arrive() {
  history.replaceState({ ...history.state, visited: true }, "");
  tab.set(`last ${shown.view}`, shown.hash);
  tab.set("scope", scope());
}

export function useAddress() {
  const [address, setAddress] = useState(shown);
  useLayoutEffect(() => {
    history.scrollRestoration = "manual";
    arrive();
    addEventListener("pagehide", keepPlace);
    addEventListener("hashchange", () => {
      keepPlace();
      const [before, isBack] = [shown, returning || history.state?.visited];
      shown = current();
      const subject = (one) => query({ view: one.view, id: one.params.id, ...scope(inForce(one)) });
      const isOther = subject(before) !== subject(shown);
      awaitedPlace = isBack ? (tab.get(`place ${shown.hash}`) ?? 0) : null;
      if (isOther) scrollTo(0, 0);
      returning = false;
      arrive();
      setAddress(shown);
    });
  }, []);
  useLayoutEffect(restorePlace, [address]);
  return address;
}
