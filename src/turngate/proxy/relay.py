"""Sends a request on, and the upstream's reply back as it comes. A reply that was cut never looks whole."""

import time
from collections.abc import Iterable

import httpx

from turngate.core import envelope
from turngate.core.compression import Corrupt, Inflater, UnknownEncoding
from turngate.core.events import EventReader, StreamEvent
from turngate.core.findings import Api
from turngate.proxy import headers
from turngate.proxy.body import Upload
from turngate.proxy.exchange import Exchange
from turngate.proxy.refusal import Refusal
from turngate.proxy.upstream import Link
from turngate.records.recorder import Recorder
from turngate.serving.connection import Connection
from turngate.serving.listener import Headers

_CUT = "the upstream's stream ended before the reply was complete. Discard what came, and try again."


class Tap:
    """Reads a reply on its way: an event stream for its end, and either kind to keep up to `keep` bytes of it."""

    def __init__(self, encoding: bytes, stream_of: Api | None, keep: int, choices: int) -> None:
        self.watch = EventReader(stream_of, choices, keep) if stream_of else None
        self.ended = False  # The upstream closed the reply properly.
        self._kept: bytearray | None = bytearray() if keep and not stream_of else None
        self._keep = keep
        self._inflater: Inflater | None = None
        self.compressed = False
        if encoding:
            try:
                self._inflater = Inflater(encoding)
                self.compressed = not self._inflater.is_identity
            except UnknownEncoding:
                self._give_up()

    def _give_up(self) -> None:
        """What we cannot read we cannot judge."""
        self.watch = self._kept = self._inflater = None
        self.compressed = True

    def feed(self, chunk: bytes) -> bytes:
        """Returns what may go on now."""
        if self.watch is not None and not self.compressed:
            return self.watch.feed(chunk)
        pieces: Iterable[bytes] = self._inflater.feed(chunk) if self._inflater else (chunk,)
        try:
            for piece in pieces:
                if self.watch is not None:
                    self.watch.feed(piece)
                elif self._kept is None:
                    break
                else:
                    self._kept += piece
                    if len(self._kept) > self._keep:
                        self._kept = None
        except Corrupt:
            self._give_up()
        return chunk

    @property
    def whole(self) -> bytes | None:
        return bytes(self._kept) if self.ended and self._kept is not None else None

    @property
    def events(self) -> list[StreamEvent] | None:
        """An SDK may hang up at the last event, before the upstream's own end."""
        return self.watch.kept if self.watch and self.watch.complete else None


class Relay:
    def __init__(self, links: dict[str, Link], recorder: Recorder) -> None:
        self._links, self._recorder, self._metrics = links, recorder, recorder.metrics

    async def call(self, exchange: Exchange, body: bytes | Upload | None, *, edited: bool = False) -> httpx.Response:
        target, scope = exchange.target, exchange.scope
        assert target is not None
        link = self._links[target.upstream.name]
        sent = link.request_headers(target, scope["headers"])
        if edited:
            sent = headers.without(sent, *headers.ABOUT_THE_BYTES)
        if isinstance(body, Upload):
            stream: httpx.AsyncByteStream = body
            if b"content-length" in exchange.header:
                sent.append((b"content-length", exchange.header[b"content-length"]))
        else:
            stream = httpx.ByteStream(body or b"")
        began = time.perf_counter()
        try:
            response = await link.send(
                scope["method"], link.request_target(target, scope["query_string"]), sent, stream
            )
        except Refusal as failure:
            if isinstance(body, Upload) and body.failure is not None:
                raise body.failure from None
            self.note_failure(exchange, failure)
            raise
        self._metrics.observe("upstream_seconds", target.upstream.name, time.perf_counter() - began)
        return response

    def note_failure(self, exchange: Exchange, failure: Refusal) -> None:
        upstream = exchange.labels[1]
        if failure.status != 503:
            self._metrics.count("upstream_errors", upstream, "timeout" if failure.status == 504 else "unreachable")
        self._recorder.log.emit("error", failure.code, request_id=exchange.id, upstream=upstream, error=failure.text)

    def prepare(
        self, exchange: Exchange, response: httpx.Response, keep: int = 0, choices: int = 1
    ) -> tuple[Headers, Tap | None]:
        """The headers to send, and a tap if anyone needs to look at the body."""
        returned = headers.for_client(response.headers.raw)
        named = dict(returned)
        is_stream = named.get(b"content-type", b"")[:17].lower() == b"text/event-stream"
        watched = exchange.api if is_stream and response.status_code < 300 and response.status_code != 204 else None
        tap = Tap(headers.joined(returned, b"content-encoding"), watched, keep, choices) if watched or keep else None
        # A declared length would leave no room for our error event, and would let a cut stream end in good order.
        if b"content-length" in named and (watched or response.status_code in (204, 304)):
            returned = headers.without(returned, b"content-length")
        return returned + exchange.own_headers, tap

    async def stream(self, exchange: Exchange, response: httpx.Response, returned: Headers, tap: Tap | None) -> None:
        """Each `send` waits while the client is behind, and so a slow reader slows the upstream."""
        send, body = exchange.send, response.stream
        assert isinstance(body, httpx.AsyncByteStream)
        exchange.replying, ended = True, False
        try:
            await send({"type": "http.response.start", "status": response.status_code, "headers": returned})
            async for chunk in body:
                if ready := tap.feed(chunk) if tap else chunk:
                    await send({"type": "http.response.body", "body": ready, "more_body": True})
            ended = True
        except httpx.TransportError:
            pass
        finally:
            await body.aclose()
        if tap is not None:
            tap.ended = ended
            if tap.watch is not None and (rest := tap.watch.finish()) and not tap.compressed:
                await send({"type": "http.response.body", "body": rest, "more_body": True})
            if tap.watch is not None and not tap.watch.complete:
                await self._report_cut(exchange, tap)
                ended = False
        if ended:
            await send({"type": "http.response.body", "body": b""})
        else:
            Connection.of(exchange.scope).abort()

    async def _report_cut(self, exchange: Exchange, tap: Tap) -> None:
        assert exchange.api is not None and tap.watch is not None
        api, upstream = exchange.labels
        self._metrics.count("cut_streams", api, upstream)
        self._recorder.log.emit("error", "stream_cut", request_id=exchange.id, api=api, upstream=upstream)
        if not tap.compressed and not tap.watch.mid_event:
            event = envelope.error_event(exchange.api, exchange.id, "stream_cut", _CUT)
            await exchange.send({"type": "http.response.body", "body": event, "more_body": True})
