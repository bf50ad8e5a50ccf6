// Numbers, times and names as they are shown.

export const number = (value) => value.toLocaleString();
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const named = (name) => name || "(unnamed)";
export const sentence = (text) => text.replace(/^./, (letter) => letter.toUpperCase());
export const eventName = (event) => event.replaceAll("_", " ");

// A share is never rounded to 0% or to 100%.
export function percent(share) {
  if (share == null) return "–";
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share < 1 && share > 0.999) return ">99.9%";
  return `${(100 * share).toLocaleString([], { maximumFractionDigits: 1 })}%`;
}

export const clock = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
export const day = (time) => new Date(time).toLocaleDateString([], { month: "short", day: "numeric" });
export const hour = (time) => new Date(time).toLocaleTimeString([], { hour: "numeric", minute: "2-digit" });

const UNITS = [[86400, "day", 2], [3600, "hour", 1], [60, "minute", 1]];

export function duration(seconds) {
  const [size, unit] = UNITS.find(([size, , least]) => seconds >= size * least) ?? [1, "second"];
  return count(Math.round(seconds / size), unit);
}

export function ago(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  return seconds < 60 ? "just now" : `${duration(seconds)} ago`;
}

// A refusal that no rule explains has only the provider's status and code.
const providerError = (words) => ["Provider error", ...new Set(words.filter(Boolean).map(String))].join(" ");
export const faultName = (record) => record.rule ?? providerError([record.upstream_status, record.upstream_code]);

// Without a rule, the shape is the provider's status and code, and a hash that tells its errors apart.
export const causeName = ({ rule, shape }) => rule || providerError(shape.split(" "));

// Without a rule, the shape is the provider's error, which the name says already.
export const causeShape = (cause) => cause.rule && cause.shape.replaceAll(" > ", " → ");

export const apiTitle = (status, api) => status.apis.find(({ name }) => name === api)?.title ?? api;
