"""One decision for one body: refuse it, or forward these bytes. It does no I/O, so a helper process can make it too.

A body is parsed once. Only one that is to be rewritten is parsed again, by the slower parser that keeps numbers exact.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from turngate import apis
from turngate.engine import outline
from turngate.engine.check import Checked, Checker
from turngate.engine.judge import asked_by
from turngate.engine.repair import Edit, Lesson, Options, Repaired, repair
from turngate.engine.rescue import conversation_keys
from turngate.model.findings import Api, Fault, Finding, History, Json, Report
from turngate.model.json.decoding import Document, TooDeep, Unreadable, decode, decode_again, encode
from turngate.model.reply.outputs import Asked
from turngate.model.request.projection import project
from turngate.model.request.route import Facts
from turngate.model.request.view import View
from turngate.model.rule import Unanswered
from turngate.model.text import inert
from turngate.rules.contract.policy import session_mismatch

Verdict = Literal["rejected", "would_reject", "warned", "repaired"]


class Pin(NamedTuple):
    """The terms on which a session began."""

    id: str
    api: Api
    history: History


class Job(NamedTuple):
    checker: Checker
    mode: str
    api: Api
    data: bytes
    facts: Facts
    extra_body: Json | None = None
    unanswered: Unanswered = "answer"
    session: Pin | None = None
    lessons: Mapping[bytes, Sequence[Lesson]] | None = None  # From this caller's refusals, by conversation.
    unreadable: str | None = None  # Why `data` could not even be inflated.
    checks_reply: bool = True

    @property
    def may_edit(self) -> bool:
        return self.repairs or self.checker.history == "projected" or bool(self.extra_body)

    @property
    def repairs(self) -> bool:
        return self.mode in ("repair", "rescue") and self.checker.history == "direct"

    @property
    def rescues(self) -> bool:
        return self.mode == "rescue" and self.repairs

    def options(self, lessons: Sequence[Lesson] = ()) -> Options:
        return Options(self.unanswered, self.rescues, lessons)


class Decision(NamedTuple):
    event: Verdict | None  # None for a clean request.
    report: Report
    model: str | None = None
    shape: Sequence[Json] = ()
    transcript_length: int = 0
    edits: Sequence[Edit] = ()
    body: bytes | None = None  # To go in place of the caller's bytes.
    choices: int = 1  # How many the reply is to have.
    profile: str | None = None  # The one that its model selected.
    conversation: bytes | None = None  # The key of the lessons that it followed.
    streamed: bool = False  # It asks for a stream.
    asked: Asked | None = None  # What its reply is held to: the request as the caller knows it, whatever was edited.

    @property
    def broken(self) -> bool:
        return self.event in ("rejected", "would_reject")


class _Treated(NamedTuple):
    """What the mode makes of a body's own findings."""

    report: Report
    binding: bool = False  # It is refused even in `observe`.
    repaired: Repaired | None = None
    conversation: bytes | None = None


def decide(job: Job) -> Decision:
    checked, treated = _check(job)
    verdict, report = _verdict(job, treated)
    view = checked.view
    if view is None:
        return Decision(verdict, report)
    model = job.facts.model or view.model
    repaired = treated.repaired if verdict == "repaired" else None
    return Decision(
        verdict,
        report,
        model=inert(model) if model else None,
        shape=outline.shape(view, treated.report.findings) if verdict else (),
        transcript_length=len(view.items),
        edits=repaired.edits if repaired else (),
        body=None if verdict == "rejected" else forwarded_bytes(job, view.body, _edited(job, checked, repaired)),
        choices=view.api.replies.choices(view.body),
        profile=checked.profile,
        conversation=treated.conversation,
        streamed=view.api.replies.is_streamed(view.body, job.facts),
        asked=asked_by(job.checker, view, job.facts) if job.checks_reply and verdict != "rejected" else None,
    )


def _check(job: Job) -> tuple[Checked, _Treated]:
    checker = job.checker
    try:
        if job.unreadable:
            raise Unreadable(job.unreadable)
        checked = checker.check_document(decode(job.data, checker.max_depth), job.api, job.facts)
    except TooDeep as error:  # A size limit, which neither a mode nor a severity lifts.
        checked = Checker().unreadable(str(error), job.api)
        return checked, _Treated(checked.report, binding=True)
    except Unreadable as error:
        checked = checker.unreadable(str(error), job.api)
    if job.lessons and checked.view is not None and (taught := _taught(job, job.lessons, checked, checked.view)):
        return checked, taught
    if checked.report.ok:
        return checked, _Treated(checked.report)
    if job.mode == "observe":
        return checked, _observed(checker, checked.report)
    if job.repairs and checked.view is not None:
        repaired = repair(checker, _exact(job, checked), checked, job.options(), job.facts)
        if repaired.report.ok:
            return checked, _Treated(checked.report, repaired=repaired)
        return checked, _Treated(repaired.report)
    return checked, _Treated(checked.report)


def _taught(job: Job, lessons: Mapping[bytes, Sequence[Lesson]], checked: Checked, view: View) -> _Treated | None:
    """The edits that an earlier turn's refusal called for, if this turn still needs them and can take them."""
    keys = conversation_keys(view, job.facts.model or view.model)
    key = next((key for key in reversed(keys) if key in lessons), None)
    if key is None:
        return None
    repaired = repair(job.checker, _exact(job, checked), checked, job.options(lessons[key]), job.facts)
    if not repaired.edits:
        return None
    found, mended = checked.report.findings, {edit.rule: edit for edit in reversed(repaired.edits)}
    known = {finding.rule for finding in found}
    problem = "the provider refused this in an earlier turn."
    recalled = [
        Finding(one.rule, "warn", mended[one.rule].param, f"{problem} {job.checker.rule_set[one.rule].remedy}")
        for one in {one.rule: one for one in lessons[key] if one.rule in mended and one.rule not in known}.values()
    ]
    ranked = sorted((*found, *recalled), key=lambda finding: finding.rule not in mended)
    return _Treated(Report(ranked), repaired=repaired, conversation=key) if ranked else None


def _observed(checker: Checker, report: Report) -> _Treated:
    holds = {"always": True, "guarded": checker.is_guarded, "history": checker.history != "direct", None: False}

    def binds(finding: Finding) -> bool:
        return finding.severity == "reject" and holds[checker.rule_set[finding.rule].binding]

    if not any(map(binds, report.findings)):
        return _Treated(report)
    return _Treated(Report(sorted(report.findings, key=lambda finding: not binds(finding))), binding=True)


def _verdict(job: Job, treated: _Treated) -> tuple[Verdict | None, Report]:
    """From the body's findings and the session's together."""
    own, mismatch = treated.report.findings, _session_findings(job)
    if not own and not mismatch:
        return None, treated.report
    breaks_session = not Report(mismatch).ok
    report = Report(mismatch + own if breaks_session else own + mismatch)
    if breaks_session or (not report.ok and treated.repaired is None):
        return "rejected" if job.mode != "observe" or treated.binding else "would_reject", report
    return "repaired" if treated.repaired else "warned", report


def _session_findings(job: Job) -> list[Finding]:
    pin, history = job.session, job.checker.history
    if pin is None or (pin.api, pin.history) == (job.api, history):
        return []
    problem = (
        f"this session began on the {pin.api} API with history {pin.history}, "
        f"and this request is on {job.api} with history {history}."
    )
    return job.checker.findings(session_mismatch, job.api, [Fault((), problem, subject=pin.id)])


def _exact(job: Job, checked: Checked) -> Document:
    assert checked.document is not None
    return checked.document._replace(value=decode_again(job.data))


def _edited(job: Job, checked: Checked, repaired: Repaired | None) -> Json | None:
    if checked.projected:
        return project(apis.read(decode_again(job.data), job.api))
    return repaired.body if repaired else None


def forwarded_bytes(job: Job, body: Json, edited: Json | None) -> bytes | None:
    added = {key: value for key, value in job.extra_body.items() if body.get(key) is None} if job.extra_body else {}
    if edited is None and not added:
        return None
    if edited is None and body and added.keys().isdisjoint(body):  # The caller's own bytes can stay as they are.
        return b"%b,%b" % (job.data.rstrip()[:-1], encode(added)[1:])
    return encode({**(decode_again(job.data) if edited is None else edited), **added})
