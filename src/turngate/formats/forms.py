"""Tells what a saved conversation is written in, where our readers would pass over its calls without seeing them.

A form is known by its own marks, never by a field, role or block type that is merely new to us.
"""

import re
from collections.abc import Iterable

from turngate.apis import APIS
from turngate.model.decoding import as_list, as_object, as_text
from turngate.model.findings import Api, Json

UNNAMED = "data in another form"

_LANGCHAIN = "a LangChain or LangGraph dump"
_VERCEL = "Vercel AI SDK messages"
_CONVERSE = "a Bedrock Converse request"
_GEMINI = "a Gemini request"
_SPANS = "OpenTelemetry spans"
_PI = "a pi session"
_GEMINI_CLI = "a Gemini CLI session"

# Keys that together mark a document, or a line of one, that names no model beside a transcript.
_DOCUMENTS: tuple[tuple[str, tuple[str, ...]], ...] = (
    ("a Claude Code session", ("type parentUuid", "type leafUuid", "type sessionId", "type messageId snapshot")),
    ("Claude Code's output", ("type session_id uuid",)),
    ("a Codex session", ("type payload",)),
    (_PI, ("type id parentId", "type id cwd", "type timestamp message")),
    (_GEMINI_CLI, ("sessionId projectHash", "$set", "$rewindTo")),
    ("an opencode session", ("info messages", "info parts")),
    (_CONVERSE, ("modelId messages", "inferenceConfig messages", "toolConfig messages")),
    (_GEMINI, ("contents",)),
    (_SPANS, ("resourceSpans", "resource_spans")),
    ("a Langfuse export", ("observations", "traceId input")),
    ("a LangSmith run", ("run_type inputs",)),
    (_LANGCHAIN, ("lc kwargs", "channel_values")),
    ("a ShareGPT conversation", ("conversations",)),
)
_TEXTS = (
    ("a curl command", re.compile(rb"(?:\$ )?curl(?:\.exe)?\s")),
    ("an SDK's debug log", re.compile(rb"[^{\n]*Request options: \{")),
    ("a Python repr", re.compile(rb"[\[\s]*\{\s*'|\[\s*[A-Z]\w*\(")),
    ("a fenced block", re.compile(rb"```")),
    ("a streamed reply", re.compile(rb"(?:data|event): ")),
)
_SAYS_SOMETHING = ("content", "tool_calls", "function_call", "tool_call_id")
_ITEM_TYPES = ("message", "reasoning", "item_reference", "compaction", "additional_tools")


def foreign_form(value: object) -> str | None:
    """What a decoded body or list of messages is, if it is in a form that we do not read. It fits "looks like ..."."""
    if type(value) is list:
        named = _first(_document(item) for item in map(as_object, value) if "role" not in item)
        unknown = value and all(type(item) is dict and not _could_be_ours(item) for item in value)
        return named or _transcript(value, addressed=False) or (UNNAMED if unknown else None)
    body = as_object(value)
    items = body.get("messages", body.get("input"))
    if type(items) is dict:
        items = items.get("messages")
    if items is None:
        return _document(body) or _message(body, addressed=False)
    return _document(body) or _transcript(as_list(items), addressed="model" in body)


def foreign_text(data: bytes) -> str | None:
    """The same for text that is no JSON."""
    start = data[:4096].lstrip()
    return next((name for name, pattern in _TEXTS if pattern.match(start)), None)


def not_read(form: str) -> str:
    """What to say of it, after the name of the file."""
    what = "is in a form" if form == UNNAMED else f"looks like {form}, a form"
    return f"{what} that turngate does not read. It reads Chat, Responses and Messages requests, as JSON"


def unread_protocols(body: Json, api: Api) -> list[Api]:
    """The other APIs whose calls or results stand in `body`, where the reader of `api` does not see them."""
    keys = dict.fromkeys(other.transcript_key for other in APIS.values())
    entries = [as_object(entry) for key in keys for entry in as_list(body.get(key))]
    return [name for name, other in APIS.items() if name != api and any(map(other.holds_protocol, entries))]


def titles(*apis: Api) -> str:
    return " and ".join(APIS[api].short_title for api in apis)


def _first(names: Iterable[str | None]) -> str | None:
    return next(filter(None, names), None)


def _could_be_ours(item: Json) -> bool:
    """A message, a Responses item, or a whole request in a list of them."""
    kind = as_text(item.get("type"))
    if kind in _ITEM_TYPES or kind.endswith(("_call", "_output")) or kind.startswith("mcp_") or item.keys() <= {"id"}:
        return True
    return not item.keys().isdisjoint(("role", "call_id", "messages", "input", "model", "body", "params"))


def _document(body: Json) -> str | None:
    if body.get("type") in ("GENERATION", "SPAN") and "input" in body:
        return "a Langfuse export"
    if body.get("messages") is None and body.get("input") is None:
        if name := _without_transcript(body):
            return name
    elif "model" in body:
        return None
    if "role" in body or "previous_response_id" in body:
        return None
    return next((name for name, marks in _DOCUMENTS if any(body.keys() >= set(mark.split()) for mark in marks)), None)


def _without_transcript(body: Json) -> str | None:
    attributes = body.get("attributes")
    names = [*as_object(attributes), *(as_text(as_object(one).get("key")) for one in as_list(attributes))]
    if any(name.startswith(("gen_ai.", "llm.", "ai.")) for name in names):
        return _SPANS
    if body.get("object") in ("chat.completion", "chat.completion.chunk", "response"):
        return "a model's reply"
    if "stop_reason" in body and "model" in body:
        return "a model's reply"
    if body.get("type") in ("user", "gemini") and body.keys() >= {"id", "timestamp", "content"}:
        return _GEMINI_CLI
    if type(body.get("prompt")) is str:
        return "a text completion request"
    return UNNAMED if type(body.get("conversation")) is list else None


def _transcript(items: list[object], *, addressed: bool) -> str | None:
    """`addressed`: the body names a model, so it may well be a real request with additions of its own."""
    names = dict.fromkeys(filter(None, (_message(as_object(item), addressed=addressed) for item in items)))
    if not names and not addressed and items and all(map(_has_only_bare_blocks, items)):
        return _CONVERSE
    return _first(name for name in names if name != UNNAMED) or _first(names)


def _has_only_bare_blocks(item: object) -> bool:
    """A Converse block has no `type`: its one key says what it is."""
    blocks = list(map(as_object, as_list(as_object(item).get("content"))))
    return any("text" in block for block in blocks) and all(len(block) == 1 and "type" not in block for block in blocks)


def _message(item: Json, *, addressed: bool) -> str | None:
    if "role" not in item and (
        item.keys() >= {"lc", "kwargs"}
        or item.keys() >= {"type", "additional_kwargs"}
        or (item.get("type") in ("human", "ai") and ("content" in item or "data" in item))
    ):
        return _LANGCHAIN
    silent = not any(item.get(key) for key in _SAYS_SOMETHING)
    parts = as_list(item.get("parts"))
    if parts and (not addressed or (silent and "content" not in item and "type" not in item)):
        name = _first(_part(as_object(part), silent) for part in parts)
        if name or (silent and not addressed):
            return name or UNNAMED
    if "role" not in item:
        return None
    if name := _first(_block(as_object(block), addressed) for block in as_list(item.get("content"))):
        return name
    if addressed:
        return None
    if item.get("toolInvocations"):
        return _VERCEL
    if item["role"] == "toolResult":
        return _PI
    elsewhere = silent and any(item.get(key) for key in ("blocks", "items", "contents", "message", "text"))
    return UNNAMED if elsewhere or item.get("toolCalls") else None


def _part(part: Json, silent: bool) -> str | None:
    """Text parts beside a message's own content hide nothing."""
    kind = as_text(part.get("type"))
    if "part_kind" in part:
        return "a pydantic-ai history"
    if kind in ("tool_call", "tool_call_response") or (silent and kind == "text" and "content" in part):
        return "OpenTelemetry GenAI messages"
    if "toolCallId" in part or "toolInvocation" in part or (silent and kind == "text" and "text" in part):
        return _VERCEL
    keys = ("functionCall", "functionResponse", "function_call", "function_response", *(("text",) if silent else ()))
    return _GEMINI if not kind and not part.keys().isdisjoint(keys) else None


def _block(block: Json, addressed: bool) -> str | None:
    kind = block.get("type")
    if kind in ("tool-call", "tool-result") and "toolCallId" in block:
        return _VERCEL
    if kind is None and ("toolUse" in block or "toolResult" in block):
        return _CONVERSE
    if addressed:
        return None
    if kind == "toolCall":
        return _PI
    unread = kind in ("tool_call", "function_call") or (kind is None and "tool_call" in block)
    return UNNAMED if unread else None
