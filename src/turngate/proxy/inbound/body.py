"""Reads a request's body: whole and within limits on a checked route, and piece by piece on any other."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

import httpx

from turngate.proxy import errors
from turngate.proxy.errors import ProxyError
from turngate.runtime.asgi import Receive
from turngate.runtime.listener import Connection


class ClientGone(Exception):
    """The client hung up before its body was complete."""


@dataclass(slots=True)
class Budget:
    """Counts the bytes that one worker may still hold."""

    free: int


@dataclass(slots=True)
class Share:
    """Holds one request's part of the budget."""

    budget: Budget
    held: int = 0

    def require(self, size: int) -> None:
        if size > self.budget.free:
            raise errors.overloaded("max_buffered_bytes")

    def take(self, size: int) -> None:
        self.require(size)
        self.budget.free -= size
        self.held += size

    def release(self) -> None:
        self.budget.free += self.held
        self.held = 0


async def _next_chunk(receive: Receive, timeout: float | None) -> tuple[bytes, bool]:
    if timeout is None:
        message = await receive()
    else:
        try:
            async with asyncio.timeout(timeout):
                message = await receive()
        except TimeoutError:
            raise errors.stalled() from None
    if message["type"] != "http.request":
        raise ClientGone
    return message["body"], message["more_body"]


async def read(receive: Receive, declared: int, limit: int, share: Share, timeout: float | None) -> bytes:
    """Bytes count against the budget as they arrive, so a client cannot use it up by only announcing them."""
    if declared > limit:
        raise errors.too_large(limit)
    share.require(declared)
    chunks, size, more = [], 0, True
    while more:
        chunk, more = await _next_chunk(receive, timeout)
        size += len(chunk)
        if size > limit:
            raise errors.too_large(limit)
        share.take(len(chunk))
        chunks.append(chunk)
    return b"".join(chunks)


class Upload(httpx.AsyncByteStream):
    """Streams an unchecked body to the upstream. `failure` says whether it was the client that broke it off."""

    def __init__(self, receive: Receive, timeout: float, connection: Connection) -> None:
        self._receive, self._timeout, self._connection = receive, timeout, connection
        self.failure: ProxyError | ClientGone | None = None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        more = True
        while more:
            try:
                chunk, more = await _next_chunk(self._receive, self._timeout)
            except (ProxyError, ClientGone) as failure:
                self.failure = failure
                raise
            if chunk:
                yield chunk
        self._connection.keep_reading()
