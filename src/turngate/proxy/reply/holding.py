"""Holds back a 200 in `rescue` mode until it shows output or an error, and keeps the caller's connection alive."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import httpx

from turngate.model.findings import Json
from turngate.model.json.compression import Corrupt, Inflater, UnknownEncoding
from turngate.model.json.decoding import Unreadable, as_list, as_object, decode
from turngate.model.reply.opening import MAX_OPENING_BYTES, Opening
from turngate.proxy import headers
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.reply.read_ahead import Replay
from turngate.proxy.reply.reader import inflated
from turngate.proxy.upstream.transport import ReplyBody

KEEP_ALIVE_SECONDS = 2.0  # After this long the headers go to the caller, and then a sign of life this often.
MAX_HOLD_SECONDS = 30.0  # Some clients count only events as signs of life, so the opening events then go on too.


class Holder:
    """One holder serves all the tries of a request. `streamed` is what the request asks for."""

    def __init__(self, exchange: Exchange, *, streamed: bool) -> None:
        self._exchange, self._replies, self._streamed = exchange, exchange.dialect.replies, streamed
        self._content_type: str | None = None  # This is set once headers have gone to the caller.
        self._keeping_alive: asyncio.Task[None] | None = None
        self._stopped = asyncio.Event()

    @property
    def has_begun(self) -> bool:
        return self._content_type is not None

    async def hold(self, response: httpx.Response) -> Opening | None:
        """Read the opening, and leave the reply fit to be passed back as it came. Return None if time runs out."""
        assert isinstance(response.stream, httpx.AsyncByteStream)
        opening = Opening(self._replies, self._replies.framing(_content_type(response), streamed=self._streamed))
        has_arrived = isinstance(response.stream, ReplyBody) and response.stream.has_arrived
        response.stream = replay = Replay(response.stream)
        try:
            async with contextlib.nullcontext() if has_arrived else self._waiting(response):
                await _read(opening, replay, _inflater(response))
        except (UnknownEncoding, Corrupt):
            opening.close()
        except TimeoutError:
            return None
        return opening

    @contextlib.asynccontextmanager
    async def _waiting(self, response: httpx.Response) -> AsyncIterator[None]:
        timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, self._begin, response)
        try:
            async with asyncio.timeout(MAX_HOLD_SECONDS):
                yield
        finally:
            timer.cancel()

    def _begin(self, response: httpx.Response) -> None:
        """Send the headers ahead, unless they belong to a form that was not asked for, which a later try may not have.

        A WebSocket has pings of its own, and a reply of a stated length has no room for more bytes.
        """
        is_as_asked = self._streamed == bool(self._replies.framing(_content_type(response), streamed=self._streamed))
        if is_as_asked and not (self.has_begun or self._exchange.link or "content-length" in response.headers):
            self._content_type, self._exchange.replying = _content_type(response), True
            self._keeping_alive = asyncio.create_task(self._keep_alive(response))

    async def _keep_alive(self, response: httpx.Response) -> None:
        """Our bytes cannot stand among compressed ones, so the reply will go on inflated."""
        exchange, framing = self._exchange, self._replies.framing(_content_type(response), streamed=self._streamed)
        returned = headers.without(headers.for_client(response.headers.raw), *headers.ABOUT_THE_BYTES)
        await exchange.send({"type": "http.response.start", "status": 200, "headers": returned + exchange.own_headers})
        while not self._stopped.is_set():
            idle = framing.idle if framing else b"\n"  # JSON may begin with white space.
            await exchange.send({"type": "http.response.body", "body": idle, "more_body": True})
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), KEEP_ALIVE_SECONDS)

    async def stop(self) -> None:
        self._stopped.set()
        if self._keeping_alive is not None:
            await self._keeping_alive

    def to_follow(self, response: httpx.Response, error: bytes | None) -> httpx.Response:
        """Return the reply in a form that can follow what the caller has got. `error` is the one that it holds."""
        if self._content_type is None:
            return response
        assert isinstance(response.stream, httpx.AsyncByteStream)
        framing = self._replies.framing(self._content_type, streamed=self._streamed)
        own_framing = self._replies.framing(_content_type(response), streamed=self._streamed)
        body = None
        if response.status_code == 200 and type(framing) is type(own_framing):
            with contextlib.suppress(UnknownEncoding):
                body = inflated(response.stream, _inflater(response))
        if body is None:
            status = response.status_code if response.status_code >= 400 else 400 if error else 502
            body = _only(self._replies.failure(framing, status, _error_object(error, status)) if framing else None)
        return httpx.Response(200, headers={"content-type": self._content_type}, stream=_Instead(response, body))


async def _read(opening: Opening, replay: Replay, inflater: Inflater) -> None:
    size = 0
    while not opening.is_over and (chunk := await replay.read()) is not None:
        for piece in inflater.feed(chunk):
            opening.feed(piece)
            if opening.is_over:
                break
        if (size := size + len(chunk)) > MAX_OPENING_BYTES:  # Compressed bytes may inflate to nothing.
            opening.close()
    if replay.has_ended:
        opening.finish()


class _Instead(httpx.AsyncByteStream):
    """Stands in for the body of a reply, and closes that reply in the end."""

    def __init__(self, response: httpx.Response, body: AsyncIterator[bytes]) -> None:
        self._response, self._body = response, body

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._body

    async def aclose(self) -> None:
        await self._response.aclose()


async def _only(frames: bytes | None) -> AsyncIterator[bytes]:
    """A reply in one piece has no place for an error once its status is out. SDKs retry one that breaks off."""
    if frames is None:
        raise httpx.ReadError("the error came too late for its status")
    yield frames


def _error_object(error: bytes | None, status: int) -> Json:
    """Return the object that holds the provider's message, which is the part that its streams carry."""
    try:
        value = decode(error or b"").value
    except Unreadable:
        value = None
    body = as_object((as_list(value) or [value])[0])
    found = as_object(body.get("error")) or body
    said = (error or b"").decode(errors="replace") or f"The upstream answered with the status {status}."
    return {"message": said, "code": status, **found}


def _content_type(response: httpx.Response) -> str:
    return _header(response, b"content-type").decode("latin-1").lower()


def _inflater(response: httpx.Response) -> Inflater:
    return Inflater(_header(response, b"content-encoding"))


def _header(response: httpx.Response, name: bytes) -> bytes:
    """httpx's own look-up first decodes every header, to find their encoding."""
    return b", ".join([value for key, value in response.headers.raw if key.lower() == name])
