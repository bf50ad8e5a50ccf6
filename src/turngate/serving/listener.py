"""A listening socket and the uvicorn server on it. Signals and the order of shutdown are left to the owner."""

import asyncio
import contextlib
import errno
import os
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, MutableMapping
from typing import Any, TypeAlias, TypeVar

import uvicorn

from turngate.serving.connection import Connection

Scope: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send: TypeAlias = Callable[[MutableMapping[str, Any]], Awaitable[None]]
App: TypeAlias = Callable[[Scope, Receive, Send], Awaitable[None]]
Headers: TypeAlias = list[tuple[bytes, bytes]]
T = TypeVar("T")

_BACKLOG = 4096


class ListenError(Exception):
    """One line that says why the address cannot be used."""


def bind(host: str, port: int, setting: str = "port") -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError, TypeError) as error:
        code = getattr(error, "errno", None)
        if code == errno.EADDRINUSE:
            flag = setting.replace("_", "-")
            raise ListenError(f"port {port} on {host} is already in use: choose another with --{flag}") from None
        cause = os.strerror(code) if code and code > 0 else "the host is not known"
        raise ListenError(f"cannot listen on {host}:{port}: {cause}") from None


def url_of(listening: socket.socket) -> str:
    """The URL at which this machine reaches the socket."""
    host, port = listening.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def run(main: Coroutine[Any, Any, T]) -> T:
    try:
        from uvloop import new_event_loop
    except ImportError:  # Windows.
        return asyncio.run(main)
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        return runner.run(main)


async def respond(send: Send, status: int, body: bytes, headers: Headers) -> None:
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body)), *headers]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


class Listener(uvicorn.Server):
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
            ws="websockets-sansio" if max_frame_bytes else "none",
            ws_max_size=max_frame_bytes or 0,
            ws_per_message_deflate=False,
            ws_ping_timeout=write_timeout,
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,  # The upstream's Server and Date pass through, and must not come twice.
            date_header=False,
            backlog=_BACKLOG,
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
