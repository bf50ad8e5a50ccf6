"""Runs work on very large bodies in a process pool. Parsing holds the GIL, so a thread would not help."""

import asyncio
import functools
import gc
import multiprocessing
import os
import random
import sys
import threading
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import Any, TypeVar

from turngate.engine.decide import Job
from turngate.proxy.tracebacks import drop_tracebacks

Result = TypeVar("Result")

_PROCESSES = 2
_IDLE_SECONDS = 30  # An idle process exits after this long, which frees its memory.
_MAX_SECONDS = 300  # A pool waits for ever on a process that died while it wrote its answer.
_SMALL_BYTES = 256 * 1024
# A check of either takes about 30 ms, and that is as long as other requests may be kept waiting.
_MANY_BYTES = 24 * 1024 * 1024
_MANY_VALUES = 150_000
# Editing costs this many checks: the body is parsed exactly, mended, checked again and written out.
_COST_OF_EDITING = 12
_WINDOWS, _WINDOW_BYTES = 128, 64


def is_heavy(job: Job, *, edits: bool) -> bool:
    """The work lies mostly in the number of values, which a sample estimates. Megabytes of base64 are cheap."""
    data = job.data
    if len(data) < _SMALL_BYTES:
        return False
    # If the sample's windows were evenly spaced, all could hit the same spot in messages of equal length.
    stretch = len(data) // _WINDOWS
    starts = (number * stretch + int(random.random() * stretch) for number in range(_WINDOWS))
    sample = b"".join([data[start : start + _WINDOW_BYTES] for start in starts])
    values = sum(map(sample.count, b",[{")) * len(data) / len(sample)
    cost = values / _MANY_VALUES + len(data) / _MANY_BYTES
    return cost * (_COST_OF_EDITING if edits else 1) > 1


class ProcessPool:
    """Each process has its own executor, so that its crash affects no other request."""

    def __init__(self) -> None:
        self._free = asyncio.Semaphore(_PROCESSES)
        self._idle: dict[ProcessPoolExecutor, asyncio.TimerHandle] = {}
        self._running: set[asyncio.Task[Any]] = set()
        self._closed = False

    async def run(self, work: Callable[[], Result]) -> Result:
        """A job that has begun keeps its process to the end, also if its client leaves."""
        await self._free.acquire()
        task = asyncio.create_task(self._run(functools.partial(_work_and_collect, work)))
        self._running.add(task)
        task.add_done_callback(self._finished)
        return await asyncio.shield(task)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        self._free.release()

    async def _run(self, job: Callable[[], Result]) -> Result:
        try:
            return await self._run_in(self._take_idle() or _new_process(), job)
        except BrokenProcessPool as error:  # It may have been killed while idle, through no fault of this job.
            drop_tracebacks(error)
            if self._closed:
                raise
        return await self._run_in(_new_process(), job)

    async def _run_in(self, process: ProcessPoolExecutor, job: Callable[[], Result]) -> Result:
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(_MAX_SECONDS):
                result = await loop.run_in_executor(process, job)
        except BaseException:
            process.shutdown(wait=self._closed)  # When we exit, its semaphores must be gone first.
            raise
        process.submit(int)  # A pool keeps its last job, and so the body, until it gets the next.
        self._idle[process] = loop.call_later(_IDLE_SECONDS, self._retire, process)
        return result

    def _take_idle(self) -> ProcessPoolExecutor | None:
        if not self._idle:
            return None
        process, timer = self._idle.popitem()
        timer.cancel()
        return process

    def _retire(self, process: ProcessPoolExecutor) -> None:
        del self._idle[process]
        process.shutdown(wait=False)

    async def aclose(self) -> None:
        self._closed = True
        while process := self._take_idle():
            process.shutdown()
        for child in multiprocessing.active_children():
            child.kill()
        if self._running:
            await asyncio.wait(self._running, timeout=1)


def _new_process() -> ProcessPoolExecutor:
    os.environ["PYTHONSAFEPATH"] = "1"  # Otherwise a file in the current folder could replace a standard module.
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=_start_process)


def _start_process() -> None:
    if sys.platform != "win32":
        os.setsid()  # A Ctrl-C is for the server, which lets open requests finish.
    threading.Thread(target=_end_with_worker, daemon=True).start()
    gc.freeze()
    gc.disable()


def _end_with_worker() -> None:
    """A pool's process does not notice by itself that its parent was killed."""
    if worker := multiprocessing.parent_process():
        worker.join()
        os._exit(1)


def _work_and_collect(work: Callable[[], Result]) -> Result:
    try:
        return work()
    finally:
        gc.collect()
