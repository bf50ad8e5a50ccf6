"""Sends a request on, and the upstream's reply back as it comes. A reply that was cut never looks whole."""

import time

import httpx

from turngate.model.json.decoding import encode
from turngate.model.reply import envelope
from turngate.proxy import headers
from turngate.proxy.errors import ProxyError
from turngate.proxy.inbound.body import Upload
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.inbound.target import Target
from turngate.proxy.reply.check import ReplyCheck
from turngate.proxy.reply.gate import Gate
from turngate.proxy.reply.read_ahead import Replay
from turngate.proxy.reply.reader import ReplyReader
from turngate.proxy.upstream.link import Link
from turngate.proxy.upstream.transport import ReplyBody
from turngate.runtime.listener import Connection
from turngate.telemetry.event import UpstreamFailure

_CUT = "the upstream's stream ended before the reply was complete. Discard what came, and try again."


async def send(
    exchange: Exchange, target: Target, link: Link, body: bytes | Upload, *, edited: bool = False
) -> httpx.Response:
    """Returns when the reply's headers have come. Nothing has gone to the client by then."""
    scope, event = exchange.scope, exchange.event
    sent = link.request_headers(target, scope["headers"])
    if edited:
        sent = headers.without(sent, *headers.ABOUT_THE_BYTES)
    if edited and isinstance(body, bytes) and target.upstream.mode == "rescue":
        sent = headers.with_own_idempotency_key(sent, body)
    if exchange.route is not None:  # Whatever the settings, we read its reply: for a cut, or for a refusal's cause.
        sent = headers.with_readable_encodings(sent)
    if isinstance(body, Upload) and b"content-length" in exchange.header:
        sent.append((b"content-length", exchange.header[b"content-length"]))
    stream = body if isinstance(body, Upload) else httpx.ByteStream(body)
    began = time.perf_counter()
    try:
        response = await link.send(scope["method"], link.request_target(target, scope["query_string"]), sent, stream)
    except ProxyError as failure:
        if isinstance(body, Upload) and body.failure is not None:
            raise body.failure from None
        event.upstream_failure = UpstreamFailure(failure.code, failure.text)
        raise
    event.upstream_seconds, event.upstream_status = time.perf_counter() - began, response.status_code
    return response


async def _push(exchange: Exchange, body: ReplyBody | Replay, reader: ReplyReader) -> None:
    """Takes a fast path for a stream of which nothing is held back, for as long as the client keeps up.

    It saves about an eighth of the CPU time of a stream of 200 chunks.
    """
    if exchange.link is None and (write := Connection.chunk_writer(exchange.scope)):
        await body.push(reader.feed, write)


async def pass_back(
    exchange: Exchange, response: httpx.Response, reader: ReplyReader, check: ReplyCheck | None = None
) -> None:
    """Each write waits while the client is behind, and so a slow reader slows the upstream.

    With `check`, the events that the reader holds back go on only if the reply passes it.
    """
    write, body, event = exchange.send, response.stream, exchange.event
    assert isinstance(body, httpx.AsyncByteStream)
    has_begun = exchange.replying  # Rescue sends the headers ahead if a reply is slow to open.
    exchange.replying, ended, rest = True, False, b""
    gate = Gate(check, reader, reader.events) if check and reader.events else None
    returned = reader.headers + exchange.own_headers
    try:
        if not has_begun:
            await write({"type": "http.response.start", "status": response.status_code, "headers": returned})
        if reader.events and not gate and isinstance(body, ReplyBody | Replay):
            await _push(exchange, body, reader)
        async for chunk in reader.chunks(body):
            ready = reader.feed(chunk)
            if gate and gate.events.waiting:
                ready += await gate.tend()
            # Most replies come in one piece, which then goes in one write.
            if len(chunk) == reader.length or (gate and gate.error):
                rest = ready
                break
            if ready:
                await write({"type": "http.response.body", "body": ready, "more_body": True})
        ended = True
    except httpx.TransportError:
        pass
    finally:
        rest += reader.finish(ended=ended)
        event.reply = None if gate and gate.events.waiting else reader.kept
        await body.aclose()
    event.stream_cut = reader.is_cut_stream
    if event.stream_cut:
        stray = reader.events.stray if reader.events else None
        text = f"{_CUT} It ended on: {encode(stray).decode()}" if stray else _CUT
        rest = reader.error_frame(envelope.error_event(exchange.dialect, event.request_id, "stream_cut", text))
    elif gate and gate.events.waiting:
        rest += await gate.decide()
        if gate.error:
            rest += reader.error_frame(exchange.dialect.replies.error_event(gate.error))
        else:
            event.reply = reader.kept
    whole = ended and not event.stream_cut and not (gate and gate.error)
    await write({"type": "http.response.body", "body": rest, "more_body": not whole})
    if not whole:
        exchange.abort()
