"""Holds provider rules on the JSON Schemas of tools."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import filterfalse

from turngate.apis.chat.examples import chat, tool
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import DROPS_THE_TOOL, removes, writes
from turngate.model.edits.plain_schema import SIMPLIFIES_THE_SCHEMA
from turngate.model.examples import SCHEMA
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import ExactNumber, as_list, as_object, as_text, encode, without
from turngate.model.request.schemas import (
    TYPE_ALIASES,
    TYPES,
    keywords,
    likeliest_type,
    target_of,
    tool_nodes,
    tool_schemas,
)
from turngate.model.request.view import View
from turngate.model.rule import Context, Example, Topic, rule

_GOOD = chat(tools=[tool()])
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
_UNIONS = ("oneOf", "anyOf", "allOf")


def _with(parameter: Json) -> Example:
    return chat(tools=[tool(parameters={"type": "object", "properties": {"cities": parameter}})])


@rule(
    Topic.SCHEMAS,
    needs="tools",
    on_any_api=True,
    explanation="A parameter of type `array` has no `items`. Under `$defs`, `anyOf`, `oneOf` or `allOf` it is only a "
    "warning, because the provider may not look there.",
    remedy="Add items; {} allows anything.",
    bad=_with({"type": "array"}),
    good=_with({"type": "array", "items": {"type": "string"}}),
    evidence="Quoted error: https://github.com/mark3labs/mcphost/issues/35",
)
def schema_array_missing_items(view: View, context: Context) -> Iterator[Fault]:
    for schema, path, node in tool_nodes(view):
        if node.get("type") == "array" and node.get("items") is None:
            direct = set(keywords(path[len(schema.path) :])) <= {"properties", "items"}
            yield Fault(path, "this array schema has no items.", mild=not direct or "prefixItems" in node)


@schema_array_missing_items.fix("Adds `items` that allow anything.")
def _allow_any_items(draft: Draft, fault: Fault) -> str | None:
    draft.set((*fault.path, "items"), {})
    return "added items that allow anything."


@rule(
    Topic.SCHEMAS,
    needs="tools",
    on_any_api=True,
    explanation="A tool's root schema is an object without `properties`. Leaving `parameters` out is valid.",
    remedy='Add "properties": {}.',
    bad=chat(tools=[tool(parameters={"type": "object"})]),
    good=chat(tools=[tool(parameters={"type": "object", "properties": {}})]),
    evidence="Quoted error: https://github.com/github/github-mcp-server/issues/1548",
    fixes=[writes("the schema with empty `properties`")],
)
def schema_root_missing_properties(view: View, context: Context) -> Iterator[Fault]:
    for path, root, _ in tool_schemas(view):
        if type(root) is dict and root.get("properties") is None and root.get("type") == "object":
            yield Fault(path, "this object schema has no properties.", detail={**root, "properties": {}})


@rule(
    Topic.SCHEMAS,
    needs="tools",
    on_any_api=True,
    explanation="A tool's root schema does not have `type: object`. On Chat an empty schema passes.",
    remedy='Wrap the parameters in {"type": "object", "properties": ...}.',
    bad=chat(tools=[tool(parameters={"type": "string"})]),
    good=_GOOD,
    evidence="Recorded 400s from Anthropic; https://github.com/chatanywhere/GPT_API_free/issues/403",
    fixes=[writes("the type `object`, where the root has none"), DROPS_THE_TOOL, SIMPLIFIES_THE_SCHEMA],
)
def schema_root_not_object(view: View, context: Context, *, refuses_empty: bool = False) -> Iterator[Fault]:
    for path, root, _ in tool_schemas(view):
        if as_object(root).get("type") != "object" and (root != {} or refuses_empty):
            untyped = type(root) is dict and root.get("type") is None
            typed = {"properties": {}, **root, "type": "object"} if untyped else None
            yield Fault(path, 'the root of this schema does not have the type "object".', detail=typed)


@rule(
    Topic.SCHEMAS,
    needs="tools",
    on_any_api=True,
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


@schema_root_combinator.fix("Takes the keyword out, and keeps the properties of its branches.", lossy=True)
def _merge_branches(draft: Draft, fault: Fault) -> str | None:
    root = draft.at(fault.path[:-1])
    branches = [as_object(branch) for key in _UNIONS for branch in as_list(root.get(key))]
    resolved = [
        as_object(target_of(root, branch["$ref"])) if as_text(branch.get("$ref")) else branch for branch in branches
    ]
    properties = {name: own for one in (*resolved, root) for name, own in as_object(one.get("properties")).items()}
    draft.remove(fault.path)
    draft.set((*fault.path[:-1], "properties"), properties)
    return "took this keyword out, and kept the properties of its branches."


@rule(
    Topic.SCHEMAS,
    on_any_api=True,
    explanation="A tool's schema is not valid JSON Schema: a keyword has a value of the wrong type, `type` names no "
    "type, or a `$ref` points at nothing. SGLang takes aliases such as `int`.",
    remedy="Correct the keyword.",
    bad=_with({"type": "string", "required": True}),
    good=_GOOD,
    evidence="The validator of https://github.com/mistralai/mistral-common",
    fixes=[writes("the type or the list that was meant"), removes("the keyword", lossy=True)],
    needs="tools",
)
def schema_invalid(view: View, context: Context, *, takes_aliases: bool = False) -> Iterator[Fault]:
    """A fault's `detail` is the value that was meant, where that is obvious."""
    for schema, path, node in tool_nodes(view):
        for key, value in node.items():
            if (key == "type" and value in TYPES) or key not in _KEYWORD_TYPES:
                continue
            if type(value) not in _KEYWORD_TYPES[key]:
                yield Fault((*path, key), f"JSON Schema does not allow this type of value for {key}.")
            elif key == "properties":
                for name, child in value.items():
                    if type(child) is not dict and type(child) is not bool:
                        yield Fault((*path, key, name), "each property must be a schema.")
            elif key == "required":
                if (names := list({name: None for name in value if type(name) is str})) != value:
                    yield Fault((*path, key), "required must list names, each of them once.", detail=names)
            elif key == "enum" and (not value or (node.get("type") == "null" and value != [None])):
                yield Fault((*path, key), "no value of this type is in the enum.")
            elif key == "type" and not takes_aliases and any(kind not in TYPES for kind in as_list(value) or [value]):
                yield Fault(
                    (*path, key), "JSON Schema has no such type.", detail=TYPE_ALIASES.get(as_text(value).lower())
                )
            elif key == "$ref" and value.startswith("#/") and target_of(schema.root, value) is None:
                yield Fault((*path, key), "this reference points at nothing.")


@rule(
    Topic.SCHEMAS,
    on_any_api=True,
    explanation="A schema has both `type` and `anyOf` at the same level. Moonshot refused that from April to August "
    "2026.",
    remedy="Move the type into each branch.",
    bad=_with({"type": "string", "anyOf": [{"const": "Oslo"}]}),
    good=_with({"anyOf": [{"type": "string", "const": "Oslo"}]}),
    evidence="Conflicting reports: https://github.com/MoonshotAI/kimi-code/issues/2661",
    fixes=[writes("the type into each branch, except at the root, which must keep it"), SIMPLIFIES_THE_SCHEMA],
    needs="tools",
)
def schema_type_beside_anyof(view: View, context: Context) -> Iterator[Fault]:
    for schema, path, node in tool_nodes(view):
        if node.get("type") is not None and node.get("anyOf") is not None:
            branches = [{"type": node["type"], **one} for one in as_list(node["anyOf"]) if type(one) is dict]
            movable = node is not schema.root and branches and len(branches) == len(node["anyOf"])
            moved = {**without(node, "type"), "anyOf": branches} if movable else None
            yield Fault(path, "this schema has both type and anyOf.", detail=moved)


def _refused_keywords(
    path: Path, node: Json, refused: Sequence[str], refused_values: Mapping[str, str], lone_ref: bool
) -> Iterator[Fault]:
    for key in refused:
        if key in node:
            yield Fault((*path, key), f"this provider does not read the keyword {key}.")
    if lone_ref and "$ref" in node:
        for key in node:
            if not key.startswith("$"):
                yield Fault((*path, key), "this provider takes no keyword beside $ref.")
    for key, pattern in refused_values.items():
        # An object here is a schema, which is looked at as a node of its own.
        if key in node and type(node[key]) is not dict and re.search(pattern, encode(node[key]).decode()):
            yield Fault((*path, key), f"this provider does not support this value of {key}.")


@rule(
    Topic.SCHEMAS,
    needs="tools",
    on_any_api=True,
    explanation="A tool's schema is valid JSON Schema, but uses something that this provider does not support: some "
    "keywords on Gemini, keys next to `$ref` or a property without a type on Moonshot, a list as `items` or an "
    "unusual property name on Claude, `/` in an enum on xAI, or a look-around in a `pattern`.",
    remedy="Simplify the schema.",
    bad=chat(tools=[tool(parameters={**SCHEMA, "patternProperties": {}})])._replace(profile="gemini"),
    good=_GOOD._replace(profile="gemini"),
    evidence="Public reports, and workarounds in other projects.",
    fixes=[DROPS_THE_TOOL],
)
def schema_dialect(
    view: View,
    context: Context,
    *,
    refused: Sequence[str] = (),
    refused_values: Mapping[str, str] = {},
    lone_ref: bool = False,
    needs_type: bool = False,
    property_names: str = "",
) -> Iterator[Fault]:
    watched = {*refused, *refused_values, *(("$ref",) if lone_ref else ())}
    is_name = re.compile(property_names).fullmatch
    for _, path, node in tool_nodes(view):
        if not watched.isdisjoint(node):
            yield from _refused_keywords(path, node, refused, refused_values, lone_ref)
        if needs_type and path[-2] == "properties" and node.keys().isdisjoint(("type", "$ref", *_UNIONS)):
            yield Fault((*path, "type"), "this provider needs a type on every property.", detail=likeliest_type(node))
        if property_names and path[-2] != "properties":
            for name in filterfalse(is_name, as_object(node.get("properties"))):
                yield Fault(
                    (*path, "properties", name), "this provider refuses the name of this property.", detail=False
                )


@schema_dialect.fix("Removes the keyword, or adds the likeliest type. A property keeps its name.", lossy=True)
def _simplify(draft: Draft, fault: Fault) -> str | None:
    if fault.detail is False:
        return None
    if fault.detail is None:
        draft.remove(fault.path)
    else:
        draft.set(fault.path, fault.detail)
    return "added a type." if fault.detail else "removed the keyword."
