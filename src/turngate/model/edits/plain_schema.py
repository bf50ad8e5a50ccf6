"""Writes a tool's schema in the subset that all servers read, with the rest told in its descriptions.

The subset is `type` with one name, `description`, `properties`, `required`, `items`, and `enum` on a string.
"""

from collections.abc import Iterator, Sequence

from turngate.model.edits.draft import Draft, replaced
from turngate.model.edits.fixes import tools_at
from turngate.model.findings import Fault, Json
from turngate.model.json.decoding import as_list, as_object, as_text, encode, without
from turngate.model.request.schemas import TYPE_ALIASES, likeliest_type, target_of
from turngate.model.request.view import Tool, View
from turngate.model.rule import Change, Context, Fix
from turngate.model.text import quote

_MAX_DEPTH = 8
_MAX_NODES = 2000  # References can make a small schema unfold into a huge one.
_MAX_TOLD = 1000  # A description tells at most this many characters of dropped constraints.
_UNTOLD = ("$schema", "$id", "$comment", "$defs", "definitions", "title", "propertyOrdering", "additionalProperties")
_NOT_FOR_ALL = ("strict", "defer_loading", "eager_input_streaming", "input_examples", "output_schema", "outputSchema")


class _Simplifier:
    def __init__(self, root: object) -> None:
        self._root, self._room = as_object(root), _MAX_NODES

    def plain(self, schema: object, within: tuple[str, ...] = (), depth: int = 0) -> Json:
        """`within` holds the references that lead here, so that a recursive one is followed only once."""
        self._room -= 1
        node, within = self._flat(schema, within)
        kind = "object" if depth == 0 else _type_of(node)
        made: Json = {"type": kind}
        told = without(node, "description", *_UNTOLD, *(("type",) if node.get("type") in (None, kind) else ()))
        if type(node.get("additionalProperties")) is dict and node["additionalProperties"]:
            told["additionalProperties"] = node["additionalProperties"]
        goes_on = depth < _MAX_DEPTH and self._room > 0
        if kind == "object":
            properties = as_object(told.pop("properties", None)) if goes_on else {}
            made["properties"] = {name: self.plain(one, within, depth + 1) for name, one in properties.items()}
            names = (name for name in as_list(told.pop("required", None)) if type(name) is str and name in properties)
            if required := list(dict.fromkeys(names)):
                made["required"] = required
        elif kind == "array":
            items = told.pop("items") if goes_on and type(told.get("items")) is dict else {}
            made["items"] = self.plain(items, within, depth + 1)
        elif kind == "string" and (values := as_list(node.get("enum"))) and all(map(as_text, values)):
            made["enum"] = told.pop("enum")
        told = {key: value for key, value in told.items() if value is not None}
        note = f"Constraints: {encode(told).decode()[:_MAX_TOLD]}" if told else ""
        description = " ".join(filter(None, (as_text(node.get("description")), note)))
        return {**made, "description": description} if description else made

    def _flat(self, schema: object, within: tuple[str, ...]) -> tuple[Json, tuple[str, ...]]:
        """Fold references and unions into one node. A real choice stays as `anyOf`, to be told in words."""
        node = {"type": schema} if type(schema) is str else as_object(schema)
        self._room -= 1
        if (reference := as_text(node.get("$ref"))).startswith("#"):
            if reference in within or self._room < 0 or len(within) > _MAX_DEPTH:
                return {"type": "object", **node}, within
            target, within = self._flat(target_of(self._root, reference), (*within, reference))
            node = {**target, **without(node, "$ref")}
        for key in ("allOf", "anyOf", "oneOf"):
            flat = [self._flat(one, within) for one in as_list(node.get(key))]
            if not (branches := [one for one, _ in flat if one.get("type") != "null"]):
                continue
            within = tuple(dict.fromkeys(reference for _, own in flat for reference in own))
            properties = {
                name: one for own in (*branches, node) for name, one in as_object(own.get("properties")).items()
            }
            if key == "allOf" or len(branches) == 1:
                required = [name for own in (*branches, node) for name in as_list(own.get("required"))]
                merged = {name: value for own in branches for name, value in own.items()}
                node = {**merged, **without(node, key), **({"required": required} if required else {})}
                if len(branches) < len(flat):
                    node["nullable"] = True
            else:
                node = {"type": "object" if properties else _type_of(branches[0]), **node, key: branches}
            if properties:
                node["properties"] = properties
        return node, within


def _type_of(node: Json) -> str:
    names = (TYPE_ALIASES.get(as_text(name).lower()) for name in as_list(node.get("type")) or [node.get("type")])
    return next((name for name in names if name not in (None, "null")), None) or likeliest_type(node)


def plain_spec(view: View, tool: Tool) -> Json:
    """Return the tool's declaration with a plain schema. Its name and its type never change."""
    root = view.api.json_schema(tool)
    schema = _Simplifier(root).plain(root)
    told = " ".join(filter(None, (as_text(tool.spec.get("description")) or tool.name, schema.pop("description", ""))))
    spec = {**without(tool.spec, *_NOT_FOR_ALL), "description": told}
    if view.api.strict_by_default:
        spec["strict"] = False
    return replaced(spec, tool.schema_keys, schema)


def _simplify(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    for tool in tools_at(draft.view, faults):
        if tool.schema_key and (spec := plain_spec(draft.view, tool)) != tool.spec:
            draft.set(tool.path, spec)
            yield tool.path, f"wrote a plain schema for the tool {quote(tool.name)}."


SIMPLIFIES_THE_SCHEMA = Fix(
    "Writes the schema in the subset that all servers read, and tells the rest in its descriptions.",
    _simplify,
    lossy=True,
    order=40,
)
