// Checks a pasted request as it is typed, helps to compose one, and previews the repair.

import { api, notify } from "./api.js";
import { el, fill, select } from "./dom.js";
import { edits, timeline } from "./timeline.js";

const APIS = [["", "Detect"], ["chat", "Chat Completions"], ["responses", "Responses"], ["messages", "Messages"]];
const say = (role, content) => ({ role, content });
const CALLS = {
  chat: (id) => ({ role: "assistant", tool_calls: [{ id, type: "function", function: { name: "get_weather", arguments: "{}" } }] }),
  responses: (id) => ({ type: "function_call", call_id: id, name: "get_weather", arguments: "{}" }),
  messages: (id) => say("assistant", [{ type: "tool_use", id, name: "get_weather", input: {} }]),
};
const RESULTS = {
  chat: (id) => ({ role: "tool", tool_call_id: id, content: "rain" }),
  responses: (id) => ({ type: "function_call_output", call_id: id, output: "rain" }),
  messages: (id) => say("user", [{ type: "tool_result", tool_use_id: id, content: "rain" }]),
};
const SAMPLE = [say("user", "Is it raining in Oslo?"), CALLS.chat("call_7"), say("user", "Hurry up."), RESULTS.chat("call_7")];

// Numbers keep their spelling where the browser can do that.
const parse = (text) => JSON.parse(text, (key, value, context) =>
  typeof value === "number" && JSON.rawJSON ? JSON.rawJSON(context.source) : value);
const pretty = (value) => JSON.stringify(value, null, 2);

const state = { text: pretty({ model: "my-model", messages: SAMPLE }), api: "", profile: null };

export async function playground(main, params, status, signal) {
  state.profile ??= status.upstreams[0].profile;
  const editor = el("textarea", { "aria-label": "Request body", spellcheck: "false", oninput: () => change(editor.value, 200) });
  const [composer, result] = [el("div.toolbar"), el("div", { "aria-live": "polite" })];
  editor.value = state.text;
  let timer;
  let turn = 0;

  function change(text, delay = 0) {
    if (editor.value !== text) editor.value = text;
    state.text = text;
    turn += 1;
    // Until the verdict on this text is in, nobody knows which calls are open.
    for (const button of composer.querySelectorAll("button")) button.ariaDisabled = "true";
    clearTimeout(timer);
    timer = setTimeout(() => check().catch(notify), delay);
  }

  function append(kind, entry) {
    const body = parse(state.text);
    const key = kind === "responses" ? "input" : "messages";
    if (typeof body[key] === "string") body[key] = [say("user", body[key])];
    (Array.isArray(body) ? body : (body[key] ??= [])).push(entry);
    change(pretty(body));
    editor.scrollTop = editor.scrollHeight;
  }

  async function check() {
    const mine = turn;
    const options = { method: "POST", body: state.text, signal };
    const verdict = await api("check", { api: state.api || null, profile: state.profile }, options);
    if (mine !== turn) return;
    notify(null);
    fill(composer, buttons(verdict, (entry) => append(verdict.api, entry)));
    fill(result, report(verdict, () => change(pretty(parse(verdict.repair.body)))));
  }

  const choose = (name) => (value) => ((state[name] = value), change(state.text));
  fill(main,
    el("div.toolbar", {}, el("h1", {}, "Playground"), el("span.dim", {}, "Nothing here is forwarded, logged or stored."), el("span.grow"),
      select("API", APIS, state.api, choose("api")),
      select("Profile", status.profiles.map((name) => [name, name]), state.profile, choose("profile"))),
    el("div.split", {}, el("section.card", {}, editor, composer), result));
  await check();
}

function buttons({ api: kind, open_calls: open, findings, unread }, add) {
  const readable = !unread && !findings.some(({ rule }) => ["invalid_json", "ambiguous_key"].includes(rule));
  const button = (label, make, allowed = true, title = null) => {
    const onclick = () => node.ariaDisabled !== "true" && add(make());
    const node = el("button", { type: "button", "data-key": label, "aria-disabled": String(!(readable && allowed)), title, onclick }, label);
    return node;
  };
  const call = open.at(-1);
  return [
    el("span.dim", {}, "Add"),
    button("User message", () => say("user", "And tomorrow?")),
    button("Assistant message", () => say("assistant", "It is raining.")),
    button("Tool call", () => CALLS[kind](`call_${Math.random().toString(36).slice(2, 8)}`)),
    button("Tool result", () => RESULTS[kind](call.id), Boolean(call), call ? `Answers ${call.id}` : "There is no open call to answer."),
  ];
}

function report(verdict, useRepair) {
  const { ok, findings, repair, explanations, unread } = verdict;
  if (unread && !ok && !findings.some(({ severity }) => severity === "reject")) {
    return el("section.card", { id: "verdict" }, el("h2.bad", {}, "Not checked"), el("p", {}, unread));
  }
  const title = !ok ? "Would be rejected" : findings.length ? "Would be forwarded, with warnings" : "Would be forwarded";
  return [
    el("section.card", { id: "verdict" }, el("div.toolbar", {}, el(`h2.${ok ? "good" : "bad"}`, {}, title), el("span.dim", {}, verdict.api)),
      unread && el("p", {}, unread), timeline(verdict, explanations)),
    !ok && el("section.card", { id: "repair" }, repair
      ? [el("div.toolbar", {}, el("h2", {}, "After repair"), el("span.grow"), el("button", { type: "button", onclick: useRepair }, "Use the repaired request")),
        edits(repair.edits), timeline({ ...repair, api: verdict.api })]
      : el("p.dim", {}, "Repair cannot mend this without a guess.")),
  ];
}
