"""What the routes that query the store share: their filters and paging, and running the query."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Query, Request, Response

from turngate.admin.bodies import json_reply
from turngate.store.database import Database
from turngate.store.filters import Filter, Page
from turngate.store.pool import Pool
from turngate.telemetry.record import now

T = TypeVar("T")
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


def in_store(pool: Pool | None, work: Callable[[Database], T]) -> T:
    if pool is None:
        raise HTTPException(503, "this proxy runs without a store, so its records are only on stdout.")
    return pool.use(work)


def answer(pool: Pool | None, read: Callable[[Database], object]) -> Response:
    """Run `read` in one snapshot, so that a list and its total agree, and return its result as JSON."""

    def work(database: Database) -> object:
        with database.snapshot():
            return read(database)

    return json_reply(in_store(pool, work))
