"""Holds the building blocks of each API's own parts of the plain steps."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence

from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import removes, writes
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text
from turngate.model.request.roles import INSTRUCTING
from turngate.model.request.view import View
from turngate.model.rule import Context, Fix, Rewrite, one_by_one, rewrite
from turngate.model.text import quote

_TEXT_TYPES = ("text", "input_text", "output_text")
_CALLERS_DATA = ("input", "args", "arguments", "output", "response", "json")


def substitutions(pattern: re.Pattern[str], new: str, value: object, path: Path) -> Iterator[tuple[Path, object]]:
    """Yield each place whose text has the pattern, with its new value.

    A place is logged, so it ends at a call's arguments or a result's data, whose keys the caller chose.
    """
    if type(value) is str:
        if pattern.search(value):
            yield path, pattern.sub(new, value)
    elif type(value) is dict and path[2:] and path[-1] in _CALLERS_DATA:
        if (changed := _substituted(pattern, new, value)) != value:
            yield path, changed
    elif isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from substitutions(pattern, new, child, (*path, key))


def _substituted(pattern: re.Pattern[str], new: str, value: object) -> object:
    if type(value) is dict:
        return {key: _substituted(pattern, new, child) for key, child in value.items()}
    if type(value) is list:
        return [_substituted(pattern, new, child) for child in value]
    return pattern.sub(new, value) if type(value) is str else value


def joined_text(content: object) -> str:
    """Join a list of parts that hold text and nothing else. Return an empty string for any other content."""
    parts = list(map(as_object, as_list(content)))
    plain = all(len(part) == 2 and part.get("type") in _TEXT_TYPES and type(part.get("text")) is str for part in parts)
    return "\n".join(part["text"] for part in parts) if plain else ""


def foreign_fields(holders: Callable[[View], Iterator[tuple[Path, Json, Collection[str]]]]) -> Rewrite:
    """`holders` yields the objects of a history, each with the fields that every server knows there."""

    @rewrite("Send only the API's own fields in the history, and no null ones.", removes("the field"))
    def foreign_field(view: View, context: Context) -> Iterator[Fault]:
        for path, holder, known in holders(view):
            for key, value in holder.items():
                if key not in known or (value is None and key != "content"):
                    yield Fault((*path, key), f"not every server takes the field {quote(key)} here.")

    return foreign_field


@rewrite("Send content that is only text as one string.", writes("the text as one string"))
def text_as_parts(view: View, context: Context) -> Iterator[Fault]:
    for index in view.structured:
        if "role" in view.items[index] and (text := joined_text(view.items[index].get("content"))):
            yield Fault((view.key, index, "content"), "this content is a list of text parts.", detail=text)


def _merge_system_text(draft: Draft, fault: Fault) -> str:
    view, (indexes, text) = draft.view, fault.detail
    in_field = bool(as_text(view.body.get("instructions")))
    draft.set(("instructions",) if in_field else (view.key, indexes[0], "content"), text)
    for index in indexes[0 if in_field else 1 :]:
        draft.remove_entry(index)
    return "merged the opening system text."


@rewrite("Send the opening system text in one piece.", Fix("Merges the texts.", one_by_one(_merge_system_text)))
def several_system_texts(view: View, context: Context) -> Iterator[Fault]:
    """Finds system texts to join. None moves to `instructions` in a stored conversation, which would not keep it."""
    texts, indexes = [as_text(view.body.get("instructions"))], []
    for index, entry in enumerate(view.items[:-1] if not view.server_state else ()):
        text = as_text(entry.get("content")) or joined_text(entry.get("content"))
        if entry.get("role") not in INSTRUCTING or not text or entry.get("tools"):
            break
        texts.append(text)
        indexes.append(index)
    if len(texts := list(filter(None, texts))) > 1:
        yield Fault(
            (view.key, indexes[-1]), "the system text is in several pieces.", detail=(indexes, "\n\n".join(texts))
        )


def declare(draft: Draft, tools: Sequence[object]) -> None:
    """Adds tools to `tools`. A tool that is already there stops being deferred, since nothing will load it."""
    listed = as_list(draft.view.body.get("tools"))
    places = {_name(tool): at for at, tool in enumerate(listed)}
    new = {_name(tool): tool for tool in tools if _name(tool) not in places}
    for name in places.keys() & set(map(_name, tools)):
        draft.set(("tools", places[name]), _loaded(listed[places[name]]))
    if new and listed:
        draft.insert(("tools", len(listed)), *map(_loaded, new.values()))
    elif new:
        draft.set(("tools",), list(map(_loaded, new.values())))


def _name(tool: object) -> str:
    """MCP servers share a type and have no name, so their labels tell them apart."""
    declared = as_object(tool)
    spec = as_object(declared.get("function") or declared.get("custom")) or declared
    return as_text(spec.get("name")) or f"{as_text(spec.get('type'))} {as_text(spec.get('server_label'))}"


def _loaded(tool: object) -> object:
    return {key: value for key, value in as_object(tool).items() if key != "defer_loading"} or tool
