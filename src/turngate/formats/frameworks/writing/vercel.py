"""Writes Vercel AI SDK messages: those for a model, and those of the UI."""

import uuid
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from turngate.formats import as_chat
from turngate.formats.frameworks import vercel
from turngate.formats.frameworks.writing.values import differences, media_of
from turngate.formats.frameworks.writing.writer import Block, Entry
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text, without

_OUTCOME_KEYS = ("state", "output", "errorText", "result", "approval")
_WORKED = ("output-available", "result")


def _block(role: object, part: Json, *, is_call: bool) -> Block:
    if is_call or "toolCallId" in part:
        return Block(part, vercel.chat_call(part) if is_call else None)
    return Block.of(part, next(vercel.chat_parts(role, [part]), None))


def _is_result(role: object, part: Json) -> bool:
    return part.get("type") == "tool-result" and role != "assistant" and not part.get("providerExecuted")


def _media_result(part: Json) -> list[Block]:
    """Returns the blocks of a result that holds media, and none for any other."""
    output, blocks = as_object(part.get("output")), []
    for one in map(as_object, as_list(output.get("value")) if output.get("type") == "content" else ()):
        if type(one.get("data")) is str:
            blocks.append(Block(one, as_chat.media(one.get("mediaType"), base64=one["data"])))
        else:
            blocks.append(Block.of(one, as_chat.text(one.get("text")) if one.get("type") == "text" else None))
    return blocks if any(type(block.value.get("data")) is str for block in blocks) else []


class VercelWriter:
    """The value of an entry that is no result is the list of its parts."""

    def __init__(self, sample: Any) -> None:
        self._is_ui, self._is_version_4 = self.holds_results(sample), _is_version_4(as_object(sample))

    def split(self, message: Any, dump: Json) -> Iterator[Entry]:
        role = dump.get("role")
        if role is None or "tool_calls" in dump or "tool_call_id" in dump:
            yield Entry(role, message, is_chat=True)
        elif self.holds_results(dump):
            for step in filter(None, vercel.steps_of(dump)):
                calls = [part for part in step if vercel.is_call(part)]
                yield Entry(role, step, [_block(role, part, is_call=vercel.is_call(part)) for part in step])
                answered = filter(vercel.is_answered, calls)
                yield from (Entry("tool", one, has_failed=one.get("state") not in _WORKED) for one in answered)
        else:
            parts = _parts(dump)
            for part in (one for one in parts if _is_result(role, one)):
                kind = as_text(as_object(part.get("output")).get("type"))
                has_failed = kind.startswith(("error", "execution")) or bool(part.get("isError"))
                yield Entry("tool", part, _media_result(part), has_failed=has_failed)
            rest = [one for one in parts if not _is_result(role, one)]
            is_own = (one.get("type") == "tool-call" and not one.get("providerExecuted") for one in rest)
            blocks = [_block(role, part, is_call=own) for part, own in zip(rest, is_own, strict=True)]
            if rest or not parts:
                yield Entry(None if role == "tool" else role, rest, blocks)

    def part(self, new: Json, old: Block | None) -> Any:
        was = old.value if old else {}
        if new.get("type") == "text":
            return {**(was if was.get("type") == "text" else {}), **new}
        media_type, data = media_of(new)
        key = next((key for key in ("url", "image") if key in was), "data")
        written = f"data:{media_type};base64,{data}" if key == "url" else data
        return {"type": "file", **was, key: written, "mimeType" if "mimeType" in was else "mediaType": media_type}

    def call(self, new: Json, old: Block | None) -> Any:
        was = old.value if old else {"type": "dynamic-tool" if self._is_ui else "tool-call", "toolName": ""}
        arguments_key = "args" if "args" in was else "input"
        fields = differences(new, old.shown if old else None, "toolCallId", "toolName", arguments_key)
        if "toolName" in fields and "toolName" not in was:
            fields["type"] = f"tool-{fields.pop('toolName')}"
        return {**was, **fields}

    def said(self, role: str, blocks: Sequence[Block], old: Entry | None) -> Any:
        return [block.value for block in blocks]

    def result(self, call_id: object, name: object, content: str | list[Any] | None, old: Entry | None) -> Any:
        part, has_failed = {**(old.value if old else {}), "toolCallId": call_id}, old is None or old.has_failed
        if vercel.is_denied(part) and content is not None:
            return {**part, "approval": {**part["approval"], "reason": content}}
        if "state" in part or (old is None and self._is_ui):
            outcome = {"state": "output-error", "errorText": content} if has_failed else {"output": content}
            outcome = {"state": "result", "result": content} if part.get("state") == "result" else outcome
            return part if content is None else {**part, **outcome}
        part = {"type": "tool-result", **part, "toolName": name or part.get("toolName")}
        if content is None:
            return part
        kind = "content" if type(content) is list else "error-text" if has_failed else "text"
        output = {"type": kind, "value": content}
        return {**part, "result": content} if "result" in part else {**part, "output": output}

    def holds_results(self, message: Any) -> bool:
        return bool(as_object(message).get("parts") or as_object(message).get("toolInvocations"))

    def merged(self, message: Any, other: Any) -> Any:
        own, more = (as_object(one.get("providerOptions")) for one in (message, other))
        options = {name: {**as_object(more.get(name)), **as_object(own.get(name))} for name in {**own, **more}}
        return {**message, "providerOptions": options} if more else message

    def join(self, entries: Sequence[Entry], old: Any) -> Iterator[Any]:
        if self.holds_results(old) or (old is None and self._is_ui):
            yield from self._for_the_ui(entries, old)
            return
        for role, run in groupby(entries, lambda entry: entry.role or (old or {}).get("role")):
            parts = [part for one in run for part in ([one.value] if one.role == "tool" else one.value)]
            is_plain = role == "system" or (type(as_object(old).get("content", "")) is str and len(parts) == 1)
            is_plain = is_plain and all(part == as_chat.text(part.get("text")) for part in parts)
            yield {**(old or {}), "role": role, "content": "".join(one["text"] for one in parts) if is_plain else parts}

    def _for_the_ui(self, entries: Sequence[Entry], old: Any) -> Iterator[Json]:
        for role, run in groupby(entries, lambda entry: "assistant" if entry.role == "tool" else entry.role):
            parts: list[Json] = []
            waiting: list[int] = []
            for entry in run:
                if entry.role != "tool":
                    if parts and entry.value and entry.value[0].get("type") != "step-start":
                        parts.append({"type": "step-start"})
                    waiting = list(range(len(parts), len(parts) + len(entry.value)))
                    parts += entry.value
                    continue
                at = next((at for at in waiting if parts[at].get("toolCallId") == entry.value["toolCallId"]), None)
                if at is not None:
                    waiting.remove(at)
                    outcome = {key: entry.value[key] for key in _OUTCOME_KEYS if key in entry.value}
                    if as_object(parts[at].get("approval")).get("approved"):  # The SDK refuses one that is still open.
                        outcome.setdefault("approval", parts[at]["approval"])
                    parts[at] = {**without(parts[at], *_OUTCOME_KEYS), **outcome}
            message = {**(old or {"id": f"turngate-{uuid.uuid4()}"}), "role": role}
            is_version_4 = _is_version_4(old) or "content" in old if old else self._is_version_4
            yield {**message, **(_in_version_4(parts, message) if is_version_4 else {"parts": parts})}


def _is_version_4(message: Json) -> bool:
    return bool(message.get("toolInvocations")) or any("toolInvocation" in part for part in _parts(message))


def _in_version_4(parts: list[Json], old: Json) -> Json:
    """Version 4 has the words and the calls twice, once outside the parts. It has no state for a failed call."""
    parts = [
        {**without(one, "errorText"), "state": "result", "result": one["errorText"]}
        if "args" in one and "errorText" in one
        else one
        for one in parts
    ]
    fields: Json = {"content": "".join(as_text(one.get("text")) for one in parts if one.get("type") == "text")}
    if "toolInvocations" in old:
        fields["toolInvocations"] = [one for one in parts if "toolCallId" in one]
    if old.get("parts") or "toolInvocations" not in old:
        fields["parts"] = [
            {"type": "tool-invocation", "toolInvocation": one} if "args" in one else one for one in parts
        ]
    return fields


def _parts(message: Json) -> list[Json]:
    content = message.get("parts") or message.get("content")
    return [as_chat.text(content)] if type(content) is str else list(map(as_object, as_list(content)))
