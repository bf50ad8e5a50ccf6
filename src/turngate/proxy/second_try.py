"""`rescue` mode: when the upstream refuses a request's content, make the edit that answers it, and send it again."""

from collections.abc import Sequence
from typing import NamedTuple

import httpx

from turngate.engine.decide import Job
from turngate.engine.repair import Lesson
from turngate.engine.review import Refused, Review
from turngate.proxy import headers
from turngate.proxy.errors import ProxyError
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.inbound.request import Request
from turngate.proxy.inbound.target import Target
from turngate.proxy.lessons import Lessons, scope_of
from turngate.proxy.offload.decider import Decider
from turngate.proxy.provider_errors import MAX_ERROR_BYTES
from turngate.proxy.records import rescue_record
from turngate.proxy.reply import relay
from turngate.proxy.reply.read_ahead import read_ahead
from turngate.proxy.upstream.link import Link

MAX_CALLS = 3


class Attempt(NamedTuple):
    """A request as the caller sent it, and what its first call had followed."""

    job: Job
    scope: bytes
    lessons: Sequence[Lesson]


class Rescuer:
    def __init__(self, decider: Decider) -> None:
        self._decider, self._lessons = decider, Lessons()

    def look_up(self, exchange: Exchange, request: Request) -> bytes:
        """Put what this caller's refusals have taught into the request's job. Returns whose they are."""
        scope = scope_of(exchange.event.upstream, exchange.credential)
        request.job = request.job._replace(lessons=self._lessons.of(scope))
        return scope

    def begin(self, job: Job, scope: bytes, conversation: bytes | None) -> Attempt:
        return Attempt(job._replace(lessons=None), scope, self._lessons.recall(scope, conversation))

    async def try_again(
        self, exchange: Exchange, target: Target, link: Link, request: Request, attempt: Attempt, first: httpx.Response
    ) -> httpx.Response:
        """The reply for the caller: that of a try that worked, or else `first`, unchanged."""
        event, response, lessons = exchange.event, first, attempt.lessons
        reviews: list[Review] = []
        try:
            while event.calls < MAX_CALLS and response.status_code >= 400:
                if (error := await read_ahead(response, MAX_ERROR_BYTES)) is None:
                    break
                review = await self._decider.review(event, attempt.job, Refused(response.status_code, error, lessons))
                if review is None or review.decision.body is None:
                    break
                reviews.append(review)
                lessons, event.calls = review.lessons, event.calls + 1
                try:
                    response = await relay.send(exchange, target, link, review.decision.body, edited=True)
                except ProxyError:
                    break
                if response.status_code < 300:
                    self._lessons.learn(attempt.scope, review.conversation, lessons)
                    request.edit(review.decision.body)
                    event.later.append(rescue_record(exchange, reviews, first.status_code))
                    exchange.own_headers[:] = headers.without(exchange.own_headers, b"x-turngate-edits")
                    exchange.own_headers.append((b"x-turngate-edits", b"%d" % len(review.decision.edits)))
                    return response
        finally:
            if reviews:
                exchange.own_headers.append((b"x-turngate-attempts", b"%d" % event.calls))
        if response is not first:
            await response.aclose()
        event.upstream_status = first.status_code
        return first
