"""Reads and writes AWS's binary event stream. A frame is two lengths, their CRC, headers, a payload and a CRC."""

import base64
import struct
import zlib
from collections.abc import Iterator

from turngate.model.findings import Json
from turngate.model.json.decoding import Unreadable, as_text, encode
from turngate.model.reply.framing import Framing, StreamEvent

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_PRELUDE = struct.Struct(">III")
_CRC_SIZE = 4
_STRING = 7
# The key is a header's type. Other types state their length.
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def event_frame(name: str, payload: Json) -> bytes:
    return _frame({":event-type": name, ":message-type": "event"}, encode(payload))


def chunk_frame(data: bytes) -> bytes:
    """Wraps a model's own event in a frame, as InvokeModel does."""
    return event_frame("chunk", {"bytes": base64.b64encode(data).decode()})


def exception_frame(name: str, data: bytes) -> bytes:
    return _frame({":exception-type": name, ":message-type": "exception"}, data)


def _frame(headers: dict[str, str], payload: bytes) -> bytes:
    written = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), _STRING, len(value)) + value.encode()
        for name, value in {**headers, ":content-type": "application/json"}.items()
    )
    lengths = struct.pack(">II", _PRELUDE.size + len(written) + len(payload) + _CRC_SIZE, len(written))
    return _with_crc(_with_crc(lengths) + written + payload)


def _with_crc(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))


def _size(data: bytes | bytearray, start: int) -> int:
    """Returns the size of the frame that begins at `start`, or 0 if none does."""
    size, headers, crc = _PRELUDE.unpack_from(data, start)
    is_sound = crc == zlib.crc32(data[start : start + 8]) and size >= _PRELUDE.size + headers + _CRC_SIZE
    return int(size) if is_sound else 0


def begins_a_stream(data: bytes) -> bool:
    return len(data) >= _PRELUDE.size and _size(data, 0) > 0


def _headers(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = 0
    while at < len(data):
        name, at = data[at + 1 : at + 1 + data[at]], at + 2 + data[at]
        if at > len(data):
            raise Unreadable("a frame's headers are cut short.")
        size = _FIXED_SIZES.get(data[at - 1])
        if size is None:
            size, at = int.from_bytes(data[at : at + 2]), at + 2
        yield name, data[at : at + size]
        at += size


class AwsFrames(Framing):
    searchable = False

    def feed(self, chunk: bytes) -> bytes:
        self.held += chunk
        end = 0
        while len(self.held) - end >= _PRELUDE.size:
            size = _size(self.held, end)
            if not size:
                raise Unreadable("the stream is not in AWS's frames.")
            if end + size > len(self.held):
                break
            end += size
        return self.take(end)

    def frames(self, whole: bytes) -> Iterator[bytes]:
        start = 0
        while start < len(whole):
            yield whole[start : (start := start + _size(whole, start))]

    def is_whole(self, rest: bytes) -> bool:
        return not rest

    def event(self, frame: bytes) -> StreamEvent:
        start = _PRELUDE.size + _PRELUDE.unpack_from(frame)[1]
        headers, payload = dict(_headers(frame[_PRELUDE.size : start])), frame[start:-_CRC_SIZE]
        if headers.get(b":message-type") in (b"exception", b"error"):
            name = headers.get(b":exception-type") or headers.get(b":error-code", b"")
            said = StreamEvent(b"", payload).payload() or {
                "message": headers.get(b":error-message", b"").decode(errors="replace")
            }
            return StreamEvent(b"error", encode({**said, "__type": name.decode(errors="replace")}))
        event = StreamEvent(headers.get(b":event-type", b""), payload)
        if event.name != b"chunk":
            return event
        try:
            return StreamEvent(b"", base64.b64decode(as_text((event.payload() or {}).get("bytes"))))
        except ValueError:
            raise Unreadable("a chunk is not base64.") from None

    def error_frame(self, event: StreamEvent, *, first: bool) -> bytes:
        return exception_frame("internalServerException", event.data)
