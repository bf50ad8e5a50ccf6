"""Checks one reply in the proxy. Its verdict goes into the event, and in `enforce` mode may become an error."""

import asyncio
import contextlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from turngate.engine.decide import Decision
from turngate.engine.judge import judge
from turngate.model.findings import Json
from turngate.model.reply import envelope
from turngate.model.reply.outputs import Output
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.records import reply_record
from turngate.proxy.tracebacks import drop_tracebacks
from turngate.schema_process import TimeLimit
from turngate.telemetry.log import whereabouts

# This thread waits for the process that runs schemas. The loop's own threads must stay free to look up hosts.
_SCHEMA_THREAD = ThreadPoolExecutor(1, "turngate-schemas")
_MAX_OBSERVING_SECONDS = 5  # No caller waits for an observed reply's verdict, so only this bounds the queue.


class ReplyCheck:
    """It keeps nothing of the request but what `decision.asked` holds."""

    def __init__(self, exchange: Exchange, decision: Decision) -> None:
        assert exchange.target is not None
        self._exchange, self._upstream = exchange, exchange.target.upstream
        self._asked, self._model, self._profile = decision.asked, decision.model, decision.profile
        self._transcript_length = decision.transcript_length
        self.enforces = self._upstream.replies == "enforce" and self._asked is not None

    @property
    def is_concluded(self) -> bool:
        return self._exchange.event.reply_verdict is not None

    def conclude(self, outputs: Sequence[Output]) -> None:
        """Takes a reply that has gone to the caller. The verdict is in the event before that is emitted."""

        async def observe() -> None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_MAX_OBSERVING_SECONDS if self._runs_schemas(outputs) else None):
                    await self.error_for(outputs)

        self._exchange.afterwards = observe

    async def error_for(self, outputs: Sequence[Output]) -> Json | None:
        """Returns the error body that replaces the reply, if it must be withheld. With no outputs it is unchecked."""
        exchange, event = self._exchange, self._exchange.event
        event.reply_verdict = "unchecked"
        if self._asked is None or not outputs:
            return None
        given = (self._upstream.checker, exchange.dialect.name, self._asked, outputs, TimeLimit().validate)
        try:
            if self._runs_schemas(outputs):
                report, calls, unchecked = await asyncio.wrap_future(_SCHEMA_THREAD.submit(judge, *given))
            else:
                report, calls, unchecked = judge(*given)
        except Exception as error:  # noqa: BLE001 - a bug in a rule is ours, and must not cost the caller its reply.
            event.bug = whereabouts(error)
            drop_tracebacks(error)
            return None
        if not report.findings:
            event.reply_verdict = "unchecked" if unchecked else "clean"
            return None
        withheld = self.enforces and not report.ok
        event.reply_verdict = "withheld" if withheld else "warned" if report.ok else "would_withhold"
        about = Decision(None, report, self._model, (), self._transcript_length, profile=self._profile)
        event.later.append(reply_record(exchange, about, calls, withheld=withheld))
        return envelope.bad_reply_body(exchange.dialect, event.request_id, report) if withheld else None

    def _runs_schemas(self, outputs: Sequence[Output]) -> bool:
        return bool(self._asked and self._asked.schemas) and any(output.calls for output in outputs)
