"""Holds the steps that a request goes through, from top to bottom."""

from collections.abc import Mapping
from dataclasses import dataclass

import httpx

from turngate.engine.decide import Decision
from turngate.engine.rescue.attempts import READ_STATUSES, Attempts, Outcome, Reject
from turngate.providers.errors import MAX_ERROR_BYTES
from turngate.proxy.inbound.admission import Admission
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.inbound.request import Request, RequestReader
from turngate.proxy.inbound.session import Sessions, Visit
from turngate.proxy.inbound.target import Target
from turngate.proxy.offload.decider import Decider
from turngate.proxy.records import verdict_record
from turngate.proxy.reply import gate, relay
from turngate.proxy.reply.check import ReplyCheck
from turngate.proxy.reply.reader import Expected, ReplyReader
from turngate.proxy.rescue import Rescuer, Tried, outcome_of
from turngate.proxy.unchecked import UncheckedRoutes
from turngate.proxy.upstream.link import Link
from turngate.proxy.websocket.exchange import SocketExchange
from turngate.settings import Settings
from turngate.store.journal import MAX_JOURNALLED_BYTES
from turngate.store.lessons import SharedLessons


@dataclass(slots=True)
class _Reply:
    """Holds the upstream's reply, and what is needed to pass it back. It is small, as a stream may run for minutes."""

    response: httpx.Response
    expected: Expected
    keep: int = 0  # This many bytes of it are kept for the journal, or to explain a refusal.
    check: ReplyCheck | None = None
    unconcluded: Attempts | None = None  # Its outcome is taken once the caller has the reply.
    visit: Visit | None = None


class Flow:
    def __init__(
        self,
        settings: Settings,
        admission: Admission,
        links: Mapping[str, Link],
        sessions: Sessions | None,
        lessons: SharedLessons | None,
    ) -> None:
        self._admission, self._links, self._sessions = admission, links, sessions
        self._reader, self._decider = RequestReader(settings), Decider()
        self._rescuer = Rescuer(self._decider, lessons)
        self._unchecked = UncheckedRoutes(settings)

    async def run(self, exchange: Exchange) -> None:
        """Any step may raise a ProxyError. The caller answers that, and emits the event however this ends."""
        target = self._admission.admit(exchange)
        link = exchange.link or self._links[target.upstream.name]
        if exchange.route is None:
            await self._unchecked.relay(exchange, target, link)
        elif reply := await self._forward(exchange, target, link):
            await self._deliver(exchange, reply)

    async def _forward(self, exchange: Exchange, target: Target, link: Link) -> _Reply | None:
        """Read the request, and reject it or send it on. Return None if it was rejected."""
        assert exchange.route is not None
        request = await self._reader.read(exchange, target, exchange.route)
        visit = await self._sessions.look_up(exchange, request) if self._sessions else None
        if request.job.rescues:
            request.job = request.job._replace(recall=self._rescuer.recall(exchange))
        decision = await self._decide(exchange, request, visit)
        attempts = Attempts(request.job, decision, self._rescuer.memory)
        if isinstance(step := attempts.start(), Reject):
            await exchange.reject(step.report, visit.change if visit else None)
            return None
        if step.body is not None:
            request.edit(step.body)
        response = await relay.send(exchange, target, link, request.sent, edited=request.edited)
        tried = Tried(response)
        if request.job.rescues:
            tried = await self._rescuer.see_through(exchange, target, link, request, attempts, response)
            if await _calls_for_history(exchange, request, attempts, tried):
                return None
        reply = _plan_reply(exchange, request, attempts, tried, journalled=visit is not None and visit.journalled)
        reply.visit = visit
        is_wanted = reply.keep or reply.unconcluded or (tried.outcome and tried.outcome.error)
        exchange.keep_body(request.job.data if is_wanted else None)
        return reply

    async def _deliver(self, exchange: Exchange, reply: _Reply) -> None:
        """Pass the reply back. What it still has to teach is taken afterwards, since an SDK hangs up on an error."""

        def let_go() -> None:
            """Free the request as soon as the reply shows no refusal, since a stream may run for minutes."""
            if reply.unconcluded and not reply.unconcluded.decision.conversation:  # Only rescue learns from success.
                reply.unconcluded = None
                exchange.keep_body(exchange.event.body if reply.keep else None)

        reader = ReplyReader(reply.response, reply.expected, reply.keep, let_go)
        try:
            await _pass_back(exchange, reply, reader)
        finally:
            if reader.opening and reader.opening.error is None:  # It may have broken off before any output.
                let_go()
            if reply.unconcluded:
                error = exchange.event.reply if isinstance(exchange.event.reply, bytes) else b""
                outcome = outcome_of(reply.response, reader.opening or error)
                self._conclude_afterwards(exchange, reply.unconcluded, outcome)
                reply.unconcluded = None
            if reply.visit:
                _compare_afterwards(exchange, reply.visit)

    def _conclude_afterwards(self, exchange: Exchange, attempts: Attempts, outcome: Outcome) -> None:
        reply_check = exchange.afterwards

        async def conclude() -> None:
            await self._rescuer.conclude(exchange, attempts, outcome)
            if reply_check:
                await reply_check()

        exchange.afterwards = conclude

    async def _decide(self, exchange: Exchange, request: Request, visit: Visit | None) -> Decision:
        """Make the decision, and let the event's consumers know of it."""
        decision = await self._decider.decide(exchange.event, request.job)
        if visit is not None:
            if not decision.broken and await visit.loses_race_to_begin():
                # Another request has begun the session since we looked it up, so the decision must be made again.
                decision = await self._decider.decide(exchange.event, request.job._replace(session=visit.pin))
            await visit.conclude(exchange.event, request.job, broken=decision.broken)
        if decision.edits:
            exchange.own_headers.append((b"x-turngate-edits", b"%d" % len(decision.edits)))
        exchange.event.body, exchange.event.model = request.job.data, decision.model
        if decision.event is not None:
            exchange.event.record = verdict_record(exchange, decision.event, decision, visit.change if visit else None)
        exchange.decide(decision.event or ("internal_error" if exchange.event.check_bug else "forwarded"))
        return decision

    async def aclose(self) -> None:
        await self._decider.aclose()


def _compare_afterwards(exchange: Exchange, visit: Visit) -> None:
    """A refusal has its record only once the rest is done, and the caller need not wait for the store."""
    rest = exchange.afterwards

    async def compare() -> None:
        if rest:
            await rest()
        assert exchange.target is not None
        await visit.explain_refusal(exchange.event, exchange.target.upstream.checker.max_depth)

    exchange.afterwards = compare


async def _calls_for_history(exchange: Exchange, request: Request, attempts: Attempts, tried: Tried) -> bool:
    """On a WebSocket the fault may lie in the history that the request leaves out, so the client is asked for it."""
    error = attempts.tries[0].error
    if not (isinstance(exchange, SocketExchange) and tried.is_first and error and error.kind == "content"):
        return False
    if (call := exchange.call_for_history(request.job.data, error)) is None:
        return False
    await tried.response.aclose()
    await exchange.reply(400, call)
    return True


def _plan_reply(exchange: Exchange, request: Request, attempts: Attempts, tried: Tried, *, journalled: bool) -> _Reply:
    assert exchange.route is not None
    decision, response = attempts.decision, tried.response
    expected = Expected(exchange.route.api.replies, decision.choices, decision.streamed)
    unconcluded = attempts if tried.outcome is None else None
    if response.status_code >= 300:
        if response.status_code not in READ_STATUSES:
            return _Reply(response, expected)
        return _Reply(response, expected, MAX_ERROR_BYTES, unconcluded=unconcluded)
    if response.status_code != 200:
        unconcluded = None
    expected = expected._replace(may_refuse=unconcluded is not None)
    check = ReplyCheck(exchange, decision) if request.job.checks_reply else None
    if check is not None:
        expected = expected._replace(judged=decision.asked is not None, holds=check.enforces)
    return _Reply(response, expected, MAX_JOURNALLED_BYTES if journalled else 0, check, unconcluded)


async def _pass_back(exchange: Exchange, reply: _Reply, reader: ReplyReader) -> None:
    response, expected, check = reply.response, reply.expected, reply.check
    # A stream that we cannot follow must not be kept waiting for its end.
    in_one_piece = reader.events is None and (not expected.streamed or "json" in reader.content_type)
    if check and check.enforces and in_one_piece and await gate.withholds(exchange, response, check):
        return
    try:
        await relay.pass_back(exchange, response, reader, check if expected.holds else None)
    finally:  # In `observe` the caller has its reply by now. An SDK may hang up on the last event.
        if check and not check.is_concluded:
            check.conclude(reader.outputs())
