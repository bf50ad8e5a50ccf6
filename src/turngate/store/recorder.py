"""Puts each event's records into the store, behind a queue, counts every checked request, and keeps retention."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from turngate.model.text import header_text, inert
from turngate.store import counts, lessons, record_table, retention, sessions
from turngate.store.clients import OTHERS
from turngate.store.conversation_keys import WaitingBodies, key_of
from turngate.store.counts import HOUR, MINUTE, Fate, Seen, Tally
from turngate.store.pool import Pool
from turngate.store.record_table import Entry, UpstreamStatus
from turngate.telemetry.background import Background
from turngate.telemetry.event import Event
from turngate.telemetry.losses import Losses
from turngate.telemetry.record import Record, now

_MAX_QUEUED = 32 * 1024 * 1024
_MAX_UNWRITTEN_COUNTS = 10_000
_MAX_CLIENT_BYTES = 400  # This is more of a client's name than a record shows.
_PRUNE_EVERY = 2  # This is in seconds.
_WITH_BODY = ("rejected", "would_reject", "repaired", "upstream_rejected")

# A key is a minute and a fate. A clean request has only the inputs of its fate, which is worked out later.
_Key = tuple[int, Fate] | tuple[int, bytes, str | None, str]


class Retention(NamedTuple):
    days: float
    max_records: int
    max_sessions: int


class Recorder:
    """`max_capture_bytes` is None where no body is to be kept. `mode_of` gives an upstream's mode for a client."""

    def __init__(
        self,
        pool: Pool,
        losses: Losses,
        retention: Retention,
        max_capture_bytes: int | None,
        mode_of: Callable[[str, str], str | None],
    ) -> None:
        self._pool, self._losses, self._retention = pool, losses, retention
        self._max_capture_bytes, self._mode_of = max_capture_bytes, mode_of
        self._bodies = WaitingBodies()
        self._next_prune = 0.0
        self._requests: Tally[_Key] = Tally()
        self._counting = threading.Lock()
        self._queue: Background[Entry | UpstreamStatus | None] = Background(
            self._write,
            lambda lost, error: losses.report("store", lost, error),
            max_bytes=_MAX_QUEUED,
            linger=0.02,
            idle=self._tidy,
        )

    def decided(self, event: Event) -> None:
        if event.record is not None:
            self.add(event.record, event.body)

    def finished(self, event: Event) -> None:
        started = event.started
        if event.record is None and not event.later:
            # This leaves out a WebSocket's handshake.
            if event.outcome == "forwarded" and event.check_seconds is not None:
                client = (event.client_header or b"")[:_MAX_CLIENT_BYTES]
                self._count((started // MINUTE, client, event.model, event.upstream), 1, started, started)
            return
        # After a retry the event has the last status, but only the first is evidence about the rules.
        status = next((one.upstream_status for one in event.later if one.event == "rescued"), event.upstream_status)
        records = [dict(record) for record in (event.record, *event.later) if record is not None]
        if status is not None and event.record is not None and event.record.event in ("would_reject", "warned"):
            kind = counts.provider_error_kind(records)
            self._queue.put(UpstreamStatus(event.request_id, event.record.event, status, kind), 256)
        for record in event.later:
            if record.event != "rescued":  # That one was added at once, while its body was still there.
                self.add(record, event.body)
        self._count((started // MINUTE, counts.fate_of(records, status, measured=True)), 1, started, started)

    def add(self, record: Record, body: bytes | None) -> None:
        if body is not None:
            self._bodies.put((record.request_id, record.event), body)
        if record.event not in _WITH_BODY or body is None:
            entry = Entry(record, None, "not_wanted")
        elif self._max_capture_bytes is None:
            entry = Entry(record, None, "off")
        else:
            entry = Entry(record, body) if len(body) <= self._max_capture_bytes else Entry(record, None, "too_large")
        self._queue.put(entry, 2048 + 512 * (len(record.findings) + len(record.shape)) + len(entry.body or b""))

    def _count(self, key: _Key, number: int, first: int, last: int) -> None:
        with self._counting:
            if len(self._requests) >= _MAX_UNWRITTEN_COUNTS and key not in self._requests:
                nameless = _fate(key)._replace(name=OTHERS, client=OTHERS, model=OTHERS)
                key = (first // HOUR * HOUR // MINUTE, nameless)
            self._requests.add(key, number, first, last)

    def _write(self, batch: list[Entry | UpstreamStatus | None]) -> None:
        with self._counting:
            taken, self._requests = self._requests, Tally()
        entries = [self._with_conversation(item) for item in batch if isinstance(item, Entry)]
        answers = [item for item in batch if isinstance(item, UpstreamStatus)]
        requests: list[tuple[Fate, Seen]] = [(_fate(key), seen) for key, seen in taken.items()]
        modes = {
            (fate.name, fate.upstream): (seen.last, mode)
            for fate, seen in sorted(requests, key=lambda row: row[1].last)
            if (mode := self._mode_of(fate.upstream, fate.client))
        }
        try:
            self._pool.use(lambda database: record_table.insert(database, entries, answers, requests, modes))
        except Exception:
            for key, seen in taken.items():  # Counts take little room, so they can wait for the store to come back.
                self._count(key, seen.count, seen.first, seen.last)
            raise

    def _with_conversation(self, entry: Entry) -> Entry:
        """The body is parsed here, in the store's thread, so that no request waits for it."""
        body = self._bodies.take((entry.record.request_id, entry.record.event))
        return entry._replace(conversation=key_of(dict(entry.record), body))

    def _tidy(self) -> None:
        if self._requests:
            self._write([])
        began = time.monotonic()
        if began < self._next_prune:
            return
        self._next_prune = began + _PRUNE_EVERY
        days, max_records, max_sessions = self._retention
        before = now() - int(days * 86_400_000)
        more_records = self._pool.use(lambda database: retention.prune(database, before, max_records))
        more_sessions = self._pool.use(lambda database: sessions.prune(database, before, max_sessions))
        more_lessons = self._pool.use(lessons.prune)
        # Under heavy load, pruning takes at most a tenth of the time.
        rest = max(_PRUNE_EVERY, min(60, 9 * (time.monotonic() - began)))
        self._next_prune = 0 if more_records or more_sessions or more_lessons else time.monotonic() + rest

    def close(self, patient: Callable[[], bool]) -> None:
        self._next_prune = float("inf")
        if self._requests:
            self._queue.put(None, 0)  # Any write also saves the counts.
        self._losses.left_at_exit("store", self._queue.close(patient))


def _fate(key: _Key) -> Fate:
    if len(key) == 2:
        return key[1]
    _, client, model, upstream = key
    return counts.clean_fate(inert(header_text(client)), model, upstream)
