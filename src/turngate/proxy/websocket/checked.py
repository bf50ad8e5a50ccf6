"""Checks each request on a WebSocket, and matches the messages of both sides to requests."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable, Coroutine

import httpx
from websockets.exceptions import ConnectionClosed

from turngate.model.findings import Report
from turngate.model.reply.socket import ClientMessage, Purpose, SocketForm
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.upstream.link import Link
from turngate.proxy.websocket.connection import Message, Relay
from turngate.proxy.websocket.exchange import SocketExchange, SocketReply

_MAX_OPEN_REQUESTS = 128  # Beyond that, a client's messages wait unread.
Serve = Callable[[Exchange, Report | None], Coroutine[None, None, None]]


class CheckedSocket:
    """`serve` handles a request, or rejects it with the given report.

    `barred` rejects messages that are not requests.
    """

    def __init__(self, relay: Relay, link: Link, form: SocketForm, serve: Serve, barred: Report | None) -> None:
        self.relay, self.link, self.form = relay, link, form
        self._serve, self._barred = serve, barred
        self._awaited: dict[str | None, deque[SocketReply]] = {}  # The key is the lane, and the oldest reply is first.
        self._latest: dict[str | None, _Passage] = {}  # The key is the lane.
        self._failed: dict[str | None, SocketReply] = {}  # This holds each lane's latest reply, if an error ended it.
        self._requests: dict[asyncio.Task[None], _Passage] = {}
        self._follower, self._heard = form.follower(), time.monotonic()
        self._followed = asyncio.Event()  # It is set when the upstream has sent something, or is gone.

    async def run(self, silence: float, drain_began: asyncio.Event) -> None:
        try:
            await self.relay.until_one_ends(self._outward(), self._inward(silence), self._drain(drain_began))
        finally:
            for task, passage in self._requests.items():
                if not passage.answered:  # Otherwise the client has had all of it, and only the records are left.
                    task.cancel()
            await self._requests_ended()

    def expect(self, lane: str | None, request: bytes, reply: SocketReply) -> None:
        self._follower.sent(request, ClientMessage(Purpose.REQUEST, lane))
        if not self._awaited:
            self._heard = time.monotonic()
        self._awaited.setdefault(lane, deque()).append(reply)

    async def unasked_reply_ended(self, lane: str | None) -> None:
        while lane in self._follower.unasked() and not self.relay.upstream_is_gone:
            self._followed.clear()
            await self._followed.wait()

    async def _outward(self) -> None:
        async for message in self.relay.from_client():
            asked = self.form.asked(_bytes(message))
            if asked.purpose is Purpose.REQUEST or (asked.purpose is Purpose.OTHER and self._barred):
                await self._begin(message, asked).settled.wait()  # This keeps a later message from overtaking it.
            else:
                self._follower.sent(_bytes(message), asked)
                await self.relay.to_upstream(message)
            del message
            if len(self._requests) >= _MAX_OPEN_REQUESTS:
                await asyncio.wait(self._requests, return_when=asyncio.FIRST_COMPLETED)

    def _begin(self, message: Message, asked: ClientMessage) -> "_Passage":
        lane = asked.lane
        passage = _Passage(self, lane, self._latest.get(lane), is_text=isinstance(message, str))
        exchange = SocketExchange(self.relay.exchange, self.form, _bytes(message), lane, passage.write)
        exchange.link, passage.exchange = self.link.over(passage), exchange
        task = asyncio.create_task(self._serve(exchange, None if asked.purpose is Purpose.REQUEST else self._barred))
        self._latest[lane], self._requests[task] = passage, passage

        def ended(task: asyncio.Task[None]) -> None:
            exchange.end()
            self._requests.pop(task).end()
            if self._latest.get(lane) is passage:
                del self._latest[lane]

        task.add_done_callback(ended)
        return passage

    async def _inward(self, silence: float) -> None:
        try:
            while True:
                await self._pass_back(await self._next_message(silence))
                self._heard = time.monotonic()
                self._followed.set()
        except ConnectionClosed:
            failure: httpx.TransportError = httpx.ReadError("it closed the WebSocket")
        except TimeoutError:
            failure = httpx.ReadTimeout("it was silent for longer than upstream_timeout")
        self.relay.upstream_is_gone = True
        self._followed.set()
        if self.relay.client_is_gone:  # The upstream has only answered the client's own close.
            return
        for replies in self._awaited.values():
            for reply in replies:
                reply.fail(failure)
        await self._requests_ended()
        await self.relay.close_like_upstream()

    async def _next_message(self, silence: float) -> Message:
        """A socket may idle for as long as it likes, but not while it owes a reply."""
        while True:
            try:
                async with asyncio.timeout(self._heard + silence - time.monotonic() if self._awaited else silence):
                    return await self.relay.from_upstream()
            except TimeoutError:
                if self._awaited and time.monotonic() - self._heard >= silence:
                    raise

    async def _pass_back(self, message: Message) -> None:
        data = _bytes(message)
        told = self._follower.heard(data)
        if told and (failed := self._failed.pop(told.lane, None)) and told.is_echo and not failed.was_read:
            failed.echo = data  # The client has not had that reply, and gets this only with it.
            return
        if told is None or told.is_echo or (replies := self._awaited.get(told.lane)) is None:
            await self.relay.to_client(message)
            return
        reply = replies.popleft() if told.final else replies[0]
        if not replies:
            del self._awaited[told.lane]
        if told.status >= 300:
            self._failed[told.lane] = reply
            if len(self._failed) > _MAX_OPEN_REQUESTS:
                del self._failed[next(iter(self._failed))]
        await reply.put(data, told)

    async def _drain(self, began: asyncio.Event) -> None:
        """An idle socket must not hold up a shutdown."""
        await began.wait()
        await self._requests_ended()
        while (lanes := self._follower.unasked()) and not self.relay.upstream_is_gone:
            await self.unasked_reply_ended(next(iter(lanes)))
            await self._requests_ended()
        await self.relay.go_away()

    async def _requests_ended(self) -> None:
        while self._requests:
            await asyncio.wait(self._requests)


class _Passage(httpx.AsyncBaseTransport):
    """Carries one request and its reply over the socket."""

    def __init__(self, socket: CheckedSocket, lane: str | None, earlier: "_Passage | None", *, is_text: bool) -> None:
        self._socket, self._lane, self._earlier, self._is_text = socket, lane, earlier, is_text
        self._reply, self._was_sent = SocketReply(), False
        self.settled = asyncio.Event()  # It is set once the request has been sent, or never will be.
        self.exchange: SocketExchange | None = None  # This is None again once the request is over.
        self._replying, self._over = asyncio.Event(), asyncio.Event()

    @property
    def answered(self) -> bool:
        return self._reply.is_whole and not self._may_try_again

    @property
    def _may_try_again(self) -> bool:
        return self.exchange is not None and self.exchange.may_be_retried and not self._replying.is_set()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        relay = self._socket.relay
        if self._was_sent:
            self._reply.release()
            self._reply = SocketReply()
        elif self._earlier is not None and self._earlier._may_try_again:
            await self._earlier._replying.wait()  # The server answers in order, so a later try must not be overtaken.
        if relay.upstream_is_gone:
            raise httpx.WriteError("it closed the WebSocket")
        self._was_sent = True
        self._socket.expect(self._lane, await request.aread(), self._reply)
        with contextlib.suppress(ConnectionClosed):  # The reply then fails.
            await relay.upstream.send(request.content, text=self._is_text)
        self.settled.set()
        return await self._reply.response()

    async def write(self, message: bytes) -> None:
        """A client can tell which request a message is about only by its order in the lane."""
        self.settled.set()
        if self._earlier is not None:
            await self._earlier._over.wait()
            self._earlier = None
        self._replying.set()
        if not self._was_sent:
            await self._socket.unasked_reply_ended(self._lane)
        await self._socket.relay.to_client(message.decode())

    def end(self) -> None:
        for event in (self.settled, self._replying, self._over):
            event.set()
        self.exchange = self._earlier = None
        self._reply.release()


def _bytes(message: Message) -> bytes:
    return message.encode() if isinstance(message, str) else message
