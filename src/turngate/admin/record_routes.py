"""The API behind the page's overview and detail views."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Response

from turngate.admin.replies import in_store, json_reply
from turngate.model.findings import Json
from turngate.rules import RULES
from turngate.store import record_table
from turngate.store.database import Database
from turngate.store.pool import Pool
from turngate.telemetry.record import now

_BARS = 60
Minutes = Annotated[int, Query(ge=1, le=60 * 24 * 36500)]


def _filter(
    minutes: Minutes = 60 * 24,
    event: str | None = None,
    rule: str | None = None,
    model: str | None = None,
    client: str | None = None,
    upstream: str | None = None,
) -> record_table.Filter:
    return record_table.Filter(event, rule, model, client, upstream, since=now() - minutes * 60_000)


Where = Annotated[record_table.Filter, Depends(_filter)]


def router(pool: Pool | None) -> APIRouter:
    routes = APIRouter(prefix="/api")

    @routes.get("/problems")
    def problems(where: Where, limit: Annotated[int, Query(ge=1, le=500)] = 50) -> Response:
        return json_reply(in_store(pool, lambda database: record_table.problems(database, where, limit)))

    @routes.get("/summary")
    def summary(where: Where, minutes: Minutes = 60 * 24) -> Response:
        step = minutes * 60_000 // _BARS
        start = (now() // step - _BARS) * step  # On a fixed grid, so that bars keep still between refreshes.

        def work(database: Database) -> Json:
            return {
                **record_table.summary(database, where),
                "timeline": record_table.timeline(database, where, start, step, _BARS + 1),
            }

        return json_reply(in_store(pool, work))

    @routes.get("/records/{request_id}")
    def record(request_id: str) -> Response:
        def work(database: Database) -> Json:
            found = record_table.by_request(database, request_id)
            if not found:
                raise HTTPException(404, "there is no record of this request. Retention may have removed it.")
            rules = {finding["rule"] for one in found for finding in one["findings"]} & RULES.keys()
            return {
                "records": found,
                "problem": record_table.problem_span(database, found[0]["fingerprint"]),
                "captured": record_table.capture(database, request_id) is not None,
                "explanations": {rule_id: RULES[rule_id].explanation for rule_id in rules},
            }

        return json_reply(in_store(pool, work))

    @routes.get("/records/{request_id}/body")
    def captured_body(request_id: str) -> Response:
        body = in_store(pool, lambda database: record_table.capture(database, request_id))
        if body is None:
            raise HTTPException(404, "this body was not kept: capture is off, or it was too large or is too old.")
        headers = {"content-disposition": 'attachment; filename="request.json"'}
        return Response(body, media_type="application/octet-stream", headers=headers)

    return routes
