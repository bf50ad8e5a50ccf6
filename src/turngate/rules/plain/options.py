"""Holds the parts of `plain_options`, which are the same on every API."""

from collections.abc import Iterator, Sequence

from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import remove_option, removes, writes
from turngate.model.findings import Fault, Path
from turngate.model.json.decoding import as_object, value_at
from turngate.model.request.limits import output_limits
from turngate.model.request.options import LABELS, TUNING, is_idle, snake_case
from turngate.model.request.roles import system_blocks
from turngate.model.request.view import View
from turngate.model.rule import Borrowed, Context, Fix, one_by_one, rewrite
from turngate.model.text import quote

_ORDINARY_LIMIT = 16_384  # Nearly every current model can write this much, and a long tool call fits in it.
_SMALL_LIMIT = 4096


def _remove_with_holder(draft: Draft, fault: Fault) -> str:
    """An object that would be left empty goes too."""
    draft.remove(fault.path[:-1] if fault.path[1:] and len(draft.at(fault.path[:-1])) == 1 else fault.path)
    return "removed the option."


_REMOVES_THE_OPTION = Fix("Removes the option.", one_by_one(_remove_with_holder), lossy=True)


def _places_of(view: View, names: Sequence[str]) -> list[Path]:
    """Find these options, also where a client has written one in camelCase."""
    api, body = view.api, view.body
    places: list[Path] = [api.place_of(body, name) for name in names]
    places += [(*api.vendor_fields, *name.split(".")) for name in names]
    places += [(key,) for key in body if snake_case(key) in names]
    return [place for place in dict.fromkeys(places) if value_at(body, place) is not None]


@rewrite("Leave the option out for this model.", _REMOVES_THE_OPTION)
def tuning_option(view: View, context: Context) -> Iterator[Fault]:
    for place in _places_of(view, TUNING):
        name = str(place[-1])
        hint = "cache key" if snake_case(name) == "prompt_cache_key" else None  # It is new in each conversation.
        yield Fault(place, f"the option {quote(name)} tunes the reply.", subject=hint)


@rewrite("Leave the option out for this provider.", _REMOVES_THE_OPTION)
def label(view: View, context: Context) -> Iterator[Fault]:
    return (Fault(place, "this option only says who is calling.") for place in _places_of(view, LABELS))


@rewrite("Leave out options that are null or empty, or that have their default value.", removes("the option"))
def idle_option(view: View, context: Context) -> Iterator[Fault]:
    """Where the server holds a prompt or an agent, even an empty option overrides what is stored there."""
    for name, value in view.body.items():
        if value is None or (is_idle(name, value) and not view.hidden_tools):
            yield Fault((name,), f"the option {quote(name)} asks for nothing.")


@rewrite("Send no cache markers to this provider.", removes("the cache marker", lossy=True))
def cache_marker(view: View, context: Context) -> Iterator[Fault]:
    tools = ((tool.entry, as_object(value_at(view.body, tool.entry))) for tool in view.tools)
    for path, holder in (*system_blocks(view), *tools, *view.all_parts()):
        if "cache_control" in holder:  # Agents move their markers on each request, so all markers share one subject.
            yield Fault((*path, "cache_control"), "this is a cache marker.", subject="cache marker")


def _limits_over(view: View, most: int) -> Iterator[Fault]:
    for place, limit in output_limits(view):
        if limit > most:
            yield Fault(place, f"this output limit is over {most:,}.", detail=most)


@rewrite("Ask for no more output than the model can write.", writes(f"the limit {_ORDINARY_LIMIT:,}", lossy=True))
def high_limit(view: View, context: Context) -> Iterator[Fault]:
    return _limits_over(view, _ORDINARY_LIMIT)


@rewrite("Ask for no more output than the model can write.", writes(f"the limit {_SMALL_LIMIT:,}", lossy=True))
def small_limit(view: View, context: Context) -> Iterator[Fault]:
    return _limits_over(view, _SMALL_LIMIT)


_RENAMES = Fix("Renames the limit.", one_by_one(remove_option))


@rewrite("Call the output limit max_tokens.", _RENAMES)
def new_limit_name(view: View, context: Context) -> Iterator[Fault]:
    if view.body.get("max_completion_tokens") is not None:
        yield Fault(("max_completion_tokens",), "older servers do not know max_completion_tokens.")


REWRITES = (tuning_option, Borrowed("clear_thinking_without_thinking"), cache_marker, high_limit)
