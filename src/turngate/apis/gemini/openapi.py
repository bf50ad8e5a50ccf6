"""Converts the subset of OpenAPI that `parameters` and `responseSchema` use into JSON Schema."""

from typing import Any

from turngate.apis.gemini.spelling import both, camel
from turngate.model.findings import Json
from turngate.model.json.decoding import Unreadable, as_list, as_object, as_text, decode, wire_bytes

TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")  # As an enum, these are numbered from 1.
_COUNTS = both("maxItems", "minItems", "maxLength", "minLength", "maxProperties", "minProperties")
KEYWORDS = frozenset(
    (
        *both("type", "format", "title", "description", "nullable", "enum", "items", "properties", "required"),
        *both("minimum", "maximum", "pattern", "example", "anyOf", "propertyOrdering", "default", "ref", "defs"),
        *_COUNTS,
    )
)
_RENAMED = {"ref": "$ref", "defs": "$defs", "additional_properties": "additionalProperties"}
_SCALARS: dict[str, tuple[type, ...]] = {"integer": (int,), "number": (int, float), "boolean": (bool,)}


def type_of(node: Json) -> str:
    """Returns a node's type in lower case, or an empty string if it has none or a list of them."""
    kind = node.get("type")
    if kind in TYPES:
        return str(kind)
    if type(kind) is int and 1 <= kind <= len(TYPES):
        return TYPES[kind - 1]
    return as_text(kind).lower().removeprefix("type_unspecified")


def as_json_schema(node: Any) -> Any:
    """Converts a schema, and leaves unchanged whatever is JSON Schema already."""
    if type(node) is not dict:
        return node
    made: Json = {}
    for key, value in node.items():
        if value is not None or key == "const":
            name = _RENAMED.get(key, camel(key) if key in KEYWORDS else key)
            made[name] = _converted(name, value)
    if "ref" in node and "$ref" in made:
        made["$ref"] = as_text(made["$ref"]).replace("#/defs/", "#/$defs/")
    if kind := type_of(node):
        made["type"] = kind
    elif type(made.get("type")) is str:
        del made["type"]
    kinds = [as_text(one) for one in as_list(made.get("type"))] or [kind]
    if "string" not in kinds and as_list(made.get("enum")):
        scalars = [scalar for one in kinds for scalar in _SCALARS.get(one, ())]
        made["enum"] = [_enum_value(value, scalars) for value in made["enum"]]
    if made.get("format") == "enum":
        del made["format"]
    if made.pop("nullable", None) is True:
        if all(kinds):
            made["type"] = list(dict.fromkeys((*kinds, "null")))
        for key, null in (("enum", None), ("anyOf", {"type": "null"})):
            if as_list(made.get(key)) and null not in made[key]:
                made[key] = [*made[key], null]
    return made


def _enum_value(written: Any, scalars: list[type]) -> Any:
    """Google writes the values of every enum as strings, so an integer's "7" stands for 7."""
    try:
        value = decode(wire_bytes(written)).value if scalars and type(written) is str else written
    except Unreadable:
        return written
    return value if type(value) in scalars else written


def _converted(name: str, value: Any) -> Any:
    if name in ("properties", "$defs", "definitions") and type(value) is dict:
        return {key: as_json_schema(child) for key, child in as_object(value).items()}
    if name in ("anyOf", "oneOf", "allOf", "prefixItems") and type(value) is list:
        return list(map(as_json_schema, value))
    if name == "type" and type(value) is list:
        return [as_text(kind).lower() or kind for kind in value]
    if name in _COUNTS and as_text(value).isdecimal() and len(value) < 20:  # A 64-bit number may be a string.
        return int(value)
    return as_json_schema(value) if name in ("items", "additionalProperties", "not") else value
