"""Drives rescue's state machine in the proxy: it reads each error, sends the next try, and records what happened."""

import time

import httpx

from turngate.engine.rescue.attempts import READ_STATUSES, Attempts, Deliver, Outcome, Send
from turngate.engine.rescue.memory import Memory, Recall, scope_of
from turngate.model.provider_error import CONTENT_STATUSES
from turngate.model.text import inert
from turngate.providers.errors import MAX_ERROR_BYTES
from turngate.proxy import headers
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.inbound.request import Request
from turngate.proxy.inbound.target import Target
from turngate.proxy.offload.decider import Decider
from turngate.proxy.records import refusal_record, rescue_record
from turngate.proxy.reply import relay
from turngate.proxy.reply.read_ahead import read_ahead
from turngate.proxy.upstream.link import Link
from turngate.store.lessons import SharedLessons

_REQUEST_IDS = ("x-request-id", "request-id", "x-amzn-requestid", "apim-request-id")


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
    ) -> httpx.Response:
        """Try again for as long as the state machine says so, and return the reply that the caller is to get."""
        response, body = first, None
        try:
            while isinstance(step := await self._after(exchange, attempts, await _outcome(response)), Send):
                assert step.body is not None
                exchange.event.calls, body = len(attempts.tries), step.body
                response = await relay.send(exchange, target, link, body, edited=True)
        finally:  # A later try that cannot reach the upstream raises an error of ours, which an SDK retries.
            if len(attempts.tries) > 1:
                exchange.own_headers.append((b"x-turngate-attempts", b"%d" % len(attempts.tries)))
            _record(exchange, attempts)
        if body is not None and attempts.is_rescued:
            request.edit(body)
            exchange.own_headers[:] = headers.without(exchange.own_headers, b"x-turngate-edits")
            exchange.own_headers.append((b"x-turngate-edits", b"%d" % len(attempts.tries[-1].edits)))
        # The next request may reach another worker as soon as this one is answered.
        if self._shared and attempts.learnt:
            try:
                await self._shared.save(attempts.learnt)
            except BaseException:
                await response.aclose()
                raise
        if step.first and response is not first:
            await response.aclose()
            exchange.event.upstream_status = first.status_code
        return first if step.first else response

    async def _after(self, exchange: Exchange, attempts: Attempts, outcome: Outcome) -> Send | Deliver:
        if (search := attempts.search(outcome)) is None:
            return attempts.follow(None)
        if self._shared and len(attempts.tries) == 1 and attempts.keys:
            search = attempts.with_stored(search, await self._shared.look_up(attempts.keys))
        return attempts.follow(await self._decider.search(exchange.event, search))

    async def explain(self, exchange: Exchange, attempts: Attempts, response: httpx.Response) -> None:
        """In the other modes a refusal is only explained, after the caller has got it."""
        exchange.ignore_hang_up()
        error = exchange.event.reply if isinstance(exchange.event.reply, bytes) else b""
        if attempts.decision.event == "would_reject" and (record := exchange.event.record):  # The cause is known.
            record.upstream_kind = attempts.read_error(error, response.status_code).kind
            return
        await self._after(exchange, attempts, Outcome(response.status_code, error, _request_id(response)))
        _record(exchange, attempts)


async def _outcome(response: httpx.Response) -> Outcome:
    if response.status_code not in READ_STATUSES:
        return Outcome(response.status_code)
    return Outcome(response.status_code, await read_ahead(response, MAX_ERROR_BYTES), _request_id(response))


def _request_id(response: httpx.Response) -> str | None:
    return next((inert(response.headers[name]) for name in _REQUEST_IDS if name in response.headers), None)


def _record(exchange: Exchange, attempts: Attempts) -> None:
    """An outage, or a model that is not there, is no refusal of the request."""
    first = attempts.tries[0]
    if attempts.is_rescued:
        exchange.event.later.append(rescue_record(exchange, attempts))
    elif first.error and (first.status in CONTENT_STATUSES or first.error.kind in ("content", "too_large")):
        exchange.event.later.append(refusal_record(exchange, attempts, first.error))
