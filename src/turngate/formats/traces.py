"""Finds the input of each call to a model in a trace: OpenTelemetry spans, plain or as OTLP, and Langfuse exports."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from turngate.formats.json_values import opened
from turngate.formats.records import Record
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text, value_at

_SPANS = "OpenTelemetry spans"
_LANGFUSE = "a Langfuse export"
_OTLP = ("resourceSpans", "resource_spans", "resourceLogs", "resource_logs")
_NESTING = (*_OTLP, "scopeSpans", "scope_spans", "spans", "scopeLogs", "scope_logs", "logRecords", "log_records")
_WHOLE = ("gen_ai.input.messages", "ai.prompt.messages")
# OpenLLMetry and OpenInference write one attribute for each field, with these prefixes.
_FLATTENED = ("gen_ai.prompt.", "llm.input_messages.")
_OBSERVED = "langfuse.observation"
_MODEL = ("gen_ai.request.model", "llm.model_name", "ai.model.id", f"{_OBSERVED}.model.name")
_KIND = "openinference.span.kind"
_PARAMETERS = ("llm.invocation_parameters", f"{_OBSERVED}.model.parameters")
_OBSERVATIONS = (
    *("GENERATION", "SPAN", "EVENT", "AGENT", "TOOL"),
    *("CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"),
)
_OBSERVED_MODEL = ("model", "providedModelName", "provided_model_name")
HELD = ("previous_response_id", "conversation")  # With either, the provider holds the start of the conversation.


class Input(NamedTuple):
    record: Record  # This is the span. Its value is the input: messages, a request, JSON text of either, or None.
    label: str
    model: str
    # It is set if the span shows that the API was Responses, and has the `HELD` fields that the span records.
    responses: Json | None
    is_flattened: bool = False  # The input was put together as Chat messages, from an attribute for each field.
    by_langfuse: bool = False


def _is_observation(value: Json) -> bool:
    return value.get("type") in _OBSERVATIONS and not value.keys().isdisjoint(("input", "traceId", "trace_id"))


def form_of(value: Json) -> str | None:
    first = as_object(value_at(value, ("data", 0)))  # Langfuse's API answers in pages.
    if _is_observation(value) or _is_observation(first) or "observations" in first:
        return _LANGFUSE
    if "model" in value or "role" in value or "messages" in value or "previous_response_id" in value:
        return None
    if "observations" in value or value.keys() >= {"traceId", "input"}:
        return _LANGFUSE
    is_span = "attributes" in value and not value.keys().isdisjoint(("spanId", "span_id", "context"))
    if is_span or not value.keys().isdisjoint(_OTLP):
        return _SPANS
    return (
        _SPANS if any(name.startswith(("gen_ai.", "llm.", "ai.", "langfuse.")) for name in _attributes(value)) else None
    )


def inputs(record: Record) -> Iterator[Input]:
    return _generations(record) if form_of(record.fields) == _LANGFUSE else _spans(record)


def _generations(record: Record) -> Iterator[Input]:
    fields = record.fields
    if key := next((key for key in ("observations", "data") if key in fields), None):
        for observation in record.members(key):
            yield from _generations(observation)
    else:
        given = fields.get("input") if fields.get("type", "GENERATION") == "GENERATION" else None
        held = _held(fields.get("modelParameters"), fields.get("model_parameters"))
        model = _first(fields, _OBSERVED_MODEL)
        yield Input(record._replace(value=given), as_text(fields.get("id")), model, held or None, by_langfuse=True)


def _first(fields: Json, names: tuple[str, ...]) -> str:
    return next(filter(None, (as_text(fields.get(name)) for name in names)), "")


def _held(*parameters: object) -> Json:
    """Returns the request's fields that name what the provider holds, wherever a tracer put its parameters."""
    return {key: one[key] for one in map(as_object, map(opened, parameters)) for key in HELD if one.get(key)}


def _spans(record: Record) -> Iterator[Input]:
    span = record.fields
    if key := next((key for key in _NESTING if key in span), None):
        for member in record.members(key):
            yield from _spans(member)
        return
    attributes = _attributes(span)
    for event in as_list(span.get("events")):
        attributes = {**_attributes(as_object(event)), **attributes}
    span_id = span.get("spanId") or span.get("span_id") or as_object(span.get("context")).get("span_id")
    name, model = as_text(span.get("name")), _first(attributes, _MODEL)
    held = _held(*map(attributes.get, _PARAMETERS))
    responses = held if held or name.lower().endswith(("response", "responses")) else None
    given, is_flattened = next(filter(None, map(attributes.get, _WHOLE)), None) or _request(attributes), False
    by_langfuse = (
        not given and attributes.get(f"{_OBSERVED}.type") == "generation" and f"{_OBSERVED}.input" in attributes
    )
    if attributes.get(_KIND, "LLM") != "LLM":  # A chain's or an agent's messages are its state, and were not sent.
        given = None
    elif by_langfuse:
        given = attributes[f"{_OBSERVED}.input"]
    elif not given:
        given, is_flattened = _unflattened(attributes), True
    label = f"{name} {as_text(span_id)}".strip()
    yield Input(record._replace(value=given), label, model, responses, is_flattened, by_langfuse)


def _request(attributes: Json) -> Json | None:
    """OpenInference also records the whole request, which says more than the messages that it flattens."""
    if _KIND not in attributes:
        return None
    body = as_object(opened(attributes.get("input.value")))
    entries = [entry for key in ("messages", "input", "contents") for entry in as_list(body.get(key))]
    if len(entries) == 1 and type(entries[0]) is list:  # LangChain passes a batch of one conversation.
        entries = entries[0]
        body = {"messages": entries}
    # An object that the tracer could not write as JSON stands there as its repr.
    return body if entries and all(type(entry) is dict for entry in entries) else None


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
    """Builds Chat messages from attribute names such as gen_ai.prompt.1.tool_calls.0.name."""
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
