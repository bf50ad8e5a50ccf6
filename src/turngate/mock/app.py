"""The strict provider as an ASGI application: it refuses what the checker refuses, and answers the rest."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turngate import apis
from turngate.engine.check import Checked, Checker
from turngate.engine.drawing import draw_checked
from turngate.mock import control
from turngate.mock.answers import answers
from turngate.mock.director import SHARED, Director
from turngate.mock.moves import Asked
from turngate.mock.script import Reply
from turngate.model.api.wire_api import WireApi
from turngate.model.findings import Api, Json, Report, RuleFailed
from turngate.model.json.compression import Corrupt, Inflater, UnknownEncoding
from turngate.model.json.decoding import encode
from turngate.model.reply import envelope
from turngate.model.reply.events import ServerSentEvents
from turngate.model.reply.socket import Purpose, SocketForm
from turngate.model.reply.writer import Answer, Author
from turngate.model.request.route import Facts, Route
from turngate.model.request.view import View
from turngate.model.text import inert, quote
from turngate.runtime.asgi import Receive, Scope, Send
from turngate.runtime.listener import Connection

MAX_BODY_BYTES = 256 * 1024 * 1024
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 429: "rate_limit_error"}
_NO_RETRY = (b"x-should-retry", b"false")
_DROP_DELAY = 0.01  # Seconds. Node.js discards what it has not read yet when a connection drops.


@dataclass(frozen=True)
class Received:
    """One request that the provider got. `api` is None on other routes, and `body` where it is no JSON object."""

    api: Api | None
    path: str
    headers: dict[str, str] = field(repr=False)
    body: dict[str, Any] | None
    report: Report
    _drawing: str = field(default="", repr=False)


class _Error(NamedTuple):
    status: int
    body: Json
    headers: Sequence[tuple[bytes, bytes]]


class _Success(NamedTuple):
    view: View
    reply: Json
    cut: bool = False
    dropped: bool = False  # The cut also drops the connection.

    def sent(self, frames: list[bytes]) -> list[bytes]:
        """A drop comes a little later, so that it follows a call on Gemini, where calls come in one piece."""
        return frames[: (len(frames) - (0 if self.dropped else 1)) // 2] if self.cut else frames


class ProviderApp:
    def __init__(self, checker: Checker, on_request: Callable[[Received], object] | None = None) -> None:
        self.checker, self._on_request = checker, on_request
        self.director = SHARED.get() or Director()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = _joined(scope["headers"])
        route = apis.route(scope["raw_path"].decode("latin-1"))
        if scope["type"] == "websocket":
            await self._serve_socket(scope, receive, send, route, headers)
            return
        data, more = bytearray(), True
        while more:
            message = await receive()
            if message["type"] != "http.request":
                return
            if len(data) <= MAX_BODY_BYTES:
                data += message["body"]
            more = message["more_body"]
        if scope["method"] == "POST" and (command := control.command_at(scope["path"])):
            await _respond(send, *control.obey(command, bytes(data), self.director))
            return
        if route is None or scope["method"] != "POST":
            self._note(Received(None, scope["path"], headers, None, Report()))
            await _respond(send, *_other_route(scope["method"], scope["path"]))
            return
        result = self._result(route, scope["path"], headers, bytes(data))
        if isinstance(result, _Error):
            await _respond(send, result.status, result.body, [*route.api.error_headers(result.body), *result.headers])
            return
        target = b"?".join(filter(None, (scope["raw_path"], scope["query_string"]))).decode("latin-1")
        if stream := route.api.writer.streamed(result.view, result.reply, target):
            await send(
                {"type": "http.response.start", "status": 200, "headers": [(b"content-type", stream.content_type)]}
            )
            for frame in result.sent(stream.frames):
                await send({"type": "http.response.body", "body": frame, "more_body": True})
            if result.dropped:
                await asyncio.sleep(_DROP_DELAY)
                Connection.of(scope).abort()
            else:
                await send({"type": "http.response.body", "body": b""})  # SDKs accept a clean end in silence.
        elif result.cut:
            Connection.of(scope).abort()
        else:
            await _respond(send, 200, result.reply)

    async def _serve_socket(
        self, scope: Scope, receive: Receive, send: Send, route: Route | None, headers: dict[str, str]
    ) -> None:
        """As over HTTP, it keeps no conversation, so it trusts a request's `previous_response_id`."""
        await receive()  # websocket.connect
        form = route.api.socket if route else None
        if route is None or form is None:
            self._note(Received(None, scope["path"], headers, None, Report()))
            kind = [(b"content-type", b"application/json")]
            await send({"type": "websocket.http.response.start", "status": 404, "headers": kind})
            await send(
                {"type": "websocket.http.response.body", "body": encode(_no_route("WebSocket at", scope["path"]))}
            )
            return
        with contextlib.suppress(OSError):  # The client has left.
            await send({"type": "websocket.accept"})
            while (message := await receive())["type"] == "websocket.receive":
                data = message["text"].encode() if message.get("text") is not None else message["bytes"]
                events, cut = self._events(route, form, scope["path"], headers, data)
                for event in events:
                    await send({"type": "websocket.send", "text": encode(event).decode()})
                if cut:
                    await send({"type": "websocket.close", "code": 1000})
                    return

    def _events(
        self, route: Route, form: SocketForm, path: str, headers: dict[str, str], data: bytes
    ) -> tuple[list[Json], bool]:
        """The events that answer one message, and whether the script cuts them short."""
        purpose, lane = form.asked(data)
        if purpose is Purpose.SIGNAL:  # Every reply is over by now.
            return [], False
        if purpose is Purpose.OTHER:
            text = "the mock provider takes only requests on a WebSocket."
            body = envelope.error_body(route.api, _request_id(), "unknown_message", text, "invalid_request_error")
            return [form.error(body, 400, lane)], False
        result = self._result(route, path, headers, data, form)
        if isinstance(result, _Error):
            return [form.error(result.body, result.status, lane)], False
        frames = result.sent(route.api.writer.stream(result.view, result.reply))
        events = filter(None, map(ServerSentEvents().event, frames))
        return [form.in_lane(event.payload() or {}, lane) for event in events], result.cut

    def _note(self, received: Received) -> None:
        if self._on_request is not None:
            self._on_request(received)

    def _result(
        self, route: Route, path: str, headers: dict[str, str], data: bytes, form: SocketForm | None = None
    ) -> _Error | _Success:
        api = route.api
        facts = route.facts(lambda name: headers.get(name, ""))
        try:
            checked = self._check(data, api.name, headers, facts)
        except RuleFailed as failed:
            body = envelope.error_body(api, _request_id(), "internal_error", f"{failed}.", "server_error")
            return _Error(500, body, (_NO_RETRY,))
        view, report = checked.view, checked.report
        drawing = draw_checked(checked) if report.findings and (self._on_request or self.director.explores) else ""
        if not report.ok:
            self.director.note_broken(f"POST {inert(path, 200)}\n{drawing}")
        self._note(Received(api.name, path, headers, view.body if view else None, report, drawing))
        if not report.ok or view is None:
            report = report if report.findings else Checker().unreadable("the body is unreadable.", api.name).report
            return _Error(400, envelope.rejection_body(api, _request_id(), report), (_NO_RETRY,))
        author = Author(int(time.time()), _new_id, self.checker.provider.replies)
        if form is not None and not form.wants_output(view.body):  # It uses up no scripted reply.
            return _Success(view, form.without_output(api.writer.whole(view, [Answer("", [])], author)))
        streamed = form is not None or api.replies.is_streamed(view.body, facts)
        reply = self.director.next_reply(Asked(view, self.checker.provider, streamed))
        if reply.status or reply.error:
            return _scripted_error(api, reply)
        whole = api.writer.whole(view, answers(view, reply, author), author)
        return _Success(view, whole, reply.cut or reply.dropped, reply.dropped)

    def _check(self, data: bytes, api: Api, headers: dict[str, str], facts: Facts) -> Checked:
        try:
            inflated = Inflater(headers.get("content-encoding", "").encode("latin-1")).whole(data, MAX_BODY_BYTES)
        except (Corrupt, UnknownEncoding):
            inflated = None
        if inflated is None:
            return self.checker.unreadable("the body cannot be decompressed.", api)
        return self.checker.check(inflated, api, facts)


def _joined(pairs: Sequence[tuple[bytes, bytes]]) -> dict[str, str]:
    """A header that is sent twice counts as one, with commas between its values."""
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name.decode(), []).append(value.decode("latin-1"))
    return {name: ",".join(own) for name, own in values.items()}


def _scripted_error(api: WireApi, reply: Reply) -> _Error:
    status = reply.status or (400 if reply.until_gone else 500)
    kind = _ERROR_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    error = {"message": reply.error or "A scripted error.", "type": kind, "code": "scripted_error", "param": None}
    body = reply.error if isinstance(reply.error, dict) else api.replies.error_body(error, _request_id())
    return _Error(status, body, ((b"retry-after-ms", b"1"),))  # Retries need not slow a suite.


async def _respond(send: Send, status: int, body: Json, headers: Sequence[tuple[bytes, bytes]] = ()) -> None:
    """The reply has no Content-Length, so it goes in chunks, as nearly all replies of hosted providers do."""
    sent = [(b"content-type", b"application/json"), *headers]
    await send({"type": "http.response.start", "status": status, "headers": sent})
    await send({"type": "http.response.body", "body": encode(body)})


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
        return 200, _model(name)  # The mock answers for any model name.
    return 404, _no_route(method, path)


def _no_route(method: str, path: str) -> Json:
    known = ", ".join(api.usual_path for api in apis.APIS.values())
    text = f"the mock provider has no {method} {quote(path)}. POST to one such as {known}."
    return envelope.error_body(apis.DEFAULT_API, _request_id(), "unknown_route", text, "not_found_error")
