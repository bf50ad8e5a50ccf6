"""Writes the playground's samples, and adds entries to a request, in whatever form its API has for them."""

import itertools
from typing import Literal

from turngate import apis
from turngate.engine.check import Checker
from turngate.model.findings import Api, Json, Path, show_path
from turngate.model.json.decoding import as_list, as_object, encode, without
from turngate.model.reply.writer import Answer, Author, MadeCall
from turngate.model.request.pairing import pair
from turngate.model.request.view import CALL, RESULT, WHOLE, Step, View
from turngate.rules import shipped

Addition = Literal["user", "assistant", "call", "result"]
_TOOL = "get_weather"


class CannotAdd(ValueError):
    pass


def add(body: Json, api: Api, what: Addition) -> Json:
    view = apis.read(apis.APIS[api].listed(body), api)
    if type(view.body.get(view.key, [])) is not list:
        raise CannotAdd(f"`{view.key}` must be a list before anything can be added to it.")
    if what == "call":
        return _declaring(view, _appended(view, _call(view), CALL))
    if what == "result":
        return _appended(view, _result(view), RESULT)
    return _appended(view, [view.api.message(what, "And tomorrow?" if what == "user" else "It is raining.")])


def open_calls(view: View) -> list[Step]:
    pairing = pair(view, adjoin=view.api.results_adjoin)
    return sorted((*pairing.unanswered, *pairing.pending), key=lambda call: (call.index, call.slot))


def _call(view: View) -> list[Json]:
    """A tool call with an unused id, written as the mock provider would write it."""
    written = encode(view.body).decode()
    ids = (f"{view.api.writer.call_id_prefix}{number}" for number in itertools.count(1))
    call_id = next(one for one in ids if f'"{one}"' not in written)
    answer = Answer("", [MadeCall(call_id, _TOOL, '{"city": "Oslo"}', custom=False, namespace=None)])
    author = Author(0, lambda prefix: prefix + call_id, {})
    entries = view.api.replies.entries(view.api.writer.whole(view, [answer], author))
    return [{key: value for key, value in entry.items() if key not in ("id", "status")} for entry in entries]


def _declaring(view: View, body: Json) -> Json:
    """Adds the called tool to those of `body`, unless it is there."""

    def with_tool(holder: object, path: Path) -> object:
        if holder is not None and type(holder) is not (dict if path else list):
            raise CannotAdd(f"`{show_path(view.api.tools_path)}` must be a list before a tool can be added to it.")
        if not path:
            return [*as_list(holder), view.api.declaration(_TOOL, "The weather in a city.")]
        fields, key = as_object(holder), str(path[0])
        return {**fields, key: with_tool(fields.get(key), path[1:])}

    return body if any(tool.name == _TOOL for tool in view.tools) else as_object(with_tool(body, view.api.tools_path))


def _result(view: View) -> list[Json]:
    """A result for the first open call of the last turn that has one."""
    waiting = open_calls(view)
    call = next((call for call in waiting if call.turn == waiting[-1].turn), None)
    result = view.api.new_result(call, "rain") if call else None
    if result is None:
        raise CannotAdd("there is no open call to add a result for.")
    return view.api.entries_of_results([result])


def _appended(view: View, entries: list[Json], kind: int | None = None) -> Json:
    """Where the API keeps parallel calls, or their results, in one entry, a new one joins the last entry."""
    transcript, key = as_list(view.body.get(view.key)), view.api.slot_key
    last = [step for step in view.steps if step.index == len(transcript) - 1 and step.slot != WHOLE]
    if last and last[-1].kind == kind:
        joined = {**transcript[-1], key: [*transcript[-1][key], *entries[0][key]]}
        return {**view.body, view.key: [*transcript[:-1], joined]}
    return {**view.body, view.key: [*transcript, *entries]}


def blank(api: Api) -> Json:
    """One question, with the fields of the smallest valid example that a rule has for this API."""
    wire = apis.APIS[api]
    good = (rule.good for rule in shipped().rules.values())
    examples = [one.body for one in good if one.api == api and isinstance(one.body, dict)]
    smallest = min((body for body in examples if wire.transcript_key in body), key=len, default={})
    question = wire.message("user", "Is it raining in Oslo?")
    return {**without(smallest, str(wire.tools_path[0])), wire.transcript_key: [question]}


def broken(api: Api) -> Json:
    """A user message between a call and its result. If the API allows that, the result is left out instead."""
    unanswered = add(add(blank(api), api, "call"), api, "user")
    interrupted = add(unanswered, api, "result")
    return unanswered if Checker().check(encode(interrupted), api).report.ok else interrupted
