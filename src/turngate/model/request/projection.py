"""Removes the tool protocol from a history, and leaves what the user and the assistant could see, in order."""

from turngate.model.edits.draft import replaced
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text, value_at, without
from turngate.model.request.view import View

_TOOL_FIELDS = frozenset(
    ("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call", "max_tool_calls", "mcp_servers")
)
_HIDDEN_MESSAGE_FIELDS = frozenset(
    ("tool_calls", "tool_call_id", "function_call", "reasoning", "reasoning_content", "reasoning_details")
) | {"thinking_blocks", "extra_content", "tools"}
_HIDDEN_TYPES = ("thinking", "redacted_thinking", "reasoning")
_RESULT_CITATIONS = ("web_search_result_location", "search_result_location")


def project(view: View) -> Json:
    """Returns the projected body: `view.body` itself if there is nothing to take out. The view is not changed."""
    body, vendor = without(view.body, *_TOOL_FIELDS, *view.api.tool_fields), view.api.vendor_fields
    if vendor and type(passed_on := value_at(body, vendor)) is dict:
        body = replaced(body, vendor, without(passed_on, *_TOOL_FIELDS))
    if view.items:
        body[view.key] = [shown for item in view.items if (shown := view.api.visible(item))]
    return view.body if body == view.body else body


def visible_message(message: Json) -> Json | None:
    """Projects a message that has a `role` and a `content`. Gateways accept any API's tool protocol in it."""
    if message.get("role") in ("tool", "function") or message.get("tool_call_id"):
        return None
    shown = without(message, *_HIDDEN_MESSAGE_FIELDS)
    if type(message.get("content")) is list:
        shown["content"] = _visible_parts(message["content"])
    return shown if shown.get("content") or shown.get("refusal") or shown.get("audio") else None


def _visible_parts(parts: list[object]) -> list[object]:
    kept = [_without_result_citations(part) for part in parts if not _is_hidden(as_object(part))]
    texts = [as_object(part).get("text") for part in kept]
    return [] if all(type(text) is str and text.isspace() for text in texts) else kept


def _is_hidden(part: Json) -> bool:
    kind = as_text(part.get("type"))
    is_tool = kind.startswith("tool_") or kind.endswith(("_tool_use", "_tool_result"))
    return is_tool or kind in _HIDDEN_TYPES or (kind.endswith("text") and part.get("text") == "")


def _without_result_citations(part: object) -> object:
    """Removes the citations of search results, which would point at blocks that are gone."""
    block = as_object(part)
    if any(as_object(citation).get("type") in _RESULT_CITATIONS for citation in as_list(block.get("citations"))):
        return {key: value for key, value in block.items() if key != "citations"}
    return part
