"""Recognises a conversation in its later requests, and says what has changed since. It keeps only digests."""

import hashlib
import marshal
from typing import NamedTuple

from turngate.model.findings import Fault, Json
from turngate.model.json.decoding import as_list, as_object, as_text, encode
from turngate.model.request.roles import INSTRUCTING
from turngate.model.request.view import View

_OPENING_ENTRIES = 4
_TELLING = 2000  # This many characters tell one text from another.


class Outline(NamedTuple):
    """What is kept of a request."""

    entries: int
    last_entry: bytes
    tools: bytes
    options: bytes


class Changes(NamedTuple):
    """How a request differs from the last one of its conversation that the provider accepted."""

    entries: int  # How many were added.
    tools: bool
    options: bool

    def held(self, view: View, fault: Fault) -> bool:
        """Tell whether the accepted request had this too. Entries count from the end, since edits move them."""
        path = fault.path
        if path[:1] == (view.key,):
            return len(path) > 1 and int(path[1]) < len(view.items) - self.entries
        return not (self.tools if path[:1] == view.api.tools_path[:1] else self.options)


class Conversation(NamedTuple):
    """The keys under which the memory keeps what it knows of a request."""

    model_key: bytes
    keys: tuple[bytes, ...]  # Digests of how it opens. The last is the longest, and every later request has it too.
    outline: Outline


def conversation_of(view: View, model: str, scope: bytes) -> Conversation:
    """The keys leave out what agents change as they go: system text, cache markers, reasoning and the newest entry."""
    api, body = view.api, view.body
    spoken = [item for item in view.items[: 4 * _OPENING_ENTRIES] if item.get("role") not in INSTRUCTING]
    opening = spoken[: max(min(len(spoken) - 1, _OPENING_ENTRIES), 1)] or [{api.content_key: body.get(view.key)}]
    keys = [_digest([scope.hex(), api.name, model])]
    for entry in opening:
        keys.append(_digest([keys[-1].hex(), *_gist(view, entry)]))
    tools = api.tools_path[0]
    options = {key: value for key, value in body.items() if key not in (view.key, tools, *api.essential_fields)}
    last = _digest(_gist(view, view.items[-1])) if view.items else b""
    return Conversation(
        keys[0], tuple(keys[1:]), Outline(len(view.items), last, _digest(body.get(str(tools))), _digest(options))
    )


def changes_since(accepted: Outline, view: View, now: Outline) -> Changes | None:
    """Return None if the request does not go on from the accepted one."""
    if not 0 < accepted.entries <= now.entries or accepted.last_entry != _digest(
        _gist(view, view.items[accepted.entries - 1])
    ):
        return None
    return Changes(now.entries - accepted.entries, accepted.tools != now.tools, accepted.options != now.options)


def digest_of_entries(view: View, count: int) -> bytes:
    """Digest the first entries. The end of a long text is left out, since agents add to their newest message."""
    return _digest([[text[:_TELLING] for text in _gist(view, entry)] for entry in view.items[:count]])


def _gist(view: View, entry: Json) -> list[str]:
    content = entry.get(view.api.content_key)
    parts = map(as_object, (*as_list(content), *as_list(entry.get("tool_calls"))))
    words = "".join([as_text(part.get(key)) for part in parts for key in ("text", "id", "tool_use_id")])
    return [*map(as_text, map(entry.get, ("role", "call_id", "tool_call_id"))), as_text(content) + words]


def _digest(value: object) -> bytes:
    """This runs on every request in `rescue`. marshal is quick, and its version 2 writes equal values alike."""
    try:
        data = marshal.dumps(value, 2)  # type: ignore[arg-type]
    except ValueError:  # The value holds an ExactNumber.
        data = encode(value)
    return hashlib.sha256(data).digest()[:16]
