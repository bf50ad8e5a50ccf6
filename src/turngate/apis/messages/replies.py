"""Reads the replies of the Messages API, whole and streamed."""

import re

from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text, encode
from turngate.model.reply.assembly import Assembly
from turngate.model.reply.framing import Framing, StreamEvent
from turngate.model.reply.outputs import UNJUDGED, Failure, Finish, NotJson, Output, OutputCall, parsed_arguments
from turngate.model.reply.replies import Replies

_THINKING_DELTAS = {"thinking_delta": "thinking", "signature_delta": "signature"}
_MATTERS = re.compile(rb"content_block_st|input_json_delta|message_|error")
_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("end_turn", "tool_use"), "normal"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
}
_ERROR_TYPES = {
    400: "invalid_request_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_FAILURES = {"schema_enforcement_failed": Failure("the model's output does not fit its schema")}


class _Assembly(Assembly):
    final_types = ("message_stop",)
    ends_at_done = False

    def __init__(self, choices: int = 1, *, verbatim: bool = False) -> None:
        super().__init__(choices, verbatim=verbatim)
        self._blocks: list[Json] = []
        self._slots: dict[object, int] = {}  # This maps each of the stream's indexes to a position in `_blocks`.
        self._reason: str | None = None

    def matters(self, data: bytes) -> bool:
        return _MATTERS.search(data) is not None or (self.wants_text(data) and data.find(b"text_delta") >= 0)

    def gather(self, kind: str, payload: Json) -> bool:
        index, delta = payload.get("index"), as_object(payload.get("delta"))
        index = index if type(index) is int else None
        if kind == "message_start":  # A call made by code that the provider runs arrives whole in this event.
            message = as_object(payload.get("message"))
            self._reason = as_text(message.get("stop_reason"))[:64]
            blocks = list(map(as_object, as_list(message.get("content"))))
            for block in blocks:
                self._open(block)
            return any(block.get("type") == "tool_use" for block in blocks)
        if kind == "message_delta":
            self._reason = as_text(delta.get("stop_reason"))[:64] or self._reason
            return True
        if kind == "content_block_start":
            self._slots[index] = len(self._blocks)
            self._open(as_object(payload.get("content_block")))
        elif index in self._slots:
            if kind == "content_block_stop":
                return self._blocks[self._slots[index]].get("type") == "tool_use"
            self._extend(self._slots[index], delta)
        return False

    def _open(self, block: Json) -> None:
        if block.get("type") == "text":
            self.add_text((len(self._blocks), "text"), as_text(block.get("text")))
        if not self.verbatim and block.get("type") != "tool_use":
            block = {key: as_text(block.get(key))[:256] for key in ("type", "name")}
        self._blocks.append(dict(block))
        self.spend(512 + len(encode(block)))

    def _extend(self, slot: int, delta: Json) -> None:
        block, kind = self._blocks[slot], as_text(delta.get("type"))
        if kind == "text_delta":
            self.add_text((slot, "text"), as_text(delta.get("text")))
        elif kind == "input_json_delta":
            if self.verbatim or block.get("type") == "tool_use":
                self.add((slot, "input"), as_text(delta.get("partial_json")))
        elif not self.verbatim:
            return
        elif kind in _THINKING_DELTAS:
            self.add((slot, _THINKING_DELTAS[kind]), as_text(delta.get(_THINKING_DELTAS[kind])))
        elif kind == "citations_delta":
            block["citations"] = as_list(block.get("citations")) or []
            block["citations"].append(delta.get("citation"))
        else:
            block.update({key: value for key, value in delta.items() if key != "type"})

    def reply(self) -> Json:
        blocks = [dict(block) for block in self._blocks]
        for slot, block in enumerate(blocks):
            if block.get("type") == "text":
                block["text"] = self.joined((slot, "text"))
            for key in _THINKING_DELTAS.values():
                if text := self.joined((slot, key)):
                    block[key] = as_text(block.get(key)) + text
            if text := self.joined((slot, "input")):
                block["input"] = parsed_arguments(text)
        return {"content": blocks if blocks or self._reason else None, "stop_reason": self._reason}


class MessagesReplies(Replies):
    assembly = _Assembly

    def precedes_output(self, kind: str, payload: Json) -> bool:
        if kind == "content_block_start":  # Gateways open a text block before they have heard from the model.
            block = as_object(payload.get("content_block"))
            return block.get("type") == "text" and not block.get("text")
        message = as_object(payload.get("message")) or payload
        return kind in ("message_start", "message", "ping", "error", "") and not message.get("content")

    def outputs(self, reply: Json) -> list[Output]:
        if type(reply.get("content")) is not list:
            return []
        blocks = list(map(as_object, reply["content"]))
        texts, has_more = [], False
        calls: list[OutputCall] = []
        for slot, block in enumerate(blocks):
            kind, path, name = as_text(block.get("type")), ("content", slot), as_text(block.get("name"))
            if kind == "text":
                texts.append(as_text(block.get("text")))
            elif kind == "tool_use":
                # A call that was cut keeps what could be parsed of its input, so only its position gives it away.
                is_last, grouped = slot == len(blocks) - 1, bool(block.get("toolset_name"))
                calls.append(
                    OutputCall(path, as_text(block.get("id")), name, block.get("input"), is_last, False, grouped)
                )
            elif kind.endswith("_tool_use"):
                calls.append(OutputCall(path, None, name, hosted=True))
            elif kind == "fallback":  # Another model took over, and the calls so far are not to be run.
                calls.clear()
            elif not kind.endswith("thinking"):
                has_more = True
        reason = as_text(reply.get("stop_reason"))
        finish = _FINISHES.get(reason, "other")
        return [Output(("content",), finish, "".join(texts), calls, has_more, _FAILURES.get(reason))]

    def entries(self, reply: Json) -> list[Json]:
        blocks = [_without_blanks(block) for block in map(as_object, as_list(reply.get("content")))]
        unparsed = any(type(block.get("input")) is NotJson or block.get("input") is UNJUDGED for block in blocks)
        return [{"role": "assistant", "content": blocks}] if blocks and not unparsed else []

    def error_body(self, error: Json, request_id: str) -> Json:
        return {"type": "error", "error": error, "request_id": request_id}

    def error_event(self, body: Json) -> StreamEvent:
        """An error in a stream has no HTTP status, so its type must be one of Anthropic's."""
        return StreamEvent(b"error", encode({**body, "error": {**body["error"], "type": "api_error"}}))

    def failure(self, framing: Framing, status: int, error: Json) -> bytes:
        typed = {"type": _ERROR_TYPES.get(status, "api_error"), **error}
        return framing.error_frame(StreamEvent(b"error", encode({"type": "error", "error": typed})), first=True)


def _without_blanks(block: Json) -> Json:
    return {key: value for key, value in block.items() if value is not None and (key != "citations" or value)}
