"""Holds the rewrites of the plain steps that apply only to the Messages API.

A message's list of blocks stays a list. Agents move a cache marker from block to block, so joining only the unmarked
ones would change the earlier turns each time.
"""

from collections.abc import Collection, Iterator, Sequence

from turngate.model.edits.draft import Draft
from turngate.model.edits.rewrites import foreign_fields
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_object, as_text, without
from turngate.model.request.view import View
from turngate.model.rule import Borrowed, Change, Context, Fix, Rewrites, rewrite

_FIELDS = {
    "text": ("type", "text", "citations", "cache_control"),
    "tool_use": ("type", "id", "name", "input", "cache_control", "toolset_name"),
    "tool_result": ("type", "tool_use_id", "content", "is_error", "status", "cache_control", "toolset_name"),
    "thinking": ("type", "thinking", "signature"),
}


def _holders(view: View) -> Iterator[tuple[Path, Json, Collection[str]]]:
    for index, message in enumerate(view.items):
        if message.get("content"):
            yield ("messages", index), message, ("role", "content", "output_config")
    for path, block in view.all_parts():
        kind = as_text(block.get("type"))
        if kind in _FIELDS and (kind not in ("text", "tool_result") or block.get("text") or block.get("content")):
            # The provider needs to know of a call that its own code has made.
            by_code = block.get("caller") not in (None, {"type": "direct"})
            yield path, block, (*_FIELDS[kind], "caller") if by_code else _FIELDS[kind]


def _set_effort(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    option = as_object(draft.at(("output_config",)))
    for fault in faults:
        index, message = int(fault.path[1]), draft.at(fault.path[:2])
        draft.set(("output_config",), option | message["output_config"])
        if message.get("content"):
            draft.set(fault.path[:2], without(message, "output_config"))
        else:
            draft.remove_entry(index)
        yield fault.path, "moved this to the option `output_config`."


@rewrite("Set the effort in the option `output_config`.", Fix("Moves the setting.", _set_effort))
def effort_in_a_message(view: View, context: Context) -> Iterator[Fault]:
    """Claude Code sets it beside system text, and only a system message can hold it."""
    for index, message in view.entries_where("role", "system"):
        if as_object(message.get("output_config")).keys() == {"effort"}:
            yield Fault(("messages", index, "output_config"), "this message changes the effort.")


REWRITES: Rewrites = {
    "spelling": (
        *map(Borrowed, ("content_part_missing_type", "whitespace_only_message", "tool_input_not_object")),
        *map(Borrowed, ("error_result_empty", "fallback_block_replayed", "tool_call_id_nine_alnum", "null_field")),
        *map(Borrowed, ("cache_control_misplaced", "cache_control_ttl_order", "prefill_trailing_whitespace")),
        foreign_fields(_holders),
    ),
    "order": (
        effort_in_a_message,
        *map(Borrowed, ("system_role_unsupported_model", "results_split", "text_after_tool_use")),
    ),
}
