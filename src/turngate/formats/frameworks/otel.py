"""Reads the value of `gen_ai.input.messages`, by OpenTelemetry's conventions for generative AI."""

from collections.abc import Iterable, Iterator
from typing import Any

from turngate.formats import as_chat
from turngate.formats.reader import Conversation, Form
from turngate.formats.records import Record
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object

_NOT_REPLAYED = ("reasoning", "thinking", "server_tool_call", "server_tool_call_response", "blob", "uri", "file")


def _fits(item: Json) -> bool:
    return any(
        part.get("type") in ("tool_call", "tool_call_response")
        or (part.get("type") == "text" and "content" in part and not item.get("content"))
        for part in map(as_object, as_list(item.get("parts")))
    )


def _read(records: Iterable[Record]) -> Iterator[Conversation]:
    made = as_chat.conversation()
    for record in records:
        if type(record.fields.get("parts")) is not list:
            as_chat.pass_on(made, record)
            continue
        role, words, calls = record.fields.get("role"), [], []
        for part in map(as_object, record.fields["parts"]):
            if part.get("builtin"):  # pydantic-ai marks a tool that the provider runs in this way.
                continue
            if part.get("type") == "tool_call":
                calls.append(as_chat.call(part.get("id"), part.get("name"), part.get("arguments")))
            elif part.get("type") == "tool_call_response":
                as_chat.answer(made, record, part.get("id"), part.get("response", part.get("result")))
            elif role != "assistant" or part.get("type") not in _NOT_REPLAYED:
                words.append(_part(part))
        as_chat.say(made, record, role, words, calls)
    yield made


def _part(part: Json) -> Any:
    if part.get("type") in ("uri", "blob"):
        media_type = part.get("mime_type") or part.get("modality")
        return as_chat.media(media_type, url=part.get("uri"), base64=part.get("content"))
    # A tracer that records no content still records the part.
    return as_chat.text(part.get("content") or "(not recorded)") if part.get("type") == "text" else part


FORM = Form("OpenTelemetry GenAI messages", _fits, _read)
