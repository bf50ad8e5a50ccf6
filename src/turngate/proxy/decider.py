"""Runs `decide`, here or in a helper process, and answers for a bug in it."""

import time

from turngate.engine.check import Checker
from turngate.engine.decide import Decision, Job, decide
from turngate.model.findings import Report
from turngate.proxy import refusal
from turngate.proxy.helpers import Helpers, is_heavy
from turngate.proxy.refusal import Refusal
from turngate.proxy.tracebacks import drop_tracebacks
from turngate.telemetry.event import Event
from turngate.telemetry.log import whereabouts


class Decider:
    def __init__(self) -> None:
        self._helpers = Helpers()

    async def decide(self, event: Event, job: Job) -> Decision:
        began = time.perf_counter()
        try:
            decision = await self._run(job)
        except Exception as error:  # noqa: BLE001 - a bug in a rule is ours, and gets an answer of its own.
            if refusal.lacks_descriptors(error):
                raise refusal.out_of_descriptors() from None
            event.check_bug = whereabouts(error)
            drop_tracebacks(error)
            if job.mode != "observe" or job.checker.is_guarded:
                text = "the check itself failed, so the request was not sent. This is a bug in turngate."
                raise Refusal(500, "internal_error", text, "internal_error") from None
            return Decision(None, Report())
        event.check_seconds = time.perf_counter() - began
        return decision

    async def outline(self, job: Job) -> Decision:
        """A decision with no findings, which has the body's model and shape."""
        lenient = Checker(max_depth=job.checker.max_depth)
        seen = await self._run(Job(lenient, "observe", job.api, job.data, job.facts, wants_shape=True))
        return seen._replace(event=None, report=Report())

    async def _run(self, job: Job) -> Decision:
        return await self._helpers.decide(job) if is_heavy(job) else decide(job)

    async def aclose(self) -> None:
        await self._helpers.aclose()
