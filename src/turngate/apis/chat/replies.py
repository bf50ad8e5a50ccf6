"""Chat's replies, whole and streamed."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from turngate.model.decoding import as_list, as_object, as_text
from turngate.model.events import Ending, StreamEvent, event
from turngate.model.findings import Json
from turngate.model.replies import Replies

_TEXT_FIELDS = ("content", "refusal", "reasoning_content", "reasoning")
_CALL_TEXT_FIELDS = {"function": ("name", "arguments"), "custom": ("name", "input")}
_MAX_CHOICES = 1024
_FINISH_REASON = re.compile(rb'"finish_reason"\s*:\s*"[^"]')
_LATER_INDEX = re.compile(rb'"index"\s*:\s*[1-9]')


class _Ending(Ending):
    final_types = ("error",)
    hints = (b"DONE", b"error")

    def __init__(self, choices: int = 1) -> None:
        super().__init__(choices)
        self._finished: set[int] = set()

    @property
    def reached(self) -> bool:
        """Some servers send no [DONE], so a finish reason for every choice also counts."""
        return self.final or len(self._finished) >= self.choices

    def may_be_in(self, text: bytes) -> bool:
        return super().may_be_in(text) or bool(_FINISH_REASON.search(text) or _LATER_INDEX.search(text))

    def read_payload(self, payload: Json) -> None:
        super().read_payload(payload)
        for choice in map(as_object, as_list(payload.get("choices"))):
            index, reason = choice.get("index"), choice.get("finish_reason")
            if type(index) is not int or not 0 <= index < _MAX_CHOICES:
                index = 0
            self.choices = max(self.choices, index + 1)
            if type(reason) is str and reason:
                self._finished.add(index)

    def read_ends(self, event: StreamEvent) -> None:
        if _FINISH_REASON.search(event.data):
            self._finished.add(0)


class ChatReplies(Replies):
    def choices(self, body: Json) -> int:
        asked = body.get("n")
        return asked if type(asked) is int and asked > 1 else 1

    def ending(self, choices: int) -> Ending:
        return _Ending(choices)

    def joined(self, payloads: list[Json]) -> Json:
        return _joined(payloads)

    def entries(self, reply: Json) -> list[Json]:
        message = as_object(as_object((as_list(reply.get("choices")) or [None])[0]).get("message"))
        kept = {key: message[key] for key in (*_TEXT_FIELDS, "tool_calls", "function_call") if message.get(key)}
        if audio_id := as_object(message.get("audio")).get("id"):
            kept["audio"] = {"id": audio_id}  # A request takes back nothing else of it.
        return [{"role": "assistant", **kept}] if kept.keys() - {"reasoning", "reasoning_content"} else []

    def error_event(self, body: Json) -> bytes:
        return event(body, named=False)


def _joined(events: Iterable[Json]) -> Json:
    choices = (as_object(choice) for event in events for choice in as_list(event.get("choices")))
    deltas = [as_object(choice.get("delta")) for choice in choices if not choice.get("index")]
    message: Json = {key: _join_text([delta.get(key) for delta in deltas]) for key in _TEXT_FIELDS}
    calls: dict[str, Json] = {}
    legacy: Json = {}
    for delta in deltas:
        if audio_id := as_object(delta.get("audio")).get("id"):
            message["audio"] = {"id": audio_id}
        _extend(legacy, as_object(delta.get("function_call")), _CALL_TEXT_FIELDS["function"])
        for piece in map(as_object, as_list(delta.get("tool_calls"))):
            call = calls.setdefault(str(piece.get("index", piece.get("id"))), {})
            for key, value in piece.items():
                if key in _CALL_TEXT_FIELDS and value is not None:
                    _extend(call.setdefault(key, {}), as_object(value), _CALL_TEXT_FIELDS[key])
                elif value and key != "index":
                    call[key] = value
    return {"choices": [{"message": {**message, "tool_calls": list(calls.values()), "function_call": legacy}}]}


def _join_text(pieces: Sequence[object]) -> str | list[Json]:
    """Mistral's reasoning models send lists of parts, and may change to plain strings midway."""
    if not any(as_list(piece) for piece in pieces):
        return "".join(map(as_text, pieces))
    parts: list[Json] = []
    for piece in pieces:
        parts += [{"type": "text", "text": piece}] if as_text(piece) else map(as_object, as_list(piece))
    joined: list[Json] = []
    for kind, group in groupby(filter(None, parts), lambda part: part.get("type")):
        run = list(group)
        if kind in ("text", "thinking"):  # Each keeps its content under its own name.
            fields = {key: value for part in run for key, value in part.items()}
            if content := _join_text([part.get(kind) for part in run]):
                joined.append({**fields, kind: content})
        else:
            joined += run
    return joined


def _extend(called: Json, piece: Json, keys: Iterable[str]) -> None:
    for key in keys:
        if piece.get(key) is not None:
            called[key] = called.get(key, "") + as_text(piece[key])
