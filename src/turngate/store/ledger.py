"""Enters each record into the totals that outlive it: its problem, conversation and cause, the counts, and its tags.

The mark is the `seq` of the last record that has been entered. With it, an upgrade that was cut short can go on, and
the next writer enters the records that a replica of an older release still writes.
"""

import json
from collections import Counter
from collections.abc import Sequence

from turngate.model.findings import Json
from turngate.model.provider_error import CONTENT_STATUSES
from turngate.store import conversations, counts, links
from turngate.store.clients import name_and_version
from turngate.store.conversation_keys import key_of
from turngate.store.conversations import Visit
from turngate.store.counts import MINUTE, Fate, Kind, RefusedKind, Seen, Tally, upsert
from turngate.store.database import Database, storable
from turngate.store.filters import trace_tag
from turngate.store.grouping import AFTER_THE_ANSWER, Cause, cause_of, id_of
from turngate.telemetry.record import milliseconds

_BATCH = 5000
_MARK = "(SELECT CAST(value AS BIGINT) FROM turngate_meta WHERE name = 'entered')"
_PROBLEM = upsert("turngate_problems", ("fingerprint", "cause"), ("name", "client", "upstream", "event", "rule"))
_CAUSE = upsert("turngate_causes", ("cause", "client"), ("version", *Cause._fields), ("conversations",))


def backlog(database: Database) -> int:
    """Returns an upper bound on the number of records that are not yet entered."""
    return max(0, database.number(f"SELECT (SELECT max(seq) FROM turngate_records) - {_MARK}"))


def catch_up(database: Database) -> bool:
    """Enter a batch of the records past the mark. True if there may be more. The caller holds the transaction."""
    mark = database.number(f"SELECT {_MARK}")
    rows = database.run(f"SELECT seq, data FROM turngate_records WHERE seq > ? ORDER BY seq LIMIT {_BATCH}", mark)
    if rows:
        records = _readable([data for _, data in rows])
        enter(database, records, list(map(key_of, records)), rows[-1][0], with_requests=True)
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


def enter(database: Database, records: Sequence[Json], keys: Sequence[str], upto: int, *, with_requests: bool) -> None:
    """`records` are all those past the mark and up to `upto`, and `keys` name their conversations.

    `with_requests` says that nobody has counted their requests.
    """
    problems: Tally[tuple[str, Cause, str, str, str]] = Tally()
    kinds: Tally[tuple[int, Kind]] = Tally()
    visits, tags = [], []
    for record, key in zip(records, keys, strict=True):
        at, request_id = milliseconds(record["timestamp"]), storable(record["request_id"])
        cause, kind = _cause_and_kind(record)
        problem = storable(record.get("fingerprint")) or request_id
        problems.add((problem, cause, kind.client, kind.upstream, kind.event), 1, at, at)
        kinds.add((at // MINUTE, kind), 1, at, at)
        visits.append((Visit(storable(key), kind), at, request_id))
        own = links.tags_of(record)
        if record.get("trace_id"):
            own.append(trace_tag(storable(record["trace_id"])))
        tags += [(request_id, tag, at) for tag in own]
    _enter_problems(database, problems, conversations.enter(database, visits))
    enter_answers(database, records)
    _count_refused(database, [one for record in records for one in _before_refusal(database, record)])
    counts.add(database, Kind, ((kind, seen) for (_, kind), seen in kinds.items()))
    database.run_many("INSERT INTO turngate_tags VALUES (?, ?, ?) ON CONFLICT DO NOTHING", tags)
    if with_requests:
        _enter_requests(database, records)
    database.run("UPDATE turngate_meta SET value = ? WHERE name = 'entered'", str(upto))


def _cause_and_kind(record: Json) -> tuple[Cause, Kind]:
    cause = Cause(*map(storable, cause_of(record)))
    client, model, upstream = (storable(record.get(field)) for field in ("client", "model", "upstream"))
    return cause, Kind(cause.name, client, model, upstream, record["event"], cause.rule, id_of(cause))


def enter_answers(database: Database, records: Sequence[Json]) -> None:
    """Count the `would_reject` records that the provider refused. A record comes here once it has its status."""
    observed = (record for record in records if record["event"] == "would_reject")
    _count_refused(database, [record for record in observed if _is_refused(record)])


def _is_refused(record: Json) -> bool:
    return record.get("upstream_status") in CONTENT_STATUSES or record.get("upstream_kind") == "content"


def _before_refusal(database: Database, record: Json) -> list[Json]:
    """Returns the record that the check made of a request, if `record` says that the provider then refused it."""
    if record["event"] != "upstream_rejected":
        return []
    rows = database.run("SELECT event, data FROM turngate_records WHERE request_id = ?", storable(record["request_id"]))
    return _readable([data for event, data in rows if event in ("warned", "repaired")])


def _count_refused(database: Database, records: Sequence[Json]) -> None:
    refused: list[tuple[Kind, Seen]] = []
    for record in records:
        at = milliseconds(record["timestamp"])
        refused.append((RefusedKind(*_cause_and_kind(record)[1]), Seen(1, at, at)))
    counts.add(database, RefusedKind, refused)


def _enter_problems(database: Database, problems: Tally[tuple[str, Cause, str, str, str]], new: list[Visit]) -> None:
    """`new` has one visit for each conversation that its cause had not broken before."""
    causes: Tally[tuple[Cause, str]] = Tally()
    rows: list[tuple[object, ...]] = []
    for (fingerprint, cause, client, upstream, event), seen in problems.items():
        times = (seen.count, seen.first, seen.last)
        rows.append((fingerprint, id_of(cause), cause.name, client, upstream, event, cause.rule, *times))
        causes.add((cause, client), *times)
    database.run_many(_PROBLEM, rows)
    added = Counter((visit.kind.cause, visit.kind.client) for visit in new)
    rows = []
    for (cause, client), seen in causes.items():
        key = id_of(cause), client
        rows.append((*key, name_and_version(client)[1], *cause, added[key], seen.count, seen.first, seen.last))
    database.run_many(_CAUSE, rows)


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
        if earlier:  # The request was counted with an earlier batch, by what was known of it then.
            count(earlier, -1)
        count(earlier + own, 1)
    counts.add(database, Fate, ((fate, seen) for (_, fate), seen in fates.items()))
