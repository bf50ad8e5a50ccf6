"""Holds the rules for a refusal in unknown words that points at a field, a keyword, a block, a call or a tool."""

import re
from collections.abc import Iterator, Sequence

from turngate.apis.chat.examples import chat, round_trip, tool
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import DROPS_THE_TOOL, REPLACES_THE_PART, remove_option, writes
from turngate.model.examples import SCHEMA, say, text
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_object, as_text, encode, value_at
from turngate.model.provider_error import ProviderError
from turngate.model.request.roles import system_blocks
from turngate.model.request.schemas import target_of, tool_nodes
from turngate.model.request.view import CALL, RESULT, WHOLE, View
from turngate.model.rule import Context, Fix, Topic, one_by_one, rule
from turngate.model.text import quote
from turngate.providers import errors

_OBJECTIONS = (
    *("unknown", "unrecognized", "unrecognised", "unexpected", "unsupported", "not support", "extra", "deprecated"),
    *("not permitted", "not allowed", "invalid", "not valid", "must", "should", "only", "cannot", "can't", "may not"),
    *("requires", "not available", "no longer", "incompatible", "too long", "not accept", "expected"),
    "doesn't support",
    *("非法", "不支持", "无效"),  # Illegal, not supported, invalid.
)
# These fields hold the content of a message, a part, a call or a tool, so they are never optional.
_SUBSTANCE = frozenset(
    (
        *("role", "content", "type", "text", "refusal", "name", "id", "call_id", "tool_call_id", "tool_use_id"),
        *("tool_calls", "function_call", "function", "custom", "arguments", "input", "output", "action", "operation"),
        *("result", "results", "source", "image_url", "url", "data", "file", "file_id", "file_data", "input_audio"),
        *("parameters", "input_schema", "description", "tools", "thinking", "encrypted_content", "summary"),
        *("code", "outputs", "error", "file_url", "video_url"),
    )
)
_STRUCTURE = ("type", "properties", "items", "description", "required", "anyOf", "$defs", "definitions")
_LEFT_OUT = {"note": "The arguments of this call were left out, as the provider refused them."}
_MOST_NAMES = 4  # An error that names more is quoting the request.


def _pointed_at(faults: Sequence[Fault], places: Sequence[Path]) -> list[Fault]:
    """Returns the faults that are at, or hold, a place which the refusal names."""
    return [fault for fault in faults if any(place[: len(fault.path)] == fault.path for place in places)]


def _holders(view: View) -> Iterator[tuple[str, Path, Json]]:
    """Yields the objects that may have optional fields, each with the kind of place where it stands."""
    for index, item in enumerate(view.items):
        yield "entry", (view.key, index), item
    for path, part in (*system_blocks(view), *view.all_parts()):
        yield "part", path, part
    for call in view.calls:
        if call.slot != WHOLE and view.api.slot_key != view.api.content_key:
            yield "call", view.path(call), call.raw
            yield "call", view.path(call, "function"), as_object(call.raw.get("function"))
    for declared in view.tools:
        for path in dict.fromkeys((declared.entry, declared.path)):
            yield "tool", path, value_at(view.body, path)


def _inner_fields(value: object, path: Path) -> Iterator[Path]:
    for key, child in as_object(value).items():
        if key != "type":
            yield (*path, key)
            yield from _inner_fields(child, (*path, key))


def _cache_fields(key: str, value: object, path: Path) -> Iterator[Path]:
    """A gateway may take a cache marker, and refuse only its newer fields."""
    return _inner_fields(value if key == "cache_control" else None, (*path, key))


def _is_described(view: View, error: ProviderError, fault: Fault) -> bool:
    """An option may be named in plain words, as in "parallel tool calls", or only by its value."""
    name, value = str(fault.path[-1]), value_at(view.body, fault.path)
    by_value = type(value) is str and f"'{value}'" in error.text.partition("upported values")[0]
    words = re.split("_|(?<=[a-z])(?=[A-Z])", name) if fault.path[1:] else name.split("_")
    by_words = len(words) > 1 and error.says(" ".join(words), "_".join(words))
    return str(fault.kind).startswith("option") and (by_value or by_words)


def _named_fields(view: View, error: ProviderError, faults: Sequence[Fault]) -> list[Fault]:
    """A provider names one field at a time, and would refuse it in every place of the same kind."""
    if not error.says(*_OBJECTIONS):
        return []
    places = error.places
    marks = {fault.kind for fault in faults if fault.path in places}
    if not marks and not any(place[0] == "tools" and len(place) > 3 for place in places):
        named = [fault for fault in faults if fault.path[-1] in error.names]
        named = named or [fault for fault in faults if _is_described(view, error, fault)]
        # An error about one message means that message's fields. Any other error means an option, if one matches.
        inside = any(place[0] == view.key for place in places)
        preferred = [fault for fault in named if (fault.path[0] == view.key) == inside]
        marks = {fault.kind for fault in preferred or ([] if inside else named)}
    if not marks:  # It may point inside an option, at something that cannot go by itself.
        marks = {
            fault.kind for fault in faults if len(fault.path) == 1 and any(fault.path[0] == one[0] for one in places)
        }
    if len({str(mark).rpartition(" ")[2] for mark in marks}) > _MOST_NAMES:
        return []
    return [fault for fault in faults if fault.kind in marks]


@rule(
    Topic.REFUSAL,
    points=True,
    blames=_named_fields,
    explanation="The provider's error names an optional field that it does not support, or whose value it refuses. "
    "It may be a top-level option, or a field of a message, a content part, a call or a tool.",
    remedy="Leave the field out for this provider.",
    bad=chat(verbosity="low"),
    good=chat(),
    evidence="Public reports, and workarounds in other projects.",
    fixes=[
        Fix(
            "Removes the field wherever it appears on the same kind of object. A token limit is renamed instead.",
            one_by_one(remove_option),
            lossy=True,
        )
    ],
)
def field_refused(view: View, context: Context) -> Iterator[Fault]:
    problem = "the provider does not take this field."
    for name, value in view.body.items():
        if name in view.api.essential_fields:  # It can be named, and no fix removes it.
            yield Fault((name,), problem, kind=f"option {name}")
        elif name not in ("model", "stream", "tools", view.key):
            for path in ((name,), *_inner_fields(value, (name,))):
                yield Fault(path, problem, kind=f"option {'.'.join(map(str, path))}")
    substance = _SUBSTANCE.union(view.api.substance)
    for place, path, holder in _holders(view):
        for key, value in holder.items():
            is_signed = key == "signature" and "thinking" in holder
            is_label = key == "name" and "role" in holder and holder["role"] != "function"
            if is_label or not (is_signed or (key in substance and value is not None)):
                kind = f"{place} {'null ' * (key in substance and not is_label)}{key}"
                yield Fault((*path, key), problem, kind=kind)
                yield from (Fault(one, problem, kind=f"{kind}.{one[-1]}") for one in _cache_fields(key, value, path))


def _named_keywords(view: View, error: ProviderError, faults: Sequence[Fault]) -> list[Fault]:
    about_a_schema = error.says("schema", "parameters", "function_declarations", "tools", "grammar")
    return [fault for fault in faults if about_a_schema and fault.kind in error.names]


@rule(
    Topic.REFUSAL,
    points=True,
    blames=_named_keywords,
    explanation="The provider's error names a keyword that it does not support in a tool's schema.",
    remedy="Leave the keyword out for this provider.",
    bad=chat(tools=[tool(parameters={**SCHEMA, "maxProperties": 3})]),
    good=chat(tools=[tool()]),
    evidence="Public reports, and workarounds in other projects.",
)
def schema_keyword_refused(view: View, context: Context) -> Iterator[Fault]:
    for schema, path, node in tool_nodes(view):
        for key in node:
            if key not in _STRUCTURE:
                yield Fault(
                    (*path, key), f"the provider does not take the keyword {quote(key)}.", detail=schema, kind=key
                )


@schema_keyword_refused.fix(
    "Removes the keyword from every tool. A `$ref` is replaced by the schema that it points at.", lossy=True
)
def _remove_keyword(draft: Draft, fault: Fault) -> str | None:
    draft.remove(fault.path)
    if fault.path[-1] == "$ref":
        node = draft.at(fault.path[:-1])
        for key, value in as_object(target_of(fault.detail.root, as_text(node["$ref"]))).items():
            draft.set((*fault.path[:-1], key), node.get(key, value) if key != "$ref" else value)
    return "removed the keyword."


def odd_parts(view: View) -> Iterator[tuple[Path, Json, str]]:
    """Yield each part or item, with its kind, that is neither plain text nor a call or a result of the caller's."""
    paired = {id(step.raw) for step in view.steps if step.kind in (CALL, RESULT) and not step.repeatable}
    entries = (((view.key, index), item) for index, item in enumerate(view.items) if "role" not in item)
    for path, part in (*entries, *view.all_parts()):
        kind = view.api.part_kind(part)
        plain = view.api.text_part("", by_assistant=view.api.is_assistants(view.items[int(path[1])]))
        is_substance = id(part) in paired or kind in ("", "text", "tool_use", "tool_result", "item_reference")
        if not is_substance and kind != view.api.part_kind(plain):
            yield path, part, kind


def _named_parts(view: View, error: ProviderError, faults: Sequence[Fault]) -> list[Fault]:
    kinds = {fault.kind for fault in _pointed_at(faults, error.places)}
    if not kinds and error.says(*_OBJECTIONS):
        # After "expected" or "supported values" come the types that it does take.
        said = errors.parse(re.split(r"(?i)expected|supported (?:values|types)|one of|should be", error.text)[0])
        kinds = {
            fault.kind
            for fault in faults
            if said.names & {fault.kind, fault.detail} or said.says(f"the {fault.kind} content block")
        }
        if not kinds and said.says(
            "content part", "content type", "block type", "file type", "part type", "content.type", "modality"
        ):
            # Of all parts, images are the likeliest to be supported, so they are blamed last.
            of_parts = {fault.kind for fault in faults if len(fault.path) > 2}
            kinds = {kind for kind in of_parts if "image" not in str(kind)} or of_parts
    return [fault for fault in faults if fault.kind in kinds]


@rule(
    Topic.REFUSAL,
    points=True,
    blames=_named_parts,
    explanation="The provider's error points at a block, a part or an item that it does not support: another "
    "provider's server-tool step or reasoning, or a file or audio that the model cannot read.",
    remedy="Leave such blocks out for this provider.",
    bad=chat(say("user", [text("Hi"), {"type": "input_audio", "input_audio": {}}])),
    good=chat(),
    evidence="Public reports, and workarounds in other projects.",
    fixes=[REPLACES_THE_PART],
)
def part_refused(view: View, context: Context) -> Iterator[Fault]:
    for path, part, kind in odd_parts(view):
        action = as_text(as_object(part.get("action")).get("type")) or kind
        yield Fault(path, f"the provider does not take this {quote(kind)}.", detail=action, kind=kind)


def _named_arguments(view: View, error: ProviderError, faults: Sequence[Fault]) -> list[Fault]:
    return _pointed_at(faults, error.places) if error.says(*_OBJECTIONS) else []


@rule(
    Topic.REFUSAL,
    points=True,
    blames=_named_arguments,
    explanation="The provider's error points at the arguments of a past call. Most often the model wrote arguments, "
    "or an argument's name, longer than the provider accepts as input.",
    remedy="Shorten the arguments in the history. Keep the call and its result.",
    bad=chat(*round_trip()),
    good=chat(),
    evidence="Quoted error: https://github.com/openai/codex/issues/13270",
    fixes=[writes("a short note in place of the arguments", lossy=True)],
)
def arguments_refused(view: View, context: Context) -> Iterator[Fault]:
    for call in view.calls:
        # For a custom tool, this is its free text.
        path = view.path(call, *(view.api.arguments_keys(call) or ("input",)))
        if arguments := value_at(view.body, path):
            note = encode(_LEFT_OUT).decode() if type(arguments) is str else dict(_LEFT_OUT)
            yield Fault(path, "the provider does not take these arguments back.", detail=note, subject=call.id)


def _named_tools(view: View, error: ProviderError, faults: Sequence[Fault]) -> list[Fault]:
    places = error.places
    pointed = _pointed_at(faults, places)
    # Gemini's tools are groups of functions. A gateway that translates puts them all in the first.
    declared = re.search(r"(?:tools\[(\d{1,4})\]\.)?function_declarations\[(\d{1,4})\]", error.text)
    if declared:
        group = [fault for fault in faults if len(fault.path) == 4 and fault.path[1] == int(declared[1] or 0)]
        return list((group or faults)[int(declared[2]) : int(declared[2]) + 1])
    if pointed or any(place[0] == view.key for place in places) or not error.says("schema", "tool type", "tools"):
        return pointed[-1:]
    of_a_type = [fault for fault in faults if fault.detail in error.names - {"function"} and error.says("type")]
    return of_a_type or [fault for fault in faults if fault.kind in error.names][:1]


@rule(
    Topic.REFUSAL,
    points=True,
    blames=_named_tools,
    explanation="The provider's error points at one tool whose type or schema it does not support.",
    remedy="Correct the tool, or leave it out for this provider.",
    bad=chat(tools=[tool()]),
    good=chat(),
    evidence="Public reports, and workarounds in other projects.",
    fixes=[DROPS_THE_TOOL],
)
def tool_refused(view: View, context: Context) -> Iterator[Fault]:
    for declared in view.tools:
        kind = as_text(value_at(view.body, (*declared.entry, "type")))
        name = declared.name or kind
        yield Fault(declared.entry, f"the provider does not take the tool {quote(name)}.", detail=kind, kind=name)
