"""Empties a bounded queue in a thread, so that a slow or broken sink never holds up a request."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")
_FLUSH_SECONDS = 3


class Background(Generic[T]):
    """`write` gets batches, in order. `on_lost` hears how many entries were dropped, and the error if there was one."""

    def __init__(
        self,
        write: Callable[[list[T]], None],
        on_lost: Callable[[int, Exception | None], None],
        *,
        max_bytes: int,
        max_batch: int = 500,
        linger: float = 0,
        idle: Callable[[], None] | None = None,
    ) -> None:
        self._write, self._on_lost, self._max_bytes, self._linger, self._idle = write, on_lost, max_bytes, linger, idle
        self._queue: deque[tuple[T, int]] = deque()
        self._max_batch = max_batch
        self._bytes = self._unwritten = 0
        self._changed = threading.Condition()
        self._closing = False
        self._thread = threading.Thread(target=self._run, daemon=True)  # A blocked sink must not hold up the exit.
        self._thread.start()

    def put(self, entry: T, size: int) -> None:
        with self._changed:
            if self._bytes + size > self._max_bytes:
                self._on_lost(1, None)
                return
            self._bytes += size
            self._unwritten += 1
            self._queue.append((entry, size))
            self._changed.notify()

    def close(self, patient: Callable[[], bool] = lambda: False) -> int:
        """Flushes for a few seconds, and then for as long as it makes progress and `patient` returns True.

        Returns how many entries are left.
        """
        with self._changed:
            self._closing = True
            self._changed.notify()
        while True:
            before = self._unwritten
            self._thread.join(_FLUSH_SECONDS)
            if self._unwritten in (0, before) or not patient():
                return self._unwritten

    def _run(self) -> None:
        while self._queue or not self._closing:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._closing, timeout=1)
            if self._linger and not self._closing and len(self._queue) < self._max_batch:
                time.sleep(self._linger)
            with self._changed:
                batch = [self._queue.popleft() for _ in range(min(len(self._queue), self._max_batch))]
            unwritten = len(batch)
            try:
                if batch:
                    self._write([entry for entry, _ in batch])
                unwritten = 0
                self._settle(batch)
                if self._idle is not None:
                    self._idle()
            except Exception as error:  # noqa: BLE001 - whatever a sink does, the thread has to go on.
                with self._changed:
                    self._on_lost(unwritten, error)
                self._settle(batch)

    def _settle(self, batch: list[tuple[T, int]]) -> None:
        with self._changed:
            self._bytes -= sum(size for _, size in batch)
            self._unwritten -= len(batch)
        batch.clear()
