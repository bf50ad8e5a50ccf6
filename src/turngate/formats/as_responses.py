"""Turns a Chat transcript back into Responses items, for tracers that record a Responses request as Chat messages."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from turngate.formats.reader import Conversation
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object


def conversation(chat: Conversation, fields: Json) -> Conversation:
    made = replace(chat, api="responses", items=[], places={}, fields={**chat.fields, **fields})
    for index, message in enumerate(chat.items):
        for item in _items(message):
            made.places[len(made.items),] = chat.places[index,]
            made.items.append(item)
    return made


def _items(message: Any) -> Iterator[Any]:
    fields = as_object(message)
    role, content = fields.get("role"), fields.get("content")
    if role is None:
        yield message
    elif role == "tool":
        yield {"type": "function_call_output", "call_id": fields.get("tool_call_id"), "output": content or ""}
    elif content:
        yield {"role": role, "content": [_part(one, role) for one in as_list(content)] or content}
    for call in map(as_object, as_list(fields.get("tool_calls"))):
        yield {"type": "function_call", "call_id": call.get("id"), "arguments": "{}", **as_object(call.get("function"))}


def _part(part: Any, role: object) -> Any:
    kind = as_object(part).get("type")
    if kind == "text":
        return {**part, "type": "output_text" if role == "assistant" else "input_text"}
    if kind == "image_url":
        return {"type": "input_image", "image_url": as_object(part.get(kind)).get("url")}
    return {"type": "input_file", **as_object(part.get(kind))} if kind == "file" else part
