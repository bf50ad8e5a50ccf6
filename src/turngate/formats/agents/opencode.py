"""Reads the output of `opencode export`, whose messages have `info` and `parts`. A call holds its own result."""

from collections.abc import Iterable, Iterator
from typing import Any

from turngate.formats import as_chat
from turngate.formats.reader import Conversation, Form, Place
from turngate.formats.records import Record
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text, value_at


def _fits(message: Json) -> bool:
    return "parts" in message and "role" in as_object(message.get("info"))


def _info(message: Record) -> Json:
    return as_object(message.fields.get("info"))


def _after_compaction(messages: list[Record]) -> list[Record]:
    """Returns the last answered request for a summary, that summary, the messages that it keeps, and the rest."""
    positions = {as_text(_info(message).get("id")): index for index, message in enumerate(messages)}
    for end in reversed(range(len(messages))):
        info = _info(messages[end])
        if info.get("role") != "assistant" or not info.get("summary") or not info.get("finish") or info.get("error"):
            continue
        start = positions.get(as_text(info.get("parentID")), end)
        parts = map(as_object, as_list(messages[start].fields.get("parts")))
        tail = next((part.get("tail_start_id") for part in parts if part.get("type") == "compaction"), None)
        kept = messages[positions.get(as_text(tail), start) : start]
        return [*messages[start : end + 1], *kept, *messages[end + 1 :]]
    return messages


def _read(records: Iterable[Record]) -> Iterator[Conversation]:
    made = as_chat.conversation()
    made.adapted = True
    for message in _after_compaction(list(records)):
        info = _info(message)
        if not _fits(message.fields):
            as_chat.pass_on(made, message)
        elif not info.get("error") or value_at(info, ("error", "name")) == "MessageAbortedError":
            steps: list[list[Record]] = [[]]
            for part in message.members("parts"):
                if part.fields.get("type") == "step-start":
                    steps.append([])
                steps[-1].append(part)
            for step in steps:
                _add_step(made, message, step)
        if model := as_text(info.get("modelID")):
            made.fields["model"] = model
    yield made


def _add_step(made: Conversation, message: Record, parts: list[Record]) -> None:
    tools = [part for part in parts if part.fields.get("type") == "tool"]
    tools = [part for part in tools if not value_at(part.value, ("metadata", "providerExecuted"))]
    states = [as_object(part.fields.get("state")) for part in tools]
    calls = [
        as_chat.call(part.fields.get("callID"), part.fields.get("tool"), state.get("input"))
        for part, state in zip(tools, states, strict=True)
    ]
    made.places.update({(len(made.items), slot): Place.of(part) for slot, part in enumerate(tools)})
    as_chat.say(made, message, _info(message)["role"], _said(part.fields for part in parts), calls)
    for part, state in zip(tools, states, strict=True):
        # opencode does the same on resume.
        outcome = state.get("output", state.get("error", "The tool was interrupted."))
        as_chat.answer(made, part, part.fields.get("callID"), outcome)


def _said(parts: Iterable[Json]) -> Iterator[Any]:
    for part in parts:
        kind = part.get("type")
        if kind == "text" and not part.get("ignored"):
            yield as_chat.text(part.get("text"))
        # A text part already has the content of those.
        elif kind == "file" and part.get("mime") not in ("text/plain", "application/x-directory"):
            yield as_chat.media(part.get("mime"), url=part.get("url"))
        elif kind == "compaction":
            yield as_chat.text("Summarise the conversation so far.")


FORM = Form("an opencode session", _fits, _read)
