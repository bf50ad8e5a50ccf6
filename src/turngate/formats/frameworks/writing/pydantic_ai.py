"""Writes pydantic-ai messages. Each part of a request is an entry, and a response is one as a whole."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from turngate.formats import as_chat
from turngate.formats.frameworks import pydantic_ai
from turngate.formats.frameworks.writing.values import changed, differences, get, made, media_of, members
from turngate.formats.frameworks.writing.writer import Block, Entry
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text


def _is_media(piece: object) -> bool:
    kind = as_text(get(piece, "kind"))
    return kind == "binary" or kind.endswith("-url")


def _pieces(part: Any, dump: Json) -> list[Block]:
    own, content = members(part, "content"), dump.get("content")
    pairs = zip(own, as_list(content), strict=True) if type(content) is list else [(get(part, "content"), content)]
    return [Block.of(value, pydantic_ai.chat_part(piece)) for value, piece in pairs]


class PydanticAiWriter:
    def __init__(self, sample: Any) -> None:
        self._sample = sample

    def split(self, message: Any, dump: Json) -> Iterator[Entry]:
        if dump.get("kind") not in ("request", "response") or type(dump.get("parts")) is not list:
            yield Entry(dump.get("role"), message, is_chat=True)
            return
        pairs = list(zip(members(message, "parts"), map(as_object, dump["parts"]), strict=True))
        if dump["kind"] == "response":
            yield Entry("assistant", message, [Block.of(own, pydantic_ai.of_response(part)) for own, part in pairs])
            return
        if not pairs:
            yield Entry(None, message)
        for own, part in pairs:
            kind, content = as_text(part.get("part_kind")), part.get("content")
            if pydantic_ai.is_result(part):
                has_media = any(map(_is_media, (content, *as_list(content))))
                has_failed = kind == "retry-prompt" or part.get("outcome", "success") != "success"
                yield Entry("tool", own, _pieces(own, part) if has_media else (), has_failed=has_failed)
            elif kind == "user-prompt" and type(content) is list:
                yield Entry("user", own, _pieces(own, part))
            elif kind in pydantic_ai.SPEAKERS:
                words = as_chat.as_string(content)
                yield Entry(pydantic_ai.SPEAKERS[kind], own, [Block.of(words, as_chat.text(words))])
            else:
                yield Entry(None, own, [Block(own)])

    def part(self, new: Json, old: Block | None) -> Any:
        was = old.value if old else None
        if new.get("type") == "text":
            is_text = type(get(was, "content")) is str
            return changed(was, content=new["text"]) if is_text else new["text"]
        media_type, data = media_of(new)
        content = base64.b64decode(data + "==")
        written = base64.urlsafe_b64encode(content).decode() if isinstance(was, Mapping) else content
        return changed(was, data=written, media_type=media_type) if get(was, "kind") == "binary" else was

    def call(self, new: Json, old: Block | None) -> Any:
        fields = differences(new, old.shown if old else None, "tool_call_id", "tool_name", "args")
        return changed(old.value, **fields) if old else self._new("ToolCallPart", **fields, part_kind="tool-call")

    def said(self, role: str, blocks: Sequence[Block], old: Entry | None) -> Any:
        values = [block.value for block in blocks]
        if role == "assistant":
            parts = [
                self._new("TextPart", content=one, part_kind="text") if type(one) is str else one for one in values
            ]
            return changed(old.value, parts=parts) if old else self._new("ModelResponse", parts=parts, kind="response")
        is_prompt = role == "user" and (old is None or get(old.value, "part_kind") in ("user-prompt", "system-prompt"))
        is_plain = all(type(one) is str for one in values) and (len(values) == 1 or not is_prompt)
        content = "".join(values) if is_plain else values
        if old and old.role == role and (is_prompt or is_plain):
            return changed(old.value, content=content)
        name, kind = ("UserPromptPart", "user-prompt") if role == "user" else ("SystemPromptPart", "system-prompt")
        return self._new(name, content=content, part_kind=kind)

    def result(self, call_id: object, name: object, content: str | list[Any] | None, old: Entry | None) -> Any:
        fields: Json = {"tool_call_id": call_id, **({} if content is None else {"content": content})}
        if old is None:
            return self._new("ToolReturnPart", tool_name=name, **fields, outcome="failed", part_kind="tool-return")
        return changed(old.value, **fields, tool_name=name or get(old.value, "tool_name"))

    def holds_results(self, message: Any) -> bool:
        return False

    def merged(self, message: Any, other: Any) -> Any:
        return message  # All that a provider needs is in the parts.

    def join(self, entries: Sequence[Entry], old: Any) -> Iterator[Any]:
        for is_response, run in groupby(entries, lambda entry: entry.role == "assistant"):
            values = [entry.value for entry in run]
            if is_response:
                yield from values
            else:
                yield changed(old, parts=values) if old else self._new("ModelRequest", parts=values, kind="request")

    def _new(self, class_name: str, **fields: object) -> Any:
        return made(self._sample, class_name, **fields)
