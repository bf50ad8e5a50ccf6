"""The way of a request whose body we do not read: another route, or a WebSocket."""

from turngate.engine.decide import Decision
from turngate.proxy import relay, side_doors
from turngate.proxy.body import Upload
from turngate.proxy.exchange import Exchange
from turngate.proxy.records import verdict_record
from turngate.proxy.refusal import Refusal
from turngate.proxy.reply import ReplyReader
from turngate.proxy.target import Target
from turngate.proxy.upstream import Link
from turngate.runtime.listener import Connection
from turngate.settings import Settings
from turngate.telemetry.event import UpstreamFailure
from turngate.telemetry.metrics import Metrics


class UncheckedRoutes:
    """A WebSocket can stay open for hours, so its messages go to `metrics` as they pass, not through its event."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._settings, self._metrics = settings, metrics

    async def relay(self, exchange: Exchange, target: Target, link: Link) -> None:
        if exchange.is_upgrade:
            report = side_doors.upgrade_refusal(target)
        else:
            report = side_doors.route_refusal(target, exchange.scope["method"], exchange.has_body)
        if report is not None:
            exchange.event.record = verdict_record(exchange, "rejected", Decision("rejected", report))
            exchange.decide("rejected")
            await exchange.reject(report)
            return
        exchange.decide("unchecked")
        if exchange.is_upgrade:
            await self._relay_websocket(exchange, target, link)
        else:
            upload = Upload(exchange.receive, self._settings.client_timeout, Connection.of(exchange.scope))
            response = await relay.send(exchange, target, link, upload if exchange.has_body else b"")
            await relay.pass_back(exchange, response, ReplyReader(response))

    async def _relay_websocket(self, exchange: Exchange, target: Target, link: Link) -> None:
        from turngate.proxy import websocket

        try:
            await websocket.relay(exchange, target, link, self._settings, self._metrics)
        except Refusal as failure:
            exchange.event.upstream_failure = UpstreamFailure(failure.code, failure.text)
            raise
