"""One reader for each API, and how to tell which one a saved request needs.

Readers run on every message of every request, so they test the valid case first and build paths only for a fault.
"""

from turngate.core.decoding import as_list, as_object, as_text
from turngate.core.findings import Api, Json
from turngate.core.readers import chat, messages, responses
from turngate.core.view import View

_READERS = {"chat": chat.read, "responses": responses.read, "messages": messages.read}
_RESPONSES_FIELDS = ("input", "previous_response_id", "conversation", "instructions", "prompt")
_CHAT_FIELDS = ("functions", "max_completion_tokens", "response_format", "stream_options", "reasoning_effort")
_MESSAGES_FIELDS = ("system", "stop_sequences", "anthropic_version", "thread", "mcp_servers", "output_config")


def read(body: Json, api: Api) -> View:
    view = _READERS[api](body)
    view.model = view.text(("model",), body.get("model"), required=False)
    return view


def transcript_key(api: Api) -> str:
    return "input" if api == "responses" else "messages"


def api_of_transcript(items: list[object]) -> Api | None:
    """The API that a list of messages gives away, if it does."""
    hint: Api | None = None
    for item in map(as_object, items):
        if item.get("role") in ("tool", "function") or item.get("tool_calls") or item.get("function_call"):
            return "chat"
        if "call_id" in item or ("role" not in item and "type" in item):
            return "responses"
        for block in map(as_object, as_list(item.get("content"))):
            kind = as_text(block.get("type"))
            if kind.endswith(("tool_use", "tool_result")):
                return "messages"
            if kind in ("input_text", "output_text"):
                hint = "responses"
            elif "signature" in block or "source" in block or kind == "redacted_thinking":
                hint = "messages"
    return hint


def as_request(items: list[object], api: Api | None) -> tuple[Json, Api]:
    """A bare list of messages as a request body."""
    api = api or api_of_transcript(items) or "chat"
    return {transcript_key(api): items}, api


def detect(body: Json) -> Api:
    """The API that a request was written for. Plain text turns are valid in two of them, and count as Chat."""
    if body.get("messages") is None:
        return "responses" if any(body.get(name) is not None for name in _RESPONSES_FIELDS) else "chat"
    shown = api_of_transcript(as_list(body["messages"]))
    if shown == "chat" or shown == "messages":
        return shown
    tools = [as_object(tool) for tool in as_list(body.get("tools"))]
    if any("function" in tool for tool in tools) or any(name in body for name in _CHAT_FIELDS):
        return "chat"
    if (
        any("input_schema" in tool for tool in tools)
        or any(name in body for name in _MESSAGES_FIELDS)
        or as_object(body.get("tool_choice")).get("type") in ("auto", "any", "tool", "none")
        or (as_text(body.get("model")).startswith("claude") and "max_tokens" in body and not _opens_with_system(body))
    ):
        return "messages"
    return "chat"


def _opens_with_system(body: Json) -> bool:
    return any(as_object(item).get("role") in ("system", "developer") for item in as_list(body["messages"])[:1])


def novel_entries(view: View) -> set[int]:
    """The indexes of the entries that are, or hold, something of a kind that we do not know."""
    is_known = {"chat": chat.is_known, "responses": responses.is_known, "messages": messages.is_known}[view.api]
    return {index for index, item in enumerate(view.items) if not is_known(item)}
