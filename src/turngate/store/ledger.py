"""Enters each record into the totals that outlive it: its problem, its cause, the hourly counts, and its tags.

A mark says up to which record that is done. So an upgrade can be cut short and go on, and what a replica of the older
release still writes is taken in by the next writer.
"""

import json
from collections.abc import Sequence

from turngate.model.findings import Json
from turngate.store import counts, links
from turngate.store.clients import name_and_version
from turngate.store.counts import MINUTE, Fate, Kind, Tally, upsert
from turngate.store.database import Database, storable
from turngate.store.filters import trace_tag
from turngate.store.grouping import AFTER_THE_ANSWER, Cause, cause_of, id_of
from turngate.telemetry.record import milliseconds

_BATCH = 5000
_IN_ONE_QUERY = 500
_MARK = "(SELECT CAST(value AS BIGINT) FROM turngate_meta WHERE name = 'entered')"
_PROBLEM = upsert("turngate_problems", ("fingerprint", "cause"), ("name", "client", "upstream", "event", "rule"))
_CAUSE = upsert("turngate_causes", ("cause", "client"), ("version", *Cause._fields), ("conversations",))


def backlog(database: Database) -> int:
    """At most this many records are not entered yet."""
    return max(0, database.number(f"SELECT (SELECT max(seq) FROM turngate_records) - {_MARK}"))


def catch_up(database: Database) -> bool:
    """Enter a batch of the records past the mark. True if there may be more. The caller holds the transaction."""
    mark = database.number(f"SELECT {_MARK}")
    rows = database.run(f"SELECT seq, data FROM turngate_records WHERE seq > ? ORDER BY seq LIMIT {_BATCH}", mark)
    if rows:
        enter(database, _readable([data for _, data in rows]), rows[-1][0], with_requests=True)
    return len(rows) == _BATCH


def _readable(texts: Sequence[str]) -> list[Json]:
    """One damaged record must not keep a store from opening. Reading it is what reports it."""
    records = []
    for text in texts:
        try:
            records.append(json.loads(text))
        except ValueError:
            continue
    return records


def enter(database: Database, records: Sequence[Json], upto: int, *, with_requests: bool) -> None:
    """`records` are all those past the mark and up to `upto`. `with_requests`: nobody has counted their requests."""
    problems: Tally[tuple[str, Cause, str, str, str]] = Tally()
    kinds: Tally[tuple[int, Kind]] = Tally()
    tags = []
    for record in records:
        at, request_id = milliseconds(record["timestamp"]), storable(record["request_id"])
        cause = Cause(*map(storable, cause_of(record)))
        client, upstream, event = storable(record.get("client")), storable(record.get("upstream")), record["event"]
        problems.add((storable(record.get("fingerprint")) or request_id, cause, client, upstream, event), 1, at, at)
        kind = Kind(cause.name, client, storable(record.get("model")), upstream, event, cause.rule, id_of(cause))
        kinds.add((at // MINUTE, kind), 1, at, at)
        own = links.tags_of(record)
        if record.get("trace_id"):
            own.append(trace_tag(storable(record["trace_id"])))
        tags += [(request_id, tag, at) for tag in own]
    _enter_problems(database, problems)
    counts.add(database, Kind, ((kind, seen) for (_, kind), seen in kinds.items()))
    database.run_many("INSERT INTO turngate_tags VALUES (?, ?, ?) ON CONFLICT DO NOTHING", tags)
    if with_requests:
        _enter_requests(database, records)
    database.run("UPDATE turngate_meta SET value = ? WHERE name = 'entered'", str(upto))


def _enter_problems(database: Database, problems: Tally[tuple[str, Cause, str, str, str]]) -> None:
    known, keys = set(), list({key[0] for key in problems})
    for start in range(0, len(keys), _IN_ONE_QUERY):
        some = keys[start : start + _IN_ONE_QUERY]
        sql = f"SELECT fingerprint, cause FROM turngate_problems WHERE fingerprint IN ({', '.join('?' * len(some))})"
        known.update(database.run(sql, *some))
    causes: Tally[tuple[Cause, str]] = Tally()
    new: dict[tuple[Cause, str], int] = {}
    rows = []
    for (fingerprint, cause, client, upstream, event), seen in problems.items():
        key, times = (fingerprint, id_of(cause)), (seen.count, seen.first, seen.last)
        rows.append((*key, cause.name, client, upstream, event, cause.rule, *times))
        causes.add((cause, client), *times)
        new[cause, client] = new.get((cause, client), 0) + (key not in known)
        known.add(key)
    database.run_many(_PROBLEM, rows)
    database.run_many(
        _CAUSE,
        (
            (id_of(cause), client, name_and_version(client)[1], *cause, new[cause, client], s.count, s.first, s.last)
            for (cause, client), s in causes.items()
        ),
    )


def _enter_requests(database: Database, records: Sequence[Json]) -> None:
    requests: dict[str, list[Json]] = {}
    for record in records:
        requests.setdefault(record["request_id"], []).append(record)
    fates: Tally[tuple[int, Fate]] = Tally()

    def count(own: list[Json], by: int) -> None:
        at, status = milliseconds(own[0]["timestamp"]), own[0].get("upstream_status")
        fates.add((at // MINUTE, counts.fate_of(own, status, measured=False)), by, at, at)

    for request_id, own in requests.items():
        earlier = []
        if own[0]["event"] in AFTER_THE_ANSWER:
            sql = f"SELECT data FROM turngate_records WHERE request_id = ? AND seq <= {_MARK} ORDER BY seq"
            earlier = _readable([data for (data,) in database.run(sql, storable(request_id))])
        if earlier:  # It was counted with an earlier batch, by what was known of it then.
            count(earlier, -1)
        count(earlier + own, 1)
    counts.add(database, Fate, ((fate, seen) for (_, fate), seen in fates.items()))
