"""Reads a reply's body before any of it goes to the caller, so that it can still be passed back unchanged."""

from collections import deque
from collections.abc import AsyncIterator, Callable

import httpx

from turngate.proxy.reply.reader import ReplyReader
from turngate.proxy.upstream.transport import ReplyBody


class Replay(httpx.AsyncByteStream):
    """Replays the start of a body that has already been read, and then the rest."""

    def __init__(self, stream: httpx.AsyncByteStream) -> None:
        self._stream, self._rest = stream, aiter(stream)
        self._start: deque[bytes] = deque()
        self._failure: httpx.TransportError | None = None
        self.has_ended = False  # All of it has been read ahead.

    async def read(self) -> bytes | None:
        """Read the next chunk ahead. Return None if the body has ended or failed."""
        try:
            self._start.append(await anext(self._rest))
        except StopAsyncIteration:
            self.has_ended = True
            await self.aclose()
        except httpx.TransportError as error:
            self._failure = error.with_traceback(None)
        else:
            return self._start[-1]
        return None

    async def push(self, sift: Callable[[bytes], bytes], write: Callable[[bytes], bool]) -> None:
        """Do as `ReplyBody.push` does, with what was read ahead first."""
        keeps_up = write(b"".join(map(sift, self._start)))
        self._start.clear()
        if keeps_up and not (self.has_ended or self._failure) and isinstance(self._stream, ReplyBody):
            await self._stream.push(sift, write)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._start:
            yield self._start.popleft()
        if self._failure is not None:
            raise self._failure
        if not self.has_ended:
            async for chunk in self._rest:
                yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def read_ahead(response: httpx.Response, limit: int) -> bytes | None:
    """Returns the decompressed body, if it is whole and has at most `limit` bytes."""
    assert isinstance(response.stream, httpx.AsyncByteStream)
    reader, size = ReplyReader(response, keep=limit), 0
    response.stream = replay = Replay(response.stream)
    try:
        while (chunk := await replay.read()) is not None:
            reader.feed(chunk)
            if (size := size + len(chunk)) > limit or not reader.is_copying:
                return None
    except BaseException:
        await replay.aclose()
        raise
    reader.finish(ended=replay.has_ended)
    return kept if isinstance(kept := reader.kept, bytes) else None
