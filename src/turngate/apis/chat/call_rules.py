"""Holds provider rules on the calls that a Chat Completions transcript replays."""

from collections.abc import Iterator, Sequence

from turngate.apis.chat.examples import calls, chat, result, round_trip
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import writes
from turngate.model.examples import ASK, say
from turngate.model.findings import Fault
from turngate.model.json.decoding import as_list, as_object, as_text
from turngate.model.request.thinking import thinks
from turngate.model.request.view import View
from turngate.model.rule import Change, Context, Topic, rule
from turngate.model.text import quote

NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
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
    for index, message in view.entries_where("tool_calls", []):
        if message.get("role") == "assistant":
            yield Fault(("messages", index, "tool_calls"), "this provider refuses an empty list of calls.")


@empty_tool_calls.fix("Removes the empty list.", order=0)
def _remove_empty_calls(draft: Draft, fault: Fault) -> str:
    message = draft.at(fault.path[:2])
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
            problem = f"the message has {len(view.items[call.index]['tool_calls'])} calls, and the limit is {limit}."
            yield Fault(("messages", call.index, "tool_calls"), problem)


def unsigned_calls(view: View) -> Iterator[Fault]:
    """Finds the calls that lack Gemini's signature, which Chat carries in `extra_content`."""
    latest = max((index for index, item in enumerate(view.items) if item.get("role") == "user"), default=-1)
    for call in view.calls:
        if call.index > latest and call.slot == 0 and not view.items[call.index].get("reasoning_details"):
            extra = as_object(call.raw.get("extra_content"))
            if not any(as_object(holder).get("thought_signature") for holder in extra.values()):
                signed = {**extra, "google": {**as_object(extra.get("google")), **NO_SIGNATURE["google"]}}
                problem = f"the call {quote(call.id)} has no extra_content.google.thought_signature."
                yield Fault(view.path(call, "extra_content"), problem, subject=call.id, detail=signed)


@rule(
    Topic.CALLS,
    explanation="Thinking is on, and a message with calls has no `reasoning_content`. Kimi K2.5 refuses that. "
    "DeepSeek refuses it only once it no longer has that turn stored.",
    remedy="Keep reasoning_content when you store the assistant's message.",
    bad=chat(*round_trip(), model="kimi-k2.5"),
    good=chat(*round_trip(reasoning_content="Look it up."), model="kimi-k2.5"),
    evidence="Quoted error: https://github.com/continuedev/continue/pull/11806",
)
def reasoning_content_missing(view: View, context: Context, *, thinks_by_default: bool = False) -> Iterator[Fault]:
    if view.calls and thinks(view.body, by_default=thinks_by_default):
        for index, message in enumerate(view.items):
            if as_list(message.get("tool_calls")) and not message.get("reasoning_content"):
                problem = "thinking is on, and this message has calls but no reasoning_content."
                yield Fault(
                    ("messages", index, "reasoning_content"), problem, mild=message.get("reasoning_content") == ""
                )


@reasoning_content_missing.fix_all(
    "Adds one space, or the text of `reasoning`, to each assistant message that has none."
)
def _add_reasoning(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    """Adds reasoning to turns without calls too.

    Reports differ on whether they need it, but none says that it harms.
    """
    first = int(faults[0].path[1])
    for index, message in enumerate(draft.view.items[first:], first):
        if message.get("role") == "assistant" and not message.get("reasoning_content"):
            draft.set(("messages", index, "reasoning_content"), as_text(message.get("reasoning")) or " ")
            yield ("messages", index, "reasoning_content"), "added reasoning_content."


@rule(
    Topic.CALLS,
    needs="calls or results",
    explanation="A past call has no `type`. That is common in calls that were assembled from a stream.",
    remedy='Add "type": "function".',
    bad=chat(
        ASK,
        say("assistant", None, tool_calls=[{"id": "call_1", "function": {"name": "f", "arguments": "{}"}}]),
        result("call_1"),
    ),
    good=_GOOD,
    evidence="`type` is required in https://github.com/openai/openai-openapi",
    fixes=[writes("the type `function`")],
)
def call_type_missing(view: View, context: Context) -> Iterator[Fault]:
    for call in view.calls:
        if not call.raw.get("type") and "function" in call.raw:
            yield Fault(view.path(call, "type"), "this call has no type.", detail="function")
