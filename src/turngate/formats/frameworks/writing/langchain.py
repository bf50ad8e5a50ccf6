"""Writes LangChain messages, as objects or in any of the three forms of a dump."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from turngate.formats import as_chat
from turngate.formats.frameworks import langchain
from turngate.formats.frameworks.writing.values import changed, differences, get, made, media_of, members
from turngate.formats.frameworks.writing.writer import Block, Entry
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text, without

_KINDS = {"user": "human", "assistant": "ai", "system": "system", "tool": "tool"}
_CLASSES = {"human": "HumanMessage", "ai": "AIMessage", "system": "SystemMessage", "tool": "ToolMessage"}
_MEDIA_KEYS = ("source", "source_type", "data", "base64", "url", "mime_type", "media_type", "image_url", "file")
_GEMINI_SIGNATURES = "__gemini_function_call_thought_signatures__"  # These are kept by their calls' ids.


class _Call(NamedTuple):
    """LangChain may keep one call in three places, and each provider's adapter reads a different one."""

    listed: Json | None = None  # This is in `tool_calls` or `invalid_tool_calls`.
    raw: Json | None = None  # This is in `additional_kwargs`, as OpenAI wrote it.
    block: Json | None = None  # This is in the content.
    first_id: object = None


def _fields(message: Any) -> Any:
    return (message.get("kwargs") or message.get("data") or message) if isinstance(message, Mapping) else message


def _with(message: Any, **fields: object) -> Any:
    if (inner := _fields(message)) is message:
        return changed(message, **fields)
    return {**message, "kwargs" if message.get("kwargs") else "data": {**inner, **fields}}


def _content(values: list[Any], old: object) -> str | list[Any]:
    """Plain words stay a string, unless they were a list."""
    is_plain = len(values) == 1 and (type(values[0]) is str or values[0] == as_chat.text(get(values[0], "text")))
    if is_plain and not isinstance(old, list):
        return values[0] if type(values[0]) is str else as_text(values[0]["text"])
    return values or ""


def _take(waiting: list[Any], key: str, call_id: object) -> Any:
    ids = ((at, one.get(_id_key(one) or key)) for at, one in enumerate(waiting) if isinstance(one, Mapping))
    at = next((at for at, own in ids if own == call_id), None)
    return None if at is None else waiting.pop(at)


def _id_key(block: object) -> str | None:
    keys = langchain.CALL_BLOCKS.get(as_text(get(block, "type")))
    return keys[0] if keys else None


class LangChainWriter:
    def __init__(self, sample: Any) -> None:
        self._sample = sample

    def split(self, message: Any, dump: Json) -> Iterator[Entry]:
        kind, fields = langchain.opened(dump)
        content = get(_fields(message), "content")
        values = members(_fields(message), "content") or [content or ""]
        pairs = list(zip(values, langchain.blocks_of(fields), strict=True))
        role = langchain.ROLES.get(kind) or fields.get("role")
        if kind == "remove":
            yield Entry(None, message)
        elif kind not in langchain.ROLES:
            yield Entry(role, message, is_chat=True)
        elif kind in ("tool", "function"):
            blocks = [Block.of(value, langchain.chat_part(block)) for value, block in pairs]
            kinds = {as_text((block.shown or {"type": "text"}).get("type")) for block in blocks}
            has_media = kinds != {"text"} and kinds <= {"text", "image_url", "file"}
            yield Entry(role, message, blocks if has_media else (), has_failed=fields.get("status") == "error")
        else:
            results = [(value, block) for value, block in pairs if block.get("type") == "tool_result"]
            yield from (Entry("tool", value, has_failed=bool(block.get("is_error"))) for value, block in results)
            pairs = [pair for pair in pairs if pair[1].get("type") != "tool_result"]
            if role != "assistant":
                yield Entry(role, message, [Block.of(value, langchain.chat_part(block)) for value, block in pairs])
            elif as_object(fields.get("additional_kwargs")).get("function_call") and not fields.get("tool_calls"):
                yield Entry(role, message, is_chat=True)
            else:
                yield Entry(role, message, list(self._reply(_fields(message), fields, pairs)))

    def _reply(self, own: Any, fields: Json, pairs: list[tuple[Any, Json]]) -> Iterator[Block]:
        """Each call stands where the content repeats one, or else at the end."""
        listed = [*members(own, "tool_calls"), *members(own, "invalid_tool_calls")]
        raw = members(get(own, "additional_kwargs"), "tool_calls")
        repeats = [value for value, block in pairs if _id_key(block)]
        calls = []
        for shown in langchain.chat_calls(
            fields, as_object(fields.get("additional_kwargs")), [one for _, one in pairs]
        ):
            found = (_take(waiting, "id", shown.get("id")) for waiting in (listed, raw, repeats))
            calls.append(Block(_Call(*found)._replace(first_id=shown.get("id")), shown))
        for value, block in pairs:
            if not _id_key(block):
                yield Block.of(value, langchain.chat_part(block) if block.get("type") == "text" else None)
            elif calls:
                yield calls.pop(0)
        yield from calls

    def part(self, new: Json, old: Block | None) -> Any:
        was = old.value if old and isinstance(old.value, Mapping) else {}
        if new.get("type") == "text":
            return {**(was if was.get("type") == "text" else _markers(was)), **new}
        if not was or "image_url" in was or "file" in was:
            return {**without(dict(was), *_MEDIA_KEYS), **new}
        media_type, data = media_of(new)
        if "source" in was:
            return {**was, "source": {"type": "base64", "media_type": media_type, "data": data}}
        return {**was, "mime_type": media_type, "data" if "data" in was else "base64": data}

    def call(self, new: Json, old: Block | None) -> Any:
        was, (listed, raw, block, first_id) = old and old.shown, old.value if old else _Call(listed={})
        if listed is not None:
            listed = {**listed, **differences(new, was or None, "id", "name", "args")}
            if type(listed.get("args")) is not str:
                listed = {**without(listed, "error"), "type": "tool_call"}
        if raw is not None:
            raw = {**raw, "id": new.get("id"), "function": new.get("function")}
        if block is not None:
            id_key, arguments_key = langchain.CALL_BLOCKS[block["type"]]
            edits = differences(new, was or None, id_key, "name", arguments_key)
            if arguments_key in edits:  # A streamed block also has the arguments as they came.
                block = without(block, "partial_json")
                if block["type"] == "function_call":
                    edits[arguments_key] = new["function"]["arguments"]
            block = {**block, **edits}
        return _Call(listed, raw, block, first_id)

    def said(self, role: str, blocks: Sequence[Block], old: Entry | None) -> Any:
        own = _fields(old.value) if old else {}
        values = [one.value.block if one.is_call else one.value for one in blocks]
        fields: Json = {"content": _content([one for one in values if one], get(own, "content"))}
        if role == "assistant":
            fields |= _fields_of_calls([one for one in blocks if one.is_call], own)
        if old and old.role == role:
            return _with(old.value, **fields)
        kept = {key: get(own, key) for key in ("id", "name", "additional_kwargs", "response_metadata") if get(own, key)}
        return self._new(_KINDS.get(role, "system"), **{**kept, **fields})

    def result(self, call_id: object, name: object, content: str | list[Any] | None, old: Entry | None) -> Any:
        fields: Json = {} if content is None else {"content": content}
        if old is None:
            return self._new("tool", **fields, tool_call_id=call_id, name=name, status="error")
        if get(old.value, "type") == "tool_result":
            return {**old.value, **fields, "tool_use_id": call_id}
        was = members(_fields(old.value), "content")
        if type(content) is str and was and (markers := _markers(was[-1])):
            fields["content"] = [{**as_chat.text(content), **markers}]
        return _with(old.value, **fields, tool_call_id=call_id)

    def holds_results(self, message: Any) -> bool:
        return False

    def merged(self, message: Any, other: Any) -> Any:
        own, more = (as_object(get(_fields(one), "additional_kwargs")) for one in (message, other))
        extra = {**without(more, "tool_calls"), **own}
        if all(thoughts := [as_text(one.get("reasoning_content")) for one in (own, more)]):
            extra["reasoning_content"] = "\n\n".join(thoughts)
        return message if extra == own else _with(message, additional_kwargs=extra)

    def join(self, entries: Sequence[Entry], old: Any) -> Iterator[Any]:
        """A user's message may hold results as blocks, in Anthropic's way."""
        results = [one.value for one in entries if get(one.value, "type") == "tool_result"]
        rest = [one.value for one in entries if get(one.value, "type") != "tool_result"]
        if not any(get(block, "type") == "tool_result" for block in members(_fields(old), "content")):
            yield from rest
        elif not rest:
            yield self._new("human", content=results)
        else:
            content = get(_fields(rest[0]), "content")
            said = [as_chat.text(content)] if content and type(content) is str else as_list(content)
            yield _with(rest[0], content=[*results, *(one for one in said if get(one, "type") != "tool_result")])

    def _new(self, kind: str, **fields: object) -> Any:
        sample, fields = self._sample, {**fields, "type": kind}
        if isinstance(sample, Mapping) and "lc" in sample:
            return {**sample, "id": [*as_list(sample.get("id"))[:-1], _CLASSES[kind]], "kwargs": fields}
        if _fields(sample) is not sample:
            return {"type": kind, "data": fields}
        return made(sample, _CLASSES[kind], **{"additional_kwargs": {}, **fields})


def _markers(block: object) -> Json:
    return {"cache_control": marker} if (marker := get(block, "cache_control")) else {}


def _fields_of_calls(blocks: list[Block], own: Any) -> Json:
    calls: list[_Call] = [one.value for one in blocks]
    listed = [one.listed for one in calls if one.listed is not None]
    fields: Json = {
        "tool_calls": [one for one in listed if type(one.get("args")) is not str],
        "invalid_tool_calls": [one for one in listed if type(one.get("args")) is str],
    }
    fields = {key: some for key, some in fields.items() if some or get(own, key)}
    extra = dict(get(own, "additional_kwargs") or {})
    if "tool_calls" in extra:
        raw = [one.raw or block.shown for one, block in zip(calls, blocks, strict=True)]
        extra = {**extra, "tool_calls": raw} if raw else without(extra, "tool_calls")
    if signatures := as_object(extra.get(_GEMINI_SIGNATURES)):
        moved = ((as_text(get(one.listed, "id")), signatures.get(as_text(one.first_id))) for one in calls)
        extra[_GEMINI_SIGNATURES] = {call_id: signature for call_id, signature in moved if signature}
    if get(own, "additional_kwargs"):
        fields["additional_kwargs"] = extra
    if get(own, "tool_call_chunks"):  # A chunk parses its calls from these again when it is loaded.
        fields["tool_call_chunks"] = [
            {"id": one.get("id"), "name": one.get("name"), "args": as_chat.as_string(one.get("args")), "index": index}
            for index, one in enumerate(listed)
        ]
    return fields
