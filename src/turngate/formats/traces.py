"""Finds the input of each call to a model in a trace: OpenTelemetry spans, plain or as OTLP, and Langfuse exports."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from turngate.formats.records import Record
from turngate.model.decoding import as_list, as_object, as_text
from turngate.model.findings import Json

_SPANS = "OpenTelemetry spans"
_LANGFUSE = "a Langfuse export"
_OTLP = ("resourceSpans", "resource_spans", "resourceLogs", "resource_logs")
_NESTING = (*_OTLP, "scopeSpans", "scope_spans", "spans", "scopeLogs", "scope_logs", "logRecords", "log_records")
_WHOLE = ("gen_ai.input.messages", "ai.prompt.messages")
_FLATTENED = ("gen_ai.prompt.", "llm.input_messages.")  # OpenLLMetry's and OpenInference's, an attribute to a field.
_MODEL = ("gen_ai.request.model", "llm.model_name", "ai.model.id")


class Input(NamedTuple):
    record: Record  # The span. Its value is the input: messages, a request, JSON text of either, or None.
    label: str
    model: str = ""


def form_of(value: Json) -> str | None:
    if value.get("type") in ("GENERATION", "SPAN", "EVENT") and ("input" in value or "traceId" in value):
        return _LANGFUSE
    if "model" in value or "role" in value or "messages" in value or "previous_response_id" in value:
        return None
    if "observations" in value or value.keys() >= {"traceId", "input"}:
        return _LANGFUSE
    is_span = "attributes" in value and not value.keys().isdisjoint(("spanId", "span_id", "context"))
    if is_span or not value.keys().isdisjoint(_OTLP):
        return _SPANS
    return _SPANS if any(name.startswith(("gen_ai.", "llm.", "ai.")) for name in _attributes(value)) else None


def inputs(record: Record) -> Iterator[Input]:
    return _generations(record) if form_of(record.fields) == _LANGFUSE else _spans(record)


def _generations(record: Record) -> Iterator[Input]:
    fields = record.fields
    if "observations" in fields:
        for observation in record.members("observations"):
            yield from _generations(observation)
    else:
        given = fields.get("input") if fields.get("type", "GENERATION") == "GENERATION" else None
        yield Input(record._replace(value=given), as_text(fields.get("id")), as_text(fields.get("model")))


def _spans(record: Record) -> Iterator[Input]:
    span = record.fields
    if key := next((key for key in _NESTING if key in span), None):
        for member in record.members(key):
            yield from _spans(member)
        return
    attributes = _attributes(span)
    for event in as_list(span.get("events")):
        attributes = {**_attributes(as_object(event)), **attributes}
    given = next((attributes[name] for name in _WHOLE if name in attributes), None) or _unflattened(attributes)
    span_id = span.get("spanId") or span.get("span_id") or as_object(span.get("context")).get("span_id")
    label = f"{as_text(span.get('name'))} {as_text(span_id)}".strip()
    model = next((as_text(attributes[name]) for name in _MODEL if name in attributes), "")
    yield Input(record._replace(value=given), label, model)


def _attributes(holder: Json) -> Json:
    return as_object(holder.get("attributes")) or _pairs(holder.get("attributes"))


def _pairs(pairs: object) -> Json:
    return {as_text(pair.get("key")): _any_value(pair.get("value")) for pair in map(as_object, as_list(pairs))}


def _any_value(wrapped: object) -> Any:
    """OTLP wraps each value in an object whose one key names its type."""
    kind, value = next(iter(as_object(wrapped).items()), ("", None))
    if kind.startswith("array"):
        return list(map(_any_value, as_list(as_object(value).get("values"))))
    return _pairs(as_object(value).get("values")) if kind.startswith("kvlist") else value


def _unflattened(attributes: Json) -> list[Json] | None:
    """From names such as gen_ai.prompt.1.tool_calls.0.name, as Chat messages."""
    messages: dict[int, Json] = {}
    calls: dict[int, dict[int, Json]] = {}
    for name, value in attributes.items():
        prefix = next((prefix for prefix in _FLATTENED if name.startswith(prefix)), None)
        steps = [step for step in name.removeprefix(prefix or "").split(".") if step != "message"]
        if prefix is None or len(steps) < 2 or not _is_index(steps[0]):
            continue
        message = messages.setdefault(int(steps[0]), {})
        if steps[1] in ("role", "content", "tool_call_id"):
            message[steps[1]] = value
        elif steps[1] == "contents" and steps[-1] == "text":
            message["content"] = as_text(message.get("content")) + as_text(value)
        elif steps[1] == "tool_calls" and len(steps) > 3 and _is_index(steps[2]):
            call = calls.setdefault(int(steps[0]), {}).setdefault(int(steps[2]), {"type": "function", "function": {}})
            if steps[-1] in ("id", "name", "arguments"):
                (call if steps[-1] == "id" else call["function"])[steps[-1]] = value
    for index, own in calls.items():
        messages[index]["tool_calls"] = [own[slot] for slot in sorted(own)]
    return [messages[index] for index in sorted(messages)] or None


def _is_index(step: str) -> bool:
    return step.isdecimal() and len(step) < 10
