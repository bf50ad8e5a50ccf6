"""Admits a request if it has a target, its caller may use our key, and there is room for it."""

import asyncio
from collections.abc import Mapping

from turngate.proxy import errors, headers
from turngate.proxy.errors import ProxyError
from turngate.proxy.inbound import bypass
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.inbound.target import Target, Targets
from turngate.runtime.access import Hosts, token_matches
from turngate.settings import Settings
from turngate.settings.upstreams import Upstream
from turngate.store.clients import name_and_version


class Admission:
    def __init__(self, settings: Settings, upstreams: Mapping[str, Upstream]) -> None:
        self.configure(settings, upstreams)
        self.in_flight = 0
        self.drain_began = asyncio.Event()

    def configure(self, settings: Settings, upstreams: Mapping[str, Upstream]) -> None:
        self._settings, self._targets, self._hosts = settings, Targets(upstreams), Hosts(settings.allowed_hosts)

    @property
    def draining(self) -> bool:
        return self.drain_began.is_set()

    def admit(self, exchange: Exchange) -> Target:
        target = self._targets.resolve(exchange.scope["raw_path"])
        if target.upstream.clients:
            client = exchange.event.client or ""
            target = target._replace(upstream=target.upstream.for_client(client, name_and_version(client)[0]))
        if target.route is not None and target.route.compacts:
            target = _as_compaction(exchange, target)
        exchange.aim_at(target)
        if target.upstream.lends_key:
            self._authorise(exchange)
        elif headers.is_signed(exchange.header) and not target.upstream.is_mock:
            raise errors.signed_for_us()
        if self.draining:
            raise ProxyError(503, "shutting_down", "this proxy is shutting down. Try again.", "overloaded")
        if self.in_flight > self._settings.max_requests:
            raise errors.overloaded("max_requests")
        return target

    def _authorise(self, exchange: Exchange) -> None:
        """Checks the caller. A proxy that holds a key would spend it for anyone, even a page in a local browser."""
        if complaint := self._hosts.complaint(exchange.header.get(b"host"), exchange.header.get(b"origin")):
            raise ProxyError(403, "foreign_host", complaint)
        if exchange.header.get(b"sec-fetch-site") == b"cross-site" and b"origin" not in exchange.header:
            raise ProxyError(403, "foreign_host", "this request was made by a page on another site.")
        token = self._settings.client_token
        given = exchange.keys
        if token is not None and not any(token_matches(key, token.get_secret_value()) for key in given):
            raise ProxyError(401, "invalid_client_token", "give the proxy's client_token as your API key.")


def _as_compaction(exchange: Exchange, target: Target) -> Target:
    """A compaction takes no token limit and returns an opaque history, so any bounds must allow its route."""
    if bypass.route_rejection(target, exchange.scope.get("method", "GET"), has_body=True) is not None:
        return target._replace(route=None)
    exchange.header.pop(b"x-turngate-session", None)  # A compaction is not journalled in its session.
    return target._replace(upstream=target.upstream.for_compaction)
