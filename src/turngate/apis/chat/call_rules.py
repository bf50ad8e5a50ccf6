"""Provider rules on the calls that a Chat Completions transcript replays."""

import re
from collections.abc import Iterator

from turngate.apis.chat.examples import calls, chat, result, round_trip
from turngate.apis.chat.message_rules import names
from turngate.model import call_ids
from turngate.model.decoding import Unreadable, as_list, as_object, decode, value_at, wire_bytes
from turngate.model.draft import Draft
from turngate.model.examples import ASK, say
from turngate.model.findings import Fault
from turngate.model.rule import Context, Topic, rule
from turngate.model.text import kind_of, quote
from turngate.model.thinking import thinks
from turngate.model.view import View

_GOOD = chat(*round_trip())


_MANY = [f"call_{number}" for number in range(129)]


@rule(
    Topic.CALLS,
    explanation="`tool_calls` is an empty list.",
    remedy="Leave the field out.",
    bad=chat(ASK, say("assistant", "Yes.", tool_calls=[]), ASK),
    good=chat(ASK, say("assistant", "Yes."), ASK),
    evidence="Quoted error: https://github.com/openai/openai-python/issues/2061",
)
def empty_tool_calls(view: View, context: Context) -> Iterator[Fault]:
    for index, message in enumerate(view.items):
        if message.get("tool_calls") == [] and message.get("role") == "assistant":
            yield Fault(("messages", index, "tool_calls"), "this provider refuses an empty list of calls.")


@empty_tool_calls.fix("Removes the empty list.")
def _remove_empty_calls(draft: Draft, fault: Fault) -> str:
    message = value_at(draft.view.body, fault.path[:2])
    keep = message.get("content") is not None or draft.view.api.says_something(message)
    draft.remove(fault.path if keep else fault.path[:2])
    return f"removed the empty {'list of calls' if keep else 'message'}."


@rule(
    Topic.CALLS,
    needs="calls or results",
    explanation="One message has over 128 calls.",
    remedy="Split them over several turns.",
    bad=chat(ASK, calls(*_MANY), *map(result, _MANY)),
    good=_GOOD,
    evidence="Quoted error: https://github.com/openai/openai-dotnet/issues/317",
)
def too_many_tool_calls(view: View, context: Context, *, limit: int) -> Iterator[Fault]:
    for call in view.calls[limit:]:
        if call.slot == limit:
            problem = f"the message has {len(view.items[call.index]['tool_calls'])} calls, and the most is {limit}."
            yield Fault(("messages", call.index, "tool_calls"), problem)


@rule(
    Topic.CALLS,
    needs="calls or results",
    explanation="A call's `arguments` is not a string.",
    remedy="Encode the arguments as JSON text.",
    bad=chat(*round_trip(arguments={"city": "Oslo"})),
    good=chat(*round_trip(arguments='{"city": "Oslo"}')),
    evidence="Quoted error: https://github.com/onyx-dot-app/onyx/issues/6458",
)
def arguments_not_string(view: View, context: Context) -> Iterator[Fault]:
    for call in view.calls:
        if type(call.arguments) is not str and call.raw.get("function") is not None:
            found = "absent or null" if call.arguments is None else kind_of(call.arguments)
            yield Fault(view.path(call, "function", "arguments"), f"the arguments are {found}, not a string.")


@rule(
    Topic.CALLS,
    explanation="A call's `arguments` does not parse as JSON. Ollama refuses an empty string too, and SGLang wants an "
    "object.",
    remedy='Replace it with a JSON object, such as "{}".',
    bad=chat(*round_trip(arguments='{"city": "Os')),
    good=_GOOD,
    evidence="Quoted error: https://github.com/HKUDS/nanobot/issues/1487",
)
def arguments_not_json(
    view: View, context: Context, *, refuses_empty: bool = False, wants_object: bool = False
) -> Iterator[Fault]:
    for call in view.calls:
        if type(call.arguments) is not str or call.raw.get("function") is None:
            continue
        if not call.arguments and not refuses_empty:
            continue
        try:
            if type(decode(wire_bytes(call.arguments)).value) is dict or not wants_object:
                continue
            problem = "are not a JSON object"
        except Unreadable:
            problem = "are not JSON"
        path = view.path(call, "function", "arguments")
        yield Fault(path, f"the arguments of {quote(call.id)} {problem}.")


@rule(
    Topic.CALLS,
    needs="calls or results",
    explanation="The name in a replayed call is empty or has a character other than ASCII letters, digits, `_` and "
    "`-`. Gemini refuses only an empty one. A name that is merely absent from `tools` is no fault.",
    remedy="Correct the name in the history, or remove the call and its result.",
    bad=chat(*round_trip(name="multi_tool_use.parallel")),
    good=_GOOD,
    evidence="Quoted error: https://github.com/continuedev/continue/issues/11645",
)
def history_tool_name_invalid(
    view: View, context: Context, *, pattern: str = call_ids.IDENTIFIER.pattern, in_results: bool = False
) -> Iterator[Fault]:
    valid = re.compile(pattern, re.DOTALL).fullmatch
    for call in view.calls:
        if not valid(call.name) and call.raw.get("function") is not None:
            yield Fault(view.path(call, "function", "name"), f"this provider refuses the name {quote(call.name)}.")
    if in_results:
        for index, message, name in names(view):
            if message.get("role") == "tool" and not valid(name):
                yield Fault(("messages", index, "name"), f"this provider may refuse the name {quote(name)}.", mild=True)


def _signed() -> list[dict[str, object]]:
    messages = round_trip()
    messages[1]["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "c2lnbmVk"}}
    return messages


@rule(
    Topic.CALLS,
    ending=True,
    doubted="anywhere",
    explanation="On Gemini 3, the first call of each assistant message since the latest user message needs the "
    "thought signature that came with it.",
    remedy="Keep extra_content when you store the call. For a call that Gemini did not make, use the signature "
    '"skip_thought_signature_validator".',
    bad=chat(*round_trip(), model="gemini-3-flash-preview"),
    good=chat(*_signed(), model="gemini-3-flash-preview"),
    evidence="https://ai.google.dev/gemini-api/docs/thought-signatures",
)
def thought_signature_missing(view: View, context: Context, *, optional: bool = False) -> Iterator[Fault]:
    if optional:
        return
    latest = max((index for index, item in enumerate(view.items) if item.get("role") == "user"), default=-1)
    for call in view.calls:
        if call.index > latest and call.slot == 0:
            holders = as_object(call.raw.get("extra_content")).values()
            if not any(as_object(holder).get("thought_signature") for holder in holders):
                problem = f"the call {quote(call.id)} has no extra_content.google.thought_signature."
                yield Fault(view.path(call, "extra_content"), problem, subject=call.id)


@rule(
    Topic.CALLS,
    explanation="Thinking is on, and a message with calls has no `reasoning_content`. Kimi K2.5 refuses that. DeepSeek "
    "does only when it no longer holds the turn.",
    remedy="Keep reasoning_content when you store the assistant's message.",
    bad=chat(*round_trip(), model="kimi-k2.5"),
    good=chat(*round_trip(reasoning_content="Look it up."), model="kimi-k2.5"),
    evidence="Quoted error: https://github.com/continuedev/continue/pull/11806",
)
def reasoning_content_missing(view: View, context: Context, *, thinks_by_default: bool = False) -> Iterator[Fault]:
    if view.calls and thinks(view.body, by_default=thinks_by_default):
        for index, message in enumerate(view.items):
            if as_list(message.get("tool_calls")) and message.get("reasoning_content") is None:
                problem = "thinking is on, and this message has calls but no reasoning_content."
                yield Fault(("messages", index, "reasoning_content"), problem)
