"""Lists what a part of a request can do without: its fields, blocks, calls, texts and names."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from turngate.engine.diagnose import words
from turngate.engine.diagnose.parts import GONE, Anatomy, Cut, Part
from turngate.model.edits.shrinking import with_image
from turngate.model.findings import Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text, value_at
from turngate.model.request import options
from turngate.model.request.view import CALL, RESULT

# Without these, the object that has them would be refused for another reason.
_REQUIRED = frozenset(
    (
        *("role", "type", "name", "call_id", "tool_call_id", "tool_use_id", "toolUseId", "function", "custom", "tools"),
        *("content", "parts", "text", "output", "arguments", "input", "response", "toolUse", "toolResult"),
        *("functionCall", "function_call", "functionResponse", "function_response", "tool_calls"),
        *("toolSpec", "inputSchema", "json", "input_schema", "parameters", "parametersJsonSchema", "json_schema"),
        *("schema", "properties", "items", "budget_tokens", "functionCallingConfig", "mode"),
    )
)
_REQUIRED_IF_STRICT = ("additionalProperties", "required")
_PROSE = ("content", "text", "output", "description", "title", "system", "instructions", "input", "refusal")
_THOUGHTS = ("reasoning", "thinking", "summary")  # Each is an option's name too, but in a message it holds text.
_DATA = ("arguments", "args", "input", "response", "metadata", "default", "const", "enum", "examples", "example")
_CONTENT = ("content", "parts", "output", "system")
_BRANCHES = ("anyOf", "oneOf", "allOf", "prefixItems")
_SCHEMAS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "schema", "responseSchema")
# The values of these fields are words of the API, and not of the caller.
_PUBLIC = (*(name.rpartition(".")[2] for name in options.TUNING if name != "prompt_cache_key"), "effort", "summary")
_PUBLIC += ("type", "role", "status", "format", "pattern", "$ref", "$schema", "required", "tool_choice", "service_tier")
_PUBLIC += ("mode", "ttl", "truncation", "modalities", "response_mime_type", "thinking_level", "anthropic_beta")
_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="

# A `sealed` value, such as an image or signed reasoning, is valid only as a whole.
Holds = Literal["structure", "text", "data", "sealed", "name"]


class Detail(NamedTuple):
    path: Path
    holds: Holds = "structure"
    is_required: bool = False  # It cannot be left out, so it gives way to a placeholder.
    tied: tuple[Path, ...] = ()  # These stay or go with it, as a result does with its call.
    name: str = ""


class Details:
    """The details of some parts. A detail stays if it is chosen, or if something in it is."""

    def __init__(self, anatomy: Anatomy, parts: Iterable[Part]) -> None:
        self._view = view = anatomy.view
        self._steps = {view.path(step): step for step in (*view.steps, *view.unpaired) if step.kind in (CALL, RESULT)}
        self._paired = {view.path(step) for step in view.steps if step.kind in (CALL, RESULT)}
        self._answers = {view.path(call): view.path(result) for call, result in anatomy.pairing.answers}
        self._names = {name for step in self._steps.values() for name in (step.id, step.name)}
        self._names |= {tool.name for tool in view.tools if tool.schema_key}
        self._ids, self._named = {step.id for step in self._steps.values()}, {""}
        self._containers: list[Path] = []
        self.of = {part: list(self._of_part(part)) for part in parts}
        self.all = [detail for details in self.of.values() for detail in details]

    def _of_part(self, part: Part) -> Iterator[Detail]:
        calls = [call for call in self._answers if call[:2] in part.paths]
        yield from (Detail(call, tied=(self._answers[call],)) for call in calls if len(calls) > 1)
        for path in part.paths:
            value, is_alone = value_at(self._view.body, path), len(part.paths) == 1
            has_step = any(step[:2] == path for step in self._paired)
            if part.section == "turn" and not has_step and "role" not in as_object(value):
                yield Detail(path, "sealed", is_required=is_alone)
            else:
                yield from self._within(path, value, is_required=is_alone or has_step, in_schema=False, strict=False)

    def _name(self, path: Path, name: object) -> Iterator[Detail]:
        if type(name) is str and name not in self._named:
            self._named.add(name)
            yield Detail(path, "name", is_required=True, name=name)

    def _within(self, path: Path, value: Any, *, is_required: bool, in_schema: bool, strict: bool) -> Iterator[Detail]:
        is_member = isinstance(path[-1], int) or (in_schema and path[-2] in words.DEFINING)
        key = "" if is_member else str(path[-1])
        if key in words.NAMING and type(value) is str and (is_required or value in self._names):
            is_of_built_in = path[0] != self._view.key and value not in self._names and "type" in self._holder(path)
            if not is_of_built_in or "schema" in self._holder(path):
                yield from self._name(path, value)
            if not is_required and value not in self._ids:
                yield Detail(path)
        elif holds := self._leaf(path, key, value, in_schema):
            is_plain = holds == "structure" or not value
            if not (is_required and is_plain):
                yield Detail(path, holds, is_required)
        else:
            if not is_required:
                yield Detail(path)
            strict = strict or as_object(value).get("strict") is True
            in_schema = in_schema or key in _SCHEMAS
            names_members = in_schema and key in words.DEFINING
            if value and (names_members or type(value) is list):
                self._containers.append(path)
            for inner, child in value.items() if type(value) is dict else enumerate(value):
                place = (*path, inner)
                if names_members:
                    yield from self._name(place, inner)
                is_needed = not names_members and (inner in _REQUIRED or (strict and inner in _REQUIRED_IF_STRICT))
                is_needed = (is_needed and child is not None) or place in self._paired
                yield from self._within(place, child, is_required=is_needed, in_schema=in_schema, strict=strict)

    def _holder(self, path: Path) -> Json:
        return as_object(value_at(self._view.body, path[:-1]))

    def _leaf(self, path: Path, key: str, value: Any, in_schema: bool) -> Holds | None:
        """Say what a value holds if the search does not go into it."""
        if type(value) not in (str, dict, list):
            return "structure"
        if key in _DATA or (key == "json" and not in_schema):
            return "text" if type(value) is str else "data"
        is_public = options.snake_case(key) in _PUBLIC
        if type(value) is str and key in _THOUGHTS and path[0] == self._view.key:
            return "text"
        if type(value) is str:
            return "structure" if is_public else "text" if key in _PROSE or not key else "sealed"
        if type(value) is list:
            has_objects = any(type(one) is dict for one in value)
            return None if has_objects else "structure" if is_public or not value else "data"
        api = self._view.api
        is_block = isinstance(path[-1], int) and path[-2] in _CONTENT and path not in self._paired
        is_text = type(value.get("text")) is str and not api.part_kind(value).endswith("thinking")
        return "sealed" if is_block and not is_text and "json" not in value else None

    def cut(self, base: Cut, chosen: Collection[Detail]) -> Cut:
        """Leave out every detail but the chosen ones."""
        body, chosen = self._view.body, set(chosen)
        places = [path for one in chosen if one.holds != "name" or _is_key(one) for path in (one.path, *one.tied)]
        alive = {path[:at] for path in (*places, *self._targets(places)) for at in range(len(path) + 1)}
        for details in self.of.values():  # A turn of calls keeps one of them.
            pairs = [one for one in details if one.tied]
            if pairs and all(alive.isdisjoint((one.path, *one.tied)) for one in pairs):
                alive.add(pairs[0].path)
        changes: dict[Path, object] = {}
        for one in self.all:
            if one.holds != "name" and alive.isdisjoint((one.path, *one.tied)):
                value = "{}" if one.path[-1] == "arguments" and one.holds == "text" else value_at(body, one.path)
                plain = self.masked(one) if one.holds == "sealed" else words.placeholder(value)
                changes |= dict.fromkeys((one.path, *one.tied), plain if one.is_required else GONE)
        changes |= {
            path: new
            for path, new in base.changes.items()
            if changes.get(path) is not GONE and (path in alive or path not in changes)
        }
        for path in self._containers:
            changes |= self._kept_whole(path, changes)
        names = {one.name: self.masked(one) for one in self.all if one.holds == "name" and one not in chosen}
        return Cut(base.parts, changes, {**names, **base.names})

    def without(self, base: Cut, details: Collection[Detail]) -> Cut:
        """Leave out these details alone."""
        places = {path for one in details if one.holds != "name" for path in (one.path, *one.tied)}

        def is_inside(one: Detail) -> bool:
            return one.holds != "name" and any(one.path[: at + 1] in places for at in range(len(one.path)))

        return self.cut(base, {one for one in self.all if not is_inside(one)}.difference(details))

    def like(self, detail: Detail) -> list[Detail]:
        """A client that writes one bad id or field usually writes many. List them all."""
        body, path = self._view.body, detail.path
        if detail.holds == "name":
            is_id = detail.name in self._ids
            return [one for one in self.all if one.holds == "name" and one.name in self._ids] if is_id else [detail]
        if detail.is_required or isinstance(path[-1], int):
            return [detail]
        return [
            one
            for one in self.all
            if (one.path[0], one.path[-1], one.holds, one.is_required) == (path[0], path[-1], detail.holds, False)
            and (one.holds != "structure" or value_at(body, one.path) == value_at(body, path))
        ]

    def _targets(self, places: Sequence[Path]) -> Iterator[Path]:
        """A reference keeps the definition that it points at."""
        for place in (place for place in places if place[-1] == "$ref"):
            wanted = tuple(as_text(value_at(self._view.body, place)).split("/")[1:])
            yield from (one.path for one in self.all if wanted and one.path[-len(wanted) :] == wanted)

    def _kept_whole(self, path: Path, changes: dict[Path, object]) -> dict[Path, object]:
        """A list that has lost all its members gets a plain one. `required` loses the properties that are gone."""
        body, key = self._view.body, path[-1]
        value, made = value_at(body, path), dict[Path, object]()
        members = list(value) if type(value) is dict else range(len(value))
        gone = [member for member in members if changes.get((*path, member)) is GONE]
        if changes.get(path) is GONE or not gone:
            return {}
        if is_emptied := len(gone) == len(members):
            if key in _CONTENT:
                by_assistant = self._view.api.role(self._holder(path)) == "assistant"
                made[path] = [self._view.api.text_part(words.FILLER, by_assistant=by_assistant)]
            elif key in _BRANCHES or key == "properties":
                made[path] = [{"type": "string"}] if type(value) is list else {words.FILLER: {"type": "string"}}
            else:
                made[path] = GONE
        place = (*path[:-1], "required")
        if key == "properties" and changes.get(place) is not GONE and (required := as_list(value_at(body, place))):
            made[place] = [name for name in required if name not in gone] + ([words.FILLER] if is_emptied else [])
        return made

    def masked(self, detail: Detail, value: Any = None) -> Any:
        """Give a value of the same form and length as the detail's, with none of its words."""
        if detail.holds == "name":  # Mistral takes only ids of nine letters and digits, which all others take too.
            number = int.from_bytes(hashlib.sha256(ascii(detail.name).encode()).digest()[:4])
            return f"call{number % 10**5:05}" if detail.name in self._ids else f"name{number % 10**6:06}"
        value = value_at(self._view.body, detail.path) if value is None else value
        made = words.masked(value, is_data=detail.holds == "data")
        image = self._view.api.image(value) if detail.holds == "sealed" and type(value) is dict else None
        return made if image is None or image.start < 0 else with_image(made, image, _PIXEL, "png")


def _is_key(detail: Detail) -> bool:
    """A property's name is of no use without the property."""
    return detail.path[-1] == detail.name
