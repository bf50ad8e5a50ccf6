"""Settles everything that must be known before a worker starts. Each failure here is one line for the operator."""

import contextlib
import socket
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from turngate.proxy.upstream.link import Link
from turngate.runtime import process, sockets
from turngate.settings import MOCK, Settings, SettingsError, is_loopback
from turngate.settings.upstreams import Upstream, resolve_upstreams
from turngate.store.database import StoreUnavailable, default_location, is_postgres
from turngate.store.schema import open_store
from turngate.telemetry import traces
from turngate.telemetry.metrics import Metrics


@dataclass(frozen=True)
class Plan:
    settings: Settings
    upstreams: dict[str, Upstream]
    links: dict[str, Link]  # This leaves out the mock upstreams, which each worker starts for itself.
    store: str | None
    metrics: Metrics
    proxy_socket: socket.socket
    admin_socket: socket.socket
    traced: bool = False

    @property
    def base_urls(self) -> dict[str, str]:
        root = sockets.url_of(self.proxy_socket)
        return {name: f"{root}{upstream.prefix}/v1" for name, upstream in self.upstreams.items()}


def prepare(settings: Settings, environ: Mapping[str, str], warn: Callable[[str], None]) -> Plan:
    resolved = resolve_upstreams(settings, environ)
    if settings.workers > 1 and sys.platform == "win32":
        raise SettingsError("workers: Windows can run only one")
    variants = [one for upstream in resolved.values() for one in (upstream, *upstream.clients.values())]
    if (trimming := [one for one in variants if one.trim != "off"]) and all(one.mode != "rescue" for one in trimming):
        warn("`trim` works only in `rescue` mode, so nothing will be trimmed")
    links = _links(settings, resolved)
    with contextlib.ExitStack() as on_failure:
        proxy_socket = on_failure.enter_context(sockets.bind(settings.host, settings.port))
        admin_port = settings.resolved_admin_port
        admin_socket = on_failure.enter_context(sockets.bind(settings.admin_host, admin_port, "admin_port"))
        _refuse_loops(links, proxy_socket)
        store = _usable_store(settings, warn)
        on_failure.pop_all()
    process.allow_many_connections()
    metrics, traced = Metrics(resolved, settings.workers, settings.catalogue.rules), traces.wanted(environ, warn)
    return Plan(settings, resolved, links, store, metrics, proxy_socket, admin_socket, traced)


def revise(plan: Plan, settings: Settings, environ: Mapping[str, str]) -> Plan:
    """Returns the plan for a reload, which has the same sockets, store and metrics under other settings."""
    resolved = resolve_upstreams(settings, environ)
    links = _links(settings, resolved)
    _refuse_loops(links, plan.proxy_socket)
    return replace(plan, settings=settings, upstreams=resolved, links=links)


def _links(settings: Settings, upstreams: Mapping[str, Upstream]) -> dict[str, Link]:
    return {name: Link(upstream, settings) for name, upstream in upstreams.items() if upstream.url != MOCK}


def _refuse_loops(links: Mapping[str, Link], proxy_socket: socket.socket) -> None:
    for link in links.values():
        if link.origin.port == proxy_socket.getsockname()[1] and is_loopback(link.origin.host):
            raise SettingsError("the upstream is this proxy itself: give the provider's URL")


def _usable_store(settings: Settings, warn: Callable[[str], None]) -> str | None:
    if settings.store == "none":
        return None
    location = settings.store or default_location()
    try:
        open_store(location).close()
    except StoreUnavailable as error:
        if is_postgres(location):  # It may come up after us, and requests do not need it.
            warn(f"{error}. Records are lost until it answers.")
        elif settings.store or settings.sessions:
            raise
        else:
            warn(f"{error}. Running without a store; --store names another place.")
            return None
    return location
