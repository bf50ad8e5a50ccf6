"""Holds provider rules on strict schemas, of tools and of structured output. No fix touches the latter."""

from collections.abc import Iterator, Sequence

from turngate.apis.chat.examples import chat, tool
from turngate.model.edits.fixes import RELAXES_THE_TOOL
from turngate.model.examples import SCHEMA
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_list, as_object
from turngate.model.provider_error import ProviderError
from turngate.model.request.schemas import has_type, nodes, output_schemas, tool_schemas
from turngate.model.request.view import View
from turngate.model.rule import Context, Topic, rule
from turngate.model.text import quote

_CLOSED = {**SCHEMA, "required": ["city"], "additionalProperties": False}
_STRICT = chat(tools=[tool(parameters=_CLOSED, strict=True)])


def _strict_objects(view: View, *, tools: bool) -> Iterator[tuple[Path, Json]]:
    tools = tools and any(tool.spec.get("strict") for tool in view.tools)
    for schema in (*(tool_schemas(view) if tools else ()), *output_schemas(view)):
        if schema.strict:
            yield from ((path, node) for _, path, node in nodes(schema) if has_type(node, "object"))


@rule(
    Topic.SCHEMAS,
    explanation="In a schema with `strict: true`, an object leaves a property out of `required`.",
    remedy='List every property in required, and add "null" to the type of those that are optional.',
    bad=chat(tools=[tool(parameters={**_CLOSED, "required": []}, strict=True)]),
    good=_STRICT,
    evidence="Quoted error: https://github.com/anomalyco/opencode/issues/441",
    fixes=[RELAXES_THE_TOOL],
)
def strict_required_incomplete(view: View, context: Context) -> Iterator[Fault]:
    for path, node in _strict_objects(view, tools=True):
        required = {name for name in as_list(node.get("required")) if type(name) is str}
        missing = next((name for name in as_object(node.get("properties")) if name not in required), None)
        if missing is not None:
            yield Fault((*path, "required"), f"the schema is strict, and {quote(missing)} is not required.")
        elif "properties" in node and (extra := sorted(required - as_object(node["properties"]).keys())):
            yield Fault(
                (*path, "required"),
                f"the schema is strict, and requires {quote(extra[0])}, which is not a property.",
                mild=True,
            )


@rule(
    Topic.SCHEMAS,
    explanation="In a strict schema, an object does not set `additionalProperties` to false. On Anthropic this "
    "applies to output schemas. Setting it to a schema is accepted.",
    remedy='Add "additionalProperties": false to every object.',
    bad=chat(tools=[tool(parameters={**SCHEMA, "required": ["city"]}, strict=True)]),
    good=_STRICT,
    evidence="Recorded 400s from Anthropic; https://github.com/spring-projects/spring-ai/pull/6865",
    fixes=[RELAXES_THE_TOOL],
)
def strict_additional_properties(view: View, context: Context, *, in_tools: bool = True) -> Iterator[Fault]:
    for path, node in _strict_objects(view, tools=in_tools):
        value = node.get("additionalProperties")
        if value is None or value is True or value == {}:
            yield Fault(
                (*path, "additionalProperties"),
                "the schema is strict, and this object allows additional properties.",
                mild=value == {},
            )


def _pointed_or_all(view: View, error: ProviderError, faults: Sequence[Fault]) -> Sequence[Fault]:
    places = [place[:2] for place in error.places]
    return [fault for fault in faults if fault.path[:2] in places or fault.detail in error.names] or faults


@rule(
    Topic.REFUSAL,
    blames=_pointed_or_all,
    explanation="The provider cannot enforce a strict tool's schema: it is too complex, or uses a feature that "
    "strict mode does not support.",
    remedy="Turn strict off for the tool, or simplify its schema.",
    bad=_STRICT,
    good=chat(tools=[tool()]),
    evidence="Public reports, and workarounds in other projects.",
    fixes=[RELAXES_THE_TOOL],
)
def strict_schema_refused(view: View, context: Context) -> Iterator[Fault]:
    for declared in view.tools:
        if declared.spec.get("strict") is True:
            yield Fault((*declared.path, "strict"), "the provider cannot make this tool strict.", detail=declared.name)
