"""Holds the queries on problems and causes.

A problem is all the records with one fingerprint, usually the retries of one broken conversation. A cause is all the
records that come from one bug (see `grouping`). A filter chooses which are listed, but their counts and times are
always for their whole life, and include the records that retention has deleted.
"""

from collections.abc import Collection
from dataclasses import replace

from turngate.model.findings import Json
from turngate.store import conversations, counts, links
from turngate.store.counts import Seen, Tally
from turngate.store.database import Database, loaded, placeholders, storable
from turngate.store.filters import Clause, Filter, Page
from turngate.store.grouping import Cause, cause_of, id_of
from turngate.store.record_table import with_index
from turngate.telemetry.record import milliseconds, timestamp

CAUSE_ORDERS = {
    "conversations": "sum(conversations) DESC, sum(number) DESC",
    "count": "sum(number) DESC",
    "last": "max(last_at) DESC",
    "first": "min(first_at) DESC",
}
_MAX_VERSIONS = 20
_FEW = 10_000  # With fewer matching records, a query is quicker from the records; with more, from the problems.


def _on_problems(database: Database, where: Filter) -> Clause:
    clause = where.on_totals("event", "rule", "upstream", "fingerprint")
    sql, values = where.on_records()
    records = with_index(database, "problem")
    has_record = f"EXISTS (SELECT 1 FROM {records} WHERE fingerprint = own.fingerprint AND {sql})"
    if where.model is not None or where.trace is not None:  # The table of problems has neither column.
        matching = f"SELECT fingerprint FROM turngate_records WHERE {sql}"
        few = database.number(f"SELECT count(*) FROM ({matching} LIMIT {_FEW}) AS matching", *values) < _FEW
        clause = clause.also(f"fingerprint IN ({matching})" if few else has_record, *values)
    elif where.until is not None:  # A problem that was also seen after the range may have no record inside it.
        clause = clause.also(f"(last_at < ? OR {has_record})", where.until, *values)
    return clause


def total(database: Database, where: Filter, at_most: int = 2**62) -> int:
    sql, values = _on_problems(database, where)
    each = f"SELECT fingerprint FROM turngate_problems AS own WHERE {sql} GROUP BY fingerprint LIMIT ?"
    return database.number(f"SELECT count(*) FROM ({each}) AS matching", *values, at_most)


def problems(database: Database, where: Filter, page: Page) -> list[Json]:
    """Returns a page of problems, the most recently seen first, each with its newest record."""
    clause = _on_problems(database, where).also(  # One fingerprint can have a row under each of several causes.
        """NOT EXISTS (SELECT 1 FROM turngate_problems AS twin
        WHERE twin.fingerprint = own.fingerprint AND (twin.last_at, twin.cause) > (own.last_at, own.cause))"""
    )
    rows = database.run(
        f"""SELECT fingerprint, cause, last_at FROM turngate_problems AS own WHERE {clause.sql}
        ORDER BY last_at DESC, fingerprint DESC LIMIT ? OFFSET ?""",
        *(*clause.values, *page),
    )
    found = []
    for fingerprint, own_cause, last in rows:
        own = replace(where, fingerprint=fingerprint)
        if record := _newest(database, own, last):
            about = span(database, fingerprint)
            in_range = _in_range(database, own, about)
            origin = links.caused_by(database, record)
            found.append({**about, "cause": own_cause, "in_range": in_range, "record": record, "caused_by": origin})
    return found


def _in_range(database: Database, where: Filter, about: Json) -> int:
    """Returns the problem's full count if the filter covers all of it, or else the number of its matching records."""
    first, last = milliseconds(about["first"]), milliseconds(about["last"])
    within = (where.since is None or where.since <= first) and (where.until is None or last < where.until)
    if within and where.model is None and where.trace is None:
        return int(about["count"])
    matching = _kept(database, where)
    return int(about["count"]) if within and matching == about["kept"] else matching


def _kept(database: Database, where: Filter) -> int:
    sql, values = where.on_records()
    return database.number(f"SELECT count(*) FROM {with_index(database, 'problem')} WHERE {sql}", *values)


def _newest(database: Database, where: Filter, last: int) -> Json | None:
    """The time comes from the index alone, so that only one wide row is read."""
    table, (sql, values) = with_index(database, "problem"), where.on_records().also("at <= ?", last)
    times = database.run(f"SELECT at FROM {table} WHERE {sql} ORDER BY at DESC LIMIT 1", *values)
    if not times:
        return None
    sql, values = replace(where, since=None, until=None).on_records().also("at = ?", *times[0])
    return loaded(database.run(f"SELECT data FROM {table} WHERE {sql} ORDER BY seq DESC LIMIT 1", *values)[0][0])


def span(database: Database, fingerprint: str) -> Json:
    """Returns a problem's count, its first and last time, and how many of its records are still kept."""
    sql, values = Clause().also("fingerprint = ?", fingerprint)
    query = f"SELECT sum(number), min(first_at), max(last_at) FROM turngate_problems WHERE {sql}"
    seen = Seen(*(int(value or 0) for value in database.run(query, *values)[0]))
    kept = min(seen.count, _kept(database, Filter(fingerprint=fingerprint)))
    return {"fingerprint": fingerprint, **seen.as_json(), "kept": kept}


def causes(database: Database, where: Filter, page: Page, order: str = "conversations") -> Json:
    sql, values = where.on_totals("rule")
    if (where.event, where.model, where.upstream, where.until) != (None,) * 4:
        counted, more = counts.on_record_counts(where)
        sql, values = f"{sql} AND cause IN (SELECT cause FROM turngate_record_counts WHERE {counted})", values + more
    matching = f"SELECT DISTINCT cause FROM turngate_causes WHERE {sql}"
    rows = database.run(
        f"""SELECT cause FROM turngate_causes WHERE cause IN ({matching})
        GROUP BY cause ORDER BY {CAUSE_ORDERS[order]}, cause LIMIT ? OFFSET ?""",
        *(*values, *page),
    )
    in_range = counts.records_by(database, where, "cause")
    items = [{**found, "in_range": in_range[key]} for (key,) in rows if (found := cause(database, key))]
    return page.of(items, database.number(f"SELECT count(*) FROM ({matching}) AS matching", *values))


def cause(database: Database, key: str) -> Json | None:
    key = storable(key)
    rows = database.run(
        f"""SELECT version, conversations, number, first_at, last_at, {", ".join(Cause._fields)}
        FROM turngate_causes WHERE cause = ? ORDER BY first_at, client""",
        key,
    )
    if not rows:
        return None
    versions: Tally[tuple[str]] = Tally()
    for row in rows:
        versions.add(row[:1], *row[2:5])
    seen = Seen(sum(row[2] for row in rows), rows[0][3], max(row[4] for row in rows))
    about = Cause(*rows[0][5:])._asdict()
    listed = [{"version": version, **own.as_json()} for (version,), own in versions.items()]
    latest = "SELECT fingerprint, last_at FROM turngate_problems WHERE cause = ? ORDER BY last_at DESC LIMIT 1"
    records = [_newest(database, Filter(fingerprint=one), last) for one, last in database.run(latest, key)]
    return {
        "id": key,
        "client": about.pop("name"),
        **about,
        **seen.as_json(),
        "in_range": seen.count,
        "conversations": sum(row[1] for row in rows),
        "first_version": listed[0]["version"],
        "versions": listed[:1] + listed[1:][1 - _MAX_VERSIONS :],
        "record": next(iter(records), None),
    }


def cause_within(database: Database, key: str, where: Filter) -> Json | None:
    """Returns a cause with the number of its matching requests and conversations, and their newest record."""
    if (found := cause(database, key)) is None or where == Filter():
        return found and {**found, "conversations_in_range": found["conversations"]}
    newest = conversations.of_cause(database, where, Page(1), key)["items"]
    return {
        **found,
        "in_range": counts.records_by(database, where, "cause")[key],
        "conversations_in_range": conversations.total(database, where, key),
        "record": newest[0]["record"] if newest else None,
    }


def cause_behind(database: Database, record: Json) -> Json | None:
    return cause(database, id_of(Cause(*map(storable, cause_of(record)))))


def first_times(database: Database, where: Filter, events: Collection[str]) -> dict[str, str]:
    """Returns, for each client, the start of its oldest cause that had one of these events in the filter's range."""
    sql, values = counts.on_record_counts(where).also(f"event IN ({placeholders(len(events))})", *events)
    active = f"SELECT cause FROM turngate_record_counts WHERE {sql}"
    query = f"SELECT name, min(first_at) FROM turngate_causes WHERE cause IN ({active}) GROUP BY name"
    return {name: timestamp(first) for name, first in database.run(query, *values)}


def total_with_event(database: Database, where: Filter, event: str) -> int:
    """Returns the number of matching conversations with this event. It is 0 if the filter asks for another event."""
    return conversations.total(database, replace(where, event=event)) if where.event in (None, event) else 0
