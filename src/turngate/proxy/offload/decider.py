"""Runs `decide` and rescue's search, here or in the process pool, and handles any crash in them."""

import functools
import time
from collections.abc import Callable
from typing import TypeVar

from turngate.engine.decide import Decision, Job, decide
from turngate.engine.rescue.search import Found, Search
from turngate.model.edits.shrinking import DecodingNeeded, may_decode
from turngate.model.findings import Report, RuleFailed
from turngate.proxy import errors
from turngate.proxy.errors import ProxyError
from turngate.proxy.offload.process_pool import ProcessPool, is_heavy
from turngate.proxy.tracebacks import drop_tracebacks
from turngate.telemetry.event import Event
from turngate.telemetry.log import whereabouts

_T = TypeVar("_T")


def _unless_slow(work: Callable[[], _T]) -> _T | None:
    """Return None if the work has to decode an image. A few kilobytes of one can take seconds."""
    token = may_decode.set(False)
    try:
        return work()
    except DecodingNeeded:
        return None
    finally:
        may_decode.reset(token)


class Decider:
    def __init__(self) -> None:
        self._pool = ProcessPool()

    async def decide(self, event: Event, job: Job) -> Decision:
        began = time.perf_counter()
        try:
            decision = await self._decide(job)
        except Exception as error:  # noqa: BLE001 - a bug in a rule is ours, and gets an answer of its own.
            if errors.lacks_descriptors(error):
                raise errors.out_of_descriptors() from None
            event.check_bug = whereabouts(error)
            drop_tracebacks(error)
            if job.mode != "observe" or job.checker.is_guarded:
                text = "the check itself failed, so the request was not sent. This is a bug in turngate."
                text = error.for_caller if isinstance(error, RuleFailed) else text
                raise ProxyError(500, "internal_error", text, "internal_error") from None
            return Decision(None, Report())
        event.check_seconds = time.perf_counter() - began
        return decision

    async def _decide(self, job: Job) -> Decision:
        if not is_heavy(job, edits=job.may_edit) and (decision := _unless_slow(functools.partial(decide, job))):
            return decision
        # Another thread sends the job, and must not see the memory change.
        return await self._pool.run(
            functools.partial(decide, job._replace(recall=job.recall and job.recall.portable()))
        )

    async def search(self, event: Event, search: Search) -> Found | None:
        """Return None if the search fails. The caller is owed the upstream's own answer all the same."""
        try:
            found = None if is_heavy(search.job, edits=True) else _unless_slow(search.run)
            return found or await self._pool.run(search.run)
        except Exception as error:  # noqa: BLE001 - as above.
            event.bug = whereabouts(error)
            drop_tracebacks(error)
            return None

    async def aclose(self) -> None:
        await self._pool.aclose()
