"""Puts a Chat reply together from its stream."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text, encode
from turngate.model.reply.assembly import Assembly
from turngate.model.reply.framing import StreamEvent

TEXT_FIELDS = ("content", "refusal", "reasoning_content", "reasoning")
_OTHER_FIELDS = ("refusal", "audio", "images", "executed_tools")
_CALL_TEXT_FIELDS = {"function": "arguments", "custom": "input"}
_MAX_CHOICES = 1024
_FINISH_REASON = re.compile(rb'"finish_reason"\s*:\s*"[^"]')
# Many servers put every field in every event, as null.
_MATTERS = re.compile(
    rb'"(?:finish_reason"\s*:\s*"[^"]|index"\s*:\s*[1-9]|tool_calls"\s*:\s*\[\s*\{|function_call"\s*:\s*\{'
    rb'|content"\s*:\s*\[|audio"\s*:\s*\{|images"\s*:\s*\[|executed_tools"|refusal"\s*:\s*"[^"])'
)
_TEXT = re.compile(rb'"content"\s*:\s*"[^"]')


@dataclass(slots=True)
class _Choice:
    reason: str | None = None
    fields: Json = field(default_factory=dict)
    texts: dict[str, list[object]] = field(default_factory=dict)  # This is filled only in a verbatim assembly.
    calls: list[Json] = field(default_factory=list)
    # This maps each of the stream's indexes to a position in `calls`.
    slots: dict[Hashable, int] = field(default_factory=dict)


class ChatAssembly(Assembly):
    def __init__(self, choices: int = 1, *, verbatim: bool = False) -> None:
        super().__init__(choices, verbatim=verbatim)
        self._finished: set[int] = set()
        self._choices: dict[int, _Choice] = {}
        self._name_lengths: dict[Hashable, int] = {}

    @property
    def reached(self) -> bool:
        """Some servers send no [DONE], so a finish reason for every choice also counts."""
        return self.final or len(self._finished) >= self.choices

    def matters(self, data: bytes) -> bool:
        if _MATTERS.search(data) or data.find(b"[DONE]") >= 0 or data.find(b"error") >= 0:
            return True
        return (self.choices > 1 or self.wants_text(data)) and _TEXT.search(data) is not None

    def watch(self, kind: str, payload: Json) -> None:
        super().watch(kind, payload)
        for choice in map(as_object, as_list(payload.get("choices"))):
            index = _index(choice)
            self.choices = max(self.choices, index + 1)
            if as_text(choice.get("finish_reason")):
                self._finished.add(index)

    def read_ends(self, event: StreamEvent) -> None:
        if _FINISH_REASON.search(event.data):
            self._finished.add(0)

    def gather(self, kind: str, payload: Json) -> bool:
        """No event marks a call's end, and some agents run one as soon as its arguments parse. So any piece counts."""
        completes = False
        for given in map(as_object, as_list(payload.get("choices"))):
            index, delta = _index(given), as_object(given.get("delta"))
            choice = self._choices.get(index) or self._choices.setdefault(index, _Choice())
            self._gather_text(index, choice, delta)
            for piece in as_list(delta.get("tool_calls")):
                self._gather_call(index, choice, as_object(piece))
                completes = True
            if any((legacy := as_object(delta.get("function_call"))).values()):
                self._extend(choice.fields.setdefault("function_call", {}), legacy, "arguments", (index, "legacy"))
                completes = True
            if reason := as_text(given.get("finish_reason")):
                choice.reason, completes = reason[:64], True
        return completes

    def _gather_text(self, index: int, choice: _Choice, delta: Json) -> None:
        if self.verbatim:
            for key in TEXT_FIELDS:
                choice.texts.setdefault(key, []).append(delta.get(key))
            if audio_id := as_object(delta.get("audio")).get("id"):
                choice.fields["audio"] = {"id": audio_id}
            return
        content = delta.get("content")
        if content and type(content) is str:
            self.add_text(index, content)
        for part in map(as_object, as_list(content)):
            if part.get("type") == "text":
                self.add_text(index, as_text(part.get("text")))
        for key in _OTHER_FIELDS:
            if delta.get(key):
                choice.fields[key] = True

    def _gather_call(self, index: int, choice: _Choice, piece: Json) -> None:
        slot = _slot(choice, piece, self._opens_another(index, choice, piece))
        if slot == len(choice.calls):
            choice.calls.append({})
            self.spend(512)
        call = choice.calls[slot]
        for key, value in piece.items():
            if key in _CALL_TEXT_FIELDS:
                if value is not None:
                    self._extend(call.setdefault(key, {}), as_object(value), _CALL_TEXT_FIELDS[key], (index, slot, key))
            elif value and key != "index" and value != call.get(key) and (self.verbatim or key in ("id", "type")):
                call[key] = value
                self.spend(len(value if type(value) is str else encode(value)))

    def _opens_another(self, index: int, choice: _Choice, piece: Json) -> bool:
        """Gemini numbers all its calls 0 or not at all, so a name that follows whole arguments begins a new call."""
        slot = choice.slots.get(_label(piece))
        if slot is None or not as_object(piece.get("function")).get("name"):
            return False
        call = choice.calls[slot]
        same_id = (piece.get("id") or None) == call.get("id")
        if not as_object(call.get("function")).get("name") or (not same_id and not piece.get("id")):
            return False
        opens = as_text(piece["function"].get("arguments")).lstrip().startswith("{")
        return (opens or not same_id) and self.is_whole_object((index, slot, "function"))

    def _extend(self, called: Json, piece: Json, text_field: str, key: Hashable) -> None:
        """A name may come in pieces, or again in every event."""
        name, text = as_text(piece.get("name")), piece.get(text_field)
        if piece.get("name") is not None:
            called["name"] = called.get("name") or name  # `_fill` puts the whole name here.
        length = self._name_lengths.get(key, 0)
        if name and (len(name) != length or name != self.joined((key, "name"))):
            self._name_lengths[key] = length + len(name)
            self.add((key, "name"), name)
        if text is not None:
            called[text_field] = ""
            self.add(key, text if type(text) is str else encode(text).decode())

    def reply(self) -> Json:
        choices = ((index, self._choices.get(index, _Choice())) for index in range(max(self._choices, default=-1) + 1))
        return {"choices": [{"message": self._message(*one), "finish_reason": one[1].reason} for one in choices]}

    def _message(self, index: int, choice: _Choice) -> Json:
        message: Json = {"content": self.joined(index), **choice.fields, "tool_calls": choice.calls}
        message |= {key: _join_text(pieces) for key, pieces in choice.texts.items()}
        for slot, call in enumerate(choice.calls):
            for kind, text_field in _CALL_TEXT_FIELDS.items():
                self._fill(call.get(kind, {}), text_field, (index, slot, kind))
        self._fill(message.get("function_call", {}), "arguments", (index, "legacy"))
        return message

    def _fill(self, called: Json, text_field: str, key: Hashable) -> None:
        if "name" in called:
            called["name"] = self.joined((key, "name"))
        if text_field in called:
            called[text_field] = self.joined(key)


def _index(choice: Json) -> int:
    index = choice.get("index")
    return index if type(index) is int and 0 <= index < _MAX_CHOICES else 0


def _label(piece: Json) -> Hashable:
    """Returns the label that says which call a piece belongs to. None means the latest call."""
    index = piece.get("index")
    return index if type(index) is int else as_text(piece.get("id")) or None


def _slot(choice: _Choice, piece: Json, is_new: bool) -> int:
    label = _label(piece)
    slot = len(choice.calls) if is_new else choice.slots.get(label, len(choice.calls))
    choice.slots[label] = choice.slots[None] = slot
    return slot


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
