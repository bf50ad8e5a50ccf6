"""Drives rescue's state machine in the proxy: it reads each error, sends the next try, and records what happened."""

import time
from typing import NamedTuple

import httpx

from turngate.engine.rescue.attempts import READ_STATUSES, Attempts, Deliver, Outcome, Send
from turngate.engine.rescue.memory import Memory, Recall, scope_of
from turngate.engine.rescue.search import Found
from turngate.model.json.decoding import encode
from turngate.model.provider_error import CONTENT_STATUSES, ProviderError
from turngate.model.reply import envelope
from turngate.model.reply.opening import Opening
from turngate.model.text import inert
from turngate.providers.errors import MAX_ERROR_BYTES
from turngate.proxy import headers
from turngate.proxy.errors import ProxyError
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.inbound.request import Request
from turngate.proxy.inbound.target import Target
from turngate.proxy.offload.decider import Decider
from turngate.proxy.records import refusal_record, rescue_record
from turngate.proxy.reply import relay
from turngate.proxy.reply.holding import Holder
from turngate.proxy.reply.read_ahead import read_ahead
from turngate.proxy.upstream.link import Link
from turngate.store.lessons import SharedLessons

_REQUEST_IDS = ("x-request-id", "request-id", "x-amzn-requestid", "apim-request-id")


class Tried(NamedTuple):
    response: httpx.Response
    outcome: Outcome | None = None  # This is None for as long as the reply has shown neither output nor an error.
    is_first: bool = False


class Rescuer:
    def __init__(self, decider: Decider, shared: SharedLessons | None) -> None:
        self._decider, self._shared, self.memory = decider, shared, Memory(time.time)

    def recall(self, exchange: Exchange) -> Recall:
        return self.memory.recall(scope_of(exchange.event.upstream, exchange.credential))

    async def see_through(
        self,
        exchange: Exchange,
        target: Target,
        link: Link,
        request: Request,
        attempts: Attempts,
        first: httpx.Response,
    ) -> Tried:
        """Try again for as long as the state machine says so, and return the reply that the caller is to get."""
        holder, replies = Holder(exchange, streamed=attempts.decision.streamed), [Tried(first, is_first=True)]
        body, step, is_undecided = None, Deliver(first=False), False
        try:
            try:
                while outcome := await _read(replies[-1].response, holder):
                    replies[-1] = replies[-1]._replace(outcome=outcome)
                    if isinstance(found := await self._after(exchange, attempts, outcome), Deliver):
                        step = found
                        break
                    if len(replies) > 1:
                        await replies.pop().response.aclose()
                    assert found.body is not None
                    exchange.event.calls, body = len(attempts.tries), found.body
                    replies.append(await _send(exchange, target, link, body, holder, attempts.tries[0].error))
                    if replies[-1].outcome:
                        break
                is_undecided = outcome is None
            finally:  # A later try that cannot reach the upstream raises an error of ours, which an SDK retries.
                await holder.stop()
                if len(attempts.tries) > 1:
                    exchange.own_headers.append((b"x-turngate-attempts", b"%d" % len(attempts.tries)))
                if not is_undecided:
                    _record(exchange, attempts)
            if body is not None and (attempts.is_rescued or is_undecided):
                request.edit(body)
                exchange.own_headers[:] = headers.without(exchange.own_headers, b"x-turngate-edits")
                exchange.own_headers.append((b"x-turngate-edits", b"%d" % len(attempts.tries[-1].edits)))
            await self._save(attempts)  # The next request may reach another worker as soon as this one is answered.
            response, outcome, is_first = replies.pop(0 if step.first else -1)
        finally:
            for unused in replies:
                await unused.response.aclose()
        error = outcome.error if outcome else None
        exchange.event.upstream_status, exchange.event.reply_is_error = response.status_code, error is not None
        return Tried(holder.to_follow(response, error), outcome, is_first)

    async def _after(self, exchange: Exchange, attempts: Attempts, outcome: Outcome) -> Send | Deliver:
        return attempts.follow(await self._search(exchange, attempts, outcome))

    async def _search(self, exchange: Exchange, attempts: Attempts, outcome: Outcome) -> Found | None:
        if (search := attempts.search(outcome)) is None:
            return None
        if self._shared and len(attempts.tries) == 1 and attempts.keys:
            search = attempts.with_stored(search, await self._shared.look_up(attempts.keys))
        return await self._decider.search(exchange.event, search)

    async def _save(self, attempts: Attempts) -> None:
        if self._shared and attempts.learnt:
            await self._shared.save(attempts.learnt)

    async def conclude(self, exchange: Exchange, attempts: Attempts, outcome: Outcome) -> None:
        """Take an outcome that the caller has had already, so that a refusal can only be explained.

        That is the way of the other modes, and of a reply that took too long to open.
        """
        exchange.event.reply_is_error = outcome.error is not None
        if attempts.decision.event == "would_reject" and (record := exchange.event.record):  # The cause is known.
            if outcome.error is not None:
                record.upstream_kind = attempts.read_error(outcome.error, outcome.status).kind
            return
        found = await self._search(exchange, attempts, outcome)
        attempts.follow(found and found._replace(body=None))
        _record(exchange, attempts)
        await self._save(attempts)


async def _send(
    exchange: Exchange, target: Target, link: Link, body: bytes, holder: Holder, refusal: ProviderError | None
) -> Tried:
    """Send a later try. Once the headers are out, a failure to do so has to travel as the upstream's errors do."""
    try:
        return Tried(await relay.send(exchange, target, link, body, edited=True))
    except ProxyError as failure:
        if refusal is not None:  # A server that hangs up after each refusal would otherwise never be heard.
            failure.text += f" Before that, it refused the request: {refusal.text}"
        if not holder.has_begun:
            raise
        error = encode(
            envelope.error_body(exchange.dialect, exchange.event.request_id, failure.code, failure.text, failure.kind)
        )
        return Tried(httpx.Response(failure.status, stream=httpx.ByteStream(error)), Outcome(failure.status, error))


async def _read(response: httpx.Response, holder: Holder) -> Outcome | None:
    """Read as much of a reply as shows its outcome. Return None if that takes too long."""
    status = response.status_code
    if status == 200:
        opening = await holder.hold(response)
        return outcome_of(response, opening) if opening else None
    if status in READ_STATUSES or (status >= 300 and holder.has_begun):
        return Outcome(status, await read_ahead(response, MAX_ERROR_BYTES), _request_id(response))
    return Outcome(status)


def outcome_of(response: httpx.Response, read: Opening | bytes) -> Outcome:
    """`read` is the opening of a 200, or the body of an error. A reply that broke off in its opening is an outage."""
    if isinstance(read, bytes):
        return Outcome(response.status_code, read, _request_id(response))
    if read.error is not None:
        return Outcome(200, read.error, _request_id(response))
    return Outcome(200 if read.is_over else 502)


def _request_id(response: httpx.Response) -> str | None:
    return next((inert(response.headers[name]) for name in _REQUEST_IDS if name in response.headers), None)


def _record(exchange: Exchange, attempts: Attempts) -> None:
    """An outage, or a model that is not there, is no refusal of the request."""
    first = attempts.tries[0]
    if attempts.is_rescued:
        exchange.consumers.rescue(exchange.event, rescue_record(exchange, attempts))
    elif first.error and _is_refusal(first.status, first.error):
        exchange.event.later.append(refusal_record(exchange, attempts, first.error))


def _is_refusal(status: int | None, error: ProviderError) -> bool:
    """Under the status 200, a filter's refusal and the model's own slip count as they do under a 400."""
    if status == 200:
        return error.kind in ("content", "too_large", "policy", "slip")
    return status in CONTENT_STATUSES or error.kind in ("content", "too_large")
