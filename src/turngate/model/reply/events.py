"""Splits a stream into server-sent events, which is how most streams are framed."""

import codecs
import re
from collections.abc import Iterable, Iterator

from turngate.model.findings import Json
from turngate.model.json.decoding import encode
from turngate.model.reply.framing import Framing, Skipped, StreamEvent

DONE = b"[DONE]"
_RETURN = ord("\r")
_EDGE = 4096
_BLANK_LINES = (b"\n\n", b"\n\r", b"\r\r")  # A line ends in LF, CR or CRLF.
_BLANK_LINE = re.compile(rb"\n\n|\n\r\n?|\r\r\n?")
_BETWEEN_EVENTS = re.compile(rb"(?:(?::[^\r\n]*+)?[\r\n])*+")  # This matches spare line ends and keep-alive comments.


def event(data: Json, *, named: bool) -> bytes:
    return _written(StreamEvent(data["type"].encode() if named else b"", encode(data)))


def _written(event: StreamEvent) -> bytes:
    return (b"event: %b\n" % event.name if event.name else b"") + b"data: %b\n\n" % event.data


class ServerSentEvents(Framing):
    frame_ends = (b"\n\n", b"\r\n\r\n")
    idle = b": waiting\n\n"

    def __init__(self) -> None:
        super().__init__()
        self._ends = b""  # These are the first and the latest bytes of an event that is too long to hold.

    def feed(self, chunk: bytes) -> bytes:
        if not self.held and chunk.endswith(b"\n\n"):
            return chunk
        searched = max(len(self.held) - 1, 0)
        self.held += chunk
        if b"\n" not in chunk and b"\r" not in chunk:
            return b""
        blank = max(self.held.rfind(mark, searched) for mark in _BLANK_LINES)
        between = _BETWEEN_EVENTS.match(self.held, blank + 2 if blank >= 0 else 0)
        return self.take(between.end() if between else 0)

    def frames(self, whole: bytes) -> Iterable[bytes]:
        if _RETURN in whole or not whole.endswith(b"\n\n"):
            return self._frames_with_any_line_ends(whole)
        return [frame + b"\n\n" for frame in whole[:-2].split(b"\n\n")]

    def _frames_with_any_line_ends(self, whole: bytes) -> Iterator[bytes]:
        start = 0
        for blank in _BLANK_LINE.finditer(whole):
            yield whole[start : (start := blank.end())]
        if start < len(whole):
            yield whole[start:]

    def event(self, frame: bytes) -> StreamEvent | None:
        name, data = b"", []
        for line in frame.splitlines():
            # A BOM may open any line, since a frame may begin anywhere in a stream.
            field = line.removeprefix(codecs.BOM_UTF8)
            if field.startswith(b"data:"):
                data.append(field[5:].removeprefix(b" "))
            elif field.startswith(b"event:"):
                name = field[6:].strip()
        return StreamEvent(name, b"\n".join(data)) if data else None

    def error_frame(self, event: StreamEvent, *, first: bool) -> bytes:
        return _written(event)

    def is_whole(self, rest: bytes) -> bool:
        """Some servers leave out the last blank line."""
        last = self.event(rest)
        return last is None or last.data.strip() == DONE or last.payload() is not None

    def skip(self, chunk: bytes) -> Skipped | None:
        before, text = len(self._ends), self._ends + chunk
        blanks = [at for mark in _BLANK_LINES if (at := text.find(mark, max(before - 1, 0))) >= 0]
        if not blanks:
            self._ends = text[:_EDGE] + text[-_EDGE:]
            return None
        self._ends, end = b"", min(blanks) + 2
        return Skipped(end - before, self.event(text[:end]))
