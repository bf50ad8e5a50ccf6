"""What to make of an upstream's refusal: the fault that it points to, and what may be sent instead. It does no I/O."""

from collections.abc import Sequence
from typing import NamedTuple

from turngate.engine import outline, rescue
from turngate.engine.decide import Decision, Job, forwarded_bytes
from turngate.engine.repair import Lesson, Options, Repaired, repair
from turngate.model.findings import Report
from turngate.model.json.decoding import Unreadable, decode
from turngate.model.refusal import Refusal
from turngate.model.text import inert


class Refused(NamedTuple):
    status: int
    data: bytes
    lessons: Sequence[Lesson] = ()  # Those that the refused body had followed.


class Review(NamedTuple):
    """The decision's report holds the fault that the refusal points to, if we can tell, and its body the next try."""

    decision: Decision
    digest: str  # Tells one error from another, without its text.
    mendable: bool = False
    conversation: bytes = b""
    lessons: Sequence[Lesson] = ()


def review(job: Job, refused: Refused) -> Review:
    """In `rescue` mode `job` has the caller's own body, and in the others the one that was sent."""
    checker, refusal = job.checker, Refusal(refused.data, refused.status)
    try:
        document = decode(job.data, checker.max_depth, exact=True)
        checked = checker.check_document(document, job.api, job.facts)
    except Unreadable as error:
        checked = checker.unreadable(str(error), job.api)
    if (view := checked.view) is None:
        return Review(Decision(None, Report()), refusal.digest)

    options = Options(job.unanswered, lossy=True, lessons=refused.lessons)
    sent = repair(checker, document, checked, options, job.facts) if job.rescues else Repaired(view.body)
    found = rescue.answer(checker, document, checked, sent, refusal, options, job.facts)
    findings, model = [found.finding] if found.finding else [], job.facts.model or view.model
    shape = outline.shape(view, findings)
    decision = Decision(None, Report(findings), inert(model) or None, shape, len(view.items), profile=checked.profile)
    if found.repaired is None or checker.history != "direct":
        return Review(decision, refusal.digest)
    if job.rescues:
        body = forwarded_bytes(job, view.body, found.repaired.body)
        decision = decision._replace(edits=found.repaired.edits, body=body)
    return Review(decision, refusal.digest, True, rescue.conversation_keys(view, model)[-1], found.lessons)
