"""Makes up a value that fits a JSON Schema. It does not follow `not` or conditions."""

import math
from typing import Any

from turngate.mock.patterns import text_for
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text
from turngate.model.request.schemas import target_of

_FORMATS = {
    "date-time": "2026-01-02T03:04:05Z",
    "date": "2026-01-02",
    "time": "03:04:05Z",
    "duration": "PT1H",
    "email": "user@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_MAX_VALUES = 2000  # The schema is a caller's, and may be recursive or ask for a billion items.
_MAX_DEPTH = 40
_RICH_DEPTH = 4  # Below this, take the smallest value that fits, which lets recursive schemas end.


def value_for(schema: object, nth: int = 0) -> Any:
    """Another `nth` gives another value, where the schema leaves room for one."""
    return _Maker(as_object(schema)).make(schema, 0, nth)


def _number(schema: Json, key: str) -> float | None:
    value = schema.get(key)
    return value if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300 else None


def _size(schema: Json, least: str, most: str, wanted: int) -> int:
    high = _number(schema, most)
    return int(min(max(wanted, _number(schema, least) or 0), _MAX_VALUES if high is None else high, _MAX_VALUES))


class _Maker:
    def __init__(self, root: Json) -> None:
        self._root, self._room = root, _MAX_VALUES

    def make(self, given: object, depth: int, nth: int = 0) -> Any:
        """`nth` varies the value, for lists whose items must differ."""
        self._room -= 1
        if self._room < 0 or depth > _MAX_DEPTH:
            return None
        schema = self._flat(as_object(given), depth)
        if "const" in schema:
            return schema["const"]
        if options := as_list(schema.get("enum")) or as_list(schema.get("examples")):
            return options[nth % len(options)]
        kinds = as_list(schema.get("type")) or [schema.get("type")]
        kind = "null" if "null" in kinds and depth > _RICH_DEPTH else next((k for k in kinds if k != "null"), "null")
        if kind == "object" or (kind is None and ("properties" in schema or depth == 0)):
            properties = as_object(schema.get("properties"))
            names = [*(properties if depth == 0 else ()), *filter(None, map(as_text, as_list(schema.get("required"))))]
            other = schema.get("additionalProperties")
            return {name: self.make(properties.get(name, other), depth + 1, nth) for name in dict.fromkeys(names)}
        if kind == "array":
            first = as_list(schema.get("prefixItems")) or as_list(schema.get("items"))
            size = _size(schema, "minItems", "maxItems", len(first) or int(depth <= _RICH_DEPTH))
            items = (first[at] if at < len(first) else schema.get("items") for at in range(min(size, self._room)))
            return [self.make(item, depth + 1, at) for at, item in enumerate(items)]
        if kind in ("integer", "number"):
            return _fitting_number(schema, kind == "integer", nth)
        if kind in ("boolean", "null"):
            return nth % 2 == 0 if kind == "boolean" else None
        text = f"{nth or ''}example"
        size = _size(schema, "minLength", "maxLength", len(text))
        if formatted := _FORMATS.get(as_text(schema.get("format"))):
            return formatted
        pattern = as_text(schema.get("pattern"))[:_MAX_VALUES]
        matching = text_for(pattern, _size(schema, "minLength", "maxLength", 1)) if pattern else None
        return matching or text.ljust(size, "x")[:size]

    def _flat(self, schema: Json, depth: int) -> Json:
        """Follow references, merge `allOf`, and take one branch of a choice."""
        merged: Json = {}
        waiting = [schema]
        for _ in range(_MAX_DEPTH):
            if not waiting:
                break
            part = waiting.pop()
            properties = {**as_object(part.get("properties")), **as_object(merged.get("properties"))}
            required = as_list(merged.get("required")) + as_list(part.get("required"))
            merged = {**part, **merged, "required": required, **({"properties": properties} if properties else {})}
            waiting += map(as_object, as_list(part.get("allOf")))
            if branches := list(map(as_object, as_list(part.get("anyOf")) or as_list(part.get("oneOf")))):
                waiting.append(min(branches, key=lambda one: (one.get("type") == "null") != (depth > _RICH_DEPTH)))
            if (reference := as_text(part.get("$ref"))).startswith("#"):
                waiting.append(as_object(target_of(self._root, reference)))
        return merged


def _fitting_number(schema: Json, whole: bool, nth: int) -> float:
    def bound(key: str, default: float) -> float:
        value = _number(schema, key)
        return default if value is None else value

    least, above = bound("minimum", -math.inf), bound("exclusiveMinimum", -math.inf)
    most, below = bound("maximum", math.inf), bound("exclusiveMaximum", math.inf)
    step = max(abs(_number(schema, "multipleOf") or 1), 1e-6)
    low, high = max(least, above), min(most, below)
    anchor = math.floor(min(max(step, low), high) / step)
    for offset in (nth, nth + 1, -nth, -nth - 1, 0, 1, 2, -1):
        value = (anchor + offset) * step
        if least <= value <= most and above < value < below and (not whole or value == int(value)):
            return int(value) if value == int(value) else value
    return (low + high) / 2 if math.isfinite(low + high) else 1
