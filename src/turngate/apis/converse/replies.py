"""Reads the replies of Converse, whole and streamed. An event's name stands in its frame, and not in its payload."""

import re

from turngate.apis import bedrock
from turngate.apis.converse.reader import block_kind
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text, encode, value_at
from turngate.model.reply.assembly import Assembly
from turngate.model.reply.outputs import MALFORMED, UNJUDGED, Finish, NotJson, Output, OutputCall, parsed_arguments

_CONTENT = ("output", "message", "content")
_MATTERS = re.compile(rb"BlockSt|message|metadata|toolUse|error")
_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("end_turn", "tool_use", "malformed_tool_use"), "normal"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
}


class _Assembly(Assembly):
    ends_at_done = False

    def __init__(self, choices: int = 1, *, verbatim: bool = False) -> None:
        super().__init__(choices, verbatim=verbatim)
        self._blocks: dict[int, Json] = {}  # Only calls and results begin with an event of their own.
        self._reason: str | None = None

    def matters(self, data: bytes) -> bool:
        return _MATTERS.search(data) is not None or self.wants_text(data)

    def watch(self, kind: str, payload: Json) -> None:
        super().watch(kind, payload)
        if kind == "messageStop":
            self._reason = as_text(payload.get("stopReason"))[:64]
        self.final |= kind == "metadata" and self._reason is not None

    @property
    def reached(self) -> bool:
        return self.final or self._reason is not None

    def gather(self, kind: str, payload: Json) -> bool:
        index = payload.get("contentBlockIndex")
        index = index if type(index) is int else 0
        if kind == "contentBlockStart" and (start := as_object(payload.get("start"))):
            self._blocks[index] = {name: dict(as_object(value)) for name, value in start.items()}
            self.spend(512 + len(encode(start)))
        elif kind == "contentBlockDelta":
            self._extend(index, as_object(payload.get("delta")))
        return kind == "messageStop" or (kind == "contentBlockStop" and "toolUse" in self._blocks.get(index, ()))

    def _extend(self, index: int, delta: Json) -> None:
        kind = block_kind(delta)
        if not kind:
            return
        if index not in self._blocks:
            self._blocks[index] = {"text" if kind == "citation" else kind[:64]: {}}
            self.spend(512)
        block, inner = self._blocks[index], as_object(delta[kind])
        if kind == "text":
            self.add_text((index, "text"), as_text(delta[kind]))
        elif kind == "toolUse":
            self.add((index, "input"), as_text(inner.get("input")))
        elif self.verbatim and kind == "reasoningContent":
            for key, piece in inner.items():
                self.add((index, f"reasoning {key}"), as_text(piece))
        elif self.verbatim and kind == "toolResult":
            block.setdefault(kind, {}).setdefault("content", []).extend(as_list(delta[kind]))

    def reply(self) -> Json:
        blocks = [self._whole(index, block) for index, block in sorted(self._blocks.items())]
        content = blocks if blocks or self._reason else None
        return {"output": {"message": {"role": "assistant", "content": content}}, "stopReason": self._reason}

    def _whole(self, index: int, block: Json) -> Json:
        kind = block_kind(block)
        if kind == "text":
            return {"text": self.joined((index, "text"))}
        if kind == "toolUse":  # A tool without parameters gets no text at all.
            return {kind: {**block[kind], "input": parsed_arguments(self.joined((index, "input")) or "{}")}}
        if kind != "reasoningContent":
            return block
        if redacted := self.joined((index, "reasoning redactedContent")):
            return {kind: {"redactedContent": redacted}}
        signature = self.joined((index, "reasoning signature"))
        thought = {"text": self.joined((index, "reasoning text")), **({"signature": signature} if signature else {})}
        return {kind: {"reasoningText": thought}}


class ConverseReplies(bedrock.RepliesInFrames):
    assembly = _Assembly

    def precedes_output(self, kind: str, payload: Json) -> bool:
        return kind in ("messageStart", "error", "") and not payload.get("output")

    def outputs(self, reply: Json) -> list[Output]:
        blocks, reason = value_at(reply, _CONTENT), as_text(reply.get("stopReason"))
        if type(blocks) is not list:
            return []
        texts, has_more = [], False
        calls: list[OutputCall] = []
        for slot, block in enumerate(map(as_object, blocks)):
            kind, use = block_kind(block), as_object(block.get("toolUse"))
            if kind == "toolUse":
                named = as_text(use.get("toolUseId")), as_text(use.get("name"))
                is_last, hosted = slot == len(blocks) - 1, use.get("type") == "server_tool_use"
                calls.append(OutputCall((*_CONTENT, slot), *named, use.get("input"), is_last, hosted))
            texts.append(as_text(block.get("text")))
            has_more |= kind not in ("", "text", "toolUse", "reasoningContent")
        if reason == "malformed_tool_use":
            calls.append(OutputCall(("stopReason",), None, None, NotJson("Bedrock could not read the model's call")))
        failure = MALFORMED if reason == "malformed_model_output" else None
        return [Output(_CONTENT[:-1], _FINISHES.get(reason, "other"), "".join(texts), calls, has_more, failure)]

    def entries(self, reply: Json) -> list[Json]:
        blocks = as_list(value_at(reply, _CONTENT))
        inputs = (value_at(block, ("toolUse", "input")) for block in blocks)
        unparsed = any(type(one) is NotJson or one is UNJUDGED for one in inputs)
        return [{"role": "assistant", "content": blocks}] if blocks and not unparsed else []

    def error_body(self, error: Json, request_id: str) -> Json:
        return {**bedrock.error_fields(error), "error": error}
