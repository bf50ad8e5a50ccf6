"""Relays a WebSocket in both directions. Its messages pass unchecked, and are counted."""

import asyncio
import contextlib

from websockets import http11
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from turngate.model.text import header_text
from turngate.proxy import headers, refusal
from turngate.proxy.exchange import Exchange
from turngate.proxy.target import Target
from turngate.proxy.upstream import Link
from turngate.runtime.asgi import Headers
from turngate.settings import Settings
from turngate.telemetry.metrics import Metrics

_NO_CODE, _ABNORMAL = 1005, 1006  # Reported by libraries, and never to be sent.
_GOING_AWAY, _SERVER_ERROR = 1001, 1011

# websockets has no parameter for these.
http11.MAX_NUM_HEADERS, http11.MAX_LINE_LENGTH = headers.MAX_REPLY_HEADERS, headers.MAX_REPLY_HEADER_BYTES


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception | str:
        return exc  # The redirect goes to the client, and the key stays here.


def _end_to_end(pairs: Headers) -> Headers:
    return [(name, value) for name, value in pairs if not name.startswith(b"sec-websocket-")]


def _returned(pairs: list[tuple[str, str]], *dropped: bytes) -> Headers:
    raw = [(name.encode(), value.encode("ascii", "replace")) for name, value in pairs]
    return headers.without(_end_to_end(headers.for_client(raw)), *dropped)


async def relay(exchange: Exchange, target: Target, link: Link, settings: Settings, metrics: Metrics) -> None:
    scope, secure = exchange.scope, link.origin.scheme == "https"
    path = link.request_target(target, scope["query_string"]).decode("latin-1")
    sent = _end_to_end(link.request_headers(target, scope["headers"]))
    await exchange.receive()  # websocket.connect
    try:
        upstream = await _Connect(
            f"{'wss' if secure else 'ws'}://{link.origin.netloc.decode()}{path}",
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
        )
    except InvalidStatus as error:
        exchange.replying = True
        returned = _returned(list(error.response.headers.raw_items()), b"content-length", b"date")
        await exchange.deny_upgrade(
            error.response.status_code, bytes(error.response.body), returned + exchange.own_headers
        )
        return
    except TimeoutError:
        raise link.failure("it did not finish the WebSocket handshake in time", silent=True) from None
    except (OSError, EOFError, ValueError, WebSocketException) as error:
        if refusal.lacks_descriptors(error):
            raise refusal.out_of_descriptors() from None
        raise link.failure("the WebSocket handshake failed") from None

    exchange.replying, name = True, target.upstream.name
    returned = _returned(list(upstream.response.headers.raw_items()), b"date") if upstream.response else []
    pumps: list[asyncio.Task[None]] = []
    try:
        accept = {"subprotocol": upstream.subprotocol, "headers": returned + exchange.own_headers}
        await exchange.send({"type": "websocket.accept", **accept})
        pumps = [asyncio.create_task(pump(exchange, upstream, metrics, name)) for pump in (_outward, _inward)]
        await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
    except OSError:
        pass  # The client left during the handshake.
    finally:
        for task in pumps:
            task.cancel()
        await asyncio.gather(*pumps, return_exceptions=True)
        await upstream.close(_GOING_AWAY)


async def _outward(exchange: Exchange, upstream: ClientConnection, metrics: Metrics, name: str) -> None:
    while (message := await exchange.receive())["type"] == "websocket.receive":
        metrics.count("websocket_frames", name, "sent")
        with contextlib.suppress(ConnectionClosed):  # The other direction delivers what is left, and the close.
            await upstream.send(message["text"] if message.get("text") is not None else message["bytes"])
    code: int = message.get("code", _NO_CODE)
    await upstream.close({_NO_CODE: 1000, _ABNORMAL: _GOING_AWAY}.get(code, code), message.get("reason") or "")


async def _inward(exchange: Exchange, upstream: ClientConnection, metrics: Metrics, name: str) -> None:
    with contextlib.suppress(ConnectionClosed):
        async for data in upstream:
            metrics.count("websocket_frames", name, "received")
            await exchange.send({"type": "websocket.send", "text" if isinstance(data, str) else "bytes": data})
    code = upstream.close_code or _ABNORMAL
    code = {_NO_CODE: 1000, _ABNORMAL: _SERVER_ERROR}.get(code, code)
    await exchange.send({"type": "websocket.close", "code": code, "reason": upstream.close_reason or ""})
