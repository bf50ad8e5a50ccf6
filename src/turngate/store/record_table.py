"""Writing records to the store and asking it about them. SQLite and PostgreSQL get the same queries."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from turngate.model.findings import Json
from turngate.store.database import Database, Row, StoreError
from turngate.telemetry.record import Record, milliseconds, timestamp

DIMENSIONS = ("event", "rule", "model", "client", "upstream")
MAX_CAPTURES = 200
_STRIDE = 200
_MAX_PASSED_OVER = 900  # Each is a parameter of a query, and older SQLite takes 999.
_DELETE_AT_ONCE = 2000  # So that clearing a backlog never holds the write lock for long.


class Entry(NamedTuple):
    record: Record
    body: bytes | None = None


@dataclass(frozen=True)
class Filter:
    event: str | None = None
    rule: str | None = None
    model: str | None = None
    client: str | None = None
    upstream: str | None = None
    since: int | None = None  # Milliseconds since the epoch.
    until: int | None = None

    def clause(self) -> tuple[str, list[object]]:
        tests = {f"{name} = ?": _storable(value) for name in DIMENSIONS if (value := getattr(self, name)) is not None}
        given = {**tests, "at >= ?": self.since, "at < ?": self.until}
        used = {test: value for test, value in given.items() if value is not None}
        return " AND ".join(used) or "TRUE", list(used.values())

    def matches(self, record: Record) -> bool:
        at = milliseconds(record.timestamp)
        named = all(getattr(self, name) in (None, getattr(record, name) or "") for name in DIMENSIONS)
        return named and (self.since is None or at >= self.since) and (self.until is None or at < self.until)


def _storable(text: str | None) -> str:
    """Neither database takes a lone surrogate, and PostgreSQL takes no NUL."""
    return (text or "").encode(errors="replace").decode().replace("\0", "")


def insert(database: Database, entries: Iterable[Entry]) -> None:
    rows, bodies = [], []
    for record, body in entries:
        at = milliseconds(record.timestamp)
        names = (record.request_id, record.fingerprint or record.request_id, *(getattr(record, n) for n in DIMENSIONS))
        rows.append((at, *map(_storable, names), json.dumps(record.as_json(), separators=(",", ":"))))
        if body is not None:
            bodies.append((record.request_id, at, body))
    # One writer at a time also makes `seq` rise in the order of commits, which a follower relies on.
    with database.transaction():
        columns = ", ".join(("at", "request_id", "fingerprint", *DIMENSIONS, "data"))
        database.run_many(f"INSERT INTO turngate_records ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        if bodies:
            database.run_many("INSERT INTO turngate_captures VALUES (?, ?, ?) ON CONFLICT DO NOTHING", bodies)
            database.run(
                """DELETE FROM turngate_captures WHERE request_id NOT IN
                (SELECT request_id FROM turngate_captures ORDER BY at DESC LIMIT ?)""",
                MAX_CAPTURES,
            )


def prune(database: Database, before: int, keep: int) -> bool:
    """Delete some of what is older than `before` or beyond the newest `keep`. True if there may be more."""
    deleted = 0
    with database.transaction():
        for test, value in (("at < ?", before), ("seq <= ?", last_seq(database) - keep)):
            chosen = f"SELECT seq FROM turngate_records WHERE {test} LIMIT {_DELETE_AT_ONCE}"
            gone = database.run(f"DELETE FROM turngate_records WHERE seq IN ({chosen}) RETURNING request_id", value)
            database.run_many("DELETE FROM turngate_captures WHERE request_id = ?", gone)
            deleted = max(deleted, len(gone))
    return deleted == _DELETE_AT_ONCE


def last_seq(database: Database) -> int:
    return int(database.run("SELECT coalesce(max(seq), 0) FROM turngate_records")[0][0])


def _loaded(data: str) -> Json:
    try:
        record: Json = json.loads(data)
    except ValueError:
        raise StoreError("the store is corrupt: a record is not JSON") from None
    return record


def records(database: Database, where: Filter, after: int = 0, until: int | None = None) -> Iterator[Json]:
    """The records whose `seq` is past `after` and up to `until`, oldest first, a page at a time."""
    clause, values = where.clause()
    until = last_seq(database) if until is None else until
    if not after and (first := database.run("SELECT min(seq) FROM turngate_records")[0][0]):
        after = first - 1
    for start in range(after, until, 5000):
        sql = f"SELECT data FROM turngate_records WHERE seq > ? AND seq <= ? AND {clause} ORDER BY seq"
        for (data,) in database.run(sql, start, min(start + 5000, until), *values):
            yield _loaded(data)


def latest(database: Database, where: Filter, limit: int) -> list[Json]:
    """The newest records, oldest first."""
    clause, values = where.clause()
    rows = database.run(f"SELECT data FROM turngate_records WHERE {clause} ORDER BY at DESC LIMIT ?", *values, limit)
    return [_loaded(data) for (data,) in reversed(rows)]


def by_request(database: Database, request_id: str) -> list[Json]:
    sql = "SELECT data FROM turngate_records WHERE request_id = ? ORDER BY seq"
    return [_loaded(data) for (data,) in database.run(sql, _storable(request_id))]


def capture(database: Database, request_id: str) -> bytes | None:
    rows = database.run("SELECT body FROM turngate_captures WHERE request_id = ?", _storable(request_id))
    return bytes(rows[0][0]) if rows else None


def _records_by(database: Database, index: str) -> str:
    """SQLite has no statistics to go by, and would often read the wide rows instead."""
    return "turngate_records" if database.postgres else f"turngate_records INDEXED BY turngate_records_by_{index}"


def _recent_problems(database: Database, where: Filter) -> Iterator[str]:
    """Fingerprints, the most recently seen first. Walking back in time reads no more than the caller takes."""
    clause, values = where.clause()
    seen: dict[str, None] = {}
    position: Row = (2**63 - 1, "")
    while True:
        known = list(islice(seen, _MAX_PASSED_OVER)) or [""]
        rows = database.run(
            f"""SELECT at, fingerprint FROM {_records_by(database, "time")}
            WHERE (at, fingerprint) < (?, ?) AND fingerprint NOT IN ({", ".join("?" * len(known))}) AND {clause}
            ORDER BY at DESC, fingerprint DESC LIMIT {_STRIDE}""",
            *(*position, *known, *values),
        )
        for position in rows:
            if position[1] not in seen:
                seen[position[1]] = None
                yield position[1]
        if len(rows) < _STRIDE:
            return


def problems(database: Database, where: Filter, limit: int) -> list[Json]:
    """Records with one fingerprint are one problem: a count, a first and a last time, and the latest record."""
    clause, values = where.clause()
    table = _records_by(database, "problem")
    sql = f"SELECT data FROM {table} WHERE fingerprint = ? AND at = ? AND {clause} ORDER BY seq DESC LIMIT 1"
    found = []
    with database.snapshot():
        for fingerprint in islice(_recent_problems(database, where), limit):
            span = problem_span(database, fingerprint, where)
            ((data,),) = database.run(sql, fingerprint, milliseconds(span["last"]), *values)
            found.append({**span, "record": _loaded(data)})
    return found


def problem_span(database: Database, fingerprint: str, where: Filter | None = None) -> Json:
    clause, values = (where or Filter()).clause()
    table = _records_by(database, "problem")
    sql = f"SELECT count(*), min(at), max(at) FROM {table} WHERE fingerprint = ? AND {clause}"
    ((number, first, last),) = database.run(sql, _storable(fingerprint), *values)
    return {"count": number, "first": timestamp(first or 0), "last": timestamp(last or 0)}


def summary(database: Database, where: Filter, top: int = 8) -> Json:
    """The total, and the most frequent values of each dimension."""
    clause, values = where.clause()
    names = ", ".join(DIMENSIONS)
    counters: dict[str, Counter[str]] = {name: Counter() for name in DIMENSIONS}
    sql = f"SELECT {names}, count(*) FROM {_records_by(database, 'kind')} WHERE {clause} GROUP BY {names}"
    for *key, number in database.run(sql, *values):
        for counter, value in zip(counters.values(), key, strict=True):
            counter[value] += number
    tops = {name: [{"name": v, "count": n} for v, n in counter.most_common(top)] for name, counter in counters.items()}
    return {"total": counters["event"].total(), **tops}


def timeline(database: Database, where: Filter, start: int, step: int, steps: int) -> list[Json]:
    """For each span of time, how many requests were refused (by us or the upstream), and how many went through."""
    clause, values = where.clause()
    sql = f"""SELECT count(*), count(*) FILTER (WHERE event IN ('rejected', 'upstream_rejected'))
        FROM {_records_by(database, "time")} WHERE at >= ? AND at < ? AND {clause}"""
    spans = []
    for at in range(start, start + step * steps, step):
        ((total, refused),) = database.run(sql, at, at + step, *values)
        spans.append({"start": timestamp(at), "refused": refused, "passed": total - refused})
    return spans
