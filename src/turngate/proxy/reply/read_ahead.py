"""Reads a reply's body before any of it goes to the caller, so that it can still be passed back unchanged."""

from collections.abc import AsyncIterator

import httpx

from turngate.proxy.reply.reader import ReplyReader


class _Replay(httpx.AsyncByteStream):
    """Replays the start of a body that has already been read, and then the rest."""

    def __init__(self, stream: httpx.AsyncByteStream) -> None:
        self._stream = stream
        self.rest: AsyncIterator[bytes] | None = aiter(stream)  # It is None once the body has ended.
        self.start: list[bytes] = []
        self.failure: httpx.TransportError | None = None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self.start:
            yield chunk
        if self.failure is not None:
            raise self.failure
        if self.rest is not None:
            async for chunk in self.rest:
                yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def read_ahead(response: httpx.Response, limit: int) -> bytes | None:
    """Returns the decompressed body, if it is whole and has at most `limit` bytes."""
    assert isinstance(response.stream, httpx.AsyncByteStream)
    reader, size = ReplyReader(response, keep=limit), 0
    response.stream = replay = _Replay(response.stream)
    assert replay.rest is not None
    try:
        async for chunk in replay.rest:
            replay.start.append(chunk)
            reader.feed(chunk)
            if (size := size + len(chunk)) > limit or not reader.is_copying:
                return None
    except httpx.TransportError as error:
        replay.failure = error.with_traceback(None)
        return None
    except BaseException:
        await replay.aclose()
        raise
    replay.rest = None
    await replay.aclose()
    reader.finish(ended=True)
    return kept if isinstance(kept := reader.kept, bytes) else None
