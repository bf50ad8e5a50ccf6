"""Holds events back for their verdict under `replies = "enforce"`, and then releases or replaces them."""

import time

import httpx

from turngate.model.findings import Json
from turngate.model.reply.assembly import MAX_REPLY_BYTES
from turngate.model.reply.stream import StreamReader
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.reply.check import ReplyCheck
from turngate.proxy.reply.read_ahead import read_ahead
from turngate.proxy.reply.reader import ReplyReader

_IDLE_SECONDS = 10  # A long call can take minutes to write, and load balancers end a connection that stays silent.


class Gate:
    """Decides on the events of one stream that its reader holds back."""

    def __init__(self, check: ReplyCheck, reader: ReplyReader, events: StreamReader) -> None:
        self._check, self._reader, self.events = check, reader, events
        self._silent_since: float | None = None
        self.error: Json | None = None  # If the reply failed, this replaces the events.

    async def tend(self) -> bytes:
        """Returns what may be forwarded after a chunk that has left events waiting."""
        if self.events.assembly.final:
            return await self.decide()
        now = time.monotonic()
        if self._silent_since is None:
            self._silent_since = now
        if now - self._silent_since < _IDLE_SECONDS:
            return b""
        self._silent_since = now
        return self.events.framing.idle

    async def decide(self) -> bytes:
        """Returns the events that waited, or nothing if they must be withheld."""
        if not self._check.is_concluded:
            self.error = await self._check.error_for(self._reader.outputs())
        return b"" if self.error else self.events.release()


async def withholds(exchange: Exchange, response: httpx.Response, check: ReplyCheck) -> bool:
    """Checks an unstreamed reply. Returns True if it failed, and the caller has been sent an error in its place."""
    data = await read_ahead(response, MAX_REPLY_BYTES)
    error = await check.error_for(exchange.dialect.replies.outputs_of_bytes(data))
    if error is not None and exchange.replying:
        await exchange.fail_midway(502, error)
    elif error is not None:
        rule = exchange.event.later[-1].rule or ""
        await exchange.reply(502, error, (b"x-turngate-rule", rule.encode()), (b"x-should-retry", b"true"))
    return error is not None
