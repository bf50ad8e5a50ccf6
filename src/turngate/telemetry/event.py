"""Defines the one event of a request. The proxy fills it in as it goes, and all reporting reads only this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from turngate.model.findings import Json
from turngate.model.reply.framing import StreamEvent
from turngate.model.text import header_text, inert
from turngate.telemetry.record import Record


class UpstreamFailure(NamedTuple):
    code: str  # This is the code of our own error.
    text: str


@dataclass(slots=True)
class Event:
    request_id: str
    started: int  # It is in milliseconds since the epoch.
    api: str  # It is an API's name, "other" or "websocket".
    upstream: str = "none"
    client_header: bytes | None = None

    # These are known once the request is decided.
    outcome: str | None = None  # It is one of metrics.OUTCOMES.
    model: str | None = None
    record: Record | None = None  # It is None if the request was clean.
    check_seconds: float | None = None
    check_bug: Json | None = None  # If the check itself crashed, this says where.
    # This is the decompressed body. After the reply it is the body as sent, and is kept only if a consumer wants it.
    body: bytes | None = None

    # These are known once the request is finished.
    upstream_seconds: float | None = None
    upstream_status: int | None = None
    upstream_failure: UpstreamFailure | None = None
    reply_is_error: bool = False  # This tells an error under the status 200 from a success.
    calls: int = 1  # This counts the calls to the upstream, if it was called at all.
    later: list[Record] = field(default_factory=list)  # These records could be made only after the upstream replied.
    reply: bytes | list[StreamEvent] | None = None  # It is kept if it arrived whole and a consumer wants it.
    # It is one of metrics.REPLY_VERDICTS, if the reply was a success and checks are on.
    reply_verdict: str | None = None
    stream_cut: bool = False
    bug: Json | None = None  # If any other part of the proxy crashed, this says where.

    @property
    def client(self) -> str | None:
        """Returns the name that the caller gives itself."""
        return inert(header_text(self.client_header)) if self.client_header else None


class Consumer(Protocol):
    """Each method is called once for every request, in this order, and must not block."""

    def decided(self, event: Event) -> None:
        """Reports the outcome as soon as it is known, since a reply can take minutes."""

    def finished(self, event: Event) -> None:
        """The request is over, whichever way it ended."""


class Consumers:
    """`on_rescue` gets a rescue's record with the refused body, which is freed long before the request is finished."""

    def __init__(self, consumers: Sequence[Consumer], on_rescue: Callable[[Record, bytes | None], None] | None) -> None:
        self._consumers, self._on_rescue = consumers, on_rescue

    def decide(self, event: Event, outcome: str) -> None:
        """The first outcome stands: a request that was forwarded stays so, whatever fails later."""
        if event.outcome is None:
            event.outcome = outcome
            for consumer in self._consumers:
                consumer.decided(event)

    def rescue(self, event: Event, record: Record) -> None:
        event.later.append(record)
        if self._on_rescue is not None:
            self._on_rescue(record, event.body)

    def finish(self, event: Event) -> None:
        for consumer in self._consumers:
            consumer.finished(event)
