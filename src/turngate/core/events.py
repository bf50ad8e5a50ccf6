"""Server-sent events: splitting a stream that arrives in arbitrary chunks, and telling whether it reached its end."""

import re
from collections.abc import Iterator

from turngate.core.decoding import Unreadable, as_list, as_object, decode
from turngate.core.findings import Api, Json

_MAX_EVENT = 1024 * 1024  # Of a longer event only the ends are kept.
_EDGE = 4096
_FINAL_TYPES = {
    "chat": ("error",),
    "responses": ("response.completed", "response.incomplete", "response.failed", "response.done", "error"),
    "messages": ("message_stop", "error"),
}
# No event without one of these can be final. Plain substring tests are far cheaper than a pattern or a parse.
_HINTS = {
    "chat": (b"DONE", b"error"),
    "responses": (b"DONE", b"error", b"complete", b"failed", b"response.done"),
    "messages": (b"error", b"message_stop"),
}
_FINISH_REASON = re.compile(rb'"finish_reason"\s*:\s*"[^"]')
_TYPE = re.compile(rb'"type"\s*:\s*"([a-z_.]{1,40})"')


def _fields(block: bytes) -> tuple[bytes, bytes | None]:
    """An event's name and its data."""
    name, data = b"", []
    for line in block.removeprefix(b"\xef\xbb\xbf").split(b"\n"):
        if line.startswith(b"data:"):
            data.append(line[5:].removeprefix(b" "))
        elif line.startswith(b"event:"):
            name = line[6:].strip()
    return name, b"\n".join(data) if data else None


def _payload(data: bytes | None) -> Json | None:
    try:
        return as_object(decode(data or b"").value)
    except Unreadable:
        return None


def payloads(stream: bytes) -> Iterator[Json]:
    """The JSON object of each event of a whole stream."""
    for block in stream.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n\n"):
        if payload := _payload(_fields(block)[1]):
            yield payload


class EndWatch:
    """Reads a copy of a stream, in bounded memory, for any sign that the provider finished it."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._hints = _HINTS[api]
        self._open = bytearray()  # The event that has begun and not ended.
        self._shortened = False
        self._after_cr = False
        self._complete = False

    @property
    def mid_event(self) -> bool:
        return bool(self._open.strip(b"\n"))

    @property
    def complete(self) -> bool:
        """Some servers end without the last blank line, so a final event that is whole but for that counts."""
        return self._complete or (bool(self._open) and not self._shortened and self._is_final(bytes(self._open)))

    def feed(self, chunk: bytes) -> None:
        if self._complete or not chunk:
            return
        if self._after_cr or b"\r" in chunk:
            rest = chunk.removeprefix(b"\n") if self._after_cr else chunk
            self._after_cr = chunk.endswith(b"\r")
            chunk = rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if not self._open and chunk.endswith(b"\n\n"):
            ended = chunk
        else:
            searched = max(len(self._open) - 1, 0)
            self._open += chunk
            end = self._open.rfind(b"\n\n", searched)
            if end < 0:
                if len(self._open) > _MAX_EVENT:
                    del self._open[_EDGE:-_EDGE]
                    self._shortened = True
                return
            ended = bytes(self._open[:end])
            del self._open[: end + 2]
        for hint in self._hints:
            if hint in ended:
                break
        else:
            if self._api != "chat" or not _FINISH_REASON.search(ended):
                self._shortened = False
                return
        for block in ended.split(b"\n\n"):
            self._complete = self._complete or self._is_final(block)
            self._shortened = False

    def _is_final(self, block: bytes) -> bool:
        name, data = _fields(block)
        if data is None:
            return False
        if data.strip() == b"[DONE]":
            return self._api != "messages"
        final = _FINAL_TYPES[self._api]
        if self._shortened:  # Too long to parse: go by its ends.
            if self._api == "chat":
                return _FINISH_REASON.search(data) is not None
            return any(kind.decode(errors="replace") in final for kind in (name, *_TYPE.findall(data)))
        payload = _payload(data)
        if payload is None:
            return False
        if name.decode(errors="replace") in final or payload.get("type") in final or payload.get("error"):
            return True
        choices = as_list(payload.get("choices")) if self._api == "chat" else ()
        reasons = (as_object(choice).get("finish_reason") for choice in choices)
        return payload.get("object") == "error" or any(type(reason) is str and reason for reason in reasons)
