"""Defines the filters and the paging of queries on the store."""

from dataclasses import dataclass
from typing import NamedTuple

from turngate.model.findings import Json
from turngate.store.clients import name_and_version
from turngate.store.database import storable
from turngate.telemetry.record import Record, milliseconds

DIMENSIONS = ("event", "rule", "model", "client", "upstream")


class Clause(NamedTuple):
    """Holds the condition of a WHERE, with the values of its parameters."""

    sql: str = "TRUE"
    values: tuple[object, ...] = ()

    def also(self, test: str, *values: object) -> "Clause":
        """Add `test` with AND, unless its first value is None, which means that the filter is not set."""
        if values and values[0] is None:
            return self
        stored = (storable(value) if isinstance(value, str) else value for value in values)
        return Clause(f"{self.sql} AND {test}", (*self.values, *stored))


@dataclass(frozen=True)
class Filter:
    event: str | None = None
    rule: str | None = None
    model: str | None = None
    client: str | None = None  # It may be given with or without its version.
    upstream: str | None = None
    since: int | None = None  # It is in milliseconds since the epoch.
    until: int | None = None
    trace: str | None = None
    fingerprint: str | None = None

    def on_records(self) -> Clause:
        named = "client IN (SELECT client FROM turngate_causes WHERE client = ? OR name = ?)"
        traced = "request_id IN (SELECT request_id FROM turngate_tags WHERE tag = ?)"
        return (
            self._equal("event", "rule", "model", "upstream", "fingerprint")
            .also(named, self.client, self.client)
            .also("at >= ?", self.since)
            .also("at < ?", self.until)
            .also(traced, None if self.trace is None else trace_tag(self.trace))
        )

    def on_totals(self, *columns: str) -> Clause:
        """Selects the rows of a table of totals that match on `columns` and the client, and overlap the time range."""
        return (
            self._equal(*columns)
            .also("(client = ? OR name = ?)", self.client, self.client)
            .also("last_at >= ?", self.since)
            .also("first_at < ?", self.until)
        )

    def _equal(self, *columns: str) -> Clause:
        clause = Clause()
        for column in columns:
            clause = clause.also(f"{column} = ?", getattr(self, column))
        return clause

    def matches(self, record: Record) -> bool:
        at, client = milliseconds(record.timestamp), record.client or ""
        exact = ("event", "rule", "model", "upstream", "fingerprint")
        return (
            all(getattr(self, name) in (None, getattr(record, name) or "") for name in exact)
            and self.client in (None, client, name_and_version(client)[0])
            and self.trace in (None, record.trace_id)
            and (self.since is None or at >= self.since)
            and (self.until is None or at < self.until)
        )


def trace_tag(trace_id: str) -> str:
    return f"trace {trace_id}"


class Page(NamedTuple):
    limit: int = 50
    offset: int = 0

    def of(self, items: list[Json], total: int) -> Json:
        return {"total": total, "offset": self.offset, "limit": self.limit, "items": items}
