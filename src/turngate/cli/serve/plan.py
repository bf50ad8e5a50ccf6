"""What is settled once, before any worker starts. Each failure here is one line for the operator."""

import contextlib
import socket
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from turngate.proxy.upstream import Link
from turngate.runtime import process, sockets
from turngate.settings import MOCK, Settings, SettingsError, is_loopback
from turngate.settings.upstreams import Upstream, resolve_upstreams
from turngate.store.database import StoreUnavailable, default_location, is_postgres
from turngate.store.schema import open_store
from turngate.telemetry.metrics import Metrics


@dataclass(frozen=True)
class Plan:
    settings: Settings
    upstreams: dict[str, Upstream]
    links: dict[str, Link]  # Without the mock upstreams, which each worker starts for itself.
    store: str | None
    metrics: Metrics
    proxy_socket: socket.socket
    admin_socket: socket.socket

    @property
    def base_urls(self) -> dict[str, str]:
        root = sockets.url_of(self.proxy_socket)
        return {name: f"{root}{upstream.prefix}/v1" for name, upstream in self.upstreams.items()}


def prepare(settings: Settings, environ: Mapping[str, str], warn: Callable[[str], None]) -> Plan:
    resolved = resolve_upstreams(settings, environ)
    if settings.workers > 1 and sys.platform == "win32":
        raise SettingsError("workers: Windows can run only one")
    links = {name: Link(upstream, settings) for name, upstream in resolved.items() if upstream.url != MOCK}
    with contextlib.ExitStack() as on_failure:
        proxy_socket = on_failure.enter_context(sockets.bind(settings.host, settings.port))
        admin_port = settings.resolved_admin_port
        admin_socket = on_failure.enter_context(sockets.bind(settings.admin_host, admin_port, "admin_port"))
        for link in links.values():
            if link.origin.port == proxy_socket.getsockname()[1] and is_loopback(link.origin.host):
                raise SettingsError("the upstream is this proxy itself: give the provider's URL")
        store = _usable_store(settings, warn)
        on_failure.pop_all()
    process.allow_many_connections()
    return Plan(settings, resolved, links, store, Metrics(resolved, settings.workers), proxy_socket, admin_socket)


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
