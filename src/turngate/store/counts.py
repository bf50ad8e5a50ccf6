"""Counts records and requests per hour, and per minute for the last few hours. The counts outlive the records.

Callers choose their client and model names, so the rows of each period are capped: the rarest ones are merged.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from turngate.model.findings import MAX_FINDINGS, Json
from turngate.model.provider_error import CONTENT_STATUSES
from turngate.store.clients import OTHERS, name_and_version
from turngate.store.database import Database, Row, placeholders, storable
from turngate.store.filters import Clause, Filter, Page
from turngate.store.grouping import AFTER_THE_ANSWER
from turngate.telemetry.record import now, timestamp

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
MAX_ROWS = 2000  # One period has at most this many rows.
MAX_CLIENTS = 200  # This many clients keep their names when a period's rows are merged.
_BY_THE_MINUTE = 6 * HOUR + 5 * MINUTE  # A range that begins within this time is counted in minutes.
_MINUTES_KEPT = 7 * HOUR
_MAX_FLAGGED = 24
_COMPLETE = "*:complete"
_STEPS = (*(n * MINUTE for n in (1, 2, 5)), *(n * HOUR for n in (1, 2, 6, 12)), *(n * DAY for n in (1, 7, 30, 420)))
_MAX_SPANS = 90

K = TypeVar("K", bound=tuple[object, ...])


@dataclass(slots=True)
class Seen:
    """Holds how often something happened, and the first and last time, in milliseconds since the epoch."""

    count: int
    first: int
    last: int

    def as_json(self) -> Json:
        return {"count": self.count, "first": timestamp(self.first), "last": timestamp(self.last)}


class Tally(dict[K, Seen], Generic[K]):
    def add(self, key: K, count: int, first: int, last: int) -> None:
        if (seen := self.get(key)) is None:
            self[key] = Seen(count, first, last)
        else:
            seen.count += count
            seen.first, seen.last = min(seen.first, first), max(seen.last, last)


class Kind(NamedTuple):
    """A record is counted under this key. `name` is the `client` without its version."""

    name: str
    client: str
    model: str
    upstream: str
    event: str
    rule: str
    cause: str


class RefusedKind(Kind):
    """The record of a forwarded request is also counted under this key, if the provider then refused it."""


class Fate(NamedTuple):
    """A request is counted under this key, which is its whole outcome, however many records it left."""

    name: str
    client: str
    model: str
    upstream: str
    event: str = ""  # This is the check's verdict.
    rule: str = ""  # This is the rule of its first record.
    flagged: str = ""  # This holds words of the form "rule:level", which `rules` and `is_complete` read.
    answer: str = ""  # The provider "accepted" or "refused" the unedited request. It is "" if that is unknown.
    refusal: str = ""  # After a refusal, it is "upstream_rejected", "mendable" (`rescue` would help) or "rescued".
    reply_rule: str = ""
    measured: int = 1  # It is 0 for a saved log or an older store, which count no clean requests.

    def rules(self, *levels: str) -> list[str]:
        """A level is a finding's severity, or "provider" for the rule of a refusal that followed the findings."""
        words = (word.rpartition(":") for word in self.flagged.split())
        return [rule for rule, _, level in words if level in levels]

    @property
    def is_complete(self) -> bool:
        """Tells whether all rejecting rules of a `would_reject` request are listed. Format 2 did not record this."""
        return _COMPLETE in self.flagged.split()


_TABLES: dict[type[Kind | Fate], str] = {
    Kind: "turngate_record_counts",
    RefusedKind: "turngate_refusal_counts",
    Fate: "turngate_request_counts",
}
Key = Kind | Fate
Rows = Sequence[tuple[Fate, Seen]]


def total(rows: Iterable[tuple[Fate, Seen]]) -> int:
    return sum(seen.count for _, seen in rows)


def clean_fate(client: str | None, model: str | None, upstream: str) -> Fate:
    client = storable(client)
    return Fate(name_and_version(client)[0], client, storable(model), storable(upstream))


def fate_of(records: Sequence[Json], status: int | None, *, measured: bool) -> Fate:
    """`records` are one request's, in order, and `status` is the upstream's first answer to it."""
    first, by_event = records[0], {record["event"]: record for record in records}
    fate = clean_fate(first.get("client"), first.get("model"), first.get("upstream") or "")
    refusal = "rescued" if "rescued" in by_event else ""
    if refused := by_event.get("upstream_rejected"):
        refusal = "mendable" if refused.get("rescue_would_mend") else "upstream_rejected"
    event = flagged = answer = ""
    if first["event"] not in AFTER_THE_ANSWER:
        event, flagged = first["event"], _flagged(first, refused or by_event.get("rescued"), is_new=measured)
    if event in ("would_reject", "warned"):
        if kind := provider_error_kind(records):  # An empty account, say, is no evidence about a rule.
            answer = "refused" if kind == "content" else ""
        elif refusal or status in CONTENT_STATUSES:
            answer = "refused"
        elif status and status < 300:
            answer = "accepted"
    reply_rule = storable(by_event["bad_reply"].get("rule")) if "bad_reply" in by_event else ""
    return Fate(*fate[:4], event, storable(first.get("rule")), flagged, answer, refusal, reply_rule, int(measured))


def provider_error_kind(records: Sequence[Json]) -> str | None:
    """Returns the kind of the provider's first error. An older record does not have it."""
    return next((record["upstream_kind"] for record in records if record.get("upstream_kind")), None)


def _flagged(record: Json, refusal: Json | None, *, is_new: bool) -> str:
    """`is_new` says that this release made the record, so that its findings name every rule despite their cap."""
    findings = record.get("findings") or ()
    severities: dict[str, str] = {}
    for finding in sorted(findings, key=lambda one: one["severity"] != "reject"):
        severities.setdefault(finding["rule"], finding["severity"])
    words = [f"{rule}:{level}" for rule, level in severities.items()][:_MAX_FLAGGED]
    fits = list(severities.values()).count("reject") <= _MAX_FLAGGED
    if record["event"] == "would_reject" and fits and (is_new or len(findings) < MAX_FINDINGS):
        words.append(_COMPLETE)
    if refusal is not None:
        words.append(f"{refusal.get('rule') or ''}:provider")
    return storable(" ".join(words))


def upsert(table: str, keys: Sequence[str], others: Sequence[str] = (), sums: Sequence[str] = ()) -> str:
    """Returns SQL that inserts a row, or adds to its sums and widens its times.

    It takes keys, others, sums and a `Seen`.
    """
    added = (*sums, "number")
    columns = (*keys, *others, *added, "first_at", "last_at")
    return f"""INSERT INTO {table} AS old ({", ".join(columns)}) VALUES ({placeholders(len(columns))})
        ON CONFLICT ({", ".join(keys)}) DO UPDATE SET {", ".join(f"{c} = old.{c} + excluded.{c}" for c in added)},
        first_at = CASE WHEN excluded.first_at < old.first_at THEN excluded.first_at ELSE old.first_at END,
        last_at = CASE WHEN excluded.last_at > old.last_at THEN excluded.last_at ELSE old.last_at END"""


def add(database: Database, kind: type[Key], counted: Iterable[tuple[Key, Seen]]) -> None:
    """Each of `counted` lies within one minute. The caller holds the transaction."""
    periods: dict[tuple[int, int], Tally[Key]] = {}
    recent = now() - _MINUTES_KEPT
    for key, seen in counted:
        for span in (HOUR, MINUTE) if seen.first >= recent else (HOUR,):
            period = span, seen.first // span * span
            if period not in periods:
                periods[period] = Tally()
            periods[period].add(key, seen.count, seen.first, seen.last)
    for period, tally in periods.items():
        table, where = _TABLES[kind], "WHERE span = ? AND at = ?"
        _write(database, kind, period, tally)
        if database.number(f"SELECT count(*) FROM {table} {where}", *period) > MAX_ROWS:
            columns = ", ".join(kind._fields)
            rows = database.run(f"DELETE FROM {table} {where} RETURNING {columns}, number, first_at, last_at", *period)
            _write(database, kind, period, _merged(kind, rows))


def _write(database: Database, kind: type[Key], period: tuple[int, int], tally: Tally[Key]) -> None:
    rows = ((*period, *key, seen.count, seen.first, seen.last) for key, seen in tally.items())
    database.run_many(upsert(_TABLES[kind], ("span", "at", *kind._fields)), rows)


def _merged(kind: type[Key], rows: list[Row]) -> Tally[Key]:
    """The rarest rows lose their version, model and cause, and the rarest clients their names. Older rows win ties."""
    rows = sorted(rows, key=lambda row: (-row[-3], row[-2]))
    totals: Counter[str] = Counter()
    for row in rows:
        totals[row[0]] += row[-3]
    named = {name for name, _ in totals.most_common(MAX_CLIENTS)}
    merged: Tally[Key] = Tally()
    for rank, row in enumerate(rows):
        key = kind(*row[:-3])
        if rank >= MAX_ROWS // 2 or key.name not in named:
            name = key.name if key.name in named else OTHERS
            key = key._replace(name=name, client=name, model=OTHERS)
            if isinstance(key, Kind):
                key = key._replace(cause="")
        merged.add(key, *row[-3:])
    return merged


def prune(database: Database, before: int) -> None:
    for table in _TABLES.values():
        for span, oldest in ((HOUR, before), (MINUTE, max(before, now() - _MINUTES_KEPT))):
            database.run(f"DELETE FROM {table} WHERE span = ? AND at <= ?", span, oldest - span)


def _span_for(where: Filter) -> int:
    return MINUTE if where.since is not None and where.since >= now() - _BY_THE_MINUTE else HOUR


def _in_range(where: Filter, *columns: str) -> Clause:
    span = _span_for(where)
    start = None if where.since is None else where.since - span
    return where.on_totals(*columns).also("span = ?", span).also("at > ?", start).also("number <> 0")


def on_record_counts(where: Filter, cause: str | None = None) -> Clause:
    return _in_range(where, "event", "rule", "model", "upstream").also("cause = ?", cause)


def fates(database: Database, where: Filter) -> list[tuple[Fate, Seen]]:
    """Returns the requests of the filter's clients, models, upstreams and time. Its event and rule are ignored."""
    sql, values = _in_range(where, "model", "upstream")
    columns = ", ".join(Fate._fields)
    rows = database.run(
        f"""SELECT {columns}, sum(number), min(first_at), max(last_at)
        FROM turngate_request_counts WHERE {sql} GROUP BY {columns}""",
        *values,
    )
    return [(Fate(*row[:-3]), Seen(*map(int, row[-3:]))) for row in rows]


def records_by(database: Database, where: Filter, column: str) -> Counter[str]:
    """Returns the number of records for each value of `column`, including those that retention has deleted."""
    sql, values = on_record_counts(where)
    query = f"SELECT {column}, sum(number) FROM turngate_record_counts WHERE {sql} GROUP BY {column} ORDER BY {column}"
    return Counter({name: int(number) for name, number in database.run(query, *values)})


def top(database: Database, where: Filter, dimension: str, page: Page) -> Json:
    counter = records_by(database, where, "name" if dimension == "client" else dimension)
    items = [{"name": name, "count": n} for name, n in counter.most_common(page.offset + page.limit)[page.offset :]]
    return {**page.of(items, len(counter)), "records": counter.total()}


def timeline(database: Database, where: Filter, cause: str | None) -> Json:
    """Returns counts from the filter's start until now, in round steps, so that bars do not move between refreshes."""
    assert where.since is not None
    end, span = now(), _span_for(where)
    step = next(step for step in _STEPS if step >= span and (end - where.since) // step <= _MAX_SPANS)
    spans = {at: Counter[str]() for at in range(where.since // step * step, end + 1, step)}
    sql, values = on_record_counts(where, cause)
    rows = database.run(
        f"SELECT at, event, sum(number) FROM turngate_record_counts WHERE {sql} GROUP BY at, event", *values
    )
    columns = {"rejected": "refused", "upstream_rejected": "refusals"}
    found = [(at, columns.get(event, "passed"), number) for at, event, number in rows]
    query = f"SELECT at, event, sum(number) FROM turngate_refusal_counts WHERE {sql} GROUP BY at, event"
    for at, event, number in database.run(query, *values):
        found += [(at, "refused" if event == "would_reject" else "before_refusals", number), (at, "passed", -number)]
    sql, values = _in_range(where, "model", "upstream")
    query = f"SELECT at, 'requests', sum(number) FROM turngate_request_counts WHERE {sql} GROUP BY at"
    for at, name, number in found + database.run(query, *values):
        if (own := spans.get(at // step * step)) is not None:
            own[name] += int(number)
    for own in spans.values():  # A warning and the refusal after it are one request, and a filter may match either.
        own["refused"] += max(own["refusals"], own["before_refusals"])
    names = ("refused", "passed", "requests")
    return {
        "step_seconds": step // 1000,
        "spans": [{"start": timestamp(at), **{name: max(0, own[name]) for name in names}} for at, own in spans.items()],
    }
