"""Recognises the forms that have a reader, and some that have none, whose tool calls a check would silently miss.

A form is recognised by keys that only it uses, never by a field, role or block type that is merely new to us.
"""

import shlex
from collections.abc import Iterable, Sequence

from turngate.apis import APIS, DEFAULT_API
from turngate.formats import traces
from turngate.formats.agents import claude_code, codex, gemini_cli, opencode, pi
from turngate.formats.frameworks import langchain, otel, pydantic_ai, vercel
from turngate.formats.reader import Form
from turngate.model.api.recognising import Likeness
from turngate.model.findings import Api, Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text, value_at, without

UNNAMED = "data in another form"

# The records of these forms are the lines of a file.
SESSIONS = (claude_code.FORM, codex.FORM, gemini_cli.FORM, pi.FORM)
# The records of these forms are messages.
MESSAGES = (langchain.FORM, pydantic_ai.FORM, opencode.FORM, vercel.FORM, otel.FORM)

# These keys together identify a document, or a line of one, that has a transcript and names no model.
_DOCUMENTS = (
    ("Claude Code's output", "type session_id uuid"),
    ("a LangSmith run", "run_type inputs"),
    ("a ShareGPT conversation", "conversations"),
)
# These paths lead to the messages in a LangGraph snapshot or checkpoint, or in a LangSmith run.
_HOLDERS: tuple[Path, ...] = (
    *((*outer, "messages") for outer in ((), ("values",), ("channel_values",), ("checkpoint", "channel_values"))),
    *(("input",), ("input", "messages"), ("inputs", "messages", 0), ("inputs", "messages")),
)
_TRANSCRIPTS = tuple(dict.fromkeys(api.transcript_key for api in APIS.values()))
_SAYS_SOMETHING = ("content", "tool_calls", "function_call", "tool_call_id")
_UNREAD_BLOCKS = ("toolCall", "tool_call", "function_call")
_PLAIN_KEYS = frozenset({"role", "content", "name", "tool_calls", "tool_call_id"})
_ITEM_TYPES = ("message", "reasoning", "item_reference", "compaction", "additional_tools")


def session_form(line: object) -> Form | None:
    fields = as_object(line)
    is_request = "model" in fields and not fields.keys().isdisjoint(_TRANSCRIPTS)
    return None if is_request or "role" in fields else next((form for form in SESSIONS if form.fits(fields)), None)


def message_form(message: object, *, addressed: bool = False) -> Form | None:
    """With `addressed`, the body names a model, so it may well be a real request with additions of its own."""
    fields = as_object(message)
    # Vercel's is the only form whose messages can have no other keys than these.
    blocks = as_list(fields.get("content"))
    if fields.keys() <= _PLAIN_KEYS and not any("toolCallId" in block for block in blocks if type(block) is dict):
        return None
    if addressed and ("content" in fields or "type" in fields):
        fields = without(fields, "parts", "toolInvocations")
    return next((form for form in MESSAGES if form.fits(fields)), None)


def records_of(value: object) -> tuple[Form, Path | None] | None:
    """Returns the form of `value` and the path of its list of records. The path is None if `value` is one record."""
    if form := session_form(value):
        return form, None
    if form := next(filter(None, map(session_form, as_list(value))), None):
        return form, ()
    addressed = "model" in as_object(value)
    for path in ((),) if type(value) is list else _HOLDERS:
        for message in _not_plain(value_at(value, path)):
            if form := message_form(message, addressed=addressed):
                return form, path
    return None


def foreign_form(value: object) -> str | None:
    """Names the form of a value that is not an API's request or list of messages. It completes "looks like ..."."""
    if name := traces.form_of(as_object(value)):
        return name
    found = records_of(value)
    return found[0].name if found else unknown_form(value)


def unknown_form(value: object) -> str | None:
    """Names the form of a value that no reader recognises, as `foreign_form` does."""
    if type(value) is list:
        named = _first(_document(item) for item in map(as_object, value) if "role" not in item)
        unknown = value and all(type(item) is dict and not _could_be_ours(item) for item in value)
        return named or _transcript(value) or (UNNAMED if unknown else None)
    body = as_object(value)
    items = body.get("messages", body.get("input"))
    if type(items) is dict:
        items = items.get("messages")
    if items is None:
        return _document(body) or _message(body)
    return _document(body) or (None if "model" in body else _transcript(as_list(items)))


def foreign_text(data: bytes) -> str | None:
    """Names the form of text that is not JSON, as `foreign_form` does."""
    return "a streamed reply" if data[:4096].lstrip().startswith((b"data: ", b"event: ")) else None


def not_read(form: str, paths: Sequence[str] = ()) -> str:
    """Returns the message that follows the file's name. `paths` are where something looks like a transcript."""
    what = "is in a form" if form == UNNAMED else f"looks like {form}, a form"
    return f"{what} that turngate does not read{hint(paths)}"


def hint(paths: Sequence[str]) -> str:
    choices = " or ".join(f"--path {shlex.quote(path)}" for path in paths)
    return f". It seems to hold transcripts: try {choices}" if paths else ""


def unread_protocols(body: Json, api: Api) -> list[Api]:
    """Returns the other APIs whose calls or results stand in `body`, where the reader of `api` does not see them."""
    entries = [entry for key in _TRANSCRIPTS for entry in as_list(body.get(key)) if type(entry) is dict]
    others = _not_plain(entries)
    return [
        name
        for name, wire in APIS.items()
        if name != api and any(map(wire.holds_protocol, entries if wire is DEFAULT_API else others))
    ]


def _not_plain(entries: object) -> list[Json]:
    """Leaves out the default API's messages without blocks. A file may have millions, and they mark no other form."""
    return [
        entry
        for entry in as_list(entries)
        if type(entry) is dict and (type(entry.get("content")) is list or not _PLAIN_KEYS.issuperset(entry))
    ]


def titles(*apis: Api) -> str:
    return " and ".join(APIS[api].short_title for api in apis)


def _first(names: Iterable[str | None]) -> str | None:
    return next(filter(None, names), None)


def _could_be_ours(item: Json) -> bool:
    """Tells whether this could be a message, a Responses item, or a whole request in a list of them."""
    kind = as_text(item.get("type"))
    if kind in _ITEM_TYPES or kind.endswith(("_call", "_output")) or kind.startswith("mcp_") or item.keys() <= {"id"}:
        return True
    return not item.keys().isdisjoint(("role", "call_id", "model", "body", "params", *_TRANSCRIPTS)) or (
        "parts" in item and _is_native(item)
    )


def _is_native(item: Json) -> bool:
    return any(api.likeness_of_entry(item) >= Likeness.LIKELY for api in APIS.values())


def _document(body: Json) -> str | None:
    if all(body.get(key) is None for key in _TRANSCRIPTS):
        if name := _without_transcript(body):
            return name
    elif "model" in body:
        return None
    if "role" in body or "previous_response_id" in body:
        return None
    return next((name for name, mark in _DOCUMENTS if body.keys() >= set(mark.split())), None)


def _without_transcript(body: Json) -> str | None:
    if body.get("object") in ("chat.completion", "chat.completion.chunk", "response"):
        return "a model's reply"
    if "stop_reason" in body and "model" in body:
        return "a model's reply"
    if type(body.get("prompt")) is str:
        return "a text completion request"
    return UNNAMED if type(body.get("conversation")) is list else None


def _transcript(items: list[object]) -> str | None:
    return _first(map(_message, _not_plain(items)))


def _message(item: Json) -> str | None:
    """Returns UNNAMED for a message that keeps its text or its calls where no API would look for them."""
    silent = not any(item.get(key) for key in _SAYS_SOMETHING)
    if silent and item.get("parts") and not _is_native(item):
        return UNNAMED
    if "role" not in item:
        return None
    blocks = map(as_object, as_list(item.get("content")))
    calls = any(one.get("type") in _UNREAD_BLOCKS or ("type" not in one and "tool_call" in one) for one in blocks)
    elsewhere = silent and any(item.get(key) for key in ("blocks", "items", "contents", "message", "text"))
    return UNNAMED if calls or elsewhere or item.get("toolCalls") or item["role"] == "toolResult" else None
