"""Keeps the table of the conversations that each cause broke. `conversation_keys` identifies a conversation."""

from collections.abc import Iterable
from typing import NamedTuple

from turngate.model.findings import Json
from turngate.store import links
from turngate.store.counts import Kind, Seen, Tally, upsert
from turngate.store.database import Database, loaded, placeholders
from turngate.store.filters import Clause, Filter, Page

_IN_ONE_QUERY = 500
_HAS_RECORD = "EXISTS (SELECT 1 FROM turngate_records WHERE request_id = own.request_id)"


class Visit(NamedTuple):
    """A conversation has one row for each combination of the things that a filter can ask for."""

    conversation: str
    kind: Kind

    @property
    def key(self) -> tuple[str, str]:
        return self.conversation, self.kind.cause


_UPSERT = f"""{upsert("turngate_conversations", ("conversation", *Kind._fields), ("request_id",))},
    request_id = CASE WHEN excluded.last_at >= old.last_at THEN excluded.request_id ELSE old.request_id END"""


def enter(database: Database, visits: Iterable[tuple[Visit, int, str]]) -> list[Visit]:
    """Enter visits, each with its time and request id. Return the first visit of each conversation new to its cause."""
    tally: Tally[Visit] = Tally()
    newest = {}
    for visit, at, request_id in sorted(visits, key=lambda one: one[1]):
        tally.add(visit, 1, at, at)
        newest[visit] = request_id
    known, keys = set(), list({visit.conversation for visit in tally})
    for start in range(0, len(keys), _IN_ONE_QUERY):
        some = keys[start : start + _IN_ONE_QUERY]
        sql = (
            f"SELECT conversation, cause FROM turngate_conversations WHERE conversation IN ({placeholders(len(some))})"
        )
        known.update(database.run(sql, *some))
    rows = ((one.conversation, *one.kind, newest[one], s.count, s.first, s.last) for one, s in tally.items())
    database.run_many(_UPSERT, rows)
    return list({visit.key: visit for visit in reversed(tally) if visit.key not in known}.values())


def _matching(where: Filter, cause: str | None = None) -> Clause:
    return where.on_totals("event", "rule", "model", "upstream").also("cause = ?", cause)


def total(database: Database, where: Filter, cause: str | None = None) -> int:
    """Returns the number of matching conversations, including those whose records have been deleted."""
    sql, values = _matching(where, cause)
    return database.number(f"SELECT count(DISTINCT conversation) FROM turngate_conversations WHERE {sql}", *values)


def of_cause(database: Database, where: Filter, page: Page, cause: str) -> Json:
    """Returns a page of the matching conversations whose newest record is still kept, the most recently seen first."""
    sql, values = _matching(where, cause)
    source = f"FROM turngate_conversations AS own WHERE {sql} AND {_HAS_RECORD}"
    rows = database.run(
        f"""SELECT conversation, sum(number) {source} GROUP BY conversation
        ORDER BY max(last_at) DESC, conversation LIMIT ? OFFSET ?""",
        *(*values, *page),
    )
    items = []
    for conversation, matching in rows:
        newest = f"SELECT request_id, event {source} AND conversation = ? ORDER BY last_at DESC LIMIT 1"
        ((request_id, event),) = database.run(newest, *values, conversation)
        found = database.run("SELECT data FROM turngate_records WHERE request_id = ? ORDER BY seq", request_id)
        record = max((loaded(data) for (data,) in found), key=lambda one: one["event"] == event)
        whole = """SELECT sum(number), min(first_at), max(last_at) FROM turngate_conversations
            WHERE conversation = ? AND cause = ?"""
        seen = Seen(*map(int, database.run(whole, conversation, cause)[0]))
        problem = record.get("fingerprint") or request_id
        kept = "SELECT count(*) FROM (SELECT 1 FROM turngate_records WHERE fingerprint = ? LIMIT ?) AS kept"
        about = {"fingerprint": problem, **seen.as_json(), "kept": database.number(kept, problem, seen.count)}
        origin = links.caused_by(database, record)
        items.append({**about, "cause": cause, "in_range": int(matching), "record": record, "caused_by": origin})
    listed = database.number(f"SELECT count(DISTINCT conversation) {source}", *values)
    return page.of(items, listed)
