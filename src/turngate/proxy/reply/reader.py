"""Reads a reply once, and says which bytes may be forwarded, whether the reply was whole, and what it held."""

from collections.abc import AsyncIterable, AsyncIterator, Callable
from typing import NamedTuple

import httpx

from turngate.model.json.compression import Corrupt, Inflater, UnknownEncoding
from turngate.model.reply.assembly import MAX_REPLY_BYTES
from turngate.model.reply.framing import StreamEvent
from turngate.model.reply.opening import Opening
from turngate.model.reply.outputs import Output
from turngate.model.reply.replies import Replies
from turngate.model.reply.stream import StreamReader
from turngate.proxy import headers


class Expected(NamedTuple):
    """Describes the reply that a checked request should get."""

    replies: Replies
    choices: int = 1
    streamed: bool = False  # This is what was asked for. The reply's content type overrides it.
    judged: bool = False  # The reply rules will want it.
    holds: bool = False  # An event that completes a call or the reply waits for the verdict.
    may_refuse: bool = False  # It may still turn out to be an error, though its status is 200.


class ReplyReader:
    """`expected` is None on an unchecked route. The reply is kept if it comes to at most `keep` bytes.

    `on_output` is called once a reply that may be a refusal has shown that it is none.
    """

    def __init__(
        self,
        response: httpx.Response,
        expected: Expected | None = None,
        keep: int = 0,
        on_output: Callable[[], None] | None = None,
    ) -> None:
        status = response.status_code
        self.headers = headers.for_client(response.headers.raw)
        named = dict(self.headers)
        self.content_type = named.get(b"content-type", b"").decode("latin-1").lower()
        self._expected, self._keep, self._ended = expected, keep, False
        self.events = (
            _stream_reader(expected, self.content_type, keep) if expected and status < 300 and status != 204 else None
        )
        self.opening: Opening | None = None
        if expected and expected.may_refuse:
            framing = expected.replies.framing(self.content_type, streamed=expected.streamed)
            self.opening = Opening(expected.replies, framing, on_output)
        # A declared length would leave no room for our error event, and would let a cut stream end in good order.
        length = named.get(b"content-length", b"")
        if length and (self.events or status in (204, 304)):
            self.headers, length = headers.without(self.headers, b"content-length"), b""
        self.length = int(length) if length.isdigit() else None
        self._room = 0 if self.events else MAX_REPLY_BYTES if expected and expected.judged else keep
        self._body: list[bytes] | None = [] if self._room else None
        self._inflater: Inflater | None = None  # This is for a reply that is forwarded compressed.
        self._source: Inflater | None = None  # This is for a reply that is forwarded decompressed.
        if (self.events or self._room or self.opening) and b"content-encoding" in named:
            self._undo_encoding()

    def _undo_encoding(self) -> None:
        try:
            inflater = Inflater(headers.joined(self.headers, b"content-encoding"))
        except UnknownEncoding:
            self._give_up()
            return
        if inflater.is_identity:
            return
        if self.events and self._expected and self._expected.holds:  # Compressed events cannot be held back.
            self._source, self.headers = inflater, headers.without(self.headers, *headers.ABOUT_THE_BYTES)
        else:
            self._inflater = inflater

    def chunks(self, body: AsyncIterable[bytes]) -> AsyncIterable[bytes]:
        """Returns the chunks to pass to `feed`."""
        return body if self._source is None else inflated(body, self._source)

    def feed(self, chunk: bytes) -> bytes:
        """Takes the next bytes, and returns those that may be forwarded now."""
        if self._inflater is None:
            return self._read(chunk)
        try:
            for piece in self._inflater.feed(chunk):
                self._read(piece)
                if self.events is None and self._body is None and (self.opening is None or self.opening.is_over):
                    self._give_up()
                    break
        except Corrupt:
            self._give_up()
        return chunk

    def _read(self, plain: bytes) -> bytes:
        if self.opening is not None and not self.opening.is_over:
            self.opening.feed(plain)
        return self._copy(plain) if self.events is None else self.events.feed(plain)

    def finish(self, *, ended: bool) -> bytes:
        """Returns what may still be forwarded at the end. `ended` means that the upstream closed the reply properly."""
        self._ended = ended
        if ended and self.opening is not None:
            self.opening.finish()
        rest = self.events.finish() if self.events else b""
        return rest if self._inflater is None else b""

    @property
    def is_copying(self) -> bool:
        return self._body is not None

    @property
    def is_cut_stream(self) -> bool:
        return self.events is not None and not self.events.complete

    def error_frame(self, event: StreamEvent) -> bytes:
        """Returns our error as a frame, or nothing if it could not follow what has been forwarded."""
        if self.events is None or self.events.mid_event or self._inflater is not None:
            return b""
        return self.events.error_frame(event)

    @property
    def kept(self) -> bytes | list[StreamEvent] | None:
        """Returns the reply, if all of it came. An SDK may hang up at the last event, before the upstream's own end."""
        if self.events is not None:
            return self.events.kept if self.events.complete else None
        return self._whole() if self._keep else None

    def outputs(self) -> list[Output]:
        """Returns the reply's outputs, or none unless all of it came and could be read."""
        if self._expected is None:
            return []
        if self.events is not None:
            return self._expected.replies.outputs_of_stream(self.events.assembly) if self.events.complete else []
        return self._expected.replies.outputs_of_bytes(self._whole())

    def _whole(self) -> bytes | None:
        return b"".join(self._body) if self._ended and self._body is not None else None

    def _copy(self, plain: bytes) -> bytes:
        if self._body is not None:
            self._body.append(plain)
            self._room -= len(plain)
            if self._room < 0:
                self._body = None
        return plain

    def _give_up(self) -> None:
        """Stops reading the reply, which then goes unchecked."""
        self.events = self._body = self._inflater = None
        if self.opening is not None:
            self.opening.close()


def _stream_reader(expected: Expected, content_type: str, keep: int) -> StreamReader | None:
    framing = expected.replies.framing(content_type, streamed=expected.streamed)
    if framing is None:
        return None
    assembly = expected.replies.assembly(expected.choices)
    assembly.gathers = expected.judged
    return StreamReader(framing, assembly, keep, holds=expected.holds)


async def inflated(body: AsyncIterable[bytes], inflater: Inflater) -> AsyncIterator[bytes]:
    try:
        async for chunk in body:
            for piece in inflater.feed(chunk):
                yield piece
    except Corrupt as error:
        raise httpx.ReadError(str(error)) from None
