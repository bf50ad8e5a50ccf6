"""Puts each event's records into the store, behind a queue, and keeps retention."""

import time
from collections.abc import Callable
from typing import NamedTuple

from turngate.store import record_table, sessions
from turngate.store.pool import Pool
from turngate.store.record_table import Entry
from turngate.telemetry.background import Background
from turngate.telemetry.event import Event
from turngate.telemetry.losses import Losses
from turngate.telemetry.record import Record, now

_MAX_QUEUED = 32 * 1024 * 1024
_PRUNE_EVERY = 2  # Seconds.


class Retention(NamedTuple):
    days: float
    max_records: int
    max_sessions: int


class Recorder:
    """`max_capture_bytes` is None where no body is to be kept."""

    def __init__(self, pool: Pool, losses: Losses, retention: Retention, max_capture_bytes: int | None) -> None:
        self._pool, self._losses, self._retention = pool, losses, retention
        self._max_capture_bytes = max_capture_bytes
        self._next_prune = 0.0
        self._entries: Background[Entry] = Background(
            lambda entries: pool.use(lambda database: record_table.insert(database, entries)),
            lambda lost, error: losses.report("store", lost, error),
            max_bytes=_MAX_QUEUED,
            linger=0.02,
            idle=self._prune,
        )

    def decided(self, event: Event) -> None:
        if event.record is not None:
            self._add(event.record, None if event.record.event == "warned" else event.body)

    def finished(self, event: Event) -> None:
        for record in event.later:
            self._add(record, event.body if record.event == "upstream_rejected" else None)

    def _add(self, record: Record, body: bytes | None) -> None:
        if self._max_capture_bytes is None or len(body or b"") > self._max_capture_bytes:
            body = None
        size = 2048 + 512 * (len(record.findings) + len(record.shape)) + len(body or b"")
        self._entries.put(Entry(record, body), size)

    def _prune(self) -> None:
        if time.monotonic() < self._next_prune:
            return
        self._next_prune = time.monotonic() + _PRUNE_EVERY
        days, max_records, max_sessions = self._retention
        before = now() - int(days * 86_400_000)
        more_records = self._pool.use(lambda database: record_table.prune(database, before, max_records))
        more_sessions = self._pool.use(lambda database: sessions.prune(database, before, max_sessions))
        if more_records or more_sessions:
            self._next_prune = 0

    def close(self, patient: Callable[[], bool]) -> None:
        self._losses.left_at_exit("store", self._entries.close(patient))
