"""Holds provider rules on replayed calls that hold on more than one API."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import jiter

from turngate.apis.chat.examples import chat, round_trip
from turngate.apis.messages.examples import claude, claude_round_trip, tool_result, tool_use
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import writes
from turngate.model.examples import ASK, say
from turngate.model.findings import Fault, Json
from turngate.model.json.decoding import Unreadable, as_text, decode, encode, wire_bytes
from turngate.model.request import call_ids
from turngate.model.request.view import CALL, RESULT, View
from turngate.model.rule import Change, Context, Fix, Topic, rule
from turngate.model.text import kind_of, quote

_GOOD = chat(*round_trip())
_NAME_LENGTH = 64


def _give_plain_ids(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    """A result whose call the server holds has to keep its id."""
    view = draft.view
    refused = {fault.detail for fault in faults} & {call.id for call in view.calls}
    for step in view.steps:
        if step.id in refused:
            draft.set(view.id_path(step), call_ids.plain_id(step.id))
            if step.kind == CALL:
                yield view.id_path(step), f"renamed the id {quote(step.id)} to {quote(call_ids.plain_id(step.id))}."


_RENAMES = Fix("Gives the call and its result a new id, made from a hash of the old one.", _give_plain_ids, order=8)


@rule(
    Topic.CALLS,
    needs="calls or results",
    on_any_api=True,
    explanation="A call id is over 64 characters long. On Chat, over 40 is "
    "a warning: that was the cap until early 2026.",
    remedy="Shorten it, in the call and in its result.",
    bad=chat(*round_trip("c" * 65)),
    good=_GOOD,
    evidence="Quoted error: https://github.com/vercel/ai/issues/8132",
    fixes=[_RENAMES],
)
def tool_call_id_too_long(view: View, context: Context, *, limit: int, safe: int | None = None) -> Iterator[Fault]:
    safe = safe or limit
    seen: set[str] = set()
    for step in view.steps if view.hidden_calls else view.calls:
        if len(step.id) > safe and step.id not in seen:
            seen.add(step.id)
            mild = len(step.id) <= limit
            bound = f"some models take {safe}" if mild else f"this provider takes {limit}"
            yield Fault(
                view.id_path(step), f"the id has {len(step.id)} characters, and {bound}.", mild=mild, detail=step.id
            )


@rule(
    Topic.CALLS,
    on_any_api=True,
    explanation="A call id has a character other than ASCII letters, digits, `_` and `-`, as ids from other providers "
    "often do. Converse also takes `.` and `:`.",
    remedy="Replace the other characters, in the call and in its result.",
    bad=chat(*round_trip("functions.get_weather:0")),
    good=_GOOD,
    evidence="Quoted error: https://github.com/BerriAI/litellm/issues/21114",
    fixes=[_RENAMES],
)
def tool_call_id_pattern(view: View, context: Context, *, also_takes: str = "") -> Iterator[Fault]:
    valid = re.compile(f"[A-Za-z0-9_{re.escape(also_takes)}-]+").fullmatch
    for call in view.calls:
        if call.id and not valid(call.id):
            problem = f"the id {quote(call.id)} may hold only letters, digits, {', '.join(f'{also_takes}_')} and -."
            yield Fault(view.id_path(call), problem, detail=call.id)


@rule(
    Topic.CALLS,
    on_any_api=True,
    explanation="A call id is not exactly nine ASCII letters or digits. Mistral's tokenizers demand that; its hosted "
    "API has taken other ids since August 2026.",
    remedy="Use nine letters or digits, in the call and in its result.",
    bad=_GOOD,
    good=chat(*round_trip("a1B2c3D4e")),
    evidence="Source and recordings conflict: https://github.com/avante-corp/avante.nvim/pull/2951",
)
def tool_call_id_nine_alnum(view: View, context: Context) -> Iterator[Fault]:
    odd = [call for call in view.calls if call.id and not call_ids.NINE_ALPHANUMERICS.fullmatch(call.id)]
    for call in odd[:1]:
        yield Fault(view.id_path(call), f"some Mistral servers refuse ids such as {quote(call.id)}.", detail=odd)


@tool_call_id_nine_alnum.fix_all(_RENAMES.description, order=_RENAMES.order)
def _rename_every_odd_id(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    return _give_plain_ids(draft, context, [faults[0]._replace(detail=call.id) for call in faults[0].detail])


@rule(
    Topic.CALLS,
    needs="calls or results",
    explanation="The name in a replayed call is empty, very long, or has a character other than ASCII letters, "
    "digits, `_` and `-`. Gemini refuses only an empty one. A name that is merely absent from `tools` is no "
    "fault.",
    remedy="Correct the name in the history, or remove the call and its result.",
    bad=chat(*round_trip(name="multi_tool_use.parallel")),
    good=_GOOD,
    evidence="Quoted error: https://github.com/continuedev/continue/issues/11645",
    fixes=[writes("a valid name, made from the first word of the old one")],
)
def history_tool_name_invalid(
    view: View,
    context: Context,
    *,
    pattern: str = call_ids.IDENTIFIER.pattern,
    limit: int = 200,
    in_results: bool = False,
) -> Iterator[Fault]:
    valid = re.compile(pattern, re.DOTALL).fullmatch
    refused = {name for name in {call.name for call in view.calls} if len(name) > limit or not valid(name)}
    for call in view.calls if refused else ():
        if call.name in refused and (keys := view.api.name_keys(call)):
            problem = f"this provider refuses the name {quote(call.name)}."
            yield Fault(view.path(call, *keys), problem, detail=_allowed_name(call.name))
    for step in view.steps if in_results else ():
        if step.kind == RESULT and (name := as_text(step.raw.get("name"))) and not valid(name):
            problem = f"this provider may refuse the name {quote(name)}."
            yield Fault(view.path(step, "name"), problem, mild=True, detail=_allowed_name(name))


def _allowed_name(name: str) -> str:
    """Models put whole commands, and their own markup, where the name belongs."""
    first = re.split(r"[\s<({]", name.strip(), maxsplit=1)[0]
    return re.sub(r"[^A-Za-z0-9_-]", "_", first)[:_NAME_LENGTH] or call_ids.UNNAMED


def _parsed(arguments: str, *, exact: bool = False) -> Any:
    """Returns the value, or the text itself if it is not JSON."""
    try:
        return decode(wire_bytes(arguments), exact=exact).value
    except Unreadable:
        return arguments


def _is_a_json_object(arguments: str) -> bool:
    """Tests the usual case quickly. False is not conclusive, since `decode` accepts more than jiter does."""
    try:
        return type(jiter.from_json(arguments.encode(), allow_inf_nan=False, cache_mode="none")) is dict
    except ValueError:
        return False


def _as_object(arguments: object) -> Json:
    """Returns the arguments as an object. Any other value is put whole under one key, so nothing is guessed."""
    value = arguments
    for _ in range(2):  # Some agents encode them twice.
        value = _parsed(value, exact=True) if type(value) is str else value
    return value if type(value) is dict else {} if value in (None, "") else {"raw_arguments": arguments}


@rule(
    Topic.CALLS,
    needs="calls or results",
    explanation="A call's `arguments` is not a string.",
    remedy="Encode the arguments as JSON text.",
    bad=chat(*round_trip(arguments={"city": "Oslo"})),
    good=chat(*round_trip(arguments='{"city": "Oslo"}')),
    evidence="Quoted error: https://github.com/onyx-dot-app/onyx/issues/6458",
    fixes=[writes("the arguments as JSON text")],
)
def arguments_not_string(view: View, context: Context) -> Iterator[Fault]:
    for call in view.calls:
        if type(call.arguments) is not str and (keys := view.api.arguments_keys(call)):
            found = "absent or null" if call.arguments is None else kind_of(call.arguments)
            encoded = encode(_as_object(call.arguments)).decode()
            yield Fault(view.path(call, *keys), f"the arguments are {found}, not a string.", detail=encoded)


@rule(
    Topic.CALLS,
    explanation="A past call's `arguments` is not valid JSON, or is not a JSON object. Servers that render it with a "
    "chat template, or translate it to another API, refuse that. Some refuse an empty string too.",
    remedy='Replace it with a JSON object, such as "{}".',
    bad=chat(*round_trip(arguments='{"city": "Os')),
    good=_GOOD,
    evidence="Quoted error: https://github.com/HKUDS/nanobot/issues/1487",
    fixes=[writes("the arguments as an object, with what does not parse kept whole under one key")],
    needs="calls or results",
)
def arguments_not_json(
    view: View, context: Context, *, refuses_empty: bool = False, wants_object: bool = False
) -> Iterator[Fault]:
    for call in view.calls:
        text = call.arguments
        if type(text) is not str or not (text or refuses_empty) or _is_a_json_object(text):
            continue
        value = _parsed(text)
        is_json = value is not text
        if type(value) is not dict and (wants_object or not is_json) and (keys := view.api.arguments_keys(call)):
            problem = f"the arguments of {quote(call.id)} are not {'a JSON object' if is_json else 'JSON'}."
            yield Fault(view.path(call, *keys), problem, detail=encode(_as_object(text)).decode())


@rule(
    Topic.CALLS,
    needs="calls or results",
    explanation="A past call's `input` is not an object: most often arguments from another API that were left as text.",
    remedy="Parse the arguments, and send them as an object.",
    bad=claude(ASK, say("assistant", [tool_use(input="{")]), say("user", [tool_result()])),
    good=claude(*claude_round_trip()),
    evidence="`input` is a required object in the types of the anthropic SDK.",
    fixes=[writes("the input as an object, with what does not parse kept whole under one key")],
)
def tool_input_not_object(view: View, context: Context) -> Iterator[Fault]:
    for call in view.calls:
        if type(call.arguments) is not dict and (keys := view.api.arguments_keys(call)):
            found = "absent or null" if call.arguments is None else kind_of(call.arguments)
            problem = f"the input of {quote(call.id)} is {found}, not an object."
            yield Fault(view.path(call, *keys), problem, detail=_as_object(call.arguments))
