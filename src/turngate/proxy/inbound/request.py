"""Reads the whole of a checked request, and makes the job that `decide` takes."""

import asyncio
from dataclasses import dataclass

from turngate.engine.decide import Job
from turngate.model.json.compression import ENCODINGS, Corrupt, Inflater, UnknownEncoding
from turngate.model.request.route import Route
from turngate.proxy import errors, headers
from turngate.proxy.errors import ProxyError
from turngate.proxy.inbound import body
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.inbound.target import Target
from turngate.proxy.tracebacks import drop_tracebacks
from turngate.settings import Settings

_INFLATED_AT_ONCE = 2


@dataclass(slots=True)
class Request:
    sent: bytes  # This goes to the upstream. It is the caller's own bytes, compressed or not, unless they were edited.
    job: Job
    edited: bool = False

    def edit(self, data: bytes) -> None:
        self.sent, self.job, self.edited = data, self.job._replace(data=data), True


class RequestReader:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._inflating = asyncio.Semaphore(_INFLATED_AT_ONCE)

    async def read(self, exchange: Exchange, target: Target, route: Route) -> Request:
        settings, upstream, received = self._settings, target.upstream, exchange.scope["headers"]
        encoded = b"content-encoding" in exchange.header
        inflater = _inflater_for(headers.joined(received, b"content-encoding")) if encoded else None
        data = sent = await exchange.read_body(settings.max_body_bytes, settings.client_timeout)
        unreadable = None
        if inflater is not None and not inflater.is_identity:
            try:
                data = await self._inflate(inflater, sent, exchange.share)
            except Corrupt as error:
                drop_tracebacks(error)
                unreadable = str(error)
        job = Job(
            upstream.checker,
            upstream.mode,
            route.api.name,
            data,
            route.facts(lambda name: headers.joined(received, name.encode()).decode("latin-1")),
            extra_body=upstream.extra_body.get(route.api.name),
            unanswered=upstream.unanswered,
            unreadable=unreadable,
            checks_reply=upstream.replies != "off",
            attempts=upstream.rescue_attempts,
            trim=upstream.trim,
        )
        return Request(sent, job)

    async def _inflate(self, inflater: Inflater, sent: bytes, share: body.Share) -> bytes:
        limit = self._settings.max_body_bytes
        async with self._inflating:
            inflated = await asyncio.to_thread(inflater.whole, sent, limit)
        if inflated is None:
            raise errors.too_large(limit)
        share.take(max(len(inflated) - len(sent), 0))
        return inflated


def _inflater_for(content_encoding: bytes) -> Inflater:
    try:
        return Inflater(content_encoding)
    except UnknownEncoding:
        text = f"the proxy cannot read this Content-Encoding. Use {', '.join(ENCODINGS)} or none."
        raise ProxyError(415, "unsupported_content_encoding", text) from None
