"""Makes the records of an event, from a decision and from what the caller's headers say of it."""

import re
from collections.abc import Sequence
from dataclasses import asdict

from turngate.engine.decide import Decision
from turngate.engine.rescue.attempts import Attempts, Try
from turngate.engine.trim.naming import Size
from turngate.model.findings import MAX_FINDINGS, Json, Report, finding_json
from turngate.model.provider_error import ProviderError
from turngate.model.reply.outputs import OutputCall
from turngate.model.text import inert
from turngate.providers.errors import message_digests
from turngate.proxy.headers import joined
from turngate.proxy.inbound.exchange import Exchange
from turngate.rules.reply.replies import shown_name
from turngate.telemetry.record import Kind, Record, fingerprint, now, timestamp

MAX_EDITS = 1000  # One record holds at most this many edits.
_MAX_EDITS_OF_A_TRY = 10
# By W3C Trace Context neither id is all zeros, and only a version after 00 may add fields.
_TRACEPARENT = re.compile(
    rb"(?!ff|00.{54})[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(?:-[^,]*)?"
)


def verdict_record(exchange: Exchange, kind: Kind, decision: Decision, session_change: str | None = None) -> Record:
    first = decision.report.findings[0]
    cause = (first.rule, first._subject)
    return _record(exchange, kind, decision, cause, rule=first.rule, param=first.param, session_change=session_change)


def refusal_record(exchange: Exchange, attempts: Attempts, error: ProviderError) -> Record:
    """Describe a request that we passed and the upstream refused. `error` is the first that it drew."""
    found, model = attempts.cause, attempts.decision.model or ""
    decision = attempts.decision._replace(report=Report([found] if found else []), shape=attempts.shape, edits=())
    if found:
        rule, place, cause = found.rule, found.param, (found.rule, model)
    else:
        rule, place, cause = None, error.param, (f"{attempts.tries[0].status} {error.code} {model}", error.digest)
    more = {"rule": rule, "param": place, "rescue_would_mend": attempts.has_a_fix, **_of_attempts(exchange, attempts)}
    return _record(exchange, "upstream_rejected", decision, cause, **more)


def rescue_record(exchange: Exchange, attempts: Attempts) -> Record:
    """Describe a later try that worked. What it added to the first try's lessons comes first in its findings."""
    before, worked = attempts.tries[0], attempts.tries[-1]
    known = {lesson.rule for lesson in before.lessons}
    findings = sorted(worked.findings, key=lambda finding: finding.rule in known)[:MAX_FINDINGS]
    decision = attempts.decision._replace(report=Report(findings), shape=attempts.shape, edits=worked.edits)
    more = {"rule": findings[0].rule, "param": findings[0].param, **_of_attempts(exchange, attempts)}
    return _record(exchange, "rescued", decision, (findings[0].rule, findings[0]._subject), **more)


def _of_attempts(exchange: Exchange, attempts: Attempts) -> Json:
    first, changes = attempts.tries[0], attempts.decision.changes
    assert first.error is not None and exchange.target is not None
    return {
        "upstream_status": first.status,
        "upstream_code": first.error.code,
        "upstream_param": first.error.param,
        "upstream_digest": first.error.digest,
        "upstream_message_digest": next(iter(message_digests(first.error)), None),
        "upstream_kind": first.error.kind,
        "upstream_request_id": first.request_id or first.error.request_id,
        "upstream_url": None if exchange.target.upstream.is_mock else exchange.target.shown_url,
        "tries": list(map(_try_row, attempts.tries)) if attempts.tries[1:] or first.edits else None,
        "since_accepted": changes and changes._asdict(),
        "overflow": attempts.size and _size_row(attempts.size),
    }


def _size_row(size: Size) -> Json:
    return {**size._asdict(), "largest": [{"param": place, "size": own} for place, own in size.largest]}


def _try_row(one: Try) -> Json:
    return {
        "strategy": one.strategy,
        "status": one.status,
        "code": one.error and one.error.code,
        "rules": list(dict.fromkeys(edit.rule for edit in one.edits)),
        "edits": [asdict(edit) for edit in one.edits[:_MAX_EDITS_OF_A_TRY]],
        "edit_count": len(one.edits),
    }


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
        # This omits the model, which a fallback changes, and the place, which moves when a history is trimmed.
        "fingerprint": fingerprint(kind, upstream.name, api, client, *cause),
    }
    return Record.model_validate({**fields, **more})
