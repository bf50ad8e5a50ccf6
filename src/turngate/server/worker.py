"""Runs one worker, which assembles the proxy, the page and their consumers, serves until told to stop, and drains."""

import asyncio
import contextlib
import logging
import os
import time
from typing import TYPE_CHECKING, NamedTuple

from turngate import __version__
from turngate.admin import app as admin
from turngate.proxy.app import Proxy
from turngate.proxy.inbound.session import Sessions
from turngate.runtime import process, sockets
from turngate.runtime.listener import Listener
from turngate.runtime.signals import Stop
from turngate.server.links import Links
from turngate.server.plan import Plan
from turngate.server.reloading import Reloader
from turngate.store.clients import name_and_version
from turngate.store.database import StoreError
from turngate.store.journal import Journal
from turngate.store.lessons import SharedLessons
from turngate.store.pool import Pool
from turngate.store.recorder import Recorder, Retention
from turngate.store.threads import StoreThreads
from turngate.telemetry.event import Consumer, Consumers
from turngate.telemetry.log import LibraryErrors, Log
from turngate.telemetry.losses import Losses

if TYPE_CHECKING:
    from turngate.telemetry.spans import Spans


class Host(NamedTuple):
    """A host is a command that runs a worker in its own process, and handles the signals and the terminal itself."""

    stop: Stop
    log_fd: int
    consumer: Consumer


def run(
    plan: Plan,
    number: int = 0,
    supervisor: int | None = None,
    host: Host | None = None,
    reloader: Reloader | None = None,
) -> None:
    plan.metrics.use_row(number)
    with contextlib.ExitStack() as flushing:
        process.run(_Worker(plan, supervisor, flushing, host).serve(number, reloader))


class _Worker:
    """Whatever still has records to write is put on `flushing`, to be closed after the event loop has ended."""

    def __init__(self, plan: Plan, supervisor: int | None, flushing: contextlib.ExitStack, host: Host | None) -> None:
        self._plan, self._settings, self._supervisor = plan, plan.settings, supervisor
        self._stop, self._deadline, self._links = Stop(), 0.0, Links()
        if host is not None:
            self._stop = host.stop
        elif supervisor is None:
            self._stop.listen()
        else:
            self._stop.listen_under_supervisor()
        self._log = Log(plan.metrics, host.log_fd if host else 1, shared=supervisor is not None)
        flushing.callback(self._log.close)
        logging.getLogger().handlers = [LibraryErrors(self._log)]
        self._recorder: Recorder | None = None
        self._consumers: list[Consumer] = [plan.metrics, self._log, *([host.consumer] if host else ())]
        self._spans = self._open_spans(flushing) if plan.traced else None
        self._pool: Pool | None = None
        self._sessions: Sessions | None = None
        self._lessons: SharedLessons | None = None
        if plan.store:
            self._open_store(plan.store, flushing)
        if self._spans is not None:  # The spans and the records go out at the same time.
            flushing.callback(self._spans.begin_flush)

    def _open_spans(self, flushing: contextlib.ExitStack) -> "Spans | None":
        try:
            from turngate.telemetry.spans import Spans

            spans = Spans(self._log, __version__)
        except Exception as error:  # noqa: BLE001 - the SDK raises many kinds for a bad variable, and may quote it.
            why = f"OpenTelemetry's SDK did not start ({type(error).__name__}): check the OTEL_ variables"
            self._log.emit("error", "traces_off", error=why)
            return None
        flushing.callback(spans.await_flush)
        return spans

    def _open_store(self, location: str, flushing: contextlib.ExitStack) -> None:
        settings, losses = self._settings, Losses(self._log, self._plan.metrics, StoreError)
        self._pool = pool = Pool(location, losses.file_replaced)
        flushing.callback(pool.close)
        retention = Retention(settings.retention_days, settings.max_records, settings.max_sessions)
        max_capture_bytes = settings.max_capture_bytes if settings.capture else None
        recorder = Recorder(pool, losses, retention, max_capture_bytes, self._mode_of)
        flushing.callback(recorder.close, self._is_patient)
        self._consumers.append(recorder)
        self._recorder = recorder
        self._lessons = SharedLessons(pool, losses)  # It is made in every mode, since a reload may turn `rescue` on.
        flushing.callback(self._lessons.close)
        if settings.sessions:
            threads, journal = StoreThreads(pool, losses, "journal"), Journal(pool, losses, settings.max_depth)
            flushing.callback(threads.close)
            flushing.callback(journal.close, self._is_patient)
            self._consumers.append(journal)
            self._sessions = Sessions(threads, journal, shared=settings.session_scope == "shared")

    def _mode_of(self, upstream: str, client: str) -> str | None:
        found = self._plan.upstreams.get(upstream)
        return found.for_client(client, name_and_version(client)[0]).mode if found else None

    def _is_patient(self) -> bool:
        return time.monotonic() < self._deadline and not self._stop.at_once

    async def serve(self, number: int, reloader: Reloader | None) -> None:
        plan, settings = self._plan, self._settings
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._links.aclose)
            upstreams, links = await self._links.open(plan)
            self._configured = admin.Configured(settings, upstreams, plan.base_urls)
            consumers = Consumers(self._consumers, self._recorder.add if self._recorder else None)
            proxy = Proxy(
                settings, upstreams, links, self._sessions, self._lessons, consumers, plan.metrics, self._spans
            )
            stack.push_async_callback(proxy.aclose)
            admission = proxy.admission
            page = admin.application(lambda: self._configured, plan.metrics, self._pool, lambda: not admission.draining)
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
            if number == 0 and not self._log.on_terminal:
                admin_url = sockets.url_of(plan.admin_socket)
                self._log.emit("info", "started", version=__version__, base_urls=plan.base_urls, admin_url=admin_url)

            while not self._stop.asked and self._supervisor in (None, os.getppid()):
                if reloader is not None:
                    if self._supervisor is None and reloader.hang_ups.terminal_closed():
                        break
                    await self._reload_if_asked(reloader, proxy, number)
                await asyncio.sleep(0.05)
            admission.drain_began.set()
            self._deadline = time.monotonic() + self._plan.settings.drain_timeout
            while (admission.in_flight or front.has_unsent_bytes()) and self._is_patient():
                await asyncio.sleep(0.02)
            if admission.in_flight:
                self._log.emit("warning", "drain_cut_short", open_requests=admission.in_flight)

    async def _reload_if_asked(self, reloader: Reloader, proxy: Proxy, number: int) -> None:
        """Reading files and certificates is left to a thread, and requests go on meanwhile."""
        if self._supervisor is None and reloader.hang_ups.take():
            outcome = await asyncio.to_thread(reloader.reload)
        elif (news := reloader.news()) is not None:
            outcome = await asyncio.to_thread(reloader.follow, news)
        else:
            return
        if (plan := reloader.plan) is not self._plan:
            upstreams, links = await self._links.open(plan)
            self._links.retire(*proxy.reconfigure(plan.settings, upstreams, links))
            self._plan, self._configured = plan, admin.Configured(plan.settings, upstreams, plan.base_urls)
        if self._log.on_terminal:  # The main process has already printed it there.
            return
        if outcome.error is not None:
            self._log.emit("error", "reload_failed", worker=number, error=outcome.error)
        else:
            _, changed, waiting = outcome.changes
            level = "warning" if waiting else "info"
            self._log.emit(level, "reloaded", worker=number, changed=changed, needs_restart=waiting)
