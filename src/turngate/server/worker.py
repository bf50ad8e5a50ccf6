"""One process that serves both listeners until it is told to stop, and then drains."""

import asyncio
import contextlib
import ctypes
import gc
import logging
import os
import sys
import time

from turngate import __version__
from turngate.admin import app as admin
from turngate.core.checking import Checker
from turngate.proxy.app import Proxy
from turngate.proxy.upstream import Link
from turngate.records.journal import Journal
from turngate.records.log import LibraryErrors, Log
from turngate.records.pool import Pool
from turngate.records.recorder import Recorder
from turngate.server.signals import Stop
from turngate.server.startup import Plan
from turngate.serving import listener
from turngate.serving.listener import Listener
from turngate.settings import MIB, MOCK
from turngate.settings.upstreams import Upstream

_REPLACED = "the store's file was deleted or moved, so records now go to a new one at its path"


def run(plan: Plan, number: int = 0, supervisor: int | None = None) -> None:
    settings, stop = plan.settings, Stop()
    if supervisor is None:
        stop.listen()
    else:
        stop.listen_under_supervisor()
    plan.metrics.use_row(number)
    log = Log(plan.metrics, shared=supervisor is not None)
    logging.getLogger().handlers = [LibraryErrors(log)]
    pool = (
        Pool(plan.store, lambda: log.emit("error", "store_error", sink="store", error=_REPLACED))
        if plan.store
        else None
    )
    limits = {"max_records": settings.max_records, "max_sessions": settings.max_sessions}
    recorder = Recorder(log, plan.metrics, pool, days=settings.retention_days, **limits)
    journal = Journal(recorder, pool, settings.max_depth) if settings.sessions and pool else None
    deadline = 0.0

    def patient() -> bool:
        return time.monotonic() < deadline and not stop.at_once

    try:
        deadline = listener.run(_serve(plan, recorder, journal, stop, number == 0, supervisor))
    finally:
        if journal is not None:
            journal.close(patient)
        recorder.close(patient)


async def _serve(
    plan: Plan, recorder: Recorder, journal: Journal | None, stop: Stop, first: bool, supervisor: int | None
) -> float:
    """Returns when the drain's time is up."""
    settings = plan.settings
    async with contextlib.AsyncExitStack() as stack:
        upstreams, links = dict(plan.upstreams), dict(plan.links)
        for name, upstream in plan.upstreams.items():
            if upstream.url == MOCK:
                upstreams[name] = await _start_mock(upstream, stack)
                links[name] = Link(upstreams[name], settings, embedded=True)
            links[name].open()
            await stack.enter_async_context(links[name].transport)
        proxy = Proxy(settings, upstreams, links, recorder, journal)
        stack.push_async_callback(proxy.aclose)
        page = admin.create(settings, upstreams, plan.base_urls, recorder, lambda: not proxy.draining)
        front = Listener(
            proxy,
            plan.proxy_socket,
            head_timeout=settings.client_timeout,
            write_timeout=settings.upstream_timeout,
            keep_alive=settings.keep_alive_timeout,
            max_frame_bytes=settings.max_body_bytes,
        )
        await stack.enter_async_context(
            Listener(page, plan.admin_socket, head_timeout=settings.client_timeout).running()
        )
        await stack.enter_async_context(front.running())
        _tune_garbage_collector()
        _tune_allocator()
        if first and not recorder.log.on_terminal:
            admin_url = listener.url_of(plan.admin_socket)
            recorder.log.emit("info", "started", version=__version__, base_urls=plan.base_urls, admin_url=admin_url)

        while not stop.asked and supervisor in (None, os.getppid()):
            await asyncio.sleep(0.05)
        proxy.draining = True
        deadline = time.monotonic() + settings.drain_timeout
        while (proxy.in_flight or front.has_unsent_bytes()) and time.monotonic() < deadline and not stop.at_once:
            await asyncio.sleep(0.02)
        if proxy.in_flight:
            recorder.log.emit("warning", "drain_cut_short", open_requests=proxy.in_flight)
    return deadline


async def _start_mock(upstream: Upstream, stack: contextlib.AsyncExitStack) -> Upstream:
    """On a socket of its own, so that trying turngate tries the real relay."""
    from turngate.testing.app import ProviderApp

    listening = listener.bind("127.0.0.1", 0)
    checker = Checker(upstream.checker.profile, rules=upstream.checker.overrides, max_depth=upstream.checker.max_depth)
    await stack.enter_async_context(Listener(ProviderApp(checker), listening).running())
    return upstream.model_copy(update={"url": listener.url_of(listening)})


def _tune_garbage_collector() -> None:
    """A parsed body is thousands of objects that die by reference count. Scanning them, or our modules, is waste."""
    gc.freeze()
    gc.set_threshold(50_000, 5, 5)
    gc.enable()


def _tune_allocator() -> None:
    """glibc hands each large buffer back to the kernel, and faulting the next one in costs more than filling it."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(trim_threshold, 32 * MIB)
        mallopt(mmap_threshold, 8 * MIB)
