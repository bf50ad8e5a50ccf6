"""Defines the proxy as a raw ASGI application, with its health probes and the handling that every request gets."""

import asyncio
from collections.abc import Awaitable, Mapping
from typing import TYPE_CHECKING

from turngate.proxy.errors import ProxyError
from turngate.proxy.flow import Flow
from turngate.proxy.inbound.admission import Admission
from turngate.proxy.inbound.body import Budget, ClientGone, Share
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.inbound.session import Sessions
from turngate.proxy.tracebacks import drop_tracebacks
from turngate.proxy.upstream.link import Link
from turngate.proxy.websocket.routing import Sockets, Way
from turngate.runtime.asgi import Receive, Scope, Send
from turngate.settings import Settings
from turngate.settings.upstreams import Upstream
from turngate.store.lessons import SharedLessons
from turngate.telemetry.event import Consumers
from turngate.telemetry.log import whereabouts
from turngate.telemetry.metrics import Metrics

if TYPE_CHECKING:
    from turngate.telemetry.spans import Spans

_PROBES = (b"/healthz", b"/readyz")


class _Generation:
    """Tracks the requests that began under one set of settings."""

    def __init__(self) -> None:
        self.open = 0

    async def ended(self) -> None:
        while self.open:
            await asyncio.sleep(0.5)


class Proxy:
    def __init__(
        self,
        settings: Settings,
        upstreams: Mapping[str, Upstream],
        links: Mapping[str, Link],
        sessions: Sessions | None,
        lessons: SharedLessons | None,
        consumers: Consumers,
        metrics: Metrics,
        spans: "Spans | None" = None,
    ) -> None:
        self.admission = Admission(settings, upstreams)
        self._links, self._metrics, self._generation = dict(links), metrics, _Generation()
        self._flow = Flow(settings, self.admission, self._links, sessions, lessons)
        self._sockets = Sockets(settings, self.admission, self._links, metrics, self._serve, self._flow.run)
        self._budget, self._consumers, self._spans = Budget(settings.max_buffered_bytes), consumers, spans

    def reconfigure(
        self, settings: Settings, upstreams: Mapping[str, Upstream], links: Mapping[str, Link]
    ) -> tuple[list[Link], Awaitable[None]]:
        """Returns the old links, and an awaitable that completes when no request can use them any more.

        A request takes its upstream and its link at once, and keeps both. The flow stays, with what `rescue` learnt.
        """
        old_links, old, self._generation = list(self._links.values()), self._generation, _Generation()
        self.admission.configure(settings, upstreams)
        self._links.clear()
        self._links.update(links)
        self._sockets = Sockets(settings, self.admission, self._links, self._metrics, self._serve, self._flow.run)
        return old_links, old.ended()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send, Share(self._budget), self._consumers)
        if self.admission.draining:
            exchange.own_headers.append((b"connection", b"close"))
        if scope["raw_path"] in _PROBES:
            ready = not (self.admission.draining and scope["raw_path"] == b"/readyz")
            await exchange.reply(200 if ready else 503, {"status": "ok" if ready else "draining"})
            return
        await self._serve(exchange, self._sockets.run if exchange.is_upgrade else self._flow.run)

    async def _serve(self, exchange: Exchange, way: Way) -> None:
        """Each request on a checked WebSocket comes through here too."""
        generation = self._generation
        generation.open += 1
        self.admission.in_flight += 1
        try:
            exchange.cancel_on_hang_up()
            await self._answer(exchange, way)
        except (asyncio.CancelledError, ClientGone) as error:
            drop_tracebacks(error)
            exchange.decide("abandoned")
            exchange.abort()
        finally:
            generation.open -= 1
            self.admission.in_flight -= 1
            exchange.share.release()
            exchange.ignore_hang_up()
            self._consumers.finish(exchange.event)
            if self._spans is not None and exchange.route is not None and exchange.target is not None:
                upstream = exchange.target.upstream
                self._spans.add(exchange.event, exchange.scope["headers"], upstream.checker.provider, upstream.url)

    async def _answer(self, exchange: Exchange, way: Way) -> None:
        try:
            await way(exchange)
        except ClientGone:
            raise
        except ProxyError as error:
            drop_tracebacks(error)
            await exchange.fail(error)
        except Exception as error:  # noqa: BLE001 - the last line of defence: no traceback reaches a caller.
            exchange.event.bug = whereabouts(error)
            drop_tracebacks(error)
            text = "the proxy failed. This is a bug in turngate."
            await exchange.fail(ProxyError(500, "internal_error", text, "internal_error"))
        finally:
            if afterwards := exchange.afterwards:
                exchange.afterwards = None  # It refers back to the exchange.
                exchange.ignore_hang_up()
                await afterwards()

    async def aclose(self) -> None:
        await self._flow.aclose()
