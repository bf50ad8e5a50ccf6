"""Reads a pydantic-ai history, as `all_messages_json` writes it."""

from collections.abc import Iterable, Iterator
from typing import Any

from turngate.formats import as_chat
from turngate.formats.reader import Conversation, Form
from turngate.formats.records import Record
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text

SPEAKERS = {"system-prompt": "system", "user-prompt": "user", "retry-prompt": "user", "retry-feedback": "user"}


def _fits(item: Json) -> bool:
    return any("part_kind" in as_object(part) for part in as_list(item.get("parts")))


def _read(records: Iterable[Record]) -> Iterator[Conversation]:
    made = as_chat.conversation()
    for record in records:
        kind = record.fields.get("kind")
        if kind not in ("request", "response") or type(record.fields.get("parts")) is not list:
            as_chat.pass_on(made, record)
        elif kind == "request":
            _add_request(made, record)
        else:
            _add_response(made, record)
    yield made


def _add_response(made: Conversation, record: Record) -> None:
    shown = list(filter(None, map(of_response, map(as_object, record.fields["parts"]))))
    calls = [one for one in shown if "function" in one]
    as_chat.say(made, record, "assistant", (one for one in shown if "function" not in one), calls)


def of_response(part: Json) -> Json | None:
    """The provider's own tools have other kinds of part, and need no result from the caller."""
    if part.get("part_kind") == "tool-call":
        return as_chat.call(part.get("tool_call_id"), part.get("tool_name"), part.get("args") or None)
    return as_chat.text(part.get("content")) if part.get("part_kind") == "text" else None


def is_result(part: Json) -> bool:
    kind = part.get("part_kind")
    return kind == "tool-return" or (kind == "retry-prompt" and part.get("tool_name") is not None)


def _add_request(made: Conversation, record: Record) -> None:
    for part in record.members("parts"):
        kind, content = as_text(part.fields.get("part_kind")), part.fields.get("content")
        if is_result(part.fields):
            as_chat.answer(made, part, part.fields.get("tool_call_id"), content)
        elif kind in SPEAKERS:
            pieces = content if kind == "user-prompt" and type(content) is list else [as_chat.as_string(content)]
            as_chat.say(made, part, SPEAKERS[kind], map(chat_part, pieces))


def chat_part(piece: object) -> Any:
    fields = as_object(piece)
    kind = as_text(fields.get("kind"))
    if kind == "binary":  # Bytes are dumped in base64's alphabet for URLs.
        data = as_text(fields.get("data")).replace("-", "+").replace("_", "/")
        return as_chat.media(fields.get("media_type"), base64=data)
    if kind.endswith("-url"):
        return as_chat.media(kind, url=fields.get("url"))
    return as_chat.text("" if kind == "cache-point" else as_chat.as_string(fields.get("content", piece)))


FORM = Form("a pydantic-ai history", _fits, _read)
