"""Reads LangChain messages from `dumps`, `messages_to_dict` or `model_dump`, also in a LangGraph state."""

from collections.abc import Iterable, Iterator
from typing import Any

from turngate.formats import as_chat
from turngate.formats.reader import Conversation, Form
from turngate.formats.records import Record
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text

ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "function", "chat": None}
# These content blocks repeat a call. Each has the keys of its id and its arguments.
CALL_BLOCKS = {"tool_call": ("id", "args"), "tool_use": ("id", "input"), "function_call": ("call_id", "arguments")}
_DEFINITION_KEYS = ("type", "function", "parameters", "input_schema", "function_declarations", "toolSpec")


def _fits(item: Json) -> bool:
    if "role" in item:
        return False
    named = item.get("type") in ("human", "ai") and ("content" in item or "data" in item)
    return named or item.keys() >= {"lc", "kwargs"} or item.keys() >= {"type", "additional_kwargs"}


def opened(item: Json) -> tuple[str, Json]:
    """Returns a message's kind and fields. `dumps` and chunks give the kind as the name of a class."""
    fields = as_object(item.get("kwargs")) or as_object(item.get("data")) or item
    name = (as_list(item.get("id")) or [None])[-1] if "lc" in item else item.get("type")
    return as_text(name).removesuffix("Chunk").removesuffix("Message").lower(), fields


def from_langfuse(messages: list[Any]) -> list[Any] | None:
    """Returns the messages as LangChain dumps them, if Langfuse's callback handler recorded them.

    The handler gives each message a role, keeps LangChain's own calls, and appends each tool's definition as a message.
    """
    said = [one for one in messages if not _is_definition(as_object(one))]
    if len(said) == len(messages) and not any(map(_has_own_fields, map(as_object, said))):
        return None
    return [_with_kind(one) if "role" in as_object(one) else one for one in said]


def _is_definition(message: Json) -> bool:
    described = not as_object(message.get("content")).keys().isdisjoint(_DEFINITION_KEYS)
    return described and message.get("role") == "tool" and "tool_call_id" not in message


def _has_own_fields(message: Json) -> bool:
    has_own_calls = any("args" in as_object(call) for call in as_list(message.get("tool_calls")))
    return "role" in message and (has_own_calls or "additional_kwargs" in message or "invalid_tool_calls" in message)


def _with_kind(message: Json) -> Json:
    return {**message, "type": message["role"] if message["role"] in ("tool", "function") else "chat"}


def _read(records: Iterable[Record]) -> Iterator[Conversation]:
    made = as_chat.conversation()
    for record in records:
        kind, fields = opened(record.fields)
        content = fields.get("content")
        if kind == "tool":
            as_chat.answer(made, record, fields.get("tool_call_id"), content)
        elif kind == "function":
            made.add({"role": kind, "name": fields.get("name"), "content": as_chat.as_string(content)}, record)
        elif kind in ROLES:
            _add_message(made, record, ROLES[kind] or fields.get("role"), fields)
        elif kind != "remove":
            as_chat.pass_on(made, record)
    yield made


def blocks_of(fields: Json) -> list[Json]:
    content = fields.get("content")
    return [as_chat.text(one) if type(one) is str else as_object(one) for one in as_list(content) or [content or ""]]


def _add_message(made: Conversation, record: Record, role: object, fields: Json) -> None:
    content, extra = fields.get("content"), as_object(fields.get("additional_kwargs"))
    blocks = blocks_of(fields)
    for block in blocks:
        if block.get("type") == "tool_result":
            as_chat.answer(made, record, block.get("tool_use_id"), block.get("content"))
    if role != "assistant":
        as_chat.say(made, record, role, (chat_part(block) for block in blocks if block.get("type") != "tool_result"))
    elif extra.get("function_call") and not fields.get("tool_calls"):
        made.add({"role": role, "content": as_text(content) or None, "function_call": extra["function_call"]}, record)
    else:
        words = (as_chat.text(block.get("text")) for block in blocks if block.get("type") == "text")
        as_chat.say(made, record, role, words, chat_calls(fields, extra, blocks))


def chat_calls(fields: Json, extra: Json, blocks: list[Json]) -> list[Json]:
    """LangChain sends the calls whose arguments did not parse too."""
    listed = map(as_object, (*as_list(fields.get("tool_calls")), *as_list(fields.get("invalid_tool_calls"))))
    calls = [as_chat.call(one.get("id"), one.get("name"), one.get("args")) for one in listed]
    calls = calls or list(map(as_object, as_list(extra.get("tool_calls"))))
    known = {as_text(one.get("id")) for one in calls}
    for block in blocks:
        if (keys := CALL_BLOCKS.get(as_text(block.get("type")))) and as_text(block.get(keys[0])) not in known:
            calls.append(as_chat.call(block.get(keys[0]), block.get("name"), block.get(keys[1])))
    return calls


def chat_part(block: Json) -> Any:
    kind = block.get("type")
    if kind == "text":
        return as_chat.text(block.get("text"))
    if kind not in ("image", "file", "audio", "document") or "file" in block:
        return block
    source = as_object(block.get("source")) or block
    data, url = source.get("base64") or source.get("data"), source.get("url")
    media_type = source.get("mime_type") or source.get("media_type") or kind
    return as_chat.media(media_type, url=url, base64=data) if data or url else block


FORM = Form("a LangChain or LangGraph dump", _fits, _read)
