"""An httpx transport on aiohttp, whose pool holds up under concurrency where httpx's own collapses.

The httpx-aiohttp package does the same job, but joins repeated headers into one and sends the query as httpx
re-encodes it. This one takes the raw headers, and httpx's standard `target` extension. aiohttp's errors end here.
"""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator, Awaitable

import aiohttp
import httpx
import yarl

_NO_AUTOMATIC_HEADERS = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")
_MAX_HEADER_BYTES = 64 * 1024
_IDLE_SECONDS = 30
_WRITTEN_AT_ONCE = 16 * 1024  # Well within what a transport buffers without making the writer wait.


def _translated(error: Exception) -> httpx.TransportError:
    """The text is ours: aiohttp's own may hold the URL, and so a key."""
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


def header_text(value: bytes) -> str:
    """aiohttp writes headers as UTF-8, so other bytes are the one thing that does not arrive as it was."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self._read = response.content.readany

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk = await self._read()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            # aiohttp raises before it hands over what it had received up to the failure.
            if self._response.content._buffer:
                return self._response.content._read_nowait(-1)
            raise _translated(error) from None
        if not chunk:
            raise StopAsyncIteration
        return chunk

    async def aclose(self) -> None:
        """A connection that was read to the end is back in the pool already. Any other must not return there."""
        self._response.close()


class AiohttpTransport(httpx.AsyncBaseTransport):
    """For one origin. It keeps no cookies, follows no redirect, decodes nothing and never repeats a POST."""

    def __init__(
        self, origin: httpx.URL, *, connect: float, silence: float, tls: ssl.SSLContext | None, proxy: str | None
    ) -> None:
        self._origin = f"{origin.scheme}://{origin.netloc.decode()}"
        self._connect, self._silence, self._proxy = connect, silence, proxy
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=tls or True),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=_NO_AUTOMATIC_HEADERS,
            timeout=aiohttp.ClientTimeout(connect=connect, sock_read=silence),
            max_line_size=_MAX_HEADER_BYTES,
            max_field_size=_MAX_HEADER_BYTES,
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        whole = b"".join(request.stream) if isinstance(request.stream, httpx.ByteStream) else None
        try:
            if whole is not None and len(whole) <= _WRITTEN_AT_ONCE:
                response = await self._request(request, whole or None)
            else:
                # aiohttp's own timer starts only when the body is out, and a stuck upstream may never read it.
                async with asyncio.timeout(self._connect + self._silence) as deadline:
                    response = await self._request(request, whole or self._paced(request, deadline))
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise _translated(error) from None
        return httpx.Response(response.status, headers=response.raw_headers, stream=_Body(response))

    def _request(
        self, request: httpx.Request, data: bytes | AsyncIterator[bytes] | None
    ) -> Awaitable[aiohttp.ClientResponse]:
        target = request.extensions.get("target") or request.url.raw_path
        return self._session.request(
            request.method,
            yarl.URL(self._origin + target.decode("latin-1"), encoded=True),
            headers=[(name.decode(), header_text(value)) for name, value in request.headers.raw],
            data=data,
            allow_redirects=False,
            proxy=self._proxy,
        )

    async def _paced(self, request: httpx.Request, deadline: asyncio.Timeout) -> AsyncIterator[bytes]:
        assert isinstance(request.stream, httpx.AsyncByteStream)
        async for chunk in request.stream:
            with contextlib.suppress(RuntimeError):  # The reply's headers have come, and the deadline is over.
                deadline.reschedule(asyncio.get_running_loop().time() + self._silence)
            yield chunk

    async def aclose(self) -> None:
        await self._session.close()
