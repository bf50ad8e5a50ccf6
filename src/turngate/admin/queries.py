"""The query parameters that the routes on the store share, and how those routes answer."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

from fastapi import Depends, Query, Request, Response

from turngate.admin.replies import in_store, json_reply
from turngate.store.database import Database
from turngate.store.filters import Filter, Page
from turngate.store.pool import Pool
from turngate.telemetry.record import now

Minutes = Annotated[int, Query(ge=1, le=60 * 24 * 36500)]


def _filter(
    minutes: Minutes = 60 * 24,
    event: str | None = None,
    rule: str | None = None,
    model: str | None = None,
    client: str | None = None,
    upstream: str | None = None,
) -> Filter:
    return Filter(event, rule, model, client, upstream, since=now() - minutes * 60_000)


def _page(limit: Annotated[int, Query(ge=1, le=500)] = 50, offset: Annotated[int, Query(ge=0, le=10**9)] = 0) -> Page:
    return Page(limit, offset)


Where = Annotated[Filter, Depends(_filter)]
Paging = Annotated[Page, Depends(_page)]


def for_all_time(where: Filter, request: Request) -> Filter:
    """One cause or one problem is shown whole, unless a range is asked for."""
    return where if "minutes" in request.query_params else replace(where, since=None)


def answer(pool: Pool | None, read: Callable[[Database], object]) -> Response:
    """All that `read` asks sees one moment, so that a list and its total agree."""

    def work(database: Database) -> object:
        with database.snapshot():
            return read(database)

    return json_reply(in_store(pool, work))
