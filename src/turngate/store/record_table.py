"""Writes records to the store and reads them back. SQLite and PostgreSQL get the same queries."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from turngate.model.findings import Json
from turngate.model.provider_error import CONTENT_STATUSES
from turngate.store import counts, ledger, modes, retention
from turngate.store.conversation_keys import key_of
from turngate.store.counts import Fate, Seen
from turngate.store.database import Database, loaded, storable
from turngate.store.filters import DIMENSIONS, Filter, Page
from turngate.telemetry.record import Record, milliseconds, timestamp

CAPTURE_STATES = {
    "kept": "The body was captured.",
    "off": "The request body was not saved: capture was off. Start the proxy with --capture to save bodies.",
    "too_large": "The request body was not saved: it was larger than max_capture_bytes.",
    "not_wanted": "Request bodies are not saved for warnings, rescues, bad replies or unchecked routes.",
    "evicted": f"The request body was deleted to make room for others. The store keeps {retention.MAX_CAPTURES}.",
    "unknown": "The request body is not in the store: capture was off, it was too large, or it has been deleted.",
}
WHY_NO_RECORD = "Clean requests are not recorded, and old or repeated records are deleted over time."


class Entry(NamedTuple):
    record: Record
    body: bytes | None = None
    why_no_body: Literal["off", "too_large", "not_wanted", "unknown"] = "unknown"
    conversation: str | None = None  # This is the key of its conversation, if the body was available to work it out.


class UpstreamStatus(NamedTuple):
    """Holds the upstream's status for a request whose record was made before the upstream replied."""

    request_id: str
    event: str
    status: int
    kind: str | None = None  # This is what the provider's error was about, if that is known.

    def fields(self) -> Json:
        return {"upstream_status": self.status, **({"upstream_kind": self.kind} if self.kind else {})}


def _text(record: Json) -> str:
    return json.dumps(record, separators=(",", ":"))


def insert(
    database: Database,
    entries: Iterable[Entry],
    answers: Iterable[UpstreamStatus] = (),
    requests: Sequence[tuple[Fate, Seen]] | None = None,
    latest_modes: modes.Modes | None = None,
) -> None:
    """`requests` counts all requests, clean ones too. With None, as for a saved log, they are counted from records."""
    unplaced = {(answer.request_id, answer.event): answer for answer in answers}
    records, keys, rows, bodies = [], [], [], []
    for record, body, why_no_body, conversation in entries:
        at, data = milliseconds(record.timestamp), record.as_json()
        if (answer := unplaced.pop((record.request_id, record.event), None)) is not None:
            data |= answer.fields()
        names = (record.request_id, record.fingerprint or record.request_id, *(getattr(record, n) for n in DIMENSIONS))
        records.append(data)
        keys.append(conversation or key_of(data))
        rows.append((at, *map(storable, names), why_no_body if body is None else "kept", _text(data)))
        if body is not None:
            bodies.append((record.request_id, at, body))
    # One writer at a time also makes `seq` rise in the order of commits, which `logs --follow` relies on.
    with database.transaction():
        if rows:
            while ledger.catch_up(database):
                pass
            columns = ", ".join(("at", "request_id", "fingerprint", *DIMENSIONS, "capture", "data"))
            database.run_many(f"INSERT INTO turngate_records ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            ledger.enter(database, records, keys, last_seq(database), with_requests=requests is None)
        if bodies:
            database.run_many("INSERT INTO turngate_captures VALUES (?, ?, ?) ON CONFLICT DO NOTHING", bodies)
            retention.trim_captures(database)
        ledger.enter_answers(database, [one for answer in unplaced.values() for one in _add_answer(database, answer)])
        modes.note(database, latest_modes or {})
        counts.add(database, Fate, requests or ())


def _add_answer(database: Database, answer: UpstreamStatus) -> Iterator[Json]:
    """Yields the stored record with its answer, unless retention has deleted it."""
    sql = f"SELECT seq, data FROM {with_index(database, 'request')} WHERE request_id = ? AND event = ?"
    for seq, data in database.run(sql, answer.request_id, answer.event):
        answered = {**loaded(data), **answer.fields()}
        database.run("UPDATE turngate_records SET data = ? WHERE seq = ?", _text(answered), seq)
        yield answered


def last_seq(database: Database) -> int:
    return database.number("SELECT max(seq) FROM turngate_records")


def records(database: Database, where: Filter, after: int = 0, until: int | None = None) -> Iterator[Json]:
    """Returns the records whose `seq` is past `after` and up to `until`, oldest first, a page at a time."""
    clause, values = where.on_records()
    until = last_seq(database) if until is None else until
    if not after and (first := database.run("SELECT min(seq) FROM turngate_records")[0][0]):
        after = first - 1
    for start in range(after, until, 5000):
        sql = f"SELECT data FROM turngate_records WHERE seq > ? AND seq <= ? AND {clause} ORDER BY seq"
        for (data,) in database.run(sql, start, min(start + 5000, until), *values):
            yield loaded(data)


def latest(database: Database, where: Filter, limit: int) -> list[Json]:
    """Returns the newest records, oldest first."""
    clause, values = where.on_records()
    rows = database.run(f"SELECT data FROM turngate_records WHERE {clause} ORDER BY at DESC LIMIT ?", *values, limit)
    return [loaded(data) for (data,) in reversed(rows)]


def newest(database: Database, where: Filter, page: Page) -> Json:
    """Returns a page of records, the newest first."""
    clause, values = where.on_records()
    return newest_where(database, page, clause, *values)


def newest_where(database: Database, page: Page, clause: str, *values: object) -> Json:
    total = database.number(f"SELECT count(*) FROM turngate_records WHERE {clause}", *values)
    sql = f"SELECT data FROM turngate_records WHERE {clause} ORDER BY at DESC, seq DESC LIMIT ? OFFSET ?"
    return page.of([loaded(data) for (data,) in database.run(sql, *values, *page)] if total else [], total)


def by_request(database: Database, request_id: str) -> list[Json]:
    sql = "SELECT data FROM turngate_records WHERE request_id = ? ORDER BY seq"
    return [loaded(data) for (data,) in database.run(sql, storable(request_id))]


def capture(database: Database, request_id: str) -> bytes | None:
    rows = database.run("SELECT body FROM turngate_captures WHERE request_id = ?", storable(request_id))
    return bytes(rows[0][0]) if rows else None


def capture_state(database: Database, request_id: str) -> Json:
    """Tells whether a request's body is in the store, and if not, why."""
    request_id = storable(request_id)
    noted = {
        state for (state,) in database.run("SELECT capture FROM turngate_records WHERE request_id = ?", request_id)
    }
    if database.run("SELECT 1 FROM turngate_captures WHERE request_id = ?", request_id):
        state = "kept"
    elif "kept" in noted:
        state = "evicted"
    else:
        state = next((state for state in CAPTURE_STATES if state in noted), "unknown")
    return {"state": state, "detail": CAPTURE_STATES[state]}


def with_index(database: Database, index: str) -> str:
    """Returns the table for a FROM. SQLite is told which index to use, or without statistics it reads whole rows."""
    return "turngate_records" if database.postgres else f"turngate_records INDEXED BY turngate_records_by_{index}"


def summary(database: Database, where: Filter, top: int = 8) -> Json:
    """Returns how many records are kept, and the most frequent values of each dimension among them."""
    clause, values = where.on_records()
    names = ", ".join(DIMENSIONS)
    counters: dict[str, Counter[str]] = {name: Counter() for name in DIMENSIONS}
    sql = f"SELECT {names}, count(*) FROM {with_index(database, 'kind')} WHERE {clause} GROUP BY {names}"
    for *key, number in database.run(sql, *values):
        for counter, value in zip(counters.values(), key, strict=True):
            counter[value] += number
    tops = {name: [{"name": v, "count": n} for v, n in counter.most_common(top)] for name, counter in counters.items()}
    total = counters["event"].total()
    thinned = where.trace is None and retention.has_thinned(database)
    seen = max(total, counts.records_by(database, where, "event").total()) if thinned else total
    return {"total": total, "seen": seen, **tops, "distinct": {name: len(own) for name, own in counters.items()}}


def timeline(database: Database, where: Filter, start: int, step: int, steps: int) -> list[Json]:
    """Counts, for each span of time, the requests that we or the upstream refused, and those that went through."""
    clause, values = where.on_records()
    signs = [*(f'%"upstream_status":{status}%' for status in CONTENT_STATUSES), '%"upstream_kind":"content"%']
    is_refused = f"""event IN ('rejected', 'upstream_rejected')
        OR (event = 'would_reject' AND ({" OR ".join(["data LIKE ?"] * len(signs))}))
        OR (event IN ('warned', 'repaired') AND 'upstream_rejected' IN (
            SELECT other.event FROM turngate_records AS other WHERE other.request_id = turngate_records.request_id))"""
    sql = f"""SELECT count(DISTINCT request_id), count(DISTINCT request_id) FILTER (WHERE {is_refused})
        FROM {with_index(database, "time")} WHERE at >= ? AND at < ? AND {clause}"""
    spans = []
    for at in range(start, start + step * steps, step):
        ((total, refused),) = database.run(sql, *signs, at, at + step, *values)
        spans.append({"start": timestamp(at), "refused": refused, "passed": total - refused})
    return spans
