"""Makes the records of an event, from a decision and from what the caller's headers say of it."""

import re
from collections.abc import Sequence
from dataclasses import asdict

from turngate.engine.decide import Decision
from turngate.engine.review import Refused, Review
from turngate.model.findings import Report, finding_json
from turngate.model.reply.outputs import OutputCall
from turngate.model.text import inert
from turngate.proxy.headers import joined
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.provider_errors import code_and_param
from turngate.rules.reply.replies import shown_name
from turngate.telemetry.record import Kind, Record, fingerprint, now, timestamp

MAX_EDITS = 1000  # In one record.
# By W3C Trace Context neither id is all zeros, and only a version after 00 may add fields.
_TRACEPARENT = re.compile(
    rb"(?!ff|00.{54})[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(?:-[^,]*)?"
)


def verdict_record(exchange: Exchange, kind: Kind, decision: Decision, session_change: str | None = None) -> Record:
    first = decision.report.findings[0]
    cause = (first.rule, first._subject)
    return _record(exchange, kind, decision, cause, rule=first.rule, param=first.param, session_change=session_change)


def refusal_record(exchange: Exchange, review: Review, refused: Refused) -> Record:
    """Of a request that we passed and the upstream refused."""
    decision, (code, param) = review.decision, code_and_param(refused.data)
    said = {"upstream_status": refused.status, "upstream_code": code, "upstream_param": param}
    said["upstream_digest"] = review.digest
    mendable = review.mendable and exchange.event.calls == 1  # Otherwise it has been tried.
    if found := next(iter(decision.report.findings), None):
        rule, place, cause = found.rule, found.param, (found.rule, inert(decision.model or ""))
    else:
        rule, place, cause = None, param, (f"{refused.status} {code} {inert(decision.model or '')}", review.digest)
    more = {"rule": rule, "param": place, "rescue_would_mend": mendable, **said}
    return _record(exchange, "upstream_rejected", decision, cause, **more)


def rescue_record(exchange: Exchange, reviews: Sequence[Review], first_status: int) -> Record:
    """Of a later try that worked. Each review has named one fault, and the last has all the edits."""
    findings = [finding for review in reviews for finding in review.decision.report.findings]
    decision, first = reviews[-1].decision._replace(report=Report(findings)), findings[0]
    more = {"rule": first.rule, "param": first.param, "upstream_status": first_status}
    return _record(exchange, "rescued", decision, (first.rule, first._subject), **more)


def reply_record(exchange: Exchange, decision: Decision, calls: Sequence[OutputCall], *, withheld: bool) -> Record:
    """The decision's report is that of the reply. The model is the cause, whichever call it got wrong."""
    first = decision.report.findings[0]
    at_fault = [{"id": inert(call.id or ""), "name": inert(shown_name(call.name or ""))} for call in calls]
    more = {"rule": first.rule, "param": first.param, "reply_calls": at_fault, "reply_withheld": withheld}
    return _record(exchange, "bad_reply", decision, (first.rule, decision.model or ""), **more)


def _record(exchange: Exchange, kind: Kind, decision: Decision, cause: tuple[str, ...], **more: object) -> Record:
    assert exchange.target is not None
    upstream, api = exchange.target.upstream, exchange.route.api.name if exchange.route else None
    client = exchange.event.client
    session = exchange.text(b"x-turngate-session")
    trace = _TRACEPARENT.fullmatch(joined(exchange.scope["headers"], b"traceparent"))
    fields = {
        "event": kind,
        "timestamp": timestamp(now()),
        "request_id": exchange.event.request_id,
        "api": api,
        "upstream": upstream.name,
        "profile": decision.profile or upstream.checker.profile,
        "model": decision.model,
        "client": client,
        "trace_id": trace[1].decode() if trace else None,
        "session": session and inert(session),
        "findings": list(map(finding_json, decision.report.findings)),
        "shape": decision.shape,
        "transcript_length": decision.transcript_length,
        "edits": [asdict(edit) for edit in decision.edits[:MAX_EDITS]] or None,
        # Not the model, which a fallback changes, nor the place, which moves when a history is trimmed.
        "fingerprint": fingerprint(kind, upstream.name, api, client, *cause),
    }
    return Record.model_validate({**fields, **more})
