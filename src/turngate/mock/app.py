"""The strict provider as an ASGI application: it refuses what the checker refuses, and answers the rest."""

import secrets
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from turngate import apis
from turngate.engine.check import Checked, Checker
from turngate.engine.drawing import draw_checked
from turngate.mock.answers import answers
from turngate.mock.script import Reply
from turngate.model import envelope
from turngate.model.answers import Author
from turngate.model.compression import Corrupt, Inflater, UnknownEncoding
from turngate.model.decoding import encode
from turngate.model.findings import Api, Json, Report
from turngate.model.route import Facts
from turngate.model.text import quote
from turngate.model.view import View
from turngate.providers import PROVIDERS
from turngate.runtime.asgi import Receive, Scope, Send, respond
from turngate.runtime.listener import Connection

_MAX_BODY_BYTES = 256 * 1024 * 1024
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 429: "rate_limit_error"}
_NO_RETRY = (b"x-should-retry", b"false")


@dataclass(frozen=True)
class Received:
    """One request that the provider got. `api` is None on other routes, and `body` where it is no JSON object."""

    api: Api | None
    path: str
    headers: dict[str, str] = field(repr=False)
    body: dict[str, Any] | None
    report: Report
    _drawing: str = field(default="", repr=False)


class ProviderApp:
    def __init__(self, checker: Checker, on_request: Callable[[Received], object] | None = None) -> None:
        self.checker, self._on_request = checker, on_request
        self.replies: deque[Reply] = deque()
        self.standing: list[Reply] = []  # The refusals that last until their value is gone.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        data, more = bytearray(), True
        while more:
            message = await receive()
            if message["type"] != "http.request":
                return
            if len(data) <= _MAX_BODY_BYTES:
                data += message["body"]
            more = message["more_body"]
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        route = apis.route(scope["raw_path"].decode("latin-1")) if scope["method"] == "POST" else None
        if route is None:
            if self._on_request is not None:
                self._on_request(Received(None, scope["path"], headers, None, Report()))
            status, body = _other_route(scope["method"], scope["path"])
            await respond(send, status, encode(body), [])
            return

        api = route.api
        checked = self._check(bytes(data), api.name, headers, route.facts(lambda name: headers.get(name, "")))
        view, report = checked.view, checked.report
        if self._on_request is not None:
            drawing = draw_checked(checked) if report.findings else ""
            self._on_request(Received(api.name, scope["path"], headers, view.body if view else None, report, drawing))
        if report.ok and view is not None:
            await self._answer(scope, send, view)
        else:
            report = report if report.findings else Checker().unreadable("the body is unreadable.", api.name).report
            await respond(send, 400, encode(envelope.rejection_body(api, _request_id(), report)), [_NO_RETRY])

    def _check(self, data: bytes, api: Api, headers: dict[str, str], facts: Facts) -> Checked:
        try:
            inflated = Inflater(headers.get("content-encoding", "").encode("latin-1")).whole(data, _MAX_BODY_BYTES)
        except (Corrupt, UnknownEncoding):
            inflated = None
        if inflated is None:
            return self.checker.unreadable("the body cannot be decompressed.", api)
        return self.checker.check(inflated, api, facts)

    def _next_reply(self, view: View) -> Reply | None:
        while self.replies and self.replies[0].until_gone:
            self.standing.append(self.replies.popleft())
        sent = encode(view.body) if self.standing else b""
        refusal = next((one for one in self.standing if encode(one.until_gone)[1:-1] in sent), None)
        return refusal or (self.replies.popleft() if self.replies else None)

    async def _answer(self, scope: Scope, send: Send, view: View) -> None:
        reply = self._next_reply(view)
        if reply is not None and (reply.status or reply.error):
            status = reply.status or (400 if reply.until_gone else 500)
            kind = _ERROR_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
            error = {
                "message": reply.error or "A scripted error.",
                "type": kind,
                "code": "scripted_error",
                "param": None,
            }
            body = reply.error if isinstance(reply.error, dict) else view.api.replies.error_body(error, _request_id())
            await respond(send, status, encode(body), [(b"retry-after-ms", b"1")])  # Retries need not slow a suite.
            return
        writer, cut = view.api.writer, reply is not None and reply.cut
        author = Author(int(time.time()), _new_id, PROVIDERS[self.checker.profile].replies)
        made = writer.whole(view, answers(view, reply, author), author)
        if view.body.get("stream") is True:
            events = writer.stream(view, made)
            await send(
                {"type": "http.response.start", "status": 200, "headers": [(b"content-type", writer.stream_type)]}
            )
            for event in events[: (len(events) - 1) // 2] if cut else events:
                await send({"type": "http.response.body", "body": event, "more_body": True})
            await send({"type": "http.response.body", "body": b""})  # A clean end, which SDKs accept in silence.
        elif cut:
            Connection.of(scope).abort()
        else:
            await respond(send, 200, encode(made), [])


def _new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def _request_id() -> str:
    return f"mock_{secrets.token_hex(8)}"


def _model(name: str) -> Json:
    """It fits OpenAI's type and Anthropic's at once."""
    openai = {"object": "model", "created": 0, "owned_by": "turngate"}
    anthropic = {"type": "model", "created_at": "1970-01-01T00:00:00Z", "display_name": name, "lifecycle": "active"}
    return {"id": name, **openai, **anthropic}


def _other_route(method: str, path: str) -> tuple[int, Json]:
    if path.rstrip("/").endswith("/models"):
        page = {"has_more": False, "first_id": "mock", "last_id": "mock"}
        return 200, {"object": "list", "data": [_model("mock")], **page}
    if method == "GET" and (name := path.partition("/models/")[2]):
        return 200, _model(name)  # It answers as any model, so it has them all.
    text = f"the mock provider has no {method} {quote(path)}. POST to chat/completions, responses or messages."
    return 404, envelope.error_body(apis.DEFAULT_API, _request_id(), "unknown_route", text, "not_found_error")
