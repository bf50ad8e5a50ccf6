"""The one state machine that decides what to send for a request, and which reply the caller gets. It does no I/O.

    attempts = Attempts(job, decide(job), memory)
    step = attempts.start()             # Send or Reject
    while isinstance(step, Send):
        step = attempts.after(send(step.body))   # Send or Deliver

A driver that must not block runs the two halves of `after` itself: `search`, and then `follow`.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from turngate.engine.decide import Decision, Job
from turngate.engine.editor import Edit
from turngate.engine.rescue import budget
from turngate.engine.rescue.lessons import Lesson
from turngate.engine.rescue.memory import Memory, Row
from turngate.engine.rescue.search import Found, Progress, Search
from turngate.engine.trim.naming import Size
from turngate.engine.trim.overflow import Trimming
from turngate.model.findings import Finding, Json, Report
from turngate.model.provider_error import CONTENT_STATUSES, ProviderError

READ_STATUSES = (400, 404, 413, 422, 500)  # Only under these can an error be about the request itself.
_RETRYABLE = (408, 409, 429)  # SDKs retry these, and every 5xx.


class Outcome(NamedTuple):
    """What the provider answered. An error under the status 200 has opened a stream."""

    status: int
    error: bytes | None = None  # None if the request was accepted, or its error could not be read.
    request_id: str | None = None  # The provider's, from the reply's headers.

    @property
    def is_accepted(self) -> bool:
        return self.status < 300 and self.error is None


class Send(NamedTuple):
    body: bytes | None  # None stands for the caller's own bytes.


class Reject(NamedTuple):
    report: Report


class Deliver(NamedTuple):
    first: bool  # The caller gets the first reply, or else the latest.


class Try(NamedTuple):
    """One call to the provider."""

    strategy: str  # "first", or the strategy that made the request.
    edits: Sequence[Edit]
    lessons: tuple[Lesson, ...] = ()
    findings: Sequence[Finding] = ()  # What its lessons answer.
    blind: bool = False
    status: int | None = None  # None until the provider has answered.
    request_id: str | None = None
    error: ProviderError | None = None


class Attempts:
    """Without a `memory`, or outside `rescue` mode, a request is sent once, and a refusal is only explained."""

    def __init__(self, job: Job, decision: Decision, memory: Memory | None = None) -> None:
        self.decision, self._memory = decision, memory if decision.conversation else None
        self._scope = job.recall.scope if job.recall else b""
        self._job = job._replace(recall=None)
        if not job.rescues and decision.body is not None:
            self._job = self._job._replace(data=decision.body)
        self.read_error = job.checker.catalogue.read_error
        self._progress, self._trimming = Progress(), Trimming(decision.cut)
        self.size: Size | None = None  # This describes the first overflow.
        self.tries = [Try("first", decision.edits, decision.lessons)]
        self.shape: Sequence[Json] = ()
        self.has_a_fix = False  # In `rescue` mode, the error would have led to an edit.
        self.is_rescued = False
        self.learnt: list[Row] = []  # The driver saves these to the store.

    @property
    def cause(self) -> Finding | None:
        """The fault that the provider's errors point to, if they do."""
        return self._progress.cause

    @property
    def keys(self) -> list[bytes]:
        """These are the keys to look up in the store after the first refusal."""
        conversation = self.decision.conversation
        return [conversation.model_key, *conversation.keys] if conversation else []

    def start(self) -> Send | Reject:
        return Reject(self.decision.report) if self.decision.event == "rejected" else Send(self.decision.body)

    def after(self, outcome: Outcome) -> Send | Deliver:
        search = self.search(outcome)
        return self.follow(search.run() if search else None)

    def search(self, outcome: Outcome) -> Search | None:
        """Note the outcome. Return the work that finds the next request, or None if there can be none."""
        latest = self.tries[-1] = self.tries[-1]._replace(status=outcome.status, request_id=outcome.request_id)
        if outcome.is_accepted:
            self._accept()
            return None
        if latest.blind and self._memory:
            self._memory.budgets.add(self._scope, -1)
        if outcome.error is None:  # An error that could not be read may say anything, so nothing is tried.
            self.tries[-1] = latest._replace(error=self.read_error(b"", outcome.status))
            return None
        # An outage should not cost a second parse of each request.
        if outcome.status not in (200, *CONTENT_STATUSES):
            self.tries[-1] = latest._replace(error=(error := self.read_error(outcome.error, outcome.status)))
            if error.kind not in ("content", "too_large"):
                return None
        search = Search(self._job, outcome.status, outcome.error, latest.lessons, latest.blind, self._progress)
        if self._memory is None or self.decision.conversation is None:
            return search
        search = search._replace(
            tries_left=self._job.attempts - len(self.tries),
            may_go_blind=self._memory.budgets.left(self._scope) >= 1 and len(self.tries) < self._job.attempts,
            changes=self.decision.changes,
            trimming=self._trimming,
        )
        return self.with_stored(search, {})

    def with_stored(self, search: Search, stored: Mapping[bytes, Iterable[str]]) -> Search:
        """Add what is remembered, here and in the store under `keys`, so that all workers make the same edits."""
        if self._memory is None or self.decision.conversation is None:
            return search
        self._memory.merge(self._scope, stored)
        recall, conversation = self._memory.recall(self._scope), self.decision.conversation
        trimming = search.trimming._replace(known=recall.cuts(conversation))
        return search._replace(remembered=recall.lessons(conversation), trimming=trimming)

    def follow(self, found: Found | None) -> Send | Deliver:
        """Take what the search has found. None means that there was no search, or that it failed."""
        if found is not None:
            self._progress, self.shape = found.progress, found.shape
            self._trimming = found.trimming
            if not any(one.error and one.error.overflow for one in self.tries):  # A mere guess at size gives way.
                self.size = found.size
            if found.trimming.passed_on and self._memory and self.decision.conversation:
                self.learnt = [self._memory.keep_cut(self._scope, self.decision.conversation, found.trimming.passed_on)]
            self.tries[-1] = self.tries[-1]._replace(error=found.error)
            if (next_try := found.candidate) and found.body and len(self.tries) < self._job.attempts:
                edits = next_try.repaired.edits
                self.tries.append(Try(next_try.strategy, edits, next_try.lessons, next_try.findings, next_try.blind))
                return Send(found.body)
            self.has_a_fix = next_try is not None and len(self.tries) == 1
        return Deliver(first=len(self.tries) == 1 or not (self.is_rescued or self._is_worth_acting_on(self.tries[-1])))

    @staticmethod
    def _is_worth_acting_on(latest: Try) -> bool:
        """An SDK retries an outage, and an agent compacts on an overflow. Neither acts on the first 400."""
        if latest.error is not None and latest.error.kind in ("content", "too_large", "quota", "outage"):
            return latest.error.kind != "content"
        return latest.status is not None and (latest.status in _RETRYABLE or latest.status >= 500)

    def _accept(self) -> None:
        self.is_rescued = len(self.tries) > 1
        memory, conversation, lessons = self._memory, self.decision.conversation, self.tries[-1].lessons
        if memory is None or conversation is None:
            return
        if self.is_rescued:
            self.learnt = memory.learn(self._scope, conversation, lessons)
        else:
            self.learnt = memory.forget(self._scope, conversation, self.decision.tested)
        memory.accept(self._scope, conversation, lessons)
        if (kept := self._trimming.kept) and kept != self.decision.cut:
            self.learnt.append(memory.keep_cut(self._scope, conversation, kept))
        memory.budgets.add(self._scope, sum(one.blind for one in self.tries[:-1]) + budget.REFILL)
