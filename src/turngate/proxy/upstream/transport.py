"""Implements an httpx transport on aiohttp, because httpx's own pool collapses under high concurrency.

The httpx-aiohttp package does the same job, but joins repeated headers into one and sends the query as httpx
re-encodes it. This one takes the raw headers, and httpx's standard `target` extension. aiohttp's errors end here.

This is the only module that uses aiohttp. It reads no private attribute, but it does lean on behaviour that aiohttp
does not document. Each such place says so, and pyproject.toml admits only the releases that the tests have passed on.
"""

import asyncio
import math
import select
import ssl
import sys
import time
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, cast

import aiohttp
import httpx
import yarl
from aiohttp.abc import AbstractStreamWriter
from aiohttp.http import HttpProcessingError, StreamWriter

from turngate.model.text import header_text
from turngate.proxy.errors import lacks_descriptors
from turngate.proxy.headers import MAX_REPLY_HEADER_BYTES, MAX_REPLY_HEADERS
from turngate.proxy.tracebacks import drop_tracebacks
from turngate.proxy.upstream.tap import Tap

_AUTOMATIC_HEADERS = frozenset(("accept", "accept-encoding", "content-type", "user-agent"))
_FAILURES = (aiohttp.ClientError, HttpProcessingError, OSError)
_IDLE_SECONDS = 30
_MAX_CLOSED_CONNECTIONS = 3  # One request skips at most this many closed connections.
_PEER_CLOSED = getattr(select, "POLLRDHUP", 0)


class OutOfDescriptors(httpx.TransportError):
    """The fault is this process's, not the upstream's."""


def _translated(error: Exception) -> httpx.TransportError:
    """The text is ours: aiohttp's own may hold the URL, and so a key."""
    drop_tracebacks(error)
    if lacks_descriptors(error):
        return OutOfDescriptors("no file descriptor is left")
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return httpx.ConnectTimeout("no connection within connect_timeout")
    if isinstance(error, TimeoutError):
        return httpx.ReadTimeout("it was silent for longer than upstream_timeout")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return httpx.ConnectError("its certificate is not trusted (set ca_file for a private CA)")
    if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
        return httpx.ProxyError("the forward proxy did not connect us")
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return httpx.ConnectError("its host name does not resolve")
    if isinstance(error, aiohttp.ClientConnectorError):
        return httpx.ConnectError("the connection was refused, or TLS failed")
    return httpx.RemoteProtocolError("it closed the connection or did not speak HTTP; the request may have reached it")


class _Sockets:
    """Asks the kernel about connections: while a check runs, the event loop does not hear that one has closed."""

    def __init__(self) -> None:
        self._pollers: weakref.WeakKeyDictionary[object, select.poll] = weakref.WeakKeyDictionary()

    def is_closed(self, protocol: object, transport: asyncio.Transport) -> bool:
        if poller := self._pollers.get(protocol):
            return bool(poller.poll(0))
        if sys.platform == "win32":
            return False
        descriptor, poller = transport.get_extra_info("socket").fileno(), select.poll()
        poller.register(descriptor, _PEER_CLOSED)  # A new connection may still be getting TLS's session tickets.
        closed = bool(poller.poll(0))
        poller.modify(descriptor, select.POLLIN)  # Any data on an idle connection announces its close, as TLS does.
        self._pollers[protocol] = poller
        return closed


class _RequestBody(aiohttp.Payload):
    """aiohttp holds the headers back for the body's first bytes, so until `write` writes, nothing has been sent."""

    def __init__(self, body: bytes | httpx.AsyncByteStream, sockets: _Sockets, silence: float) -> None:
        super().__init__(None, content_type="application/octet-stream")
        self._body, self._sockets, self._silence = body, sockets, silence
        self.found_closed = False

    @property
    def size(self) -> int | None:
        return len(self._body) if isinstance(self._body, bytes) else None

    @property
    def consumed(self) -> bool:
        return True  # This stops aiohttp from resending the body by itself.

    @property
    def autoclose(self) -> bool:
        return True

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        raise TypeError("a relayed body is never decoded")

    async def write(self, writer: AbstractStreamWriter) -> None:
        stream = cast(StreamWriter, writer)
        transport = stream.transport
        if transport is None or transport.is_closing() or self._sockets.is_closed(stream.protocol, transport):
            self.found_closed = True
            raise ConnectionResetError
        try:
            if isinstance(self._body, bytes):
                await self._write(stream, self._body)
            else:
                async for chunk in self._body:
                    await self._write(stream, chunk)
                async with asyncio.timeout(self._silence):
                    await stream.write_eof()
        except BaseException as error:
            drop_tracebacks(error)
            if transport.get_write_buffer_size():
                transport.abort()  # Closing would keep the unsent bytes for as long as the upstream does not read.
            raise
        finally:
            self._body = b""

    async def _write(self, stream: StreamWriter, data: bytes) -> None:
        """aiohttp's own timer starts only when the body is out, and a stuck upstream may never read it."""
        await stream.write(data, drain=False)
        if stream.protocol.writing_paused:
            async with asyncio.timeout(self._silence):
                await stream.drain()


class ReplyBody(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse, silence: float) -> None:
        self._response, self._content, self._silence = response, response.content, silence
        self._waiting_since = math.inf
        self._watch: asyncio.TimerHandle | None = None
        self._failure: Exception | None = None
        self._taken = 0  # This many bytes of the body have been read.
        self._pushing: asyncio.Future[None] | None = None
        # On bad chunk framing aiohttp closes the connection and stops its timer, and does not tell the reader.
        protocol = response.connection.protocol if response.connection else None
        self._closed = None if protocol is None else protocol.closed
        if self._closed is not None:
            # An earlier reply on this connection added this callback.
            self._closed.remove_done_callback(_ignore_outcome)
            self._closed.add_done_callback(_ignore_outcome)
            self._closed.add_done_callback(self._wake_reader)
        if protocol is not None:
            # aiohttp would set its timer anew for every chunk. It takes up its own limit again for the next request.
            protocol.read_timeout = None
            self._watch_silence()

    def _watch_silence(self) -> None:
        """Only the time in which the reader waits counts, so a slow client does not make the upstream look silent."""
        left = min(self._waiting_since + self._silence - time.monotonic(), self._silence)
        if left > 0 and self._is_open:
            self._watch = asyncio.get_running_loop().call_later(left, self._watch_silence)
        else:
            self._end_wait(aiohttp.SocketTimeoutError())

    def _wake_reader(self, closed: object) -> None:
        self._end_wait(aiohttp.ClientPayloadError())

    def _end_wait(self, error: Exception) -> None:
        if self._is_open:
            self._content.set_exception(error)
        if self._pushing is not None and not self._pushing.done():
            self._pushing.set_result(None)

    @property
    def has_arrived(self) -> bool:
        """Tells whether the whole body is here, so that reading it cannot wait."""
        return self._content.is_eof()

    @property
    def _is_open(self) -> bool:
        return not self._content.is_eof() and self._content.exception() is None

    async def push(self, sift: Callable[[bytes], bytes], write: Callable[[bytes], bool]) -> None:
        """Write what `sift` makes of each chunk as it arrives, which spares waking a task for it.

        Returns when `write` says False, or the reply ends or fails. Iterating then gives whatever is left.
        """
        content, connection = self._content, self._response.connection
        if self._failure or connection is None or connection.transport is None or connection.protocol is None:
            return
        over = self._pushing = asyncio.get_running_loop().create_future()

        def heard() -> None:
            if over.done():
                return
            self._waiting_since = time.monotonic()
            try:
                while self._is_open:
                    if self._taken == content.total_bytes:
                        return
                    chunk = content.read_nowait()
                    self._taken += len(chunk)
                    if not write(sift(chunk)):
                        break
                over.set_result(None)
            except Exception as error:  # noqa: BLE001 - it is raised in the task that waits here.
                over.set_exception(error)
            tap.remove()  # This must not wait, since the connection may be back in the pool.

        tap = Tap(connection.transport, connection.protocol, heard)
        try:
            heard()
            await over
        finally:
            tap.remove()
            self._pushing, self._waiting_since = None, math.inf

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        if self._failure is None:
            self._waiting_since = time.monotonic()
            try:
                chunk = await self._content.readany()
            except (*_FAILURES, RuntimeError) as error:  # The last is for a read on a connection that has closed.
                drop_tracebacks(error)
                self._failure = error
                # aiohttp raises before it hands over what came ahead of the failure. Clearing the error frees that.
                self._content.set_exception(cast(Any, None))
                if chunk := self._content.read_nowait():
                    return chunk
            else:
                self._waiting_since = math.inf
                if not chunk:
                    raise StopAsyncIteration
                self._taken += len(chunk)
                return chunk
        raise _translated(self._failure)

    async def aclose(self) -> None:
        """A connection that was read to the end is back in the pool already. Any other must not return there."""
        if self._closed is not None:
            self._closed.remove_done_callback(self._wake_reader)
        if self._watch is not None:
            self._watch.cancel()
        self._response.close()


def _ignore_outcome(closed: asyncio.Future[None]) -> None:
    """asyncio logs the error of a future that nobody has looked at."""
    if not closed.cancelled():
        closed.exception()


class AiohttpTransport(httpx.AsyncBaseTransport):
    """Talks to one origin. It keeps no cookies, follows no redirect, decodes nothing and never repeats a POST."""

    def __init__(
        self, origin: httpx.URL, *, connect: float, silence: float, tls: ssl.SSLContext | None, proxy: str | None
    ) -> None:
        self._origin = f"{origin.scheme}://{origin.netloc.decode()}"
        self._silence, self._proxy = silence, proxy
        self._sockets = _Sockets()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=tls or True),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(connect=connect, sock_read=silence),
            max_line_size=MAX_REPLY_HEADER_BYTES,
            max_field_size=MAX_REPLY_HEADER_BYTES,
            max_headers=MAX_REPLY_HEADERS,
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        assert isinstance(request.stream, httpx.AsyncByteStream)
        body = b"".join(request.stream) if isinstance(request.stream, httpx.ByteStream) else request.stream
        try:
            has_body = body != b"" or request.method == "POST"
            response = await (self._send(request, body) if has_body else self._request(request, None))
        except _FAILURES as error:
            raise _translated(error) from None
        return httpx.Response(response.status, headers=response.raw_headers, stream=ReplyBody(response, self._silence))

    async def _send(self, request: httpx.Request, body: bytes | httpx.AsyncByteStream) -> aiohttp.ClientResponse:
        """Takes another connection only if the last was found closed before its first byte."""
        passed_over = 0
        while True:
            payload = _RequestBody(body, self._sockets, self._silence)
            try:
                return await self._request(request, payload)
            except _FAILURES as error:
                passed_over += 1
                if not payload.found_closed or passed_over > _MAX_CLOSED_CONNECTIONS:
                    raise
                drop_tracebacks(error)

    def _request(self, request: httpx.Request, body: _RequestBody | None) -> Awaitable[aiohttp.ClientResponse]:
        target = request.extensions.get("target") or request.url.raw_path
        headers = [(name.decode(), header_text(value)) for name, value in request.headers.raw]
        return self._session.request(
            request.method,
            yarl.URL(self._origin + target.decode("latin-1"), encoded=True),
            headers=headers,
            skip_auto_headers=_AUTOMATIC_HEADERS.difference(dict(headers)) or None,  # SDKs send all four.
            data=body,
            allow_redirects=False,
            proxy=self._proxy,
        )

    async def aclose(self) -> None:
        await self._session.close()
