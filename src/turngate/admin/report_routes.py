"""The API for totals: the report, causes with their conversations, and counts."""

from collections.abc import Callable
from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response

from turngate.admin.configured import Configured
from turngate.admin.queries import Paging, Where, answer, for_all_time
from turngate.model.findings import Json
from turngate.store import conversations, counts, problems
from turngate.store.database import Database
from turngate.store.pool import Pool
from turngate.store.report import report


def router(pool: Pool | None, current: Callable[[], Configured]) -> APIRouter:
    routes = APIRouter(prefix="/api")

    @routes.get("/report")
    def whole_report(where: Where) -> Response:
        return answer(pool, lambda database: report(database, where))

    @routes.get("/causes")
    def causes(
        where: Where, page: Paging, sort: Literal["conversations", "count", "last", "first"] = "conversations"
    ) -> Response:
        return answer(pool, lambda database: problems.causes(database, where, page, sort))

    @routes.get("/causes/{key}")
    def one_cause(request: Request, key: str, where: Where) -> Response:
        def read(database: Database) -> Json:
            found = problems.cause_within(database, key, for_all_time(where, request))
            if found is None:
                raise HTTPException(404, "there is no such cause. Old causes are deleted over time.")
            return {**found, "explanation": current().explanation(found["rule"])}

        return answer(pool, read)

    @routes.get("/conversations")
    def broken_conversations(request: Request, where: Where, page: Paging, cause: str | None = None) -> Response:
        def read(database: Database) -> Json:
            if cause is not None:
                return conversations.of_cause(database, for_all_time(where, request), page, cause)
            return page.of(problems.problems(database, where, page), problems.total(database, where))

        return answer(pool, read)

    @routes.get("/timeline")
    def timeline(where: Where, cause: str | None = None) -> Response:
        return answer(pool, lambda database: counts.timeline(database, where, cause))

    @routes.get("/top/{dimension}")
    def top(dimension: Literal["event", "rule", "model", "client", "upstream"], where: Where, page: Paging) -> Response:
        return answer(pool, lambda database: counts.top(database, where, dimension, page))

    return routes
