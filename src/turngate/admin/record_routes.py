"""The API for records: lists of them, a search, and all that is known of one request."""

from collections.abc import Callable
from dataclasses import replace
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Request, Response

from turngate.admin.bodies import RawBody
from turngate.admin.configured import Configured
from turngate.admin.queries import Minutes, Paging, Where, answer, for_all_time, in_store
from turngate.model.findings import Json
from turngate.store import links, problems, record_table
from turngate.store.database import Database
from turngate.store.pool import Pool
from turngate.store.search import search
from turngate.telemetry.account import account_of, arguments_for
from turngate.telemetry.record import now

_BARS = 60


def router(pool: Pool | None, current: Callable[[], Configured]) -> APIRouter:
    routes = APIRouter(prefix="/api")

    @routes.get("/problems")
    def newest_problems(where: Where, page: Paging) -> Response:
        return answer(pool, lambda database: problems.problems(database, where, page))

    @routes.get("/summary")
    def summary(where: Where, minutes: Minutes = 60 * 24) -> Response:
        step = minutes * 60_000 // _BARS
        start = (now() // step - _BARS) * step  # On a fixed grid, so that bars do not move between refreshes.

        def read(database: Database) -> Json:
            return {
                **record_table.summary(database, where),
                "timeline": record_table.timeline(database, where, start, step, _BARS + 1),
            }

        return answer(pool, read)

    @routes.get("/search")
    def search_by_query(q: str, page: Paging) -> Response:
        return answer(pool, lambda database: search(database, q, page, current().settings.catalogue))

    @routes.post("/search")
    def search_by_body(body: RawBody, page: Paging) -> Response:
        return answer(
            pool, lambda database: search(database, body.decode(errors="replace"), page, current().settings.catalogue)
        )

    @routes.get("/records")
    def records(request: Request, where: Where, page: Paging, fingerprint: str | None = None) -> Response:
        if fingerprint is not None:
            where = replace(for_all_time(where, request), fingerprint=fingerprint)
        return answer(pool, lambda database: record_table.newest(database, where, page))

    @routes.get("/records/{request_id}")
    def record(request_id: str) -> Response:
        return answer(pool, lambda database: _about_request(database, request_id, current()))

    @routes.get("/records/{request_id}/body")
    def captured_body(request_id: str) -> Response:
        body = in_store(pool, lambda database: record_table.capture(database, request_id))
        if body is None:
            state = in_store(pool, lambda database: record_table.capture_state(database, request_id))
            raise HTTPException(404, state["detail"])
        headers = {"content-disposition": f'attachment; filename="{quote(request_id, safe="")}.json"'}
        return Response(body, media_type="application/octet-stream", headers=headers)

    return routes


def _about_request(database: Database, request_id: str, configured: Configured) -> Json:
    found = record_table.by_request(database, request_id)
    if not found:
        raise HTTPException(404, f"there is no record of this request. {record_table.WHY_NO_RECORD}")
    rules = {finding["rule"] for one in found for finding in one["findings"]}
    capture, settings = record_table.capture_state(database, request_id), configured.settings
    return {
        "records": found,
        "problem": problems.span(database, found[0]["fingerprint"] or request_id),
        "cause": problems.cause_behind(database, found[0]),
        "caused_by": next(filter(None, (links.caused_by(database, one) for one in found)), None),
        "led_to": [link for one in found for link in links.led_to(database, one)],
        "accounts": {
            one["event"]: account.as_json()
            for one in found
            if (account := account_of(one, capture["state"], arguments_for(settings.store), settings.catalogue))
        },
        "captured": capture["state"] == "kept",
        "capture": capture,
        "explanations": {rule_id: text for rule_id in rules if (text := configured.explanation(rule_id))},
    }
