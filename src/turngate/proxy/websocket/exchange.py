"""Presents one request on a checked WebSocket as a POST, so that it takes the same steps as any other.

Towards the flow, the upstream's messages are a stream of events, and what the flow writes becomes messages again.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

import httpx

from turngate.model.findings import Json
from turngate.model.json.decoding import encode
from turngate.model.reply.events import ServerSentEvents
from turngate.model.reply.socket import ServerMessage, SocketForm
from turngate.proxy import headers
from turngate.proxy.inbound.body import Share
from turngate.proxy.inbound.exchange import Exchange

_STREAM_FAILED = 502


class SocketExchange(Exchange):
    """`write` sends one message to the client."""

    def __init__(
        self,
        handshake: Exchange,
        form: SocketForm,
        message: bytes,
        lane: str | None,
        write: Callable[[bytes], Awaitable[None]],
    ) -> None:
        received = headers.without(handshake.scope["headers"], *headers.ABOUT_THE_BYTES)
        scope = {**handshake.scope, "type": "http", "method": "POST", "headers": received}
        super().__init__(scope, handshake.receive, self._send, Share(handshake.share.budget), handshake.consumers)
        self._form, self._message, self._lane, self._write = form, message, lane, write
        self._is_stream, self._unsent = False, bytearray()

    async def read_body(self, limit: int, timeout: float) -> bytes:
        """Returns the message. The listener has already enforced the size limit."""
        message, self._message = self._message, b""
        self.share.take(len(message))
        return message

    def cancel_on_hang_up(self) -> None:
        """Does nothing, because the socket cancels its requests itself."""

    def ignore_hang_up(self) -> None:
        pass

    def abort(self) -> None:
        """The socket stays open for the next request."""

    def end(self) -> None:
        """Breaks the cycle through `send`, which would keep the messages until the next garbage collection."""
        del self.send

    async def reply(self, status: int, body: Json, *headers: tuple[bytes, bytes]) -> None:
        self.replying = True
        await self._write(encode(self._form.error(body, status, self._lane)))

    async def fail_midway(self, status: int, body: Json) -> None:
        await self.reply(status, body)

    async def _send(self, message: Mapping[str, Any]) -> None:
        if message["type"] == "http.response.start":
            self._is_stream = message["status"] < 300
            return
        self._unsent += message["body"]
        if not (self._unsent.endswith(b"\n\n") if self._is_stream else not message.get("more_body")):
            return
        whole, self._unsent = bytes(self._unsent), bytearray()
        if not self._is_stream:
            await self._write(whole)
            return
        framing = ServerSentEvents()
        for event in filter(None, map(framing.event, framing.frames(whole))):
            if event.name == b"error":  # This error is ours, since the upstream's events were given no names.
                await self.reply(_STREAM_FAILED, event.payload() or {})
            else:
                await self._write(event.data)


class SocketReply(httpx.AsyncByteStream):
    """Streams the upstream's messages for one request. Each is passed on before the next is taken, to keep order."""

    def __init__(self) -> None:
        self._next: asyncio.Queue[tuple[bytes, ServerMessage] | httpx.TransportError] = asyncio.Queue()
        self._passed_on = asyncio.Event()
        self._wanted = True
        self.is_whole = False

    async def put(self, message: bytes, told: ServerMessage) -> None:
        self.is_whole = told.final
        if self._wanted:
            self._passed_on.clear()
            self._next.put_nowait((message, told))
            await self._passed_on.wait()

    def fail(self, error: httpx.TransportError) -> None:
        self._next.put_nowait(error)

    def release(self) -> None:
        """The request is over. If the proxy stopped its reply, the rest of that is dropped."""
        self._wanted = False
        self._passed_on.set()

    async def response(self) -> httpx.Response:
        """Returns when the first message has come, which is where a refusal shows."""
        self._first = message, told = await self._take()
        if told.status >= 300:
            kind = [("content-type", "application/json")]
            return httpx.Response(told.status, headers=kind, stream=httpx.ByteStream(message))
        return httpx.Response(200, headers=[("content-type", "text/event-stream")], stream=self)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        message, told = self._first
        while True:
            yield b"data: %b\n\n" % b"\ndata: ".join(message.splitlines())
            if told.final:
                return
            self._passed_on.set()
            message, told = await self._take()

    async def _take(self) -> tuple[bytes, ServerMessage]:
        taken = await self._next.get()
        if isinstance(taken, httpx.TransportError):
            raise taken
        return taken
