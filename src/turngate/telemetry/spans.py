"""Makes an OpenTelemetry span for each checked request. Like a record, a span holds no message text and no key.

It is made from the finished event, so it delays no reply, and a request that is not traced pays nothing.
"""

import logging
import threading
import time
from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit

from opentelemetry import propagate
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.trace import SpanKind, StatusCode

from turngate.providers import Provider
from turngate.telemetry.event import Event
from turngate.telemetry.log import Log

_OPERATION = "chat"  # The GenAI conventions use this name for a call to any of our APIs.
_FLUSH_SECONDS = 3
_OWN_FAILURES = ("refused", "overloaded", "internal_error", "abandoned")


class _Exporter(OTLPSpanExporter):
    """The SDK's own words for a failure may quote a URL or a header, so the log gets ours."""

    def __init__(self, log: Log) -> None:
        super().__init__()
        self._log = log
        logging.getLogger("opentelemetry.exporter").setLevel(logging.CRITICAL)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = SpanExportResult.FAILURE
        try:
            result = super().export(spans)
        finally:
            if result is not SpanExportResult.SUCCESS:
                self._log.emit("error", "spans_lost", spans=len(spans), error="the OTLP endpoint did not take them")
        return result


class Spans:
    def __init__(self, log: Log, version: str) -> None:
        ours = Resource.create({SERVICE_NAME: "turngate", SERVICE_VERSION: version})
        provider = TracerProvider(resource=ours.merge(OTELResourceDetector().detect()), shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(_Exporter(log)))
        self._tracer = provider.get_tracer("turngate", version)
        self._fields = {name.lower().encode() for name in propagate.get_global_textmap().fields}
        self._flush = threading.Thread(target=provider.shutdown, daemon=True)
        self._flush_ends = 0.0

    def add(self, event: Event, headers: Iterable[tuple[bytes, bytes]], provider: Provider, url: str) -> None:
        """`headers` are the caller's, which name its trace. `provider` and `url` are the upstream's."""
        carrier: dict[str, list[str]] = {}
        for name, value in headers:
            if name in self._fields:
                carrier.setdefault(name.decode(), []).append(value.decode("latin-1"))
        span = self._tracer.start_span(
            f"{_OPERATION} {event.model}" if event.model else _OPERATION,
            propagate.extract({name: ",".join(values) for name, values in carrier.items()}, Context()),
            SpanKind.CLIENT,
            start_time=event.started * 1_000_000,
        )
        if span.is_recording():
            span.set_attributes(_attributes(event, provider, url))
            if error := _error_type(event):
                span.set_attribute("error.type", error)
                span.set_status(StatusCode.ERROR)
        span.end()

    def begin_flush(self) -> None:
        self._flush_ends = time.monotonic() + _FLUSH_SECONDS
        self._flush.start()

    def await_flush(self) -> None:
        """A collector that is down must not hold up the exit."""
        if self._flush.is_alive():
            self._flush.join(max(self._flush_ends - time.monotonic(), 0))


def _attributes(event: Event, provider: Provider, url: str) -> dict[str, str | int | float | Sequence[str]]:
    record, address = event.record, urlsplit(url)
    records = [record, *event.later] if record else event.later
    known: dict[str, str | int | float | Sequence[str] | None] = {
        "gen_ai.operation.name": _OPERATION,
        "gen_ai.provider.name": provider.otel_name or provider.name,
        "gen_ai.request.model": event.model,
        "server.address": address.hostname,
        "server.port": address.port or (443 if address.scheme == "https" else 80),
        "turngate.request_id": event.request_id,
        "turngate.api": event.api,
        "turngate.upstream": event.upstream,
        "turngate.client": event.client,
        "turngate.verdict": event.outcome,
        "turngate.rule": record.rule if record else None,
        "turngate.param": record.param if record else None,
        "turngate.rules": list(dict.fromkeys(found["rule"] for one in records for found in one.findings)) or None,
        "turngate.events": [one.event for one in records] or None,
        "turngate.reply_verdict": event.reply_verdict,
        "turngate.check_seconds": event.check_seconds,
        "turngate.upstream_seconds": event.upstream_seconds,
        "turngate.upstream_status": event.upstream_status,
    }
    return {name: value for name, value in known.items() if value is not None}


def _error_type(event: Event) -> str | None:
    """Returns why the caller got no usable reply, or None if it got one."""
    if event.outcome == "rejected":
        return (event.record and event.record.rule) or event.outcome
    if event.outcome in _OWN_FAILURES and event.upstream_status is None:
        return event.outcome
    if event.upstream_failure is not None:
        return event.upstream_failure.code
    if event.reply_verdict == "withheld":
        return "bad_reply"
    if (event.upstream_status or 0) >= 400:
        return str(event.upstream_status)
    if event.reply_is_error:
        return "upstream_error"
    return "stream_cut" if event.stream_cut else "internal_error" if event.bug else None
