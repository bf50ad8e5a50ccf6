"""The one event of a request. The proxy fills it in on the request's way, and all else that reports reads only this."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from turngate.model.findings import Json
from turngate.model.reply.framing import StreamEvent
from turngate.model.text import header_text, inert
from turngate.telemetry.record import Record


class UpstreamFailure(NamedTuple):
    code: str  # That of our own error.
    text: str


@dataclass(slots=True)
class Event:
    request_id: str
    started: int  # Milliseconds since the epoch.
    api: str  # Or "other", or "websocket".
    upstream: str = "none"
    client_header: bytes | None = None

    # Known when it is decided.
    outcome: str | None = None  # One of metrics.OUTCOMES.
    model: str | None = None
    record: Record | None = None  # Unless the request was clean.
    check_seconds: float | None = None
    check_bug: Json | None = None  # Where the check itself failed.
    body: bytes | None = None  # Inflated. Once the upstream answers: as it got it, and only if a consumer wants it.

    # Known when it is finished.
    upstream_seconds: float | None = None
    upstream_status: int | None = None
    upstream_failure: UpstreamFailure | None = None
    calls: int = 1  # To the upstream, if it was called at all.
    later: list[Record] = field(default_factory=list)  # The records that only the upstream's answer gave.
    reply: bytes | list[StreamEvent] | None = None  # If it came whole, and a consumer wants it.
    reply_verdict: str | None = None  # One of metrics.REPLY_VERDICTS, if the reply was a success and checks are on.
    stream_cut: bool = False
    bug: Json | None = None  # Where the proxy failed otherwise.

    @property
    def client(self) -> str | None:
        """What the caller calls itself."""
        return inert(header_text(self.client_header)) if self.client_header else None


class Consumer(Protocol):
    """Each method is called once for every request, in this order, and must not block."""

    def decided(self, event: Event) -> None:
        """The outcome is known. A reply can take minutes, and word of a broken request does not wait for it."""

    def finished(self, event: Event) -> None:
        """The request is over, whichever way it ended."""


class Consumers:
    def __init__(self, consumers: Sequence[Consumer]) -> None:
        self._consumers = consumers

    def decide(self, event: Event, outcome: str) -> None:
        """The first outcome stands: a request that was forwarded stays so, whatever fails later."""
        if event.outcome is None:
            event.outcome = outcome
            for consumer in self._consumers:
                consumer.decided(event)

    def finish(self, event: Event) -> None:
        for consumer in self._consumers:
            consumer.finished(event)
