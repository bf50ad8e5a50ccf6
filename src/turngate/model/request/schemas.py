"""Finds the JSON Schemas of a request, and visits their nodes without mistaking data for a schema."""

import re
from collections.abc import Iterator
from itertools import chain
from urllib.parse import unquote

from turngate.model.findings import Json, Path
from turngate.model.json.decoding import as_list, as_object, value_at
from turngate.model.request.view import Schema, View

TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
TYPE_ALIASES = {
    **{name: name for name in TYPES},
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "dict": "object",
    "list": "array",
}
_TYPE_NAMES: dict[type, str] = {str: "string", bool: "boolean", list: "array", dict: "object"}
_MAPS = frozenset({"properties", "$defs", "definitions"})
_LISTS = frozenset({"anyOf", "oneOf", "allOf", "prefixItems"})
_SINGLE = frozenset({"items", "additionalProperties"})
_BRANCHES = _MAPS | _LISTS | _SINGLE


def has_type(node: Json, name: str) -> bool:
    kind = node.get("type")
    return kind == name or (type(kind) is list and name in kind)


def tool_schemas(view: View) -> list[Schema]:
    if view.schemas is None:
        view.schemas = [
            Schema((*tool.path, *tool.schema_keys), root, tool.spec.get("strict") is True)
            for tool in view.tools
            if (root := tool.schema) is not None
        ]
    return view.schemas


def tool_nodes(view: View) -> list[tuple[Schema, Path, Json]]:
    if view.schema_nodes is None:
        view.schema_nodes = list(chain.from_iterable(map(nodes, tool_schemas(view))))
    return view.schema_nodes


def output_schemas(view: View) -> Iterator[Schema]:
    return view.api.output_schemas(view)


def nodes(schema: Schema) -> list[tuple[Schema, Path, Json]]:
    """Returns the root and every schema below it, outermost first."""
    found = [(schema, schema.path, schema.root)] if type(schema.root) is dict else []
    for _, path, node in found:  # The list grows as it is read.
        if _BRANCHES.isdisjoint(node):
            continue
        for key, value in node.items():
            if key in _SINGLE and type(value) is dict:
                found.append((schema, (*path, key), value))
            elif key in _MAPS or key in _LISTS:
                for name, child in as_object(value).items() if key in _MAPS else enumerate(as_list(value)):
                    if type(child) is dict:
                        found.append((schema, (*path, key, name), child))
    return found


def keywords(path: Path) -> Iterator[str | int]:
    """Yields the keywords on the way from a root to a node, without the names that stand under them."""
    parts = iter(path)
    for part in parts:
        yield part
        if part not in _SINGLE:
            next(parts)


def target_of(root: Json, reference: str) -> object:
    """Returns what a local `$ref` points at, or None."""
    value: object = root
    for part in unquote(reference).split("/")[1:]:
        key = part.replace("~1", "/").replace("~0", "~")
        value = value_at(value, (int(key) if type(value) is list and re.fullmatch("[0-9]{1,9}", key) else key,))
    return value


def likeliest_type(node: Json) -> str:
    """Guesses a node's type. The type must admit the values that the node lists, or no argument would fit."""
    if "properties" in node or "items" in node:
        return "object" if "properties" in node else "array"
    values = [node["const"]] if "const" in node else as_list(node.get("enum"))
    return next((_TYPE_NAMES.get(type(value), "number") for value in values if value is not None), "string")
