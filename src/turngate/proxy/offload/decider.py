"""Runs `decide` and `review`, here or in a helper process, and answers for a bug in it."""

import functools
import time
from collections.abc import Callable
from typing import TypeVar

from turngate.engine.decide import Decision, Job, decide
from turngate.engine.review import Refused, Review, review
from turngate.model.findings import Report
from turngate.proxy import errors
from turngate.proxy.errors import ProxyError
from turngate.proxy.offload.process_pool import Helpers, is_heavy
from turngate.proxy.tracebacks import drop_tracebacks
from turngate.telemetry.event import Event
from turngate.telemetry.log import whereabouts

Result = TypeVar("Result")


class Decider:
    def __init__(self) -> None:
        self._helpers = Helpers()

    async def decide(self, event: Event, job: Job) -> Decision:
        began = time.perf_counter()
        try:
            decision = await self._run(decide, job)
        except Exception as error:  # noqa: BLE001 - a bug in a rule is ours, and gets an answer of its own.
            if errors.lacks_descriptors(error):
                raise errors.out_of_descriptors() from None
            event.check_bug = whereabouts(error)
            drop_tracebacks(error)
            if job.mode != "observe" or job.checker.is_guarded:
                text = "the check itself failed, so the request was not sent. This is a bug in turngate."
                raise ProxyError(500, "internal_error", text, "internal_error") from None
            return Decision(None, Report())
        event.check_seconds = time.perf_counter() - began
        return decision

    async def review(self, event: Event, job: Job, refused: Refused) -> Review | None:
        """None if that fails: the caller is owed the upstream's own answer all the same."""
        try:
            return await self._run(functools.partial(review, refused=refused), job)
        except Exception as error:  # noqa: BLE001 - as above.
            event.bug = whereabouts(error)
            drop_tracebacks(error)
            return None

    async def _run(self, work: Callable[[Job], Result], job: Job) -> Result:
        if not is_heavy(job, edits=job.may_edit or work is not decide):
            return work(job)
        # Another thread sends it, and must not see the lessons change.
        return await self._helpers.run(work, job._replace(lessons=dict(job.lessons or {})))

    async def aclose(self) -> None:
        await self._helpers.aclose()
