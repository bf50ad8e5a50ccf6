"""The API for stored sessions."""

import io
from dataclasses import asdict
from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response

from turngate import apis
from turngate.admin import conversation
from turngate.admin.bodies import RawBody, json_reply
from turngate.admin.messages import without_flags
from turngate.admin.queries import Paging, answer, in_store
from turngate.formats import files
from turngate.formats.entries import NotRead, only_conversation
from turngate.model.findings import History, Json
from turngate.settings import ApiName
from turngate.store import sessions
from turngate.store.database import Database
from turngate.store.pool import Pool


def router(pool: Pool | None) -> APIRouter:
    routes = APIRouter(prefix="/api")

    @routes.get("/sessions")
    def index(request: Request, page: Paging, owner: str | None = None, upstream: str | None = None) -> Response:
        """With `limit` or `offset`, a page with a total. Without either, a bare list of the newest."""

        def work(database: Database) -> object:
            if request.query_params.keys().isdisjoint(page._fields):
                return [session.as_json() for session in sessions.find(database, None, owner, upstream)]
            found = sessions.find(database, None, owner, upstream, page.limit, page.offset)
            return page.of([session.as_json() for session in found], sessions.total(database, owner, upstream))

        return answer(pool, work)

    # A URL's path cannot hold the ids "." and "..", so each of these routes also takes the id in its query.
    @routes.get("/session")
    @routes.get("/sessions/{id:path}")
    def show(
        id: str, owner: str | None = None, upstream: str | None = None, view: Literal["replay", "export"] = "replay"
    ) -> Response:
        def work(database: Database) -> Json:
            session = sessions.one(database, id, owner, upstream)
            body, _ = sessions.export(database, session)
            if view == "export":
                return body
            stored = apis.read(body, session.api)
            return {**session.as_json(), "rows": conversation.rows(stored), "caveat": conversation.caveat(stored)}

        return json_reply(in_store(pool, work))

    @routes.put("/session")
    @routes.put("/sessions/{id:path}")
    def put(
        id: str,
        body: RawBody,
        owner: str | None = None,
        upstream: str | None = None,
        api: ApiName | None = None,
        history: History | None = None,
    ) -> Response:
        try:
            saved, document = only_conversation(
                files.read(io.BytesIO(body), files.Options(api, exact=True)), "the body"
            )
        except NotRead as error:
            raise HTTPException(400, f"the body {without_flags(error).removeprefix('the body ')}") from None

        def work(database: Database) -> Json:
            key = sessions.key_for_import(database, id, owner, upstream)
            edits = sessions.put(database, key, document.value, saved.api, history)
            return {
                **sessions.one(database, key.id, key.owner, key.upstream).as_json(),
                "edits": list(map(asdict, edits)),
            }

        return json_reply(in_store(pool, work))

    @routes.delete("/session")
    @routes.delete("/sessions/{id:path}")
    def delete(id: str, owner: str | None = None, upstream: str | None = None) -> Response:
        in_store(pool, lambda database: sessions.delete(database, sessions.one(database, id, owner, upstream)))
        return Response(status_code=204)

    return routes
