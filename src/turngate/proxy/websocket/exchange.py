"""Presents one request on a checked WebSocket as a POST, so that it takes the same steps as any other.

Towards the flow, the upstream's messages are a stream of events, and what the flow writes becomes messages again.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

import httpx

from turngate.model.findings import Json
from turngate.model.json.decoding import encode
from turngate.model.provider_error import ProviderError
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

    @property
    def may_be_retried(self) -> bool:
        return self.target is not None and self.target.upstream.mode == "rescue"

    def call_for_history(self, request: bytes, refusal: ProviderError) -> Json | None:
        return self._form.call_for_history(request, refusal)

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
        self._untold: tuple[bytes, ServerMessage] | None = None  # This is the first message, until it is read.
        self._has_ended = False
        self.is_whole = False
        self.was_read = False  # It was read to its end, as a reply that a later try replaces is not.
        self.echo: bytes | None = None  # This message followed its error, and says the same.

    async def put(self, message: bytes, told: ServerMessage) -> None:
        self.is_whole = told.final
        if self._wanted:
            self._passed_on.clear()
            self._next.put_nowait((message, told))
            await self._passed_on.wait()

    def fail(self, error: httpx.TransportError) -> None:
        self._next.put_nowait(error)

    def release(self) -> None:
        """The try is over. If the proxy stopped its reply, the rest of that is dropped."""
        self._wanted = False
        self._passed_on.set()

    async def response(self) -> httpx.Response:
        """Returns when the first message has come, which is where a refusal shows."""
        message, told = await self._take()
        if told.status >= 300:
            kind = [("content-type", "application/json")]
            return httpx.Response(told.status, headers=kind, stream=httpx.ByteStream(message))
        self._untold = message, told
        return httpx.Response(200, headers=[("content-type", "text/event-stream")], stream=self)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        """Unlike a generator, this can go on after a wait for it was cancelled."""
        if self.echo is not None:
            message, self.echo = self.echo, None
            return _as_event(message)
        if self._has_ended or not self._wanted:
            self.was_read = True
            raise StopAsyncIteration
        if self._untold is None and self._next.empty():
            self._passed_on.set()
        message, told = self._untold or await self._take()
        self._untold, self._has_ended = None, told.final
        return _as_event(message)

    async def _take(self) -> tuple[bytes, ServerMessage]:
        taken = await self._next.get()
        if isinstance(taken, httpx.TransportError):
            raise taken
        return taken


def _as_event(message: bytes) -> bytes:
    return b"data: %b\n\n" % b"\ndata: ".join(message.splitlines())
