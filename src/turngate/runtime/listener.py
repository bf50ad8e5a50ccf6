"""Runs a uvicorn server on a given socket, with the deadlines and hooks that a proxy needs.

This is the only module that knows uvicorn, and it extends uvicorn's internals. So pyproject.toml admits only the
releases that the tests have passed on, and `scripts/check-release` runs them on the lowest.
"""

import asyncio
import contextlib
import math
import socket
import struct
import time
import weakref
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any, cast

import httptools
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from turngate.runtime.asgi import App
from turngate.runtime.sockets import BACKLOG

_KEY = "turngate.connection"
_MAX_HEAD_BYTES = 128 * 1024


class _Http10Cycle(RequestResponseCycle):
    """HTTP/1.0 has no chunks, and uvicorn would send them. A reply of unknown length ends when the connection does."""

    unframed = False

    async def send(self, message: Any) -> None:
        if message["type"] == "http.response.start":
            if all(name.lower() != b"content-length" for name, _ in message.get("headers", ())):
                self.unframed, self.chunked_encoding = True, False
        elif self.unframed:
            self.expected_content_length = len(message.get("body", b""))
        await super().send(message)


class _ReplyWriter:
    """Buffers a reply's headers until uvicorn writes its body, so that both go in one packet.

    It waits only until the request's task next pauses, and so never for the upstream.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop, self.is_closing = transport, loop, transport.is_closing
        self._began, self._head = False, b""

    def write(self, data: bytes) -> None:
        if self._began:
            head, self._head = self._head, b""
            self._transport.write(head + data)
        else:
            self._began, self._head = True, data
            self._loop.call_soon(self.flush)

    def flush(self) -> None:
        if self._head and not self.is_closing():
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()


class Connection(HttpToolsProtocol):
    """A connection keeps its deadlines as plain numbers that the listener polls, so a request needs no timer."""

    head_started: float = math.inf  # We began to wait for a request's headers at this time.
    write_paused: float = math.inf  # The client stopped reading at this time.
    lost = False
    _head_bytes = 0
    _watcher: object = None
    _on_lost: Callable[[], object] | None = None
    _declined_upgrade = False

    @staticmethod
    def of(scope: Mapping[str, Any]) -> "Connection":
        connection: Connection = scope[_KEY]()
        return connection

    def watch(self, request: object, on_lost: Callable[[], object]) -> None:
        """Calls `on_lost` if the client hangs up. This saves the extra task that waiting on `receive` would need."""
        self._watcher, self._on_lost = request, on_lost
        if self.lost:
            on_lost()

    def unwatch(self, request: object) -> None:
        if self._watcher is request:  # The connection's next request may have begun.
            self._watcher = self._on_lost = None

    @property
    def awaits_body(self) -> bool:
        """Tells whether more of the body is to come. If none is, reading it needs no timer."""
        return self.cycle.more_body

    def keep_reading(self) -> None:
        """uvicorn stops reading after a large body, and would then not notice a hang-up."""
        if not self.pipeline:
            self.flow.resume_reading()

    @staticmethod
    def chunk_writer(scope: Mapping[str, Any]) -> Callable[[bytes], bool] | None:
        """Writes part of a reply that has begun, outside any task, and says whether the client can take more.

        None unless the reply goes in chunks and the client is keeping up.
        """
        connection: Connection | None = scope[_KEY]()
        if connection is None or connection.cycle is None or connection.cycle.scope is not scope:
            return None  # The connection is a WebSocket, or other requests are queued on it.
        cycle, flow, transport = connection.cycle, connection.flow, connection.transport
        if not cycle.chunked_encoding or flow.write_paused:
            return None

        cast(_ReplyWriter, cycle.transport).flush()

        def write(data: bytes) -> bool:
            if transport.is_closing():
                return False
            if data:
                transport.write(b"%x\r\n%b\r\n" % (len(data), data))
            return not flow.write_paused

        return write

    def abort(self) -> None:
        """Send what is buffered and close, without the mark that ends a reply: the client must see a failure."""
        self._on_lost = None
        self.cycle.disconnected = True
        if isinstance(self.cycle, _Http10Cycle) and self.cycle.unframed and not self.transport.is_closing():
            # On HTTP/1.0 a normal close marks the end of a reply, so this must be a reset.
            linger = struct.pack("ii", 1, 0)
            self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        self.cycle.transport.close()

    def expire(self, now: float, head_timeout: float, write_timeout: float) -> None:
        if now - self.write_paused > write_timeout:
            self.transport.abort()
        elif now - self.head_started > head_timeout and (self.cycle is None or self.cycle.response_complete):
            self._refuse(b"408 Request Timeout")

    def _refuse(self, status: bytes) -> None:
        self.head_started = math.inf
        if not self.transport.is_closing():
            if self._head_bytes:  # A connection that has sent nothing is closed without a reply.
                self.transport.write(b"HTTP/1.1 %b\r\ncontent-length: 0\r\nconnection: close\r\n\r\n" % status)
            self.transport.close()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.head_started = time.monotonic()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.lost = True
        if self.pipeline:  # These will never run, and each refers back to the connection.
            for waiting, _ in self.pipeline:
                waiting.on_response = lambda: None
        if self._on_lost is not None:
            self._on_lost()

    def pause_writing(self) -> None:
        super().pause_writing()
        self.write_paused = time.monotonic()

    def resume_writing(self) -> None:
        super().resume_writing()
        self.write_paused = math.inf

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        except httptools.HttpParserUpgrade as upgrade:
            if self._declined_upgrade:
                self._replay_without_upgrade(data[upgrade.args[0] :])
            else:
                self.handle_websocket_upgrade()
        else:
            if self.head_started < math.inf:
                self._head_bytes += len(data)
                if self._head_bytes > _MAX_HEAD_BYTES and len(data) < self._head_bytes:
                    self._refuse(b"431 Request Header Fields Too Large")
            elif self.cycle is not None and self.cycle.response_complete and not self.transport.is_closing():
                # This is the rest of a body that was rejected early. uvicorn would wait for more without a deadline.
                self.timeout_keep_alive_task = self.loop.call_later(
                    self.timeout_keep_alive, self.timeout_keep_alive_handler
                )

    def _replay_without_upgrade(self, rest: bytes) -> None:
        """Java's HttpClient offers h2c on every plain request, and httptools then drops the body."""
        self._declined_upgrade = False
        method = self.parser.get_method()
        if method == b"CONNECT":
            self.send_400_response("This is a reverse proxy: use it as the base URL.")
            return
        head = [b"%b %b HTTP/%b" % (method, self.url, self.parser.get_http_version().encode())]
        head += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"\r\n".join(head) + b"\r\n\r\n" + rest)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        # A strong reference would keep the connection and its unread bytes in a cycle. uvicorn holds it during a
        # request.
        self.scope[_KEY] = weakref.ref(self)  # type: ignore[literal-required]
        self.head_started = time.monotonic()

    def on_headers_complete(self) -> None:
        self.head_started, self._head_bytes = math.inf, 0
        self._declined_upgrade = self.parser.should_upgrade() and not self._should_upgrade()
        if not self._declined_upgrade:
            self.headers = list(self.headers)  # The parser would add a chunked body's trailers to the scope's list.
            super().on_headers_complete()
            if self.cycle is not None and self.cycle.scope is self.scope:  # A WebSocket gets no cycle.
                self.cycle.transport = _ReplyWriter(self.transport, self.loop)  # type: ignore[assignment]
                if self.scope["http_version"] == "1.0":
                    self.cycle.__class__ = _Http10Cycle

    def on_message_complete(self) -> None:
        if not self._declined_upgrade:
            super().on_message_complete()


def _websocket_protocol() -> type[asyncio.Protocol]:
    """The import waits until a listener needs it."""
    from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
    from websockets.frames import Frame

    class WebSocket(WebSocketsSansIOProtocol):
        def handle_events(self) -> None:
            """The parser keeps its last frame until the next one comes, so the frame must not keep its data."""
            frames = [event for event in self.conn.events if isinstance(event, Frame)]
            super().handle_events()
            for frame in frames:
                frame.data = b""

    return WebSocket


class Listener(uvicorn.Server):
    """Signals and the order of shutdown are left to the owner."""

    def __init__(
        self,
        app: App,
        listening: socket.socket,
        *,
        head_timeout: float = 30,
        write_timeout: float = 900,
        keep_alive: float = 75,
        max_frame_bytes: int | None = None,
    ) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http=Connection,
            ws=_websocket_protocol() if max_frame_bytes else "none",
            ws_max_size=max_frame_bytes or 0,
            ws_per_message_deflate=False,
            ws_ping_timeout=write_timeout,
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,  # The upstream's Server and Date pass through, and must not come twice.
            date_header=False,
            backlog=BACKLOG,
            timeout_keep_alive=keep_alive,  # type: ignore[arg-type]
        )
        super().__init__(config)
        self._socket, self._head_timeout, self._write_timeout = listening, head_timeout, write_timeout

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Serve during the block. Whatever is still open at its end is cut."""
        task = asyncio.create_task(self.serve([self._socket]))
        while not self.started and not task.done():
            await asyncio.sleep(0.001)
        try:
            yield
        finally:
            self.should_exit = self.force_exit = True
            await task

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for server in self.servers:
            server.close()
        self._socket.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        if self.server_state.tasks:
            _, late = await asyncio.wait(self.server_state.tasks, timeout=1)
            for task in late:
                task.cancel()
        await asyncio.sleep(0)

    async def on_tick(self, counter: int) -> bool:
        if counter % 5 == 0:
            now = time.monotonic()
            for connection in list(self.server_state.connections):
                if isinstance(connection, Connection):
                    connection.expire(now, self._head_timeout, self._write_timeout)
        return self.should_exit

    def has_unsent_bytes(self) -> bool:
        return any(c.transport.get_write_buffer_size() for c in self.server_state.connections)
