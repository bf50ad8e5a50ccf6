"""The one reader of a reply. It says which bytes may go on, whether they made a whole, and what they held."""

import httpx

from turngate.model.compression import Corrupt, Inflater, UnknownEncoding
from turngate.model.framing import StreamEvent
from turngate.model.stream import StreamReader
from turngate.model.wire_api import WireApi
from turngate.proxy import headers


class ReplyReader:
    """`api` is None on an unchecked route. The reply is kept if it comes to at most `keep` bytes."""

    def __init__(self, response: httpx.Response, api: WireApi | None = None, choices: int = 1, keep: int = 0) -> None:
        status = response.status_code
        self.headers = headers.for_client(response.headers.raw)
        named = dict(self.headers)
        content_type = named.get(b"content-type", b"").decode("latin-1").lower()
        framing = api.replies.framing(content_type, streamed=False) if api else None
        watched = api if framing and status < 300 and status != 204 else None
        # A declared length would leave no room for our error event, and would let a cut stream end in good order.
        length = named.get(b"content-length", b"")
        if length and (watched or status in (204, 304)):
            self.headers, length = headers.without(self.headers, b"content-length"), b""
        self.length = int(length) if length.isdigit() else None
        self._events = StreamReader(framing, watched.replies.assembly(choices), keep) if watched and framing else None
        self._body = bytearray() if keep and not watched else None
        self._keep, self._ended = keep, False
        self._inflater: Inflater | None = None
        if (watched or keep) and b"content-encoding" in named:
            try:
                inflater = Inflater(headers.joined(self.headers, b"content-encoding"))
                self._inflater = None if inflater.is_identity else inflater
            except UnknownEncoding:
                self._give_up()

    def feed(self, chunk: bytes) -> bytes:
        """Take the next bytes, and return those that may go on now. Compressed ones cannot be held back."""
        if self._inflater is None:
            return self._read(chunk)
        try:
            for piece in self._inflater.feed(chunk):
                self._read(piece)
                if self._events is None and self._body is None:
                    self._give_up()
                    break
        except Corrupt:
            self._give_up()
        return chunk

    def finish(self, *, ended: bool) -> bytes:
        """What may still go on when no more comes. `ended`: the upstream closed the reply properly."""
        self._ended = ended
        rest = self._events.finish() if self._events else b""
        return rest if self._inflater is None else b""

    @property
    def is_cut_stream(self) -> bool:
        return self._events is not None and not self._events.complete

    @property
    def takes_an_event(self) -> bool:
        """Whether an event of ours could follow what has gone on."""
        return self._events is not None and self._inflater is None and not self._events.mid_event

    def error_frame(self, event: StreamEvent) -> bytes:
        return self._events.error_frame(event) if self._events else b""

    @property
    def kept(self) -> bytes | list[StreamEvent] | None:
        """The reply, if all of it came. An SDK may hang up at the last event, before the upstream's own end."""
        if self._events is not None:
            return self._events.kept if self._events.complete else None
        return bytes(self._body) if self._ended and self._body is not None else None

    def _read(self, plain: bytes) -> bytes:
        if self._events is not None:
            return self._events.feed(plain)
        if self._body is not None:
            self._body += plain
            if len(self._body) > self._keep:
                self._body = None
        return plain

    def _give_up(self) -> None:
        """What we cannot read we cannot judge."""
        self._events = self._body = self._inflater = None
