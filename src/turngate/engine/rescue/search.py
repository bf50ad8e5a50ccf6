"""Finds the next request to send after a refusal. This is the costly part of a rescue, so a process pool can run it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from turngate.engine import outline
from turngate.engine.decide import Job, forwarded_bytes
from turngate.engine.editor import Options, Repaired
from turngate.engine.repair import mended
from turngate.engine.rescue.conversation import Changes
from turngate.engine.rescue.following import Taught
from turngate.engine.rescue.lessons import Lesson, Marker, digest
from turngate.engine.rescue.memory import Remembered, id_of
from turngate.engine.rescue.strategies import STRATEGIES, Proposal, Refusal, Strategy
from turngate.engine.trim.cut import Cutter
from turngate.engine.trim.naming import Size
from turngate.engine.trim.overflow import Trimming, may_be_size, next_trim
from turngate.model.findings import Finding, Json
from turngate.model.json.decoding import Unreadable, decode
from turngate.model.provider_error import Overflow, ProviderError


class Candidate(NamedTuple):
    """A request that may be sent in place of the refused one."""

    strategy: str
    blind: bool
    repaired: Repaired
    lessons: tuple[Lesson, ...]
    findings: tuple[Finding, ...]  # What its lessons answer.


class Kept(NamedTuple):
    """A refused request that later tries build on: the first, and each whose edits have changed the error."""

    lessons: tuple[Lesson, ...]
    error: ProviderError


class Progress(NamedTuple):
    kept: tuple[Kept, ...] = ()
    tried: frozenset[bytes] = frozenset()  # Digests of the bodies that were sent, and of the proposals that were built.
    cause: Finding | None = None  # The best that can be said of why the request is refused.


class Found(NamedTuple):
    error: ProviderError
    progress: Progress
    candidate: Candidate | None = None
    body: bytes | None = None  # The candidate's, as it is to be sent.
    shape: Sequence[Json] = ()
    trimming: Trimming = Trimming()
    size: Size | None = None  # This is set if the error is an overflow, or is taken for one.


class Search(NamedTuple):
    """In `rescue` mode `job` has the caller's own body, and in the others the one that was sent."""

    job: Job
    status: int
    error: bytes
    lessons: tuple[Lesson, ...] = ()  # Those that the refused request had followed.
    was_blind: bool = False
    progress: Progress = Progress()
    tries_left: int = 1
    may_go_blind: bool = False
    changes: Changes | None = None
    remembered: Sequence[Remembered] = ()
    trimming: Trimming = Trimming()

    def run(self) -> Found:
        """Make the refused request again, read its error, and find the next request or else the cause."""
        job, checker = self.job, self.job.checker
        try:
            document = decode(job.data, checker.max_depth, exact=True)
            checked = checker.check_document(document, job.api, job.facts)
        except Unreadable as unreadable:
            checked = checker.unreadable(str(unreadable), job.api)
        if checked.view is None:
            return Found(checker.catalogue.read_error(self.error, self.status), self.progress)
        cutter = Cutter(mended(checker, document, checked, Options(job.unanswered, lossy=True), job.facts))
        start = Taught(cutter.trimmed(self.trimming.cut), Marker())
        taught = start.following(self.lessons)
        sent = taught.mender.reading if job.rescues else start.mender.original
        latest = Refusal(taught, sent, checker.catalogue.read_error(self.error, self.status, sent.view))
        seeker = Seeker(start, self._with(latest), self.may_go_blind)
        candidate = seeker.next_after(latest, self._refusals(start, latest, seeker.progress))
        found = Found(latest.error, seeker.progress, candidate, trimming=self.trimming._replace(is_a_guess=False))
        may_guess = job.trims and self.may_go_blind and (candidate is None or candidate.blind)
        if latest.error.overflow or (may_guess and may_be_size(latest.error, sent.view)):
            found = self._shortened(cutter, latest, found)
        if self.trimming.is_a_guess and not (found.trimming.is_a_guess or latest.error.overflow):
            return self._replace(trimming=self.trimming.without_guesses(), progress=Progress()).run()
        if not (found.candidate or found.progress.cause) and may_be_size(latest.error, sent.view):
            size = Size.of(Overflow("bytes"), cutter.mender.original.view, cutter.mender.original.view)
            guess = size.finding(sent.view.key, self._situation(found.trimming), is_a_guess=True)
            found = found._replace(progress=found.progress._replace(cause=guess), size=size)
        candidate, cause = found.candidate, found.progress.cause
        shape = outline.shape(checked.view, [cause] if cause else candidate.findings if candidate else [])
        found = found._replace(shape=shape, candidate=None)
        if candidate is None or checker.history != "direct":
            return found
        body = forwarded_bytes(job, checked.view.body, candidate.repaired.body) if job.rescues else None
        return found._replace(candidate=candidate._replace(repaired=Repaired({}, candidate.repaired.edits)), body=body)

    def _shortened(self, cutter: Cutter, latest: Refusal, found: Found) -> Found:
        """Name an overflow, and trim the request if that is allowed. A shorter request starts the search afresh."""
        job, error, sent, progress = self.job, latest.error, latest.sent.view, self._with(latest)
        trimming, shorter = (
            next_trim(job.trim, self.trimming, cutter, sent, error) if job.trims else (self.trimming, None)
        )
        callers = cutter.mender.original.view
        size = Size.of(error.overflow or Overflow("bytes"), sent if error.overflow else callers, callers)
        named = size.finding(sent.key, self._situation(trimming), is_a_guess=not error.overflow)
        cause = progress.cause if self.trimming.tries and progress.cause else named
        if error.overflow:
            found = Found(error, progress._replace(cause=cause), trimming=trimming, size=size)
        if shorter is None:
            return found
        taught = Taught(shorter, Marker()).following(progress.kept[-1].lessons)
        if not (repaired := taught.mender.result()).edits or digest(repaired.body) in progress.tried:
            return found
        candidate = Candidate("trim", trimming.is_a_guess, repaired, taught.lessons, (cause, *taught.findings))
        return found._replace(progress=Progress(cause=cause), candidate=candidate, trimming=trimming, size=size)

    def _situation(self, trimming: Trimming) -> str:
        job = self.job
        return "passed on" if trimming.passed_on else "on" if job.trims else "off" if job.rescues else "not rescued"

    def _with(self, latest: Refusal) -> Progress:
        """Keep the latest edits if the error has changed, and otherwise undo them."""
        kept, tried, cause = self.progress
        if not kept or _has_changed(kept[-1].error, latest.error, blind=self.was_blind):
            kept = (*kept, Kept(self.lessons, latest.error))
        return Progress(kept, tried | {digest(latest.sent.context.document.value)}, cause)

    def _refusals(self, start: Taught, latest: Refusal, progress: Progress) -> Iterator[Refusal]:
        """An edit may have caused the new error itself. So when all that builds on it fails, it is undone too."""
        for lessons, error in reversed(progress.kept):
            taught = latest.taught if lessons == self.lessons else start.following(lessons)
            sent = latest.sent if lessons == self.lessons else taught.mender.reading
            yield Refusal(taught, sent, error, self.tries_left <= 1, self.changes, self.remembered)


def _has_changed(before: ProviderError, after: ProviderError, *, blind: bool) -> bool:
    """After an aimed edit, the same words about another place are progress. A blind one may only have moved it."""
    return before.digest != after.digest or (not blind and before.places != after.places)


class Seeker:
    """Goes through the strategies until one gives a request that is valid, within the bounds, and not yet tried."""

    def __init__(self, start: Taught, progress: Progress, may_go_blind: bool) -> None:
        self._start, self.progress, self._may_go_blind = start, progress, may_go_blind
        self._is_first = progress.cause is None

    def next_after(self, latest: Refusal, refusals: Iterable[Refusal]) -> Candidate | None:
        """`refusals` are those to build on, the most promising first."""
        if latest.error.kind != "content" or latest.sent.view.shape_faults:
            return None
        if suspect := latest.inquiry.incurable():  # This is the thing to say, whatever the earlier errors suggested.
            self.progress = self.progress._replace(cause=suspect.finding(latest.sent.view.key))
        for refusal in refusals:
            for strategy in STRATEGIES:
                if strategy.blind and (not self._may_go_blind or refusal.inquiry.is_hopeless()):
                    return None
                for proposal in strategy.propose(refusal):
                    if candidate := self._build(strategy, proposal, refusal):
                        return candidate
        return None

    def _build(self, strategy: Strategy, proposal: Proposal, refusal: Refusal) -> Candidate | None:
        kept, tried, cause = self.progress
        base = self._start if proposal.afresh else refusal.taught
        key = digest([id_of(one).hex() for one in (*base.lessons, *proposal.lessons)])
        self.progress = Progress(kept, tried | {key}, cause or proposal.finding)
        if key in tried:
            return None
        taught = base.following(proposal.lessons)
        rules = {lesson.rule for lesson in proposal.lessons}
        # Outside the proxy the refused request was not mended first, so mending alone may answer the error.
        if rules.isdisjoint(edit.rule for edit in taught.mender.edits) or digest(taught.mender.document.value) in tried:
            return None
        repaired = taught.mender.result()
        if not repaired.edits:
            return None
        if self._is_first and proposal.finding:  # A fault that can be mended is the likelier.
            self.progress = self.progress._replace(cause=proposal.finding)
        return Candidate(strategy.name, strategy.blind, repaired, taught.lessons, taught.findings)
