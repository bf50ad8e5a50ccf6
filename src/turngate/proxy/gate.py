"""A checked request from start to end: read it, decide, consult its session, then refuse it or relay it."""

import asyncio
import time
from dataclasses import replace

from turngate.core import envelope
from turngate.core.checking import Checker, Facts
from turngate.core.compression import Corrupt
from turngate.core.findings import Api, Fault, Report
from turngate.core.text import inert
from turngate.proxy import body, headers, helpers, refusal
from turngate.proxy.decision import Decision, Job, decide, is_guarded
from turngate.proxy.errors import drop_tracebacks, lacks_descriptors
from turngate.proxy.exchange import Exchange
from turngate.proxy.provider_errors import code_and_param
from turngate.proxy.refusal import Refusal
from turngate.proxy.relay import Relay, Tap
from turngate.proxy.target import Target
from turngate.records import journal
from turngate.records.journal import Claim, Journal
from turngate.records.log import whereabouts
from turngate.records.recorder import Recorder
from turngate.records.sessions import Session, usable_id
from turngate.serving.connection import Connection
from turngate.settings import Settings

_MAX_ERROR_BYTES = 64 * 1024
_INFLATERS = 2  # Bodies being inflated at once.


class Gate:
    def __init__(self, settings: Settings, relay: Relay, recorder: Recorder, sessions: Journal | None) -> None:
        self._settings, self._relay, self._recorder, self._journal = settings, relay, recorder, sessions
        self._metrics = recorder.metrics
        self._heavy_work = asyncio.Semaphore(_INFLATERS)
        self.helpers = helpers.Helpers()

    async def handle(self, exchange: Exchange, target: Target, api: Api) -> None:
        sent, job = await self._read(exchange, target, api)
        decision = await self._decide(exchange, job)
        session = change = None
        if self._journal is not None and (session_id := exchange.text(b"x-turngate-session")):
            decision, session, change = await self._consult(self._journal, exchange, job, decision, session_id)
        self._record(exchange, decision, job.data, change)
        if decision.event == "rejected":
            await self.reject(exchange, decision.report, change)
            return
        if decision.edits:
            exchange.own_headers.append((b"x-turngate-edits", b"%d" % len(decision.edits)))

        response = await self._relay.call(exchange, decision.body or sent, edited=decision.body is not None)
        status = response.status_code
        surprise = status in (400, 422) and decision.event != "would_reject"
        session = session if status < 300 else None
        keep = _MAX_ERROR_BYTES if surprise else journal.MAX_JOURNALLED_BYTES if session else 0
        # A stream may run for minutes, and must not hold on to the request unless something still needs it.
        job = job._replace(data=(decision.body or job.data) if keep else b"")
        choices = decision.choices
        del sent, decision
        if not keep:
            exchange.share.release()
        returned, tap = self._relay.prepare(exchange, response, keep, choices)
        try:
            await self._relay.stream(exchange, response, returned, tap)
        finally:
            if session is not None and tap is not None and self._journal is not None:
                self._journal.add(journal.Exchange(session, exchange.started, job.data, tap.whole, tap.events))
        if surprise and tap is not None:
            Connection.of(exchange.scope).unwatch(exchange)
            await self._record_upstream_rejection(exchange, job, status, tap)

    async def _read(self, exchange: Exchange, target: Target, api: Api) -> tuple[bytes, Job]:
        """The body as it was sent, and the job of checking it."""
        settings, upstream, received = self._settings, target.upstream, exchange.scope["headers"]
        encoded = b"content-encoding" in exchange.header
        inflater = body.inflater_for(headers.joined(received, b"content-encoding")) if encoded else None
        declared, limit = int(exchange.header.get(b"content-length", 0)), settings.max_body_bytes
        connection = Connection.of(exchange.scope)
        timeout = settings.client_timeout if connection.awaits_body else None
        data = sent = await body.read(exchange.receive, declared, limit, exchange.share, timeout)
        connection.keep_reading()
        unreadable = None
        if inflater is not None and not inflater.is_identity:
            try:
                async with self._heavy_work:
                    inflated = await asyncio.to_thread(inflater.whole, sent, limit)
                if inflated is None:
                    raise refusal.too_large(limit)
                exchange.share.take(max(len(inflated) - len(sent), 0))
                data = inflated
            except Corrupt as error:
                drop_tracebacks(error)
                unreadable = str(error)
        beta = headers.joined(received, b"anthropic-beta").decode("latin-1") if api == "messages" else ""
        return sent, Job(
            *(upstream.checker, upstream.mode, api, data, Facts(target.deployment, beta)),
            extra_body=upstream.extra_body.get(api),
            unanswered=settings.repair_unanswered,
            wants_shape=self._journal is not None and b"x-turngate-session" in exchange.header,
            unreadable=unreadable,
        )

    async def _run(self, job: Job) -> Decision:
        return await self.helpers.decide(job) if helpers.is_heavy(job) else decide(job)

    async def _decide(self, exchange: Exchange, job: Job) -> Decision:
        began = time.perf_counter()
        try:
            decision = await self._run(job)
        except Exception as error:  # noqa: BLE001 - a bug in a rule is ours, and gets an answer of its own.
            if lacks_descriptors(error):
                raise refusal.out_of_descriptors() from None
            self._recorder.log.emit("error", "internal_error", request_id=exchange.id, **whereabouts(error))
            drop_tracebacks(error)
            if job.mode != "observe" or is_guarded(job.checker):
                text = "the check itself failed, so the request was not sent. This is a bug in turngate."
                raise Refusal(500, "internal_error", text, "internal_error") from None
            self.count(exchange, "internal_error")
            return Decision(None, Report())
        self._metrics.observe("check_seconds", job.api, time.perf_counter() - began)
        return decision

    async def _consult(
        self, sessions: Journal, exchange: Exchange, job: Job, decision: Decision, session_id: str
    ) -> tuple[Decision, Session | None, str | None]:
        """The decision in the light of the session, the session if this request is to be journalled, and a note."""
        shared = self._settings.session_scope == "shared"
        credential = None if shared else _credential(exchange)
        claim = Claim(exchange.labels[1], credential, usable_id(session_id), job.api, job.checker.history)
        broken, change = decision.event in ("rejected", "would_reject"), None
        if broken:
            session, change = await sessions.look_up(claim, job.data) or (None, None)
        else:
            session = await sessions.pin(claim)
        if session is None or (session.api, session.history) == (claim.api, claim.history):
            return decision, None if broken else session, change
        problem = (
            f"this session began on the {session.api} API with history {session.history}, "
            f"and this request is on {claim.api} with history {claim.history}."
        )
        found = job.checker.findings("session_mismatch", job.api, [Fault((), problem, subject=session_id)])
        if found and found[0].severity == "reject":
            refused = job.mode != "observe" or decision.event == "rejected"
            report = Report(found + decision.report.findings)
            decision = replace(decision, event="rejected" if refused else "would_reject", report=report, edits=[])
        elif found:
            decision = replace(
                decision, event=decision.event or "warned", report=Report(decision.report.findings + found)
            )
        return decision, None, None

    def count(self, exchange: Exchange, outcome: str) -> None:
        if not exchange.counted:
            exchange.counted = True
            self._metrics.count("requests", *exchange.labels, outcome)

    def _record(self, exchange: Exchange, decision: Decision, data: bytes | None, change: str | None = None) -> None:
        self.count(exchange, decision.event or "forwarded")
        if decision.event is None:
            return
        for finding in decision.report.findings:
            self._metrics.count("findings", finding.rule, finding.severity)
        record = exchange.record(decision.event, decision, session_change=change)
        self._recorder.record(record, None if decision.event == "warned" else self._captured(data))

    def _captured(self, data: bytes | None) -> bytes | None:
        return data if self._settings.capture and len(data or b"") <= self._settings.max_capture_bytes else None

    async def reject(self, exchange: Exchange, report: Report, note: str | None = None) -> None:
        rejection = envelope.rejection_body(exchange.dialect, exchange.id, report, note)
        rule = report.findings[0].rule.encode()
        status = 400 if exchange.scope["type"] == "http" else 426  # On which Codex falls back to HTTP.
        await exchange.reply(status, rejection, (b"x-turngate-rule", rule), (b"x-should-retry", b"false"))

    async def reject_route(self, exchange: Exchange, report: Report) -> None:
        """Refuse a request whose body we would not see."""
        self._record(exchange, Decision("rejected", report), None)
        await self.reject(exchange, report)

    async def _record_upstream_rejection(self, exchange: Exchange, job: Job, status: int, tap: Tap) -> None:
        """The shape is worked out again here, so that no request has to keep its parsed body in case."""
        lenient = Checker(max_depth=job.checker.max_depth)
        seen = await self._run(Job(lenient, "observe", job.api, job.data, job.facts, wants_shape=True))
        code, param = code_and_param(tap.whole or b"")
        record = exchange.record(
            "upstream_rejected",
            replace(seen, report=Report()),
            subject=f"{status} {code} {param} {inert(seen.model or '')}",
            upstream_status=status,
            upstream_code=code,
            upstream_param=param,
            param=param,
        )
        self._metrics.count("upstream_rejected", *exchange.labels)
        self._recorder.record(record, self._captured(job.data))


def _credential(exchange: Exchange) -> bytes:
    """Whatever identifies the caller to the upstream, in a header or in the query."""
    keys = dict.fromkeys(headers.credentials(exchange.scope["headers"]))
    query = (pair.partition(b"=") for pair in exchange.scope["query_string"].split(b"&"))
    return b"\n".join(keys or [value for name, _, value in query if name in (b"key", b"api_key", b"api-key")])
