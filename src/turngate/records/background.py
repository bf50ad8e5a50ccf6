"""A bounded queue and the thread that empties it, so that a slow or broken sink never holds up a request."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")
_MAX_BATCH = 500


class Background(Generic[T]):
    """`write` gets batches, in order. `on_lost` hears how many entries were dropped, and the error if there was one."""

    def __init__(
        self,
        write: Callable[[list[T]], None],
        on_lost: Callable[[int, Exception | None], None],
        *,
        max_bytes: int,
        linger: float = 0,
        idle: Callable[[], None] | None = None,
    ) -> None:
        self._write, self._on_lost, self._max_bytes, self._linger, self._idle = write, on_lost, max_bytes, linger, idle
        self._queue: deque[tuple[T, int]] = deque()
        self._bytes = 0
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
            self._queue.append((entry, size))
            self._changed.notify()

    def close(self, timeout: float = 3) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join(timeout)

    def _run(self) -> None:
        while self._queue or not self._closing:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._closing, timeout=1)
            if self._linger and not self._closing and len(self._queue) < _MAX_BATCH:
                time.sleep(self._linger)
            with self._changed:
                batch = [self._queue.popleft() for _ in range(min(len(self._queue), _MAX_BATCH))]
            unwritten = len(batch)
            try:
                if batch:
                    self._write([entry for entry, _ in batch])
                unwritten = 0
                if self._idle is not None:
                    self._idle()
            except Exception as error:  # noqa: BLE001 - whatever a sink does, the thread has to go on.
                with self._changed:
                    self._on_lost(unwritten, error)
            with self._changed:
                self._bytes -= sum(size for _, size in batch)
            del batch
