"""Sees each reply before the SDK does, through a response hook of its HTTP client, and tells what its outcome is.

The hook runs inside the SDK's retry loop. So it can stop the SDK from retrying a refusal, which would multiply the
calls, and leave it to retry an outage. It does nothing outside a `Watch`, so other users of that client are unaffected.
"""

import contextlib
import functools
import sys
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from typing import Any, Self

from turngate import apis
from turngate.engine.rescue.attempts import READ_STATUSES, Attempts, Outcome
from turngate.model.reply.opening import Opening
from turngate.model.reply.replies import Replies
from turngate.providers.errors import MAX_ERROR_BYTES

_ON_BEDROCK = ("/invoke", "/invoke-with-response-stream")
_current: ContextVar["Watch | None"] = ContextVar("turngate_watch", default=None)


class Watch:
    """Surrounds one call of `post()`, and keeps what it returned or raised."""

    def __init__(self, client: Any, attempts: Attempts, replies: Replies, *, is_async: bool) -> None:
        hooks, hook = client._client.event_hooks, _async_hook if is_async else _hook
        if hook not in (others := hooks["response"]):
            hooks["response"] = [hook, *others]  # It goes first, since a hook of the caller's may raise on an error.
        self.attempts, self.replies = attempts, replies
        self.reply: Reply | None = None  # This is the latest, since the SDK may retry.
        self.value: Any = None
        self._error: Exception | None = None

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        _current.reset(self._token)
        self._error = error if isinstance(error, Exception) and self.reply else None
        return self._error is not None

    def result(self) -> Any:
        if self._error is not None:
            raise self._error
        return self.value

    def release(self) -> None:
        """Gives the connection back, since the next try may need it. The reply then ends with what was read ahead."""
        if self.reply and self.reply.replay:
            self.reply.replay.close()

    async def arelease(self) -> None:
        if self.reply and self.reply.replay:
            await self.reply.replay.aclose()


class Reply:
    """Reads as much of a response as shows its outcome, and leaves the response fit for the SDK to read."""

    def __init__(self, response: Any, attempts: Attempts, opening: Opening) -> None:
        self._response, self._attempts, self._opening = response, attempts, opening
        self._error = bytearray()
        self.replay: _Replay | None = None
        self.outcome = Outcome(response.status_code)

    @property
    def retries_taken(self) -> int:
        count = self._response.request.headers.get("x-stainless-retry-count", "")
        return int(count) if count.isdecimal() else 0

    def read(self) -> None:
        with contextlib.suppress(Exception):  # The SDK meets the same failure when it reads the response.
            for piece in self._copy(is_async=False).iter_bytes():
                self._feed(piece)
            self._finish()
        self._conclude()

    async def aread(self) -> None:
        with contextlib.suppress(Exception):
            async for piece in self._copy(is_async=True).aiter_bytes():
                self._feed(piece)
            self._finish()
        self._conclude()

    def _copy(self, *, is_async: bool) -> Any:
        """Makes a second response over the start of the same bytes, so that the HTTP library decompresses them."""
        response = self._response
        if response.is_stream_consumed:  # A mock transport has made it whole.
            return response
        library = sys.modules[type(response).__module__.partition(".")[0]]  # The SDKs take httpx and httpx2.
        response.stream = self.replay = _replay_class(library)(response.stream)
        start = self.replay.aread_ahead() if is_async else self.replay.read_ahead()
        return library.Response(200, headers=response.headers, content=start)

    def _feed(self, piece: bytes) -> None:
        if self.outcome.status == 200:
            self._opening.feed(piece)
        elif len(self._error) <= MAX_ERROR_BYTES:
            self._error += piece
        if self.replay and (self._opening.is_over or len(self._error) > MAX_ERROR_BYTES):
            self.replay.has_enough = True

    def _finish(self) -> None:
        if self.outcome.status == 200:
            self._opening.finish()
        elif len(self._error) <= MAX_ERROR_BYTES:
            self.outcome = Outcome(self.outcome.status, bytes(self._error))

    def _conclude(self) -> None:
        status, error, _ = self.outcome
        if status == 200:  # A reply that broke off in its opening is an outage.
            self.outcome = Outcome(200, self._opening.error) if self._opening.is_over else Outcome(502)
        elif error is not None and self._attempts.read_error(error, status).kind in ("content", "too_large"):
            self._response.headers["x-should-retry"] = "false"  # llama.cpp refuses with a 500.


class _Replay:
    """Stands in for the stream of a response. It gives what was read ahead, and then the rest."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._start: deque[bytes] = deque()
        self._rest: Any = None
        self._failure: Exception | None = None
        self._is_closed = self.has_enough = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)  # httpx2 reads `elapsed` from the stream.

    def read_ahead(self) -> Iterator[bytes]:
        self._rest = iter(self._stream)
        with self._keeping_failure():
            while not self.has_enough and (chunk := next(self._rest, None)) is not None:
                self._start.append(chunk)
                yield chunk

    async def aread_ahead(self) -> AsyncIterator[bytes]:
        self._rest = aiter(self._stream)
        with self._keeping_failure():
            while not self.has_enough and (chunk := await anext(self._rest, None)) is not None:
                self._start.append(chunk)
                yield chunk

    @contextlib.contextmanager
    def _keeping_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as failure:
            self._failure = failure
            raise

    def _replayed(self) -> Iterator[bytes]:
        while self._start:
            yield self._start.popleft()
        if self._failure is not None:
            raise self._failure

    def __iter__(self) -> Iterator[bytes]:
        yield from self._replayed()
        if not self._is_closed:
            yield from self._rest

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._replayed():
            yield chunk
        if not self._is_closed:
            async for chunk in self._rest:
                yield chunk

    def close(self) -> None:
        if not self._is_closed:
            self._stream.close()
            self._is_closed = True

    async def aclose(self) -> None:
        if not self._is_closed:
            await self._stream.aclose()
            self._is_closed = True


@functools.cache
def _replay_class(library: Any) -> type[_Replay]:
    """A response reads only from a subclass of its own library's streams."""
    return type("Replay", (_Replay, library.SyncByteStream, library.AsyncByteStream), {})


def _to_read(response: Any) -> Reply | None:
    """Notes the response. Its path tells it apart from the answer to a request for a token."""
    if (watch := _current.get()) is None:
        return None
    path = response.request.url.path
    # On Bedrock, the path of an inference profile does not show that the model is Claude.
    if apis.route(path) is None and not path.endswith(_ON_BEDROCK):
        return None
    replies, content_type = watch.replies, response.headers.get("content-type", "").lower()
    opening = Opening(replies, replies.framing(content_type, streamed=watch.attempts.decision.streamed))
    watch.reply = Reply(response, watch.attempts, opening)
    return watch.reply if response.status_code in (200, *READ_STATUSES) else None


def _hook(response: Any) -> None:
    if reply := _to_read(response):
        reply.read()


async def _async_hook(response: Any) -> None:
    if reply := _to_read(response):
        await reply.aread()
