"""Opens a WebSocket to the upstream for a client's, and moves messages between the two."""

import asyncio
import contextlib
import copy
from collections.abc import AsyncIterator, Coroutine

from websockets import http11
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import Frame
from websockets.protocol import Event

from turngate.model.text import header_text
from turngate.proxy import errors, headers
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.inbound.target import Target
from turngate.proxy.upstream.link import Link
from turngate.runtime.asgi import Headers
from turngate.settings import Settings
from turngate.telemetry.metrics import Metrics

Message = str | bytes
_NO_CODE, _ABNORMAL = 1005, 1006  # Libraries report these close codes, but they must never be sent.
_GOING_AWAY, _SERVER_ERROR = 1001, 1011
_NO_SOCKET = (404, 405)  # A server that takes only a POST on the route answers an upgrade with one of these.

# websockets has no parameter for these.
http11.MAX_NUM_HEADERS, http11.MAX_LINE_LENGTH = headers.MAX_REPLY_HEADERS, headers.MAX_REPLY_HEADER_BYTES


class _Connection(ClientConnection):
    def process_event(self, event: Event) -> None:
        """The parser keeps its last frame until the next one comes, so the frame must not keep its data."""
        super().process_event(copy.copy(event) if isinstance(event, Frame) else event)
        if isinstance(event, Frame):
            event.data = b""


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception | str:
        return exc  # The redirect goes to the client, and the key stays here.


def _end_to_end(pairs: Headers) -> Headers:
    return [(name, value) for name, value in pairs if not name.startswith(b"sec-websocket-")]


def _returned(pairs: list[tuple[str, str]], *dropped: bytes) -> Headers:
    raw = [(name.encode(), value.encode("ascii", "replace")) for name, value in pairs]
    return headers.without(_end_to_end(headers.for_client(raw)), *dropped)


@contextlib.asynccontextmanager
async def opened(
    exchange: Exchange, target: Target, link: Link, settings: Settings, metrics: Metrics
) -> AsyncIterator["Relay | None"]:
    """Gives None if the upstream declined. The client has then been sent the upstream's own reply."""
    scope, secure = exchange.scope, link.origin.scheme == "https"
    path = link.request_target(target, scope["query_string"])
    sent = await link.signed("GET", path, _end_to_end(link.request_headers(target, scope["headers"])), b"")
    await exchange.receive()  # websocket.connect
    try:
        upstream = await _Connect(
            f"{'wss' if secure else 'ws'}://{link.origin.netloc.decode()}{path.decode('latin-1')}",
            additional_headers=[(name.decode(), header_text(value)) for name, value in sent],
            user_agent_header=None,
            subprotocols=scope["subprotocols"] or None,
            ssl=link.tls if secure else None,
            proxy=link.proxy,
            compression=None,
            open_timeout=settings.connect_timeout + settings.client_timeout,
            ping_timeout=settings.upstream_timeout,
            close_timeout=1,
            max_size=settings.max_body_bytes,
            max_queue=4,
            create_connection=_Connection,
        )
    except InvalidStatus as error:
        status = error.response.status_code
        if target.route and target.route.api.socket and target.upstream.mode == "rescue" and status in _NO_SOCKET:
            # Codex falls back to HTTP at once on a 426, and only after five more tries on any other status.
            text = f"the upstream answered this WebSocket upgrade with the status {status}. Use HTTP."
            raise errors.ProxyError(426, "http_required", text) from None
        exchange.replying = True
        returned = _returned(list(error.response.headers.raw_items()), b"content-length", b"date")
        await exchange.deny_upgrade(status, bytes(error.response.body), returned + exchange.own_headers)
        yield None
        return
    except TimeoutError:
        raise link.failure("it did not finish the WebSocket handshake in time", silent=True) from None
    except (OSError, EOFError, ValueError, WebSocketException) as error:
        if errors.lacks_descriptors(error):
            raise errors.out_of_descriptors() from None
        raise link.failure("the WebSocket handshake failed") from None

    exchange.replying = True
    returned = _returned(list(upstream.response.headers.raw_items()), b"date") if upstream.response else []
    try:
        with contextlib.suppress(OSError):  # The client left during the handshake, as its next message will say.
            accept = {"subprotocol": upstream.subprotocol, "headers": returned + exchange.own_headers}
            await exchange.send({"type": "websocket.accept", **accept})
        yield Relay(exchange, upstream, metrics)
    finally:
        await upstream.close(_GOING_AWAY)


class Relay:
    """Holds both ends of an open socket. It can stay open for hours, so its messages are counted as they pass."""

    def __init__(self, exchange: Exchange, upstream: ClientConnection, metrics: Metrics) -> None:
        self.exchange, self.upstream, self._metrics = exchange, upstream, metrics
        self.upstream_is_gone = self.client_is_gone = False

    async def run(self) -> None:
        """Pass every message on unread."""

        async def outward() -> None:
            async for message in self.from_client():
                await self.to_upstream(message)
                del message  # The next one may be hours away.

        async def inward() -> None:
            with contextlib.suppress(ConnectionClosed):
                while True:
                    await self.to_client(await self.from_upstream())
            await self.close_like_upstream()

        await self.until_one_ends(outward(), inward())

    async def until_one_ends(self, *pumps: Coroutine[None, None, None]) -> None:
        tasks = list(map(asyncio.create_task, pumps))
        try:
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        for task in ended:
            task.result()

    async def from_client(self) -> AsyncIterator[Message]:
        """Its close is passed on at the end."""
        while (message := await self.exchange.receive())["type"] == "websocket.receive":
            self._metrics.count("websocket_frames", self.exchange.event.upstream, "sent")
            yield message.pop("text") if message.get("text") is not None else message.pop("bytes")
        self.client_is_gone = True
        code: int = message.get("code", _NO_CODE)
        await self.upstream.close({_NO_CODE: 1000, _ABNORMAL: _GOING_AWAY}.get(code, code), message.get("reason") or "")

    async def from_upstream(self) -> Message:
        message = await self.upstream.recv()
        self._metrics.count("websocket_frames", self.exchange.event.upstream, "received")
        return message

    async def to_upstream(self, message: Message) -> None:
        with contextlib.suppress(ConnectionClosed):  # The other direction delivers what is left, and the close.
            await self.upstream.send(message)

    async def to_client(self, message: Message) -> None:
        await self._send({"type": "websocket.send", "text" if isinstance(message, str) else "bytes": message})

    async def close_like_upstream(self) -> None:
        code = self.upstream.close_code or _ABNORMAL
        await self._close({_NO_CODE: 1000, _ABNORMAL: _SERVER_ERROR}.get(code, code), self.upstream.close_reason or "")

    async def go_away(self) -> None:
        await self._close(_GOING_AWAY, "the proxy is shutting down")

    async def _close(self, code: int, reason: str) -> None:
        await self._send({"type": "websocket.close", "code": code, "reason": reason})
        self.client_is_gone = True

    async def _send(self, message: dict[str, object]) -> None:
        if not self.client_is_gone:
            with contextlib.suppress(OSError):  # The other direction hears that the client has left.
                await self.exchange.send(message)
