"""Lets a request ask the store something without blocking the event loop, and without waiting for long."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from turngate.store.database import Database
from turngate.store.pool import Pool
from turngate.telemetry.losses import Losses

T = TypeVar("T")
_THREADS = 4


class Unavailable:
    """The store failed, or took too long. The loss has been reported."""


class StoreThreads:
    """Runs queries off the event loop. One that fails or takes too long is reported as a loss of `sink`."""

    def __init__(self, pool: Pool, losses: Losses, sink: str) -> None:
        self._pool, self._losses, self._sink = pool, losses, sink
        self._threads = ThreadPoolExecutor(_THREADS)
        self._free = asyncio.Semaphore(_THREADS)

    async def ask(self, query: Callable[[Database], T], seconds: float) -> T | Unavailable:
        try:
            async with asyncio.timeout(seconds):
                # The wait is here, where giving up frees `query`. The executor's queue would keep it, and its body.
                await self._free.acquire()
                running = asyncio.wrap_future(self._threads.submit(self._run, query))
                running.add_done_callback(lambda _: self._free.release())
                return await asyncio.shield(running)
        except TimeoutError:
            self._losses.report(self._sink, 1, None)
            return Unavailable()

    def _run(self, query: Callable[[Database], T]) -> T | Unavailable:
        try:
            return self._pool.use(query)
        except Exception as error:  # noqa: BLE001 - whatever is wrong with the store, the request goes on.
            self._losses.report(self._sink, 1, error)
            return Unavailable()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
