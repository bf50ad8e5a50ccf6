"""The proxy as a raw ASGI application: probes, admission, and the choice between the gate and a plain relay."""

import asyncio
from collections.abc import Mapping

from turngate.core import envelope
from turngate.proxy import headers, refusal, unchecked
from turngate.proxy.body import Budget, ClientGone, Share, Upload
from turngate.proxy.errors import drop_tracebacks
from turngate.proxy.exchange import Exchange
from turngate.proxy.gate import Gate
from turngate.proxy.refusal import Refusal
from turngate.proxy.relay import Relay
from turngate.proxy.target import Target, Targets
from turngate.proxy.upstream import Link
from turngate.records.journal import Journal
from turngate.records.log import whereabouts
from turngate.records.recorder import Recorder
from turngate.serving.access import Hosts, token_matches
from turngate.serving.connection import Connection
from turngate.serving.listener import Receive, Scope, Send
from turngate.settings import Settings
from turngate.settings.upstreams import Upstream

_PROBES = (b"/healthz", b"/readyz")
_METHODS_WITH_A_BODY = ("POST", "PUT", "PATCH")


class Proxy:
    def __init__(
        self,
        settings: Settings,
        upstreams: Mapping[str, Upstream],
        links: dict[str, Link],
        recorder: Recorder,
        sessions: Journal | None,
    ) -> None:
        self._settings, self._links, self._recorder = settings, links, recorder
        self._targets, self._hosts = Targets(upstreams), Hosts(settings.allowed_hosts)
        self._relay = Relay(links, recorder)
        self._gate = Gate(settings, self._relay, recorder, sessions)
        self._budget = Budget(settings.max_buffered_bytes)
        self.in_flight = 0
        self.draining = False

    async def aclose(self) -> None:
        await self._gate.helpers.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send, Share(self._budget))
        if self.draining:
            exchange.own_headers.append((b"connection", b"close"))
        if scope["raw_path"] in _PROBES:
            ready = not (self.draining and scope["raw_path"] == b"/readyz")
            await exchange.reply(200 if ready else 503, {"status": "ok" if ready else "draining"})
            return
        connection = Connection.of(scope) if scope["type"] == "http" else None
        self.in_flight += 1
        try:
            if connection is not None and (task := asyncio.current_task()) is not None:
                connection.watch(exchange, task.cancel)
            await self._answer(exchange, connection)
        except (asyncio.CancelledError, ClientGone) as error:
            drop_tracebacks(error)
            self._gate.count(exchange, "abandoned")
            if connection is not None:
                connection.abort()
        finally:
            self.in_flight -= 1
            exchange.share.release()
            if connection is not None:
                connection.unwatch(exchange)

    async def _answer(self, exchange: Exchange, connection: Connection | None) -> None:
        try:
            await self._dispatch(exchange)
            return
        except Refusal as error:
            drop_tracebacks(error)
            failure = error
        except ClientGone:
            raise
        except Exception as error:  # noqa: BLE001 - the last line of defence: no traceback reaches a caller.
            self._recorder.log.emit("error", "internal_error", request_id=exchange.id, **whereabouts(error))
            drop_tracebacks(error)
            failure = Refusal(500, "internal_error", "the proxy failed. This is a bug in turngate.", "internal_error")
        self._gate.count(exchange, failure.outcome)
        if not exchange.replying:
            body = envelope.error_body(exchange.dialect, exchange.id, failure.code, failure.text, failure.kind)
            await exchange.reply(failure.status, body, *([(b"retry-after", b"1")] if failure.status == 503 else []))
        elif connection is not None:
            connection.abort()

    async def _dispatch(self, exchange: Exchange) -> None:
        scope = exchange.scope
        exchange.target = target = self._targets.resolve(scope["raw_path"])
        if scope.get("method") in _METHODS_WITH_A_BODY:
            exchange.api = target.api
        if target.upstream.api_key is not None:
            self._authorise(exchange)
        if self.draining:
            raise Refusal(503, "shutting_down", "this proxy is shutting down. Try again.", "overloaded")
        if self.in_flight > self._settings.max_requests:
            raise refusal.overloaded("max_requests")
        if exchange.api is not None:
            await self._gate.handle(exchange, target, exchange.api)
        elif scope["type"] == "websocket":
            await self._upgrade(exchange, target)
        elif report := unchecked.route_refusal(target, scope["method"], exchange.has_body):
            await self._gate.reject_route(exchange, report)
        else:
            await self._pass_through(exchange)

    def _authorise(self, exchange: Exchange) -> None:
        """A proxy that holds a key spends it for whoever can reach it, a web page in a local browser too."""
        if complaint := self._hosts.complaint(exchange.header.get(b"host"), exchange.header.get(b"origin")):
            raise Refusal(403, "foreign_host", complaint)
        if exchange.header.get(b"sec-fetch-site") == b"cross-site" and b"origin" not in exchange.header:
            raise Refusal(403, "foreign_host", "this request was made by a page on another site.")
        token = self._settings.client_token
        given = headers.credentials(exchange.scope["headers"])
        if token is not None and not any(token_matches(key, token.get_secret_value()) for key in given):
            raise Refusal(401, "invalid_client_token", "give the proxy's client_token as your API key.")

    async def _pass_through(self, exchange: Exchange) -> None:
        self._gate.count(exchange, "unchecked")
        upload = Upload(exchange.receive, self._settings.client_timeout, Connection.of(exchange.scope))
        response = await self._relay.call(exchange, upload if exchange.has_body else None)
        await self._relay.stream(exchange, response, *self._relay.prepare(exchange, response))

    async def _upgrade(self, exchange: Exchange, target: Target) -> None:
        from turngate.proxy import websocket

        if report := unchecked.upgrade_refusal(target):
            await self._gate.reject_route(exchange, report)
            return
        self._gate.count(exchange, "unchecked")
        try:
            link = self._links[target.upstream.name]
            await websocket.relay(exchange, target, link, self._settings, self._recorder.metrics)
        except Refusal as failure:
            self._relay.note_failure(exchange, failure)
            raise
