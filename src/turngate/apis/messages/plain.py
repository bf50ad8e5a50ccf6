"""Holds the rewrites of the plain steps that apply only to the Messages API.

A message's list of blocks stays a list. Agents move a cache marker from block to block, so joining only the unmarked
ones would change the earlier turns each time.
"""

from collections.abc import Collection, Iterator

from turngate.model.edits.rewrites import foreign_fields
from turngate.model.findings import Json, Path
from turngate.model.json.decoding import as_text
from turngate.model.request.view import View
from turngate.model.rule import Borrowed, Rewrites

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
            by_code = block.get("caller") not in (
                None,
                {"type": "direct"},
            )  # The provider needs to know of such a call.
            yield path, block, (*_FIELDS[kind], "caller") if by_code else _FIELDS[kind]


REWRITES: Rewrites = {
    "spelling": (
        *map(Borrowed, ("content_part_missing_type", "whitespace_only_message", "tool_input_not_object")),
        *map(Borrowed, ("error_result_empty", "fallback_block_replayed", "tool_call_id_nine_alnum", "null_field")),
        *map(Borrowed, ("cache_control_misplaced", "cache_control_ttl_order", "prefill_trailing_whitespace")),
        foreign_fields(_holders),
    ),
    "order": (Borrowed("system_role_unsupported_model"), Borrowed("results_split"), Borrowed("text_after_tool_use")),
}
