// The admin API. Paths are relative, so the page also works under a prefix.

import { query } from "./address.js";
import { useEffect, useState } from "./view.js";

const REFRESH_MS = 2000;
const PATIENCE_MS = 30_000;
const AT_ONCE = 3; // A browser opens six connections to a host, and the status check must never wait for one.

class Failure extends Error {
  constructor(message, status = 0) {
    super(message.replace(/^./, (letter) => letter.toUpperCase()));
    this.isFinal = status >= 400 && status < 500; // Asking again would get the same answer.
  }
}

export async function api(path, values = {}, { patience = PATIENCE_MS, signal, ...options } = {}) {
  const url = new URL(`api/${path}?${query(values)}`, location.origin + location.pathname);
  const timeout = AbortSignal.timeout(patience);
  let response, text;
  try {
    response = await fetch(url, { ...options, signal: AbortSignal.any([timeout, signal ?? timeout]) });
    text = await response.text();
  } catch {
    throw new Failure(timeout.aborted ? `The proxy gave no answer in ${patience / 1000} seconds.` : "The proxy does not answer.");
  }
  const body = text && response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : null;
  if (response.ok && (body || response.status === 204)) return body;
  const detail = Array.isArray(body?.detail) ? body.detail.map(({ loc, msg }) => `${loc.at(-1)}: ${msg}.`).join(" ") : body?.detail;
  throw new Failure(detail ?? `The answer was a ${response.status}, and not from turngate's API.`, response.status);
}

const waiting = [];
let running = 0;

async function inTurn(work) {
  if (running < AT_ONCE) running += 1;
  else await new Promise((start) => waiting.push(start));
  try {
    return await work();
  } finally {
    if (waiting.length) waiting.shift()();
    else running -= 1;
  }
}

// Loads a route, asks again after an outage, and with `live` keeps asking. With a `body` it is a POST, sent after `delay`.
// While `loading`, `data` is the answer to the previous question. It is dropped if the new one fails.
export function useApi(path, values = {}, { live = false, urgent = false, body, delay = 0, again, patience } = {}) {
  const question = JSON.stringify([path, query(values), body, again]);
  const [state, setState] = useState({});
  useEffect(() => {
    const leaving = new AbortController();
    const { signal } = leaving;
    const send = () => api(path, values, { signal, patience, body, method: body === undefined ? "GET" : "POST" });
    let timer;

    async function load(first) {
      const began = performance.now();
      let more = live;
      try {
        if (first || urgent || !document.hidden) {
          const data = await (urgent ? send() : inTurn(send));
          if (!signal.aborted) setState({ question, data, at: Date.now() });
        } else more = true;
      } catch (error) {
        more = live || !error.isFinal;
        const stays = (old) => old.question === question && !error.isFinal;
        if (!signal.aborted) setState((old) => ({ ...(stays(old) && old), question, error }));
        if (more && !signal.aborted) timer = setTimeout(load, REFRESH_MS);
        return;
      }
      // A large store is asked less often, so that watching it does not take the proxy's time.
      const pause = urgent ? REFRESH_MS : Math.min(PATIENCE_MS, Math.max(REFRESH_MS, 5 * (performance.now() - began)));
      if (more && !signal.aborted) timer = setTimeout(load, pause);
    }

    timer = setTimeout(() => load(true), delay);
    return () => (leaving.abort(), clearTimeout(timer));
  }, [question]);
  return state.question === question ? state : { data: state.data, loading: true };
}
