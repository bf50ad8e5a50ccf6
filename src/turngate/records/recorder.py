"""Where a worker's records go: the log and the store, each behind a queue of its own. It also keeps retention."""

import time
from collections.abc import Callable

from turngate.records import sessions, store
from turngate.records.background import Background
from turngate.records.database import StoreError
from turngate.records.log import Log, whereabouts
from turngate.records.metrics import Metrics
from turngate.records.pool import Pool
from turngate.records.record import Record, now

_MAX_QUEUED = 32 * 1024 * 1024
_PRUNE_EVERY = 2  # Seconds.
_COMPLAIN_EVERY = 30


class Recorder:
    def __init__(
        self, log: Log, metrics: Metrics, pool: Pool | None, *, days: float, max_records: int, max_sessions: int
    ) -> None:
        self.log, self.metrics, self.pool = log, metrics, pool
        self._days, self._max_records, self._max_sessions = days, max_records, max_sessions
        self._next_prune = self._next_complaint = 0.0
        self._entries: Background[store.Entry] | None = None
        if pool is not None:
            self._entries = Background(
                lambda entries: pool.use(lambda database: store.insert(database, entries)),
                lambda lost, error: self.lost("store", lost, error),
                max_bytes=_MAX_QUEUED,
                linger=0.02,
                idle=lambda: self._prune(pool),
            )

    def record(self, record: Record, body: bytes | None = None) -> None:
        self.log.emit("info" if record.event in ("warned", "repaired") else "warning", **record.as_json())
        if self._entries is not None:
            size = 2048 + 512 * (len(record.findings) + len(record.shape)) + len(body or b"")
            self._entries.put(store.Entry(record, body), size)

    def lost(self, sink: str, number: int, error: Exception | None) -> None:
        self.metrics.count("lost_records", sink, by=number)
        if time.monotonic() >= self._next_complaint:
            self._next_complaint = time.monotonic() + _COMPLAIN_EVERY
            if error is None or isinstance(error, StoreError):
                self.log.emit("error", "store_error", sink=sink, error=str(error or "the store is too slow"))
            else:
                self.log.emit("error", "store_error", sink=sink, **whereabouts(error))

    def _prune(self, pool: Pool) -> None:
        if time.monotonic() < self._next_prune:
            return
        self._next_prune = time.monotonic() + _PRUNE_EVERY
        before = now() - int(self._days * 86_400_000)
        more_records = pool.use(lambda database: store.prune(database, before, self._max_records))
        more_sessions = pool.use(lambda database: sessions.prune(database, before, self._max_sessions))
        if more_records or more_sessions:
            self._next_prune = 0

    def left_at_exit(self, sink: str, number: int) -> None:
        if number:
            self.metrics.count("lost_records", sink, by=number)
            self.log.emit("error", "store_error", sink=sink, lost=number, error="the proxy stopped with a backlog")

    def close(self, patient: Callable[[], bool]) -> None:
        if self._entries is not None:
            self.left_at_exit("store", self._entries.close(patient))
        if self.pool is not None:
            self.pool.close()
        self.log.close()
