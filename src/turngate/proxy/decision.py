"""One decision for one body: refuse it, or forward these bytes. It does no I/O, so a helper process can make it too."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from turngate.core import outline, readers
from turngate.core.checking import Checked, Checker, Facts
from turngate.core.decoding import TooDeep, Unreadable, decode, encode
from turngate.core.findings import Api, Json, Report
from turngate.core.policy import UNCERTAIN_BODY_RULES
from turngate.core.projection import project
from turngate.core.repairing import Edit, Unanswered, repair
from turngate.core.text import inert

_ALWAYS_BINDING = ("policy_violation", "tool_protocol_not_allowed", "projection_not_possible")


class Job(NamedTuple):
    checker: Checker
    mode: str
    api: Api
    data: bytes
    facts: Facts
    extra_body: Json | None = None
    unanswered: Unanswered = "answer"
    wants_shape: bool = False  # Also where there is no finding.
    unreadable: str | None = None  # Why `data` could not even be inflated.

    @property
    def may_edit(self) -> bool:
        return self.mode == "repair" or self.checker.history == "projected" or bool(self.extra_body)


@dataclass(slots=True)
class Decision:
    event: Literal["rejected", "would_reject", "warned", "repaired"] | None
    report: Report
    model: str | None = None
    shape: list[Json] = field(default_factory=list)
    transcript_length: int = 0
    edits: list[Edit] = field(default_factory=list)
    body: bytes | None = None  # To go in place of the caller's bytes.
    choices: int = 1  # How many the reply is to have.


def is_guarded(checker: Checker) -> bool:
    """Whether the operator has set bounds that hold in every mode."""
    return checker.policy is not None or checker.history != "direct"


def decide(job: Job) -> Decision:
    checker, api = job.checker, job.api
    try:
        if job.unreadable:
            raise Unreadable(job.unreadable)
        checked = checker.check_document(decode(job.data, checker.max_depth), api, job.facts)
    except TooDeep as error:  # A size limit, which neither a mode nor a severity lifts.
        return Decision("rejected", Checker().unreadable(str(error), api).report)
    except Unreadable as error:
        checked = checker.unreadable(str(error), api)

    report, view = checked.report, checked.view
    decision = Decision("warned" if report.findings else None, report)
    edited = None
    if report.findings and not report.ok:
        decision.event = "rejected"
        if job.mode == "observe":
            _observe(checker, decision)
        elif job.mode == "repair" and checker.history == "direct" and view is not None:
            edited = _repair(job, checked, decision)
    if view is None:
        return decision
    decision.model = job.facts.deployment or view.model or None
    if type(choices := view.body.get("n")) is int and choices > 1:
        decision.choices = choices
    if decision.event or job.wants_shape:
        decision.model = decision.model and inert(decision.model)
        decision.shape, decision.transcript_length = outline.shape(view, decision.report.findings), len(view.items)
    if decision.event != "rejected":
        if checked.projected:
            edited = project(readers.read(_exact(job), api))
        decision.body = _forwarded_bytes(job, view.body, edited)
    return decision


def _observe(checker: Checker, decision: Decision) -> None:
    binding = {*_ALWAYS_BINDING, *(UNCERTAIN_BODY_RULES if is_guarded(checker) else ())}
    if checker.history != "direct":
        binding.add("reserved_field_override")  # It could bring a transcript of its own.
    findings = sorted(
        decision.report.findings, key=lambda found: found.severity != "reject" or found.rule not in binding
    )
    if findings[0].rule in binding and findings[0].severity == "reject":
        decision.report = Report(findings)
    else:
        decision.event = "would_reject"


def _exact(job: Job) -> Json:
    body: Json = decode(job.data, job.checker.max_depth, exact=True).value
    return body


def _repair(job: Job, checked: Checked, decision: Decision) -> Json | None:
    document = decode(job.data, job.checker.max_depth, exact=True)
    repaired = repair(job.checker, document, checked, job.unanswered, job.facts)
    if not repaired.report.ok:
        decision.report = repaired.report
        return None
    decision.event, decision.edits = "repaired", repaired.edits
    return repaired.body


def _forwarded_bytes(job: Job, body: Json, edited: Json | None) -> bytes | None:
    added = {key: value for key, value in job.extra_body.items() if body.get(key) is None} if job.extra_body else {}
    if edited is None and not added:
        return None
    if edited is None and body and added.keys().isdisjoint(body):  # The caller's own bytes can stay as they are.
        return b"%b,%b" % (job.data.rstrip()[:-1], encode(added)[1:])
    return encode({**(_exact(job) if edited is None else edited), **added})
