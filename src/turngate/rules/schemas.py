"""Provider rules on the JSON Schemas of tools and of structured output."""

from collections.abc import Iterator, Sequence

from turngate.apis.chat.examples import chat, tool
from turngate.model.decoding import ExactNumber, as_list, as_object
from turngate.model.examples import SCHEMA
from turngate.model.findings import Fault, Json, Path
from turngate.model.rule import Context, Example, Topic, rule
from turngate.model.schemas import has_type, keywords, nodes, output_schemas, tool_schemas
from turngate.model.text import quote
from turngate.model.view import View

_GOOD = chat(tools=[tool()])


_CLOSED = {**SCHEMA, "required": ["city"], "additionalProperties": False}


_STRICT = chat(tools=[tool(parameters=_CLOSED, strict=True)])


_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")


_NUMBER = (int, float, ExactNumber)


_KEYWORD_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("properties", "$defs", "definitions"), (dict,)),
    **dict.fromkeys(("required", "enum", "anyOf", "oneOf", "allOf"), (list,)),
    **dict.fromkeys(("description", "title", "pattern", "format", "$ref"), (str,)),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), _NUMBER),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), _NUMBER),
    "type": (str, list),
    "items": (dict, list, bool),
    "additionalProperties": (dict, bool),
}


def _with(parameter: Json) -> Example:
    return chat(tools=[tool(parameters={"type": "object", "properties": {"cities": parameter}})])


def _tool_nodes(view: View) -> Iterator[tuple[Path, Json]]:
    for schema in tool_schemas(view):
        yield from nodes(schema)


def _strict_objects(view: View, *, tools: bool) -> Iterator[tuple[Path, Json]]:
    for schema in (*(tool_schemas(view) if tools else ()), *output_schemas(view)):
        if schema.strict:
            yield from ((path, node) for path, node in nodes(schema) if has_type(node, "object"))


@rule(
    Topic.SCHEMAS,
    needs="tools",
    explanation="A parameter of type `array` has no `items`. Which nested places the provider inspects is unknown, so "
    "one under `$defs` or a combinator is a warning.",
    remedy="Add items; {} allows anything.",
    bad=_with({"type": "array"}),
    good=_with({"type": "array", "items": {"type": "string"}}),
    evidence="Quoted error: https://github.com/mark3labs/mcphost/issues/35",
)
def schema_array_missing_items(view: View, context: Context) -> Iterator[Fault]:
    for schema in tool_schemas(view):
        for path, node in nodes(schema):
            if node.get("type") == "array" and node.get("items") is None:
                direct = set(keywords(path[len(schema.path) :])) <= {"properties", "items"}
                yield Fault(path, "this array schema has no items.", mild=not direct or "prefixItems" in node)


@rule(
    Topic.SCHEMAS,
    needs="tools",
    explanation="A tool's root schema is an object without `properties`. Leaving `parameters` out is valid.",
    remedy='Add "properties": {}.',
    bad=chat(tools=[tool(parameters={"type": "object"})]),
    good=chat(tools=[tool(parameters={"type": "object", "properties": {}})]),
    evidence="Quoted error: https://github.com/github/github-mcp-server/issues/1548",
)
def schema_root_missing_properties(view: View, context: Context) -> Iterator[Fault]:
    for path, root, _ in tool_schemas(view):
        if type(root) is dict and root.get("properties") is None and root.get("type") == "object":
            yield Fault(path, "this object schema has no properties.")


@rule(
    Topic.SCHEMAS,
    needs="tools",
    explanation="A tool's root schema does not have `type: object`. On Chat an empty schema passes.",
    remedy='Wrap the parameters in {"type": "object", "properties": ...}.',
    bad=chat(tools=[tool(parameters={"type": "string"})]),
    good=_GOOD,
    evidence="Recorded 400s from Anthropic; https://github.com/chatanywhere/GPT_API_free/issues/403",
)
def schema_root_not_object(view: View, context: Context, *, refuses_empty: bool = False) -> Iterator[Fault]:
    for path, root, _ in tool_schemas(view):
        if as_object(root).get("type") != "object" and (root != {} or refuses_empty):
            yield Fault(path, 'the root of this schema does not have the type "object".')


@rule(
    Topic.SCHEMAS,
    needs="tools",
    explanation="A tool's root schema has `oneOf`, `anyOf` or `allOf`; on OpenAI also `enum` or `not`. Nested use is "
    "fine.",
    remedy="Move it into a property.",
    bad=chat(tools=[tool(parameters={**SCHEMA, "anyOf": [{"required": ["city"]}]})]),
    good=_GOOD,
    evidence="Quoted error: https://github.com/mobile-next/mobile-mcp/issues/344",
)
def schema_root_combinator(view: View, context: Context, *, refused: Sequence[str]) -> Iterator[Fault]:
    for path, root, _ in tool_schemas(view):
        if type(root) is dict and not root.keys().isdisjoint(refused):
            for key in refused:
                if root.get(key) is not None:
                    yield Fault((*path, key), f"this provider refuses {key} at the root of a schema.")


@rule(
    Topic.SCHEMAS,
    explanation="A tool's schema is not valid JSON Schema: a common keyword has a value of the wrong type, or `type` "
    "names no type. SGLang takes aliases such as `int`.",
    remedy="Correct the keyword.",
    bad=_with({"type": "string", "required": True}),
    good=_GOOD,
    evidence="The validator of https://github.com/mistralai/mistral-common",
)
def schema_invalid(view: View, context: Context, *, takes_aliases: bool = False) -> Iterator[Fault]:
    for path, node in _tool_nodes(view):
        for key, value in node.items():
            if key in _KEYWORD_TYPES and type(value) not in _KEYWORD_TYPES[key]:
                yield Fault((*path, key), f"JSON Schema does not allow this type of value for {key}.")
            elif key == "type" and not takes_aliases and any(k not in _TYPES for k in as_list(value) or [value]):
                yield Fault((*path, key), "JSON Schema has no such type.")
            elif key == "properties" and any(type(child) not in (dict, bool) for child in value.values()):
                yield Fault((*path, key), "each property must be a schema.")


@rule(
    Topic.SCHEMAS,
    explanation="In a schema with `strict: true`, an object leaves a property out of `required`.",
    remedy='List every property in required, and add "null" to the type of those that are optional.',
    bad=chat(tools=[tool(parameters={**_CLOSED, "required": []}, strict=True)]),
    good=_STRICT,
    evidence="Quoted error: https://github.com/anomalyco/opencode/issues/441",
)
def strict_required_incomplete(view: View, context: Context) -> Iterator[Fault]:
    for path, node in _strict_objects(view, tools=True):
        required = {name for name in as_list(node.get("required")) if type(name) is str}
        missing = next((name for name in as_object(node.get("properties")) if name not in required), None)
        if missing is not None:
            yield Fault((*path, "required"), f"the schema is strict, and {quote(missing)} is not required.")


@rule(
    Topic.SCHEMAS,
    explanation="In a strict schema, an object does not set `additionalProperties` to false. On Anthropic this holds "
    "for output schemas. A schema as its value passes.",
    remedy='Add "additionalProperties": false to every object.',
    bad=chat(tools=[tool(parameters={**SCHEMA, "required": ["city"]}, strict=True)]),
    good=_STRICT,
    evidence="Recorded 400s from Anthropic; https://github.com/spring-projects/spring-ai/pull/6865",
)
def strict_additional_properties(view: View, context: Context, *, in_tools: bool = True) -> Iterator[Fault]:
    for path, node in _strict_objects(view, tools=in_tools):
        value = node.get("additionalProperties")
        if value is None or value is True:
            yield Fault((*path, "additionalProperties"), "the schema is strict, and this object is open.")


@rule(
    Topic.SCHEMAS,
    explanation="`type` and `anyOf` stand on one schema node. Refused from April to August 2026.",
    remedy="Move the type into each branch.",
    bad=_with({"type": "string", "anyOf": [{"const": "Oslo"}]}),
    good=_with({"anyOf": [{"type": "string", "const": "Oslo"}]}),
    evidence="Conflicting reports: https://github.com/MoonshotAI/kimi-code/issues/2661",
)
def schema_type_beside_anyof(view: View, context: Context) -> Iterator[Fault]:
    for path, node in _tool_nodes(view):
        if node.get("type") is not None and node.get("anyOf") is not None:
            yield Fault(path, "this schema has both type and anyOf.")
