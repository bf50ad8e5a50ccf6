"""Builds the admin listener's application."""

from collections.abc import Callable
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles

from turngate.admin import playground_routes, record_routes, report_routes, session_routes
from turngate.admin.access import AdminAccess
from turngate.admin.bodies import json_reply
from turngate.admin.configured import Configured as Configured
from turngate.admin.messages import without_flags
from turngate.model.findings import RequestRejected, RuleFailed
from turngate.runtime.asgi import App
from turngate.store.database import StoreError
from turngate.store.pool import Pool
from turngate.store.sessions import AmbiguousSession, NoSuchSession
from turngate.telemetry.metrics import Metrics

_STATUSES = {NoSuchSession: 404, AmbiguousSession: 409, RequestRejected: 400, StoreError: 503, RuleFailed: 500}


def application(
    current: Callable[[], Configured], metrics: Metrics, pool: Pool | None, is_ready: Callable[[], bool]
) -> App:
    app = FastAPI(openapi_url=None)  # Its documentation pages would load scripts from a CDN.
    for kind, status in _STATUSES.items():
        app.add_exception_handler(kind, _error_handler(status))

    @app.get("/metrics")
    async def render_metrics() -> Response:
        return Response(metrics.render(), media_type="text/plain; version=0.0.4; charset=utf-8")

    @app.get("/healthz")
    @app.get("/readyz")
    async def probe(request: Request) -> Response:
        ready = is_ready() or request.scope["path"] == "/healthz"
        return json_reply({"status": "ok" if ready else "draining"}, 200 if ready else 503)

    @app.get("/api/status")
    async def status_of_proxy() -> Response:
        return json_reply({**current().described(), "store": pool is not None, "ready": is_ready()})

    @app.post("/v1/{rest:path}")
    async def meant_for_the_proxy() -> Response:
        return json_reply({"detail": "This is the port of turngate's web page. Use the proxy's, by default 8484."}, 404)

    app.include_router(playground_routes.router(current))
    app.include_router(record_routes.router(pool, current))
    app.include_router(report_routes.router(pool, current))
    app.include_router(session_routes.router(pool))
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    bound_host = current().settings.admin_host
    return lambda scope, receive, send: AdminAccess(app, current().settings, bound_host)(scope, receive, send)


def _error_handler(status: int) -> Callable[[Request, Exception], Response]:
    return lambda request, error: json_reply({"detail": without_flags(error)}, status)
