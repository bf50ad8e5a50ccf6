"""Server-sent events: cutting a stream into whole events as it arrives, and telling whether it reached its end."""

import codecs
import re
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from turngate.model.decoding import Unreadable, as_object, decode, encode
from turngate.model.findings import Json

MAX_HELD_BYTES = 16 * 1024 * 1024  # A longer event goes on as it comes, and only its ends are read.
_EDGE = 4096
_DONE = b"[DONE]"
_BLANK_LINES = (b"\n\n", b"\n\r", b"\r\r")  # A line ends in LF, CR or CRLF.
_BETWEEN_EVENTS = re.compile(rb"(?:(?::[^\r\n]*+)?[\r\n])*+")  # Spare line ends, and comments that keep a line alive.
_TYPE = re.compile(rb'"type"\s*:\s*"([a-z_.]{1,40})"')


class StreamEvent(NamedTuple):
    name: bytes
    data: bytes

    def payload(self) -> Json | None:
        try:
            return as_object(decode(self.data).value)
        except Unreadable:
            return None


def events_in(text: bytes) -> Iterator[StreamEvent]:
    """The events that have data. The last need not end in a blank line."""
    name, data = b"", []
    for line in (*text.splitlines(), b""):
        field = line.removeprefix(codecs.BOM_UTF8)  # On any line, since `text` may begin anywhere in a stream.
        if field.startswith(b"data:"):
            data.append(field[5:].removeprefix(b" "))
        elif field.startswith(b"event:"):
            name = field[6:].strip()
        elif not line:
            if data:
                yield StreamEvent(name, b"\n".join(data))
            name, data = b"", []


def event(data: Json, *, named: bool) -> bytes:
    return (b"event: %b\n" % data["type"].encode() if named else b"") + b"data: %b\n\n" % encode(data)


class Ending:
    """What the events so far say about the end of a reply. `choices` is how many the request asked for."""

    final_types: ClassVar[tuple[str, ...]]
    # No event without one of these can be final. Plain substring tests are far cheaper than a pattern or a parse.
    hints: ClassVar[tuple[bytes, ...]]
    ends_at_done: ClassVar[bool] = True

    def __init__(self, choices: int = 1) -> None:
        self.choices = choices
        self.final = False  # The provider has said that nothing follows.

    @property
    def reached(self) -> bool:
        return self.final

    def may_be_in(self, text: bytes) -> bool:
        for hint in self.hints:  # noqa: SIM110 - a generator costs more than the search, once for each chunk.
            if hint in text:
                return True
        return False

    def read(self, event: StreamEvent) -> None:
        if event.data.strip() == _DONE:
            self.final |= self.ends_at_done
        elif (payload := event.payload()) is not None:
            self.final |= event.name.decode(errors="replace") in self.final_types
            self.read_payload(payload)

    def read_payload(self, payload: Json) -> None:
        failed = bool(payload.get("error")) or payload.get("object") == "error"
        self.final |= failed or payload.get("type") in self.final_types

    def read_ends(self, event: StreamEvent) -> None:
        """Of an event that was too long to hold, and so cannot be parsed."""
        named = (kind.decode(errors="replace") for kind in (event.name, *_TYPE.findall(event.data)))
        self.final |= any(kind in self.final_types for kind in named)


class EventReader:
    """Reads one stream in bounded memory, and lets its bytes go on a whole event at a time.

    `kept` holds the events while they come to at most `keep` bytes.
    """

    def __init__(self, ending: Ending, keep: int = 0) -> None:
        self._ending = ending
        self._held = bytearray()  # The event that has begun and not ended.
        self._ends: bytes | None = None  # In its place, the start and the latest of one that was too long to hold.
        self._broke_off = False
        self._room = keep
        self.kept: list[StreamEvent] | None = [] if keep else None

    @property
    def complete(self) -> bool:
        return self._ending.final or (self._ending.reached and not self._broke_off)

    @property
    def mid_event(self) -> bool:
        """Whether part of an event has gone on. Anything added now would end it, and have it parsed."""
        return self._ends is not None

    def feed(self, chunk: bytes) -> bytes:
        """Take the next bytes, and return those that may go on."""
        if self._ending.final:
            return chunk
        if self._ends is not None:
            return self._feed_long_event(self._ends, chunk)
        ready = chunk if not self._held and chunk.endswith(b"\n\n") else self._whole_events(chunk)
        self._read(ready)
        if self._held and (self._ending.final or len(self._held) > MAX_HELD_BYTES):
            rest = self._take(len(self._held))
            if not self._ending.final:
                self._ends, self.kept = rest[:_EDGE] + rest[-_EDGE:], None
            return ready + rest
        return ready

    def finish(self) -> bytes:
        """What may still go on when no more comes. Some servers leave out the last blank line."""
        rest = self._take(len(self._held))
        halves = (event.data.strip() != _DONE and event.payload() is None for event in events_in(rest))
        self._broke_off = self.mid_event or any(halves)
        self._read(rest)
        return rest if self.complete else b""

    def _whole_events(self, chunk: bytes) -> bytes:
        searched = max(len(self._held) - 1, 0)
        self._held += chunk
        if b"\n" not in chunk and b"\r" not in chunk:
            return b""
        blank = max(self._held.rfind(mark, searched) for mark in _BLANK_LINES)
        between = _BETWEEN_EVENTS.match(self._held, blank + 2 if blank >= 0 else 0)
        return self._take(between.end() if between else 0)

    def _take(self, size: int) -> bytes:
        taken = bytes(self._held[:size])
        del self._held[:size]
        return taken

    def _feed_long_event(self, ends: bytes, chunk: bytes) -> bytes:
        text = ends + chunk
        blanks = [at for mark in _BLANK_LINES if (at := text.find(mark, len(ends) - 1)) >= 0]
        if not blanks:
            self._ends = text[:_EDGE] + text[-_EDGE:]
            return chunk
        self._ends, end = None, min(blanks) + 2
        for event in events_in(text[:end]):
            self._ending.read_ends(event)
        return text[len(ends) : end] + self.feed(text[end:])

    def _read(self, text: bytes) -> None:
        may_end = self._ending.may_be_in(text)
        if not may_end and self.kept is None:
            return
        events = list(events_in(text))
        if may_end:
            for event in events:
                self._ending.read(event)
        if self.kept is not None:
            self.kept += events
            self._room -= len(text)
            if self._room < 0:
                self.kept = None
