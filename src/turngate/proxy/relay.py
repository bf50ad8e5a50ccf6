"""Sends a request on, and the upstream's reply back as it comes. A reply that was cut never looks whole."""

import time

import httpx

from turngate.model import envelope
from turngate.proxy import headers
from turngate.proxy.body import Upload
from turngate.proxy.exchange import Exchange
from turngate.proxy.refusal import Refusal
from turngate.proxy.reply import ReplyReader
from turngate.proxy.target import Target
from turngate.proxy.upstream import Link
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
    if isinstance(body, Upload) and b"content-length" in exchange.header:
        sent.append((b"content-length", exchange.header[b"content-length"]))
    stream = body if isinstance(body, Upload) else httpx.ByteStream(body)
    began = time.perf_counter()
    try:
        response = await link.send(scope["method"], link.request_target(target, scope["query_string"]), sent, stream)
    except Refusal as failure:
        if isinstance(body, Upload) and body.failure is not None:
            raise body.failure from None
        event.upstream_failure = UpstreamFailure(failure.code, failure.text)
        raise
    event.upstream_seconds, event.upstream_status = time.perf_counter() - began, response.status_code
    return response


async def pass_back(exchange: Exchange, response: httpx.Response, reader: ReplyReader) -> None:
    """Each write waits while the client is behind, and so a slow reader slows the upstream."""
    write, body, event = exchange.send, response.stream, exchange.event
    assert isinstance(body, httpx.AsyncByteStream)
    exchange.replying, ended, rest = True, False, b""
    returned = reader.headers + exchange.own_headers
    try:
        await write({"type": "http.response.start", "status": response.status_code, "headers": returned})
        async for chunk in body:
            ready = reader.feed(chunk)
            if len(chunk) == reader.length:  # Most replies come in one piece, which then goes in one write.
                rest = ready
                break
            if ready:
                await write({"type": "http.response.body", "body": ready, "more_body": True})
        ended = True
    except httpx.TransportError:
        pass
    finally:
        rest += reader.finish(ended=ended)
        event.reply = reader.kept
        await body.aclose()
    event.stream_cut = reader.is_cut_stream
    if event.stream_cut and reader.takes_an_event:
        rest = reader.error_frame(envelope.error_event(exchange.dialect, event.request_id, "stream_cut", _CUT))
    whole = ended and not event.stream_cut
    await write({"type": "http.response.body", "body": rest, "more_body": not whole})
    if not whole:
        exchange.abort()
