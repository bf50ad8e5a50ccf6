"""Puts the admin listener's application together."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.staticfiles import StaticFiles

from turngate import __version__
from turngate.admin import playground, record_routes, session_routes
from turngate.admin.access import AdminAccess
from turngate.admin.replies import RawBody, json_reply
from turngate.engine.check import Checker
from turngate.model.findings import RequestRejected
from turngate.providers import PROVIDERS
from turngate.runtime.asgi import App
from turngate.settings import ApiName, Settings
from turngate.settings.upstreams import Upstream
from turngate.store.database import StoreError
from turngate.store.pool import Pool
from turngate.store.sessions import AmbiguousSession, NoSuchSession
from turngate.telemetry.metrics import Metrics

_STATUSES = {NoSuchSession: 404, AmbiguousSession: 409, RequestRejected: 400, StoreError: 503}


class Configured(NamedTuple):
    """What a reload can change."""

    settings: Settings
    upstreams: Mapping[str, Upstream]
    base_urls: Mapping[str, str]


def create(
    settings: Settings,
    upstreams: Mapping[str, Upstream],
    base_urls: Mapping[str, str],
    metrics: Metrics,
    pool: Pool | None,
    is_ready: Callable[[], bool],
) -> App:
    return application(lambda: Configured(settings, upstreams, base_urls), metrics, pool, is_ready)


def application(
    current: Callable[[], Configured], metrics: Metrics, pool: Pool | None, is_ready: Callable[[], bool]
) -> App:
    app = FastAPI(openapi_url=None)  # Its documentation pages would load scripts from a CDN.
    for kind, status in _STATUSES.items():
        app.add_exception_handler(kind, _answering(status))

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
        settings, upstreams, base_urls = current()
        described = [
            {"name": name, "base_url": base_urls[name], "mode": upstream.mode, "profile": upstream.checker.profile}
            for name, upstream in upstreams.items()
        ]
        features = {"store": pool is not None, "sessions": settings.sessions, "capture": settings.capture}
        return json_reply({"version": __version__, "upstreams": described, "profiles": list(PROVIDERS), **features})

    @app.post("/api/check")
    def check(body: RawBody, api: ApiName | None = None, profile: str = "generic") -> Response:
        settings = current().settings
        try:
            checker = Checker(profile, rules=settings.rules)
        except ValueError as error:
            raise HTTPException(400, str(error)) from None
        return json_reply(playground.examine(body, api, checker, settings.repair_unanswered))

    app.include_router(record_routes.router(pool))
    app.include_router(session_routes.router(pool))
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    bound_host = current().settings.admin_host
    return lambda scope, receive, send: AdminAccess(app, current().settings, bound_host)(scope, receive, send)


def _answering(status: int) -> Callable[[Request, Exception], Response]:
    return lambda request, error: json_reply({"detail": str(error)}, status)
