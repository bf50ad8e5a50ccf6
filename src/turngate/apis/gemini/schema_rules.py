"""Holds provider rules on a function's `parameters`, which Gemini reads as a part of OpenAPI and not as JSON Schema."""

from collections.abc import Iterator, Sequence

from turngate.apis.gemini import openapi
from turngate.apis.gemini.examples import declaring
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import removes, writes
from turngate.model.examples import SCHEMA
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_list, as_object
from turngate.model.request.schemas import tool_nodes
from turngate.model.request.view import Schema, View
from turngate.model.rule import Change, Context, Topic, rule
from turngate.model.text import kind_of, quote

_FORMATS = (None, "", "enum", "date-time")


def _nodes(view: View) -> list[tuple[Schema, Path, Json]]:
    """Returns the nodes of each `parameters`. A `parametersJsonSchema` may hold any JSON Schema."""
    return [found for found in tool_nodes(view) if found[0].path[-1] == "parameters"]


def _takes_its_enum(node: Json, kind: str) -> bool:
    values = as_list(node["enum"])
    return not values or ((kind == "string" or node.get("format") == "enum") and {*map(type, values)} == {str})


@rule(
    Topic.SCHEMAS,
    needs="tools",
    explanation="`parameters` uses JSON Schema that Gemini's subset of OpenAPI does not have: a list of types, or a "
    "keyword such as `$schema` or `const`. Other unknown keywords, an array without `items`, an enum that is not "
    "of strings, and a string's `format` are only warnings.",
    remedy="Send the schema as parametersJsonSchema.",
    bad=declaring({"type": "object", "properties": {"city": {"type": ["string", "null"]}}}),
    good=declaring({"type": "object", "properties": {"city": {"type": "string", "nullable": True}}}),
    evidence="`Schema` in the types of the google-genai SDK 3.12, and quoted errors in public reports.",
)
def parameters_outside_openapi(
    view: View, context: Context, *, refused: Sequence[str] = (), also_takes: Sequence[str] = ()
) -> Iterator[Fault]:
    for (root, _, _), path, node in _nodes(view):
        kind = openapi.type_of(node)
        for key in node:
            if key not in openapi.KEYWORDS and key not in also_takes and node[key] is not None:
                yield Fault(
                    (*path, key), f"parameters has no keyword {quote(key)}.", mild=key not in refused, detail=root
                )
        if as_list(node.get("type")):
            yield Fault((*path, "type"), "in parameters, a type cannot be a list.", detail=root)
        if kind == "array" and node.get("items") is None:
            yield Fault(path, "in parameters, an array needs items.", mild=True, detail=root)
        if "enum" in node and not _takes_its_enum(node, kind):
            problem = "in parameters, an enum needs the type string, and strings."
            yield Fault((*path, "enum"), problem, mild=True, detail=root)
        if kind == "string" and node.get("format") not in _FORMATS:
            problem = "in parameters, some models take only the formats enum and date-time."
            yield Fault((*path, "format"), problem, mild=True, detail=root)


@parameters_outside_openapi.fix_all("Moves the schema to `parametersJsonSchema`, which accepts full JSON Schema.")
def _move_to_json_schema(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    for root in dict.fromkeys(fault.detail for fault in faults):
        draft.remove(root)
        draft.remove((*root[:-1], "parameters_json_schema"))  # It can only be null.
        draft.set((*root[:-1], "parametersJsonSchema"), openapi.as_json_schema(draft.at(root)))
        yield root, "moved this schema to parametersJsonSchema."


@rule(
    Topic.SCHEMAS,
    needs="tools",
    explanation="In `parameters`, a property is not a schema, or `required` names one that is not defined; or "
    "`parametersJsonSchema` stands beside it.",
    remedy="Correct the schema.",
    bad=declaring({**SCHEMA, "properties": {"city": "string"}}),
    good=declaring(),
    evidence="Quoted errors in public reports.",
    fixes=[writes("`required` without the undefined names"), removes("the entry", lossy=True)],
)
def parameters_malformed(view: View, context: Context) -> Iterator[Fault]:
    for tool in view.tools:
        if tool.schema_key not in (None, "parameters") and tool.spec.get("parameters") is not None:
            yield Fault(
                (*tool.path, "parameters"), "this function also has parametersJsonSchema, and may have only one."
            )
    for _, path, node in _nodes(view):
        if "properties" not in node and "required" not in node:
            continue
        properties, required = as_object(node.get("properties")), as_list(node.get("required"))
        for name, child in properties.items():
            if type(child) is not dict and child is not None:
                yield Fault((*path, "properties", name), f"this property is {kind_of(child)}, not a schema.")
        defined = [name for name in required if type(name) is str and name in properties]
        if defined != required:
            yield Fault(
                (*path, "required"), "required names a property that is not defined.", mild=True, detail=defined
            )
