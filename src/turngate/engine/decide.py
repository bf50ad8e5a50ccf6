"""Decides whether to reject a body or which bytes to forward. It does no I/O, so it can run in the process pool.

A body is parsed once. Only one that is to be rewritten may be parsed again, by a parser that keeps numbers exact.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from turngate import apis
from turngate.engine import outline
from turngate.engine.check import Checked, Checker
from turngate.engine.editor import Edit, Options, Repaired
from turngate.engine.judge import asked_by
from turngate.engine.repair import mended, repair
from turngate.engine.rescue.conversation import Changes, Conversation, conversation_of
from turngate.engine.rescue.following import Taught, Teaching, is_usable
from turngate.engine.rescue.lessons import Lesson, Marker
from turngate.engine.rescue.memory import Recall, id_of
from turngate.engine.trim.cut import Cutter
from turngate.engine.trim.kept import KeptCut, latest_cut
from turngate.engine.trim.naming import trimmed_before
from turngate.engine.trim.overflow import Trim
from turngate.model.findings import MAX_FINDINGS, Api, Fault, Finding, History, Json, Report
from turngate.model.json.decoding import (
    Document,
    TooDeep,
    Unreadable,
    decode,
    decode_again,
    encode,
    encode_quickly,
    may_round,
)
from turngate.model.reply.outputs import Asked
from turngate.model.request.projection import project
from turngate.model.request.route import Facts
from turngate.model.rule import Unanswered
from turngate.model.text import inert
from turngate.rules.contract.policy import session_mismatch
from turngate.rules.provider.size import request_too_large

RESCUE_ATTEMPTS = 10
Verdict = Literal["rejected", "would_reject", "warned", "repaired"]


class Pin(NamedTuple):
    """Holds the settings with which a session began."""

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
    recall: Recall | None = None  # This is what `rescue` remembers of this upstream and credential.
    unreadable: str | None = None  # If `data` could not even be decompressed, this says why.
    checks_reply: bool = True
    attempts: int = RESCUE_ATTEMPTS  # `rescue` makes at most this many calls for the request.
    trim: Trim = "off"

    @property
    def may_edit(self) -> bool:
        return self.repairs or self.checker.history == "projected" or bool(self.extra_body)

    @property
    def repairs(self) -> bool:
        return self.mode in ("repair", "rescue") and self.checker.history == "direct"

    @property
    def rescues(self) -> bool:
        return self.mode == "rescue" and self.repairs

    @property
    def trims(self) -> bool:
        return self.trim != "off" and self.rescues and self.checker.overrides.get(request_too_large.id) != "off"

    @property
    def options(self) -> Options:
        return Options(self.unanswered, lossy=self.rescues)


class Decision(NamedTuple):
    event: Verdict | None  # It is None for a clean request.
    report: Report
    model: str | None = None
    shape: Sequence[Json] = ()
    transcript_length: int = 0
    edits: Sequence[Edit] = ()
    body: bytes | None = None  # If set, this is forwarded in place of the caller's bytes.
    choices: int = 1  # The reply should have this many choices.
    profile: str | None = None  # This is the profile that its model selected.
    streamed: bool = False  # It asks for a stream.
    asked: Asked | None = None  # The reply is checked against this. It describes the caller's request, before any edit.
    conversation: Conversation | None = None  # It is set only in `rescue` mode.
    changes: Changes | None = None  # This is what has changed since the conversation's last accepted request.
    lessons: tuple[Lesson, ...] = ()  # These lessons were applied to the request.
    cut: KeptCut | None = None  # The request was trimmed as an earlier one had been.
    tested: frozenset[bytes] = frozenset()  # The doubtful lessons with these ids are wrong if the request is accepted.

    @property
    def broken(self) -> bool:
        return self.event in ("rejected", "would_reject")


class _Treated(NamedTuple):
    """Holds what the mode did about a body's own findings."""

    report: Report
    binding: bool = False  # The request is rejected even in `observe` mode.
    repaired: Repaired | None = None
    lessons: tuple[Lesson, ...] = ()
    cut: KeptCut | None = None


class _Recalled(NamedTuple):
    conversation: Conversation | None = None
    changes: Changes | None = None
    lessons: Sequence[Lesson] = ()
    cut: KeptCut | None = None
    tested: frozenset[bytes] = frozenset()


def decide(job: Job) -> Decision:
    checked, binding = _check(job)
    recalled = _recall(job, checked)
    treated = _Treated(checked.report, binding=True) if binding else _treat(job, checked, recalled)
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
        streamed=view.api.replies.is_streamed(view.body, job.facts),
        asked=asked_by(job.checker, view, job.facts) if job.checks_reply and verdict != "rejected" else None,
        conversation=recalled.conversation,
        changes=recalled.changes,
        lessons=treated.lessons,
        cut=treated.cut,
        tested=recalled.tested,
    )


def _check(job: Job) -> tuple[Checked, bool]:
    """Checks the body, and says whether it is over a size limit. No mode or severity lifts such a limit."""
    checker = job.checker
    try:
        if job.unreadable:
            raise Unreadable(job.unreadable)
        return checker.check_document(decode(job.data, checker.max_depth), job.api, job.facts), False
    except TooDeep as error:
        return Checker().unreadable(str(error), job.api), True
    except Unreadable as error:
        return checker.unreadable(str(error), job.api), False


def _recall(job: Job, checked: Checked) -> _Recalled:
    """Picks the lessons to apply, and the doubtful ones that this request puts to the test."""
    if job.recall is None or (reading := checked.reading) is None:
        return _Recalled()
    view = reading.view
    conversation = conversation_of(view, job.facts.model or view.model, job.recall.scope)
    changes, followed = job.recall.last_accepted(conversation, view)
    known = [one for one in job.recall.lessons(conversation) if is_usable(one.lesson, job.checker)]
    cut = latest_cut(job.recall.cuts(conversation), view) if job.trims else None
    if not known:
        return _Recalled(conversation, changes, cut=cut)
    marker, in_use = Marker(), set(map(id_of, followed))
    lessons: list[Lesson] = []
    tested: set[bytes] = set()
    for one in known:
        teaching = Teaching(one.lesson, job.checker, reading, marker)
        if not one.firm:
            if not one.lesson.for_model or teaching.shows_whole_in(reading):
                tested.add(one.id)
        elif one.id in in_use:
            lessons.append(one.lesson)
        elif one.lesson.for_model and changes and teaching.rewrites_accepted(reading, changes):
            continue  # A conversation that works keeps its prefix until it is refused itself.
        # What a lesson blames may show only once other edits have been made.
        elif lessons or cut or not checked.report.ok or teaching.shows_in(reading):
            lessons.append(one.lesson)
    return _Recalled(conversation, changes, lessons, cut, frozenset(tested))


def _treat(job: Job, checked: Checked, recalled: _Recalled) -> _Treated:
    checker = job.checker
    if (recalled.lessons or recalled.cut) and (taught := _taught(job, checked, recalled)):
        return taught
    if checked.report.ok:
        return _Treated(checked.report)
    if job.mode == "observe":
        return _observed(checker, checked.report)
    if job.repairs and checked.view is not None:
        repaired = repair(checker, _exact(job, checked), checked, job.options, job.facts)
        return _Treated(checked.report, repaired=repaired) if repaired.report.ok else _Treated(repaired.report)
    return _Treated(checked.report)


def _taught(job: Job, checked: Checked, recalled: _Recalled) -> _Treated | None:
    """Makes the edits that earlier refusals called for, if this request still needs them and can take them."""
    mender = mended(job.checker, _exact(job, checked), checked, job.options, job.facts)
    shorter = Cutter(mender).trimmed(recalled.cut.cut) if recalled.cut else mender
    taught, cut = Taught(shorter, Marker()).following(recalled.lessons), None if shorter is mender else recalled.cut
    if not (taught.lessons or cut) or not (repaired := taught.mender.result()).edits:
        return None
    known, edited = {finding.rule for finding in checked.report.findings}, {edit.rule for edit in repaired.edits}
    found = (*checked.report.findings, *(one for one in taught.findings if one.rule not in known))
    found += (trimmed_before(mender.reading.view.key),) if cut else ()
    ranked = sorted(found, key=lambda finding: finding.rule not in edited)[:MAX_FINDINGS]
    return _Treated(Report(ranked), repaired=repaired, lessons=taught.lessons, cut=cut)


def _observed(checker: Checker, report: Report) -> _Treated:
    holds = {"always": True, "guarded": checker.is_guarded, "history": checker.history != "direct", None: False}

    def binds(finding: Finding) -> bool:
        return finding.severity == "reject" and holds[checker.rule_set[finding.rule].binding]

    if not any(map(binds, report.findings)):
        return _Treated(report)
    return _Treated(Report(sorted(report.findings, key=lambda finding: not binds(finding))), binding=True)


def _verdict(job: Job, treated: _Treated) -> tuple[Verdict | None, Report]:
    """Combines the body's findings and the session's into one verdict."""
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
    """Most bodies have no number that the quick parser rounds, and then what was read of them serves again."""
    assert checked.reading is not None
    document = checked.reading.context.document
    if may_round(job.data) and (exact := decode_again(job.data)) != document.value:
        return document._replace(value=exact)
    return document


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
    return encode_quickly({**(decode_again(job.data) if edited is None else edited), **added})
