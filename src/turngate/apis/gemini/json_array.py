"""Splits a stream that is one JSON list, which is how Gemini streams without `alt=sse`."""

import re
from collections.abc import Iterator

from turngate.model.json.decoding import Unreadable
from turngate.model.reply.framing import Framing, StreamEvent

_BETWEEN = re.compile(rb"[^\s\[,]")
_STRUCTURE = re.compile(rb'["{}]')
_IN_STRING = re.compile(rb'["\\]')


class JsonArray(Framing):
    """A frame is one object, with the bracket or the comma before it, or else the closing bracket."""

    idle = b"\n"

    def __init__(self) -> None:
        super().__init__()
        self._at = self._depth = 0
        self._opened = self._in_string = False
        self._ends: list[int] = []  # These are the ends of the frames that `feed` last returned.

    def feed(self, chunk: bytes) -> bytes:
        self.held += chunk
        self._ends = []
        if not self._opened and (start := self.held.lstrip()[:1]):
            if start != b"[":
                raise Unreadable("the stream is not a JSON list.")
            self._opened = True
        while self._advance():
            if not self._depth:
                self._ends.append(self._at)
        size = self._ends[-1] if self._ends else 0
        self._at -= size
        return self.take(size)

    def _advance(self) -> bool:
        """Moves past the next byte that matters. Returns False if none has arrived yet."""
        pattern = _IN_STRING if self._in_string else _STRUCTURE if self._depth else _BETWEEN
        found = pattern.search(self.held, self._at)
        if found is None:
            self._at = max(self._at, len(self.held))  # After a backslash it is one further.
            return False
        byte, self._at = found[0], found.end()
        if not self._depth and byte not in (b"{", b"]"):
            raise Unreadable("the list holds something that is no object.")
        if byte == b"\\":
            self._at += 1
        elif byte == b'"':
            self._in_string = not self._in_string
        elif byte != b"]":
            self._depth += 1 if byte == b"{" else -1
        return True

    def frames(self, whole: bytes) -> Iterator[bytes]:
        for start, end in zip((0, *self._ends), (*self._ends, len(whole)), strict=True):
            if frame := whole[start:end]:
                yield frame

    def event(self, frame: bytes) -> StreamEvent | None:
        start = frame.find(b"{")
        return StreamEvent(b"", frame[start:]) if start >= 0 else None

    def error_frame(self, event: StreamEvent, *, first: bool) -> bytes:
        return b"%b%b]" % (b"[" if first else b",", event.data)
