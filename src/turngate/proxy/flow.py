"""A request's way, top to bottom."""

from collections.abc import Mapping

import httpx

from turngate.engine.decide import Decision, Job
from turngate.engine.review import Refused
from turngate.model.refusal import CONTENT_STATUSES
from turngate.proxy.inbound.admission import Admission
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.inbound.request import Request, RequestReader
from turngate.proxy.inbound.session import Sessions, Visit
from turngate.proxy.offload.decider import Decider
from turngate.proxy.provider_errors import MAX_ERROR_BYTES
from turngate.proxy.records import refusal_record, verdict_record
from turngate.proxy.reply import gate, relay
from turngate.proxy.reply.check import ReplyCheck
from turngate.proxy.reply.reader import Expected, ReplyReader
from turngate.proxy.second_try import Rescuer
from turngate.proxy.unchecked import UncheckedRoutes
from turngate.proxy.upstream.link import Link
from turngate.settings import Settings
from turngate.store.journal import MAX_JOURNALLED_BYTES
from turngate.store.lessons import SharedLessons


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
        self._lessons = lessons
        self._reader, self._decider = RequestReader(settings), Decider()
        self._rescuer = Rescuer(self._decider)
        self._unchecked = UncheckedRoutes(settings)

    async def run(self, exchange: Exchange) -> None:
        """Any step may raise a ProxyError. The caller answers that, and emits the event however this ends."""
        target = self._admission.admit(exchange)
        link = exchange.link or self._links[target.upstream.name]
        if exchange.route is None:
            await self._unchecked.relay(exchange, target, link)
            return

        request = await self._reader.read(exchange, target, exchange.route)
        visit = await self._sessions.look_up(exchange, request) if self._sessions else None
        scope = self._rescuer.look_up(exchange, request) if request.job.rescues else None
        decision = await self._decide(exchange, request, visit)
        if decision.event == "rejected":
            await exchange.reject(decision.report, visit.change if visit else None)
            return

        attempt = self._rescuer.begin(request.job, scope, decision.conversation) if scope else None
        if decision.body is not None:
            request.edit(decision.body)
        response = await relay.send(exchange, target, link, request.sent, edited=request.edited)
        if attempt and response.status_code >= 400:
            response = await self._rescuer.try_again(exchange, target, link, request, attempt, response)

        refused = response.status_code in CONTENT_STATUSES and decision.event != "would_reject"
        journalled = response.status_code < 300 and visit is not None and visit.journalled
        keep = MAX_ERROR_BYTES if refused else MAX_JOURNALLED_BYTES if journalled else 0
        check = ReplyCheck(exchange, decision) if response.status_code < 300 and request.job.checks_reply else None
        judged, holds = check is not None and decision.asked is not None, check is not None and check.enforces
        expected = Expected(exchange.route.api.replies, decision.choices, decision.streamed, judged, holds)
        job = request.job if keep else None
        # A stream may run for minutes, and holds the request's body only for a consumer that wants it.
        exchange.keep_body(job.data if job else None)
        del request, decision, attempt
        await _pass_back(exchange, response, expected, keep, check)
        if refused and job:
            await self._note_refusal(exchange, job)

    async def _decide(self, exchange: Exchange, request: Request, visit: Visit | None) -> Decision:
        """Make the decision, and let the event's consumers know of it."""
        decision = await self._decider.decide(exchange.event, request.job)
        if visit is not None:
            if not decision.broken and await visit.loses_race_to_begin():
                # The session that we looked up as absent is another request's now, and that is an input.
                decision = await self._decider.decide(exchange.event, request.job._replace(session=visit.pin))
            await visit.conclude(exchange.event, request.job, broken=decision.broken)
        if decision.edits:
            exchange.own_headers.append((b"x-turngate-edits", b"%d" % len(decision.edits)))
        exchange.event.body, exchange.event.model = request.job.data, decision.model
        if decision.event is not None:
            exchange.event.record = verdict_record(exchange, decision.event, decision, visit.change if visit else None)
        exchange.decide(decision.event or ("internal_error" if exchange.event.check_bug else "forwarded"))
        return decision

    async def _note_refusal(self, exchange: Exchange, job: Job) -> None:
        """The outline is worked out afresh, so that no request has to keep its parsed body in case."""
        exchange.ignore_hang_up()
        event = exchange.event
        refused = Refused(event.upstream_status or 400, event.reply if isinstance(event.reply, bytes) else b"")
        if review := await self._decider.review(event, job._replace(mode="enforce", lessons=None), refused):
            event.later.append(refusal_record(exchange, review, refused))

    async def aclose(self) -> None:
        await self._decider.aclose()


async def _pass_back(
    exchange: Exchange, response: httpx.Response, expected: Expected, keep: int, check: ReplyCheck | None
) -> None:
    reader = ReplyReader(response, expected, keep)
    # A stream that we cannot follow must not be kept waiting for its end.
    in_one_piece = reader.events is None and (not expected.streamed or "json" in reader.content_type)
    if check and check.enforces and in_one_piece and await gate.withholds(exchange, response, check):
        return
    try:
        await relay.pass_back(exchange, response, reader, check if expected.holds else None)
    finally:  # In `observe` the caller has its reply by now. An SDK may hang up on the last event.
        if check and not check.is_concluded:
            check.conclude(reader.outputs())
