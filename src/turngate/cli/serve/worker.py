"""One worker: it puts the proxy, the page and their consumers together, serves until told to stop, and drains."""

import asyncio
import contextlib
import logging
import os
import time
from typing import NamedTuple

from turngate import __version__
from turngate.admin import app as admin
from turngate.cli.serve.plan import Plan
from turngate.engine.check import Checker
from turngate.proxy.app import Proxy
from turngate.proxy.session import Sessions
from turngate.proxy.upstream import Link
from turngate.runtime import process, sockets
from turngate.runtime.listener import Listener
from turngate.runtime.signals import Stop
from turngate.settings import MOCK
from turngate.settings.upstreams import Upstream
from turngate.store.database import StoreError
from turngate.store.journal import Journal
from turngate.store.pool import Pool
from turngate.store.recorder import Recorder, Retention
from turngate.store.session_lookup import StoreThreads
from turngate.telemetry.event import Consumer, Consumers
from turngate.telemetry.log import LibraryErrors, Log
from turngate.telemetry.losses import Losses


class Host(NamedTuple):
    """A command that has a worker in its own process, and keeps the signals and the terminal to itself."""

    stop: Stop
    log_fd: int
    consumer: Consumer


def run(plan: Plan, number: int = 0, supervisor: int | None = None, host: Host | None = None) -> None:
    plan.metrics.use_row(number)
    with contextlib.ExitStack() as flushing:
        process.run(_Worker(plan, supervisor, flushing, host).serve(announce=number == 0))


class _Worker:
    """What has records to write out is left on `flushing`, for when the event loop has ended."""

    def __init__(self, plan: Plan, supervisor: int | None, flushing: contextlib.ExitStack, host: Host | None) -> None:
        self._plan, self._settings, self._supervisor = plan, plan.settings, supervisor
        self._stop, self._deadline = Stop(), 0.0
        if host is not None:
            self._stop = host.stop
        elif supervisor is None:
            self._stop.listen()
        else:
            self._stop.listen_under_supervisor()
        self._log = Log(plan.metrics, host.log_fd if host else 1, shared=supervisor is not None)
        flushing.callback(self._log.close)
        logging.getLogger().handlers = [LibraryErrors(self._log)]
        self._consumers: list[Consumer] = [plan.metrics, self._log, *([host.consumer] if host else ())]
        self._pool: Pool | None = None
        self._sessions: Sessions | None = None
        if plan.store:
            self._open_store(plan.store, flushing)

    def _open_store(self, location: str, flushing: contextlib.ExitStack) -> None:
        settings, losses = self._settings, Losses(self._log, self._plan.metrics, StoreError)
        self._pool = pool = Pool(location, losses.file_replaced)
        flushing.callback(pool.close)
        retention = Retention(settings.retention_days, settings.max_records, settings.max_sessions)
        recorder = Recorder(pool, losses, retention, settings.max_capture_bytes if settings.capture else None)
        flushing.callback(recorder.close, self._is_patient)
        self._consumers.append(recorder)
        if settings.sessions:
            threads, journal = StoreThreads(pool, losses), Journal(pool, losses, settings.max_depth)
            flushing.callback(threads.close)
            flushing.callback(journal.close, self._is_patient)
            self._consumers.append(journal)
            self._sessions = Sessions(threads, journal, shared=settings.session_scope == "shared")

    def _is_patient(self) -> bool:
        return time.monotonic() < self._deadline and not self._stop.at_once

    async def serve(self, *, announce: bool) -> None:
        plan, settings = self._plan, self._settings
        async with contextlib.AsyncExitStack() as stack:
            upstreams, links = await _open_links(plan, stack)
            proxy = Proxy(settings, upstreams, links, self._sessions, Consumers(self._consumers), plan.metrics)
            stack.push_async_callback(proxy.aclose)
            admission = proxy.admission
            page = admin.create(
                settings, upstreams, plan.base_urls, plan.metrics, self._pool, lambda: not admission.draining
            )
            back = Listener(page, plan.admin_socket, head_timeout=settings.client_timeout)
            front = Listener(
                proxy,
                plan.proxy_socket,
                head_timeout=settings.client_timeout,
                write_timeout=settings.upstream_timeout,
                keep_alive=settings.keep_alive_timeout,
                max_frame_bytes=settings.max_body_bytes,
            )
            await stack.enter_async_context(back.running())
            await stack.enter_async_context(front.running())
            process.tune_garbage_collector()
            process.tune_allocator()
            if announce and not self._log.on_terminal:
                admin_url = sockets.url_of(plan.admin_socket)
                self._log.emit("info", "started", version=__version__, base_urls=plan.base_urls, admin_url=admin_url)

            while not self._stop.asked and self._supervisor in (None, os.getppid()):
                await asyncio.sleep(0.05)
            admission.drain_began.set()
            self._deadline = time.monotonic() + settings.drain_timeout
            while (admission.in_flight or front.has_unsent_bytes()) and self._is_patient():
                await asyncio.sleep(0.02)
            if admission.in_flight:
                self._log.emit("warning", "drain_cut_short", open_requests=admission.in_flight)


async def _open_links(plan: Plan, stack: contextlib.AsyncExitStack) -> tuple[dict[str, Upstream], dict[str, Link]]:
    upstreams, links = dict(plan.upstreams), dict(plan.links)
    for name, upstream in plan.upstreams.items():
        if upstream.url == MOCK:
            upstreams[name] = await _start_mock(upstream, stack)
            links[name] = Link(upstreams[name], plan.settings, embedded=True)
        links[name].open()
        await stack.enter_async_context(links[name].transport)
    return upstreams, links


async def _start_mock(upstream: Upstream, stack: contextlib.AsyncExitStack) -> Upstream:
    """On a socket of its own, so that trying turngate tries the real relay."""
    from turngate.mock.app import MAX_BODY_BYTES, ProviderApp

    listening = sockets.bind("127.0.0.1", 0)
    checker = Checker(upstream.checker.profile, rules=upstream.checker.overrides, max_depth=upstream.checker.max_depth)
    await stack.enter_async_context(Listener(ProviderApp(checker), listening, max_frame_bytes=MAX_BODY_BYTES).running())
    return upstream.model_copy(update={"url": sockets.url_of(listening)})
