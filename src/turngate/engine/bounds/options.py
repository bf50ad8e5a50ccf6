"""The bounds on everything outside the transcript: tools stay declared, and no restriction is lifted."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from turngate.engine.bounds.said import words_in
from turngate.model.findings import Json, Path
from turngate.model.json.decoding import encode, value_at
from turngate.model.request import options
from turngate.model.request.limits import limit_places
from turngate.model.request.options import snake_case
from turngate.model.request.view import View
from turngate.model.text import quote


class Named(NamedTuple):
    """What the provider's error has named, or a rejecting finding, which is the error that turngate would give."""

    fields: frozenset[str] = frozenset()
    tools: frozenset[str] = frozenset()  # Each is a `Tool.identity`.
    tool_limit: bool = False  # It has set a limit on the number of tools.

    def with_places(self, view: View, places: Sequence[Path], counted: bool) -> "Named":
        """Add the fields and the tools at these places. `counted` says that the error is about their number."""
        # A namespace is named with all its tools. An entry of the transcript is not, since its tools can move out.
        whole = {place for place in places if place[:1] != (view.key,)}
        reached = {place[:length] for place in places for length in range(2, len(place) + 1)}
        tools = (one.identity for one in view.tools if one.entry in reached or one.entry[:2] in whole)
        fields = (str(key) for place in places for key in place[: len(view.api.vendor_fields) + 1])
        limited = counted and any(place[:1] == view.api.tools_path[:1] for place in places)
        return Named(self.fields.union(fields), self.tools.union(tools), self.tool_limit or limited)


def breach_of_options(before: View, after: View, named: Named, pinned: Sequence[str]) -> str | None:
    if before.body.keys() == after.body.keys() and all(
        value is after.body[key] for key, value in before.body.items() if key != before.key
    ):
        return _breach_of_tools(before, after, named)  # The transcript can declare tools too.
    formats = (place for place in (*before.api.reply_format, *options.REPLY_FORMATS) if not _is_idle(before, place[0]))
    fixed = (*formats, *(before.api.place_of(before.body, name) for name in pinned))
    if any(value_at(before.body, place) not in (None, value_at(after.body, place)) for place in fixed):
        return "the reply's format or a pinned field has changed"
    if _token_limit(after) > _token_limit(before):
        return "a token limit has risen"
    if not _restrictions(before, after) <= _restrictions(after, after):
        return "a restriction is lifted"
    return _breach_of_fields(before, after, named) or _breach_of_tools(before, after, named)


def _is_idle(view: View, key: str | int) -> bool:
    return options.is_idle(str(key), view.body.get(str(key)))


def _fields(view: View) -> Json:
    """The top-level fields, with those that a platform hands on to the model's maker."""
    passed_on = value_at(view.body, view.api.vendor_fields)
    return {**(passed_on if type(passed_on) is dict else {}), **view.body}


def _breach_of_fields(before: View, after: View, named: Named) -> str | None:
    now = _fields(after)
    for key, value in _fields(before).items():
        if key == before.key or value in (None, "", [], {}) or now.get(key) == value:
            continue
        if key in before.body and _is_idle(before, key):
            continue
        name = snake_case(key)
        is_unread_text = name in options.SYSTEM_TEXT and key not in before.api.essential_fields
        if name in options.FIXED or is_unread_text:
            return f"the field {quote(key)} has changed"
        if name not in options.KNOWN and key not in named.fields:
            return f"the field {quote(key)} has changed, though no error names it and it may be a restriction"
    return None


def _token_limit(view: View) -> float:
    api = view.api
    limits = [value_at(view.body, place) for place in limit_places(view.body, api)]
    limits += (value for name, value in _fields(view).items() if options.is_token_limit(name))
    return min(
        (one for one in limits if type(one) in (int, float) and one >= api.least_token_limit), default=float("inf")
    )


def _settings(value: object, path: Path) -> Iterator[tuple[Path, object]]:
    for key, child in value.items() if type(value) is dict else ():
        if child is not None:
            yield (*path, snake_case(key)), child
            yield from _settings(child, (*path, snake_case(key)))


def _restrictions(view: View, edited: View) -> set[tuple[Path, bytes]]:
    """Collect the restrictions of `view` that still have something to restrict in `edited`."""
    kept = {tool.identity for tool in edited.tools}
    settings = list(_settings(view.body, ()))
    for tool in view.tools:
        if tool.identity in kept:
            schema = tool.schema_keys[:1] or ("parameters",)
            settings += _settings({k: v for k, v in tool.spec.items() if k not in schema}, ("tools", tool.identity))
    has_tools = bool(edited.tools or edited.inline_tools or edited.hidden_tools)
    return {
        (path, encode(value))
        for path, value in settings
        if path[-1] in options.RESTRICTIONS
        or value in options.RESTRICTING_VALUES.get(str(path[-1]), ())
        or (has_tools and options.ONE_CALL_AT_A_TIME.get(str(path[-1])) is value)
        or (path == ("store",) and value is False and view.api.stores_by_default)
    }


def _choices(view: View) -> list[tuple[str, bool, bool, list[str], object]]:
    """Describe each choice that forces or forbids a call. One that is an object is compared whole."""
    return [
        (choice.key, choice.forces, choice.forbids, [name for _, name in choice.names], value)
        for choice in view.choices
        if (value := value_at(view.body, choice.path)) is not None
        and (choice.forces or choice.forbids or choice.names or _asks_for_a_tool(value))
    ]


def _asks_for_a_tool(value: object) -> bool:
    """The reader lists neither a built-in tool's choice nor a bare name, but the caller wants a call by both."""
    return (value.get("type") if type(value) is dict else value) not in (None, "auto", "")


def _tool_changes(view: View) -> list[tuple[object, list[str]]]:
    """Describe in order the steps that add or withdraw tools. One that repeats the step before it changes nothing."""
    changes = (value_at(view.body, path) for path in view.tool_changes)
    described = ((one.get("type") or list(one), list(words_in(one, view.api))) for one in changes)
    return [one for one, _ in groupby(described)]


def _breach_of_tools(before: View, after: View, named: Named) -> str | None:
    declared = {tool.identity for tool in (*after.tools, *after.inline_tools)}
    has_tools = bool(declared) or after.hidden_tools
    wanted, now = _choices(before), _choices(after)
    if [one for one in wanted if has_tools or not one[2]] != [one for one in now if has_tools or not one[2]]:
        return "a tool_choice that forces or forbids has changed"
    gone = [tool for tool in (*before.tools, *before.inline_tools) if tool.identity not in declared and tool.spec]
    chosen = {name for choice in before.choices for _, name in choice.names}
    for tool in gone:
        if tool.name in chosen or not (named.tool_limit or tool.identity in named.tools):
            return f"the tool {quote(tool.identity)} is no longer declared"
    if gone and (not declared or (any(one.schema_key for one in gone) and not any(one.name for one in after.tools))):
        return "the last tool is gone"
    if _tool_changes(before) != _tool_changes(after):
        return "a step that adds or withdraws a tool is lost"
    return None
