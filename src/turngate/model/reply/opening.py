"""Reads the start of a reply whose status is 200, to tell whether the provider has really taken the request.

Many providers send that status, and a stream's opening events, before they have looked at the request. A refusal then
comes as an event, or as the whole body.
"""

import re
from collections.abc import Callable

from turngate.model.findings import Json
from turngate.model.json.decoding import Unreadable, as_list, as_object, as_text, encode, value_at
from turngate.model.reply.framing import Framing, StreamEvent
from turngate.model.reply.replies import Replies

MAX_OPENING_BYTES = 4 * 1024 * 1024  # Each opening event of a Responses stream repeats the instructions and the tools.
_MAX_BODY_BYTES = 256 * 1024  # A longer reply in one piece is taken for output.
_MAY_BE_AN_ERROR = re.compile(rb'"(?:error"(?!\s*:\s*null)|success"|base_resp")')


class Opening:
    """Feed it the inflated bytes until `is_over`. `framing` is a new one, or None for a reply in one piece."""

    def __init__(self, replies: Replies, framing: Framing | None, on_output: Callable[[], None] | None = None) -> None:
        self._replies, self._framing, self._on_output = replies, framing, on_output
        self._body = bytearray()  # This gathers a reply in one piece.
        self._size, self._is_blank = 0, True
        self.is_over = False  # Output or an error has come, or something that cannot be read.
        self.error: bytes | None = None  # This is the JSON of an error that came before any output.

    def feed(self, chunk: bytes) -> None:
        if self.is_over:
            return
        self._size += len(chunk)
        if self._is_blank and (start := chunk.lstrip()):
            self._is_blank = False
            if start.startswith(b"{"):  # An error in one piece may come under a stream's content type.
                self._framing = None
        if self._framing is not None:
            try:
                self._read_frames(self._framing, self._framing.feed(chunk))
            except Unreadable:
                self.close()
        elif self._size <= _MAX_BODY_BYTES:
            self._body += chunk
        if self._size > (MAX_OPENING_BYTES if self._framing else _MAX_BODY_BYTES):
            self.close()

    def finish(self) -> None:
        """Note that the reply has ended properly. If the opening is still not over, the stream was cut."""
        if self.is_over:
            return
        if self._framing is None:
            if _MAY_BE_AN_ERROR.search(self._body):
                self._read(StreamEvent(b"", bytes(self._body)))
            self.close()
        elif (rest := bytes(self._framing.held)) and self._framing.is_whole(rest):
            self._read_frames(self._framing, rest)

    def _read_frames(self, framing: Framing, whole: bytes) -> None:
        for frame in framing.frames(whole) if whole else ():
            if (event := framing.event(frame)) is not None:
                self._read(event)
            if self.is_over:
                return

    def _read(self, event: StreamEvent) -> None:
        name = event.name.decode(errors="replace")
        if name == "ping" or not event.data.strip():
            return
        payload = event.payload()
        if not payload and name == "error":
            payload = {"message": event.data.decode(errors="replace")}
        kind = name if name == "error" else as_text((payload or {}).get("type")) or name
        if payload is None or not self._replies.precedes_output(kind, payload):
            self.close()
        elif (error := error_in(kind, payload)) is not None:
            self.error = encode(error)
            self.close()

    def close(self) -> None:
        """Read no further. Unless an error has been found, the reply counts as output."""
        if self._on_output and not self.is_over and self.error is None:
            self._on_output()
        self.is_over, self._framing, self._body = True, None, bytearray()


def error_in(kind: str, payload: Json) -> Json | None:
    """Return an event's error without the reply around it, since a failed response repeats the request."""
    if "error" in (kind, payload.get("object")):
        return payload
    for holder in (payload, as_object(payload.get("response")), *map(as_object, as_list(payload.get("choices")))):
        if holder.get("error") or holder.get("status") == "failed" or holder.get("finish_reason") == "error":
            is_in_a_reply = not holder.keys().isdisjoint(("output", "choices", "finish_reason"))
            return {"error": holder.get("error")} if is_in_a_reply else holder
    # Z.ai and MiniMax have forms of their own.
    return payload if payload.get("success") is False or value_at(payload, ("base_resp", "status_code")) else None
