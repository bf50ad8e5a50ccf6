"""Holds the caller's side of one request: what it sent, the proxy's own replies to it, and its event."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from turngate.apis import APIS, DEFAULT_API
from turngate.model.api.wire_api import WireApi
from turngate.model.findings import Json, Report
from turngate.model.json.decoding import encode
from turngate.model.reply import envelope
from turngate.model.request.route import Route
from turngate.model.text import header_text
from turngate.proxy.errors import ProxyError
from turngate.proxy.headers import credentials, for_browser, keys_in_query
from turngate.proxy.inbound.body import Share, read
from turngate.proxy.inbound.target import Target
from turngate.rules import shipped
from turngate.runtime.asgi import Headers, Receive, Scope, Send, respond
from turngate.runtime.listener import Connection
from turngate.telemetry.event import Consumers, Event
from turngate.telemetry.record import now

if TYPE_CHECKING:
    from turngate.proxy.upstream.link import Link

_METHODS_WITH_A_BODY = ("POST", "PUT", "PATCH")
_WAY_OUT = "Starting a new conversation, or going back a turn, also gets out of this."


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send, share: Share, consumers: Consumers) -> None:
        self.scope, self.receive, self.send, self.share, self.consumers = scope, receive, send, share, consumers
        self.header: dict[bytes, bytes] = dict(scope["headers"])
        self.is_upgrade: bool = scope["type"] != "http"
        started = now()
        raw_id = b"tg_%012X%014X" % (started, random.getrandbits(56))  # Ids sort by time.
        self.event = Event(raw_id.decode(), started, "websocket" if self.is_upgrade else "other")
        self.event.client_header = self.header.get(b"x-turngate-client") or self.header.get(b"user-agent")
        self.own_headers: Headers = [(b"x-turngate-request-id", raw_id)]
        self.target: Target | None = None
        self.route: Route | None = None  # It is set if the body is to be checked.
        self.link: Link | None = None  # It is set if the request has its own connection, as on a WebSocket.
        self.replying = False
        self.afterwards: Callable[[], Awaitable[None]] | None = None  # It runs even if the caller has hung up.

    def aim_at(self, target: Target) -> None:
        self.target, self.event.upstream = target, target.upstream.name
        if target.route is not None and self.scope.get("method") in _METHODS_WITH_A_BODY:
            self.route, self.event.api = target.route, target.route.api.name

    def decide(self, outcome: str) -> None:
        self.consumers.decide(self.event, outcome)

    async def read_body(self, limit: int, timeout: float) -> bytes:
        connection, declared = Connection.of(self.scope), int(self.header.get(b"content-length", 0))
        data = await read(self.receive, declared, limit, self.share, timeout if connection.awaits_body else None)
        connection.keep_reading()
        return data

    def keep_body(self, body: bytes | None) -> None:
        """Leave `body` in the event. With none, the request's share of the budget is free again."""
        self.event.body = body
        if body is None:
            self.share.release()

    @property
    def dialect(self) -> WireApi:
        """Returns the API whose error format the caller expects."""
        if self.route is not None:
            return self.route.api
        by_header = (api for api in APIS.values() if api.sdk_header and api.sdk_header.encode() in self.header)
        return next(by_header, self.target.dialect if self.target else DEFAULT_API)

    @property
    def has_body(self) -> bool:
        return b"transfer-encoding" in self.header or int(self.header.get(b"content-length", 0)) > 0

    @property
    def keys(self) -> list[bytes]:
        """Returns whatever identifies the caller to the upstream, in a header or in the query."""
        return list(dict.fromkeys(credentials(self.scope["headers"]))) or keys_in_query(self.scope["query_string"])

    @property
    def credential(self) -> bytes:
        return b"\n".join(self.keys)

    def text(self, name: bytes) -> str | None:
        value = self.header.get(name)
        return header_text(value) if value else None

    def cancel_on_hang_up(self) -> None:
        """Cancel the current task if the client leaves. A WebSocket hears of that as a message."""
        if not self.is_upgrade and (task := asyncio.current_task()) is not None:
            Connection.of(self.scope).watch(self, task.cancel)

    def ignore_hang_up(self) -> None:
        if not self.is_upgrade:
            Connection.of(self.scope).unwatch(self)

    def abort(self) -> None:
        """End the connection so that the client sees a failure."""
        if not self.is_upgrade:
            Connection.of(self.scope).abort()

    async def reject(self, report: Report, note: str | None = None) -> None:
        operators = self.target.upstream.rejection_note if self.target else None
        notes = (note, _WAY_OUT if self._is_about_history(report) else None, operators)
        body = envelope.rejection_body(self.dialect, self.event.request_id, report, " ".join(filter(None, notes)))
        status = 426 if self.is_upgrade else 400  # On 426 Codex falls back to HTTP.
        rule = report.findings[0].rule.encode()
        await self.reply(status, body, (b"x-turngate-rule", rule), (b"x-should-retry", b"false"))

    def _is_about_history(self, report: Report) -> bool:
        """Tells whether a conversation without these entries would pass. A bad tool or option would be sent again."""
        entry = f"{self.dialect.transcript_key}["
        rejections = (found for found in report.findings if found.severity == "reject")
        rules = (self.target.upstream.checker.catalogue if self.target else shipped()).rules
        return all((found.param or "").startswith(entry) and not rules[found.rule].binding for found in rejections)

    async def fail(self, error: ProxyError) -> None:
        self.decide(error.outcome)
        body = envelope.error_body(self.dialect, self.event.request_id, error.code, error.text, error.kind)
        if self.replying:
            await self.fail_midway(error.status, body)
            return
        retry = [(b"retry-after", b"1")] if error.status == 503 else []
        await self.reply(error.status, body, *retry)

    async def fail_midway(self, status: int, body: Json) -> None:
        """Fails a reply that has already begun, and so has no room for the error."""
        self.abort()

    async def reply(self, status: int, body: Json, *headers: tuple[bytes, bytes]) -> None:
        self.replying = True
        sent = [*self.own_headers, *self.dialect.error_headers(body), *headers]
        if status == 408 or b"expect" in self.header:  # Whether more of the body will come is now unknown.
            sent.append((b"connection", b"close"))
        if not self.is_upgrade:
            if status != 403:  # A 403 says that the page is not allowed.
                sent += for_browser(self.header)
            await respond(self.send, status, encode(body), sent)
        else:
            await self.deny_upgrade(status, encode(body), [(b"content-type", b"application/json"), *sent])

    async def deny_upgrade(self, status: int, body: bytes, headers: Headers) -> None:
        await self.send({"type": "websocket.http.response.start", "status": status, "headers": headers})
        await self.send({"type": "websocket.http.response.body", "body": body})
