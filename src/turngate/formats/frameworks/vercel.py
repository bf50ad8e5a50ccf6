"""Reads the Vercel AI SDK's model messages, and its UI messages, in which a call holds its own result."""

from collections.abc import Iterable, Iterator
from typing import Any

from turngate.formats import as_chat
from turngate.formats.reader import Conversation, Form
from turngate.formats.records import Record
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text

_ANSWERED = ("output-available", "output-error", "output-denied", "result")
_NOT_SAID = ("tool-", "data-", "step-", "source", "reasoning", "redacted-reasoning")
_DENIED = "The call was denied."


def _fits(item: Json) -> bool:
    blocks, parts = (list(map(as_object, as_list(item.get(key)))) for key in ("content", "parts"))
    if "role" not in item:
        return False
    return (
        bool(item.get("toolInvocations"))
        or any(block.get("type") in ("tool-call", "tool-result") and "toolCallId" in block for block in blocks)
        or any("toolCallId" in part or "toolInvocation" in part for part in parts)
        or (not item.get("content") and any(part.get("type") == "text" and "text" in part for part in parts))
    )


def _read(records: Iterable[Record]) -> Iterator[Conversation]:
    made = as_chat.conversation()
    for record in records:
        message = record.fields
        if "role" not in message or "tool_calls" in message or "tool_call_id" in message:
            as_chat.pass_on(made, record)
        elif message.get("parts") or message.get("toolInvocations"):
            _add_ui_message(made, record)
        else:
            _add_model_message(made, record)
    yield made


def chat_call(part: Json) -> Json:
    name = part.get("toolName") or as_text(part.get("type")).removeprefix("tool-")
    return as_chat.call(part.get("toolCallId"), name, part.get("input", part.get("args")))


def chat_parts(role: object, parts: Iterable[Json]) -> Iterator[Any]:
    for part in parts:
        kind = as_text(part.get("type"))
        data = part.get("url") or part.get("image") or part.get("data")
        if kind == "text":
            yield as_chat.text(part.get("text"))
        elif kind.startswith(_NOT_SAID) or (role == "assistant" and kind == "file"):
            continue
        elif kind in ("image", "file") and type(data) is str:
            media_type = part.get("mediaType") or part.get("mimeType") or kind
            yield as_chat.media(media_type, url=data if ":" in data[:16] else None, base64=data)
        else:
            yield part


def _add_model_message(made: Conversation, record: Record) -> None:
    role, content = record.fields["role"], record.fields.get("content")
    parts = [as_chat.text(content)] if type(content) is str else list(map(as_object, as_list(content)))
    own = [part for part in parts if not part.get("providerExecuted")]
    for part in own:
        # A result in an assistant's message comes from a tool that the provider ran.
        if part.get("type") == "tool-result" and role != "assistant":
            output = part.get("output", part.get("result"))
            as_chat.answer(made, record, part.get("toolCallId"), as_object(output).get("value", output))
    as_chat.say(
        made, record, role, chat_parts(role, parts), (chat_call(one) for one in own if one.get("type") == "tool-call")
    )


def is_call(part: Json) -> bool:
    """Tells whether a part of a UI message is a whole call that the caller has to answer."""
    return "toolCallId" in part and part.get("state") != "input-streaming" and not part.get("providerExecuted")


def is_denied(call: Json) -> bool:
    """The SDK sends the user's reason as the result of such a call."""
    return as_object(call.get("approval")).get("approved") is False


def is_answered(call: Json) -> bool:
    return call.get("state") in _ANSWERED or is_denied(call)


def steps_of(message: Json) -> list[list[Json]]:
    """One UI message holds all the steps of a turn."""
    parts = [*map(as_object, as_list(message.get("parts")))] or [as_chat.text(message.get("content"))]
    if not any("toolInvocation" in part for part in parts):
        parts += ({"toolInvocation": one} for one in as_list(message.get("toolInvocations")))
    steps: list[list[Json]] = [[]]
    number = None
    for part in parts:
        invocation = as_object(part.get("toolInvocation"))  # Version 4 numbers the steps here.
        if part.get("type") == "step-start" or invocation.get("step", number) != number:
            steps.append([])
        number = invocation.get("step", number)
        steps[-1].append(invocation or part)
    return steps


def _add_ui_message(made: Conversation, record: Record) -> None:
    message = record.fields
    for step in steps_of(message):
        calls = list(filter(is_call, step))
        words = chat_parts(message["role"], (part for part in step if "toolCallId" not in part))
        as_chat.say(made, record, message["role"], words, map(chat_call, calls))
        for one in calls:
            if is_answered(one):
                outcome = (one[key] for key in ("errorText", "output", "result") if one.get(key) is not None)
                reason = as_object(one.get("approval")).get("reason") or _DENIED
                unsaid = reason if is_denied(one) or one["state"] == "output-denied" else None
                as_chat.answer(made, record, one["toolCallId"], next(outcome, unsaid))


FORM = Form("Vercel AI SDK messages", _fits, _read)
