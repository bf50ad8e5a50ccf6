"""Rejects a WebSocket on which a setting could not be enforced, checks it where we can, and otherwise relays it."""

from collections.abc import Awaitable, Callable, Mapping

from turngate.model.findings import Report
from turngate.proxy.errors import ProxyError
from turngate.proxy.inbound import bypass
from turngate.proxy.inbound.admission import Admission
from turngate.proxy.inbound.bypass import ONLY_WHAT_IS_NEW, USE_HTTP
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.upstream.link import Link
from turngate.settings import Settings
from turngate.telemetry.event import UpstreamFailure
from turngate.telemetry.metrics import Metrics

Way = Callable[[Exchange], Awaitable[None]]


class Sockets:
    """`serve` wraps each request as it does over HTTP, and `flow` takes it through the steps of a POST."""

    def __init__(
        self,
        settings: Settings,
        admission: Admission,
        links: Mapping[str, Link],
        metrics: Metrics,
        serve: Callable[[Exchange, Way], Awaitable[None]],
        flow: Way,
    ) -> None:
        self._settings, self._admission, self._links, self._metrics = settings, admission, links, metrics
        self._serve, self._flow = serve, flow

    async def run(self, exchange: Exchange) -> None:
        from turngate.proxy.websocket import connection
        from turngate.proxy.websocket.checked import CheckedSocket

        target = self._admission.admit(exchange)
        link, checker = self._links[target.upstream.name], target.upstream.checker
        form = target.route.api.socket if target.route else None
        report = bypass.unprojectable(checker) if form else bypass.barred(checker, "WebSocket messages are", USE_HTTP)
        if report is not None:
            await bypass.reject(exchange, report)
            return
        if form is not None and self._settings.sessions and exchange.text(b"x-turngate-session"):
            raise ProxyError(426, "http_required", f"a session {ONLY_WHAT_IS_NEW} {USE_HTTP}")
        exchange.decide("forwarded" if form else "unchecked")
        try:
            async with connection.opened(exchange, target, link, self._settings, self._metrics) as relay:
                if relay is not None and form is not None:
                    barred = bypass.barred(checker, "messages of this type are", "Send it as part of a request.")
                    socket = CheckedSocket(relay, link, form, self._serve_request, barred)
                    await socket.run(self._settings.upstream_timeout, self._admission.drain_began)
                elif relay is not None:
                    await relay.run()
        except ProxyError as failure:
            exchange.event.upstream_failure = UpstreamFailure(failure.code, failure.text)
            raise

    async def _serve_request(self, exchange: Exchange, barred: Report | None) -> None:
        async def bar(exchange: Exchange) -> None:
            self._admission.admit(exchange)
            assert barred is not None
            await bypass.reject(exchange, barred)

        await self._serve(exchange, bar if barred else self._flow)
