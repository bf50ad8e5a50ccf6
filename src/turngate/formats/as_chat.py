"""Writes a conversation that has no wire form of its own as a Chat transcript. The model's reasoning is left out."""

from collections.abc import Iterable
from typing import Any

from turngate.formats.reader import Conversation
from turngate.formats.records import Record
from turngate.model.findings import Json
from turngate.model.json.decoding import as_object, as_text, encode

API = "chat"


def conversation() -> Conversation:
    return Conversation(API, has_reasoning=False)


def as_string(value: object) -> str:
    return value if type(value) is str else encode(value).decode()


def text(words: object) -> Json:
    return {"type": "text", "text": as_text(words)}


def media(media_type: object, *, url: object = None, base64: object = None) -> Json:
    address = as_text(url) or f"data:{as_text(media_type)};base64,{as_text(base64)}"
    if as_text(media_type).startswith("image"):
        return {"type": "image_url", "image_url": {"url": address}}
    return {"type": "file", "file": {"file_data": address}}


def call(call_id: object, name: object, arguments: object) -> Json:
    function = {"name": name, "arguments": "{}" if arguments is None else as_string(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def _content(parts: Iterable[Any]) -> list[Any] | str:
    kept = [part for part in parts if part != text("")]
    lone = as_object(kept[0]) if len(kept) == 1 else {}
    return as_text(lone.get("text")) if lone.get("type") == "text" else kept or ""


def say(into: Conversation, record: Record, role: object, parts: Iterable[Any], calls: Iterable[Json] = ()) -> None:
    """A message with nothing in it is left out."""
    content, made = _content(parts), list(calls)
    if made:
        into.add({"role": role, "content": content or None, "tool_calls": made}, record)
    elif content:
        into.add({"role": role, "content": content}, record)


def answer(into: Conversation, record: Record, call_id: object, result: object) -> None:
    """A Chat result is text, so anything else goes as its JSON."""
    parts = list(map(as_object, result)) if type(result) is list else []
    if parts and all(part.get("type") == "text" and type(part.get("text")) is str for part in parts):
        result = "\n".join(part["text"] for part in parts)
    into.add({"role": "tool", "tool_call_id": call_id, "content": as_string(result)}, record)


def pass_on(into: Conversation, record: Record) -> None:
    """Adds an entry that is not in the reader's form. The checker reads it as Chat, or says that it cannot."""
    into.add(record.value, record)
