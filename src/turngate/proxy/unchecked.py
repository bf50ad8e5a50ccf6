"""Forwards a request on a route whose bodies we do not check."""

from turngate.proxy.inbound import bypass
from turngate.proxy.inbound.body import Upload
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.inbound.target import Target
from turngate.proxy.reply import relay
from turngate.proxy.reply.reader import ReplyReader
from turngate.proxy.upstream.link import Link
from turngate.runtime.listener import Connection
from turngate.settings import Settings


class UncheckedRoutes:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def relay(self, exchange: Exchange, target: Target, link: Link) -> None:
        report = bypass.route_rejection(target, exchange.scope["method"], exchange.has_body)
        if report is not None:
            await bypass.reject(exchange, report)
            return
        exchange.decide("unchecked")
        upload = Upload(exchange.receive, self._settings.client_timeout, Connection.of(exchange.scope))
        body: Upload | bytes = upload if exchange.has_body else b""
        if target.upstream.aws_sign:  # The signature covers the body, so the body cannot be streamed.
            body = await exchange.read_body(self._settings.max_body_bytes, self._settings.client_timeout)
        response = await relay.send(exchange, target, link, body)
        await relay.pass_back(exchange, response, ReplyReader(response))
