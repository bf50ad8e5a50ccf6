"""Holds provider rules on the roles and the fields of Chat Completions messages other than their content."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from turngate.apis.chat.examples import chat
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import NOTHING_SAID, removes, writes
from turngate.model.examples import ASK, say
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_text
from turngate.model.request.view import CALL, View
from turngate.model.rule import Context, Topic, rule
from turngate.model.text import quote

_ANSWERED = chat(ASK, say("assistant", "Yes."), ASK)
_BAD_NAME = re.compile(r"[\s<>|/\\]")
_REASONING = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks", "extra_content")
_RARE_REASONING = ("thinking", "reasoning_text", "reasoning_opaque", "thought_signature")
REASONING_FIELDS = (*_REASONING, *_RARE_REASONING)
_BOOKKEEPING = ("id", "call_id", "tool_name", "cache_control")
_USUAL = frozenset(
    (
        *("role", "content", "name", "tool_calls", "tool_call_id", "function_call", "refusal", "audio", "annotations"),
        *("cache_control", "prefix", "partial", "tools", "images", *_REASONING),
    )
)


def _inner_objects(view: View) -> Iterator[tuple[Path, Json]]:
    yield from view.all_parts()
    yield from ((view.path(call), call.raw) for call in view.calls)


@rule(
    Topic.ENTRIES,
    explanation="A message has a field that the provider refuses, such as `reasoning_content` on Groq. It is only a "
    "warning for a field that no API defines, such as an agent's own metadata, and for a field on a content part "
    "or a call.",
    remedy="Remove the field before you send the history to this provider.",
    bad=chat(ASK, say("assistant", "Yes.", reasoning_content="Clouds."), ASK),
    good=_ANSWERED,
    evidence="Quoted error: https://github.com/tashfeenahmed/freellmapi/issues/1070",
)
def unknown_message_field(
    view: View,
    context: Context,
    *,
    refused: Sequence[str] = (),
    doubtful: Sequence[str] = (),
    refused_if_null: Sequence[str] = (),
    inside: Sequence[str] = (),
) -> Iterator[Fault]:
    odd = view.item_keys.intersection((*refused, *doubtful, *refused_if_null)) | (view.item_keys - _USUAL)
    places = [(key, index) for index, message in enumerate(view.items) for key in message if key in odd] if odd else []
    for key, index in sorted(places):
        path: Path = ("messages", index, key)
        if view.items[index][key] is None:
            if key in refused_if_null:
                yield Fault(path, "this provider has refused a null here.", mild=True)
        elif key in refused:
            yield Fault(path, f"this provider refuses the field {key} in a message.")
        elif key not in refused_if_null:
            yield Fault(path, f"strict providers refuse the field {quote(key)} in a message.", mild=True)
    if inside:
        for path, holder in _inner_objects(view):
            for key in filter(holder.__contains__, inside):
                yield Fault((*path, key), f"this provider may refuse the field {key} here.", mild=True)


def _holds_reasoning(draft: Draft, path: Path) -> bool:
    value = draft.at(path)
    return path[-1] in REASONING_FIELDS and bool(value.strip() if type(value) is str else value)


def _may_be_the_content(draft: Draft, path: Path) -> bool:
    """Tells whether a field may hold what a user or a tool said under another name, such as `text` or `output`."""
    value, key = draft.at(path), str(path[-1])
    message = draft.at(path[:2])
    is_silent = message.get("content") == NOTHING_SAID or not draft.view.api.says_something(message)
    return (
        is_silent
        and message["role"] != "assistant"
        and bool(value)
        and key not in _BOOKKEEPING
        and not key.startswith("_")
    )


@unknown_message_field.fix("Removes the field, unless it holds reasoning or may hold the message's only content.")
def _remove_bookkeeping(draft: Draft, fault: Fault) -> str | None:
    if _holds_reasoning(draft, fault.path) or _may_be_the_content(draft, fault.path):
        return None
    draft.remove(fault.path)
    return "removed the field."


@unknown_message_field.fix("Removes the field, with the reasoning that it holds.", lossy=True)
def _remove_reasoning(draft: Draft, fault: Fault) -> str | None:
    if not _holds_reasoning(draft, fault.path):
        return None
    draft.remove(fault.path)
    return "removed the field, with the reasoning that it holds."


def _names(view: View) -> Iterator[tuple[int, Json, str]]:
    if "name" in view.item_keys:
        for index, message in enumerate(view.items):
            if as_text(message.get("name")):
                yield index, message, message["name"]


@rule(
    Topic.ENTRIES,
    explanation="A message's `name` holds whitespace, a slash, a backslash, a pipe or an angle bracket. A tool "
    "message's `name` is outside the provider's schema, so there it is a warning.",
    remedy="Replace those characters, with _ for instance.",
    bad=chat(say("user", "Hi", name="Weather Agent")),
    good=chat(say("user", "Hi", name="weather_agent")),
    evidence="Quoted error: https://github.com/langchain-ai/langchain/issues/35054",
    fixes=[writes("the name with `_` for those characters")],
)
def message_name_pattern(view: View, context: Context) -> Iterator[Fault]:
    for index, message, name in _names(view):
        if _BAD_NAME.search(name):
            problem = "a name may hold no whitespace and none of < > | / \\."
            yield Fault(
                ("messages", index, "name"),
                problem,
                mild=message.get("role") == "tool",
                detail=_BAD_NAME.sub("_", name),
            )


@rule(
    Topic.ENTRIES,
    explanation="A message other than a user message has a `name`. Last seen refused in April 2025.",
    remedy="Remove the field.",
    bad=chat(ASK, say("assistant", "Yes.", name="forecaster"), ASK),
    good=_ANSWERED,
    evidence="Quoted error: https://github.com/BerriAI/litellm/issues/9720",
    fixes=[removes("the field")],
)
def name_on_non_user(view: View, context: Context) -> Iterator[Fault]:
    for index, message, _ in _names(view):
        if message.get("role") != "user":
            yield Fault(("messages", index, "name"), "this provider has refused a name on any role but the user's.")


@rule(
    Topic.ENTRIES,
    needs="calls or results",
    explanation="A legacy `function` message has no `name`.",
    remedy="Add the name of the function that it answers.",
    bad=chat(ASK, say("function", "rain")),
    good=chat(ASK, say("function", "rain", name="get_weather")),
    evidence="Quoted error: https://github.com/open-compass/T-Eval/issues/66",
    fixes=[writes("the name of the call before it")],
)
def function_message_missing_name(view: View, context: Context) -> Iterator[Fault]:
    called = None
    for step in view.unpaired:
        if step.kind != CALL and not step.name:
            yield Fault(view.path(step, "name"), "a function message has no name.", detail=called)
        called = step.name if step.kind == CALL and step.name else None


@rule(
    Topic.ENTRIES,
    explanation="`prefix` is true on a message other than the last.",
    remedy="Remove the field when you store the message.",
    bad=chat(ASK, say("assistant", "It is", prefix=True), ASK),
    good=chat(ASK, say("assistant", "It is", prefix=True)),
    evidence="The validator of https://github.com/mistralai/mistral-common",
    fixes=[removes("the field")],
)
def prefix_not_last(view: View, context: Context) -> Iterator[Fault]:
    for index, message in view.entries_where("prefix", True):
        if message["prefix"] is True and index < len(view.items) - 1:
            yield Fault(("messages", index, "prefix"), "only the last message can be a prefix.")


@rule(
    Topic.ENTRIES,
    echo=True,
    explanation="A system message directly follows an assistant or tool message, or a tool message directly follows a "
    "user or system message.",
    remedy="Move the system message to the start, or send it as a user message.",
    bad=chat(ASK, say("assistant", "Yes."), say("system", "Be brief."), ASK),
    good=chat(say("system", "Be brief."), ASK),
    evidence="The validator of https://github.com/mistralai/mistral-common",
    fixes=[writes("the role `user` on a system message, so that the text keeps its place")],
)
def role_order(view: View, context: Context) -> Iterator[Fault]:
    for index, (before, role) in enumerate(pairwise(view.column("role")), 1):
        if (role == "system" and before in ("assistant", "tool")) or (role == "tool" and before in ("user", "system")):
            problem = f"this provider refuses the role {role} directly after the role {before}."
            remedy, instead = ("Move it after its call.", None) if role == "tool" else (None, "user")
            yield Fault(("messages", index, "role"), problem, remedy, detail=instead)
