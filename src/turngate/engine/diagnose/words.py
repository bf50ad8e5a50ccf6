"""Replaces what a caller wrote, and finds the characters in it that a provider may refuse."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from turngate.model.findings import Json, Path
from turngate.model.json.decoding import Unreadable, decode, encode, wire_bytes

FILLER = "x"
DEFINING = ("properties", "$defs", "definitions")  # In a schema, the keys of these objects are the caller's names.
NAMING = ("name", "id", "call_id", "tool_call_id", "tool_use_id", "toolUseId", "required", "allowedFunctionNames")
TOKEN = re.compile(r"[A-Za-z0-9_]+|[^ ]|\A +| +\Z")
_VOCABULARY = ("type", "role", "status", "format", "detail", "media_type", "mimeType", "mime_type")
_ODD = re.compile(r"[^\n\t -~]")
_WORD = re.compile(r"[^\W_]+")
_OPENING = re.compile(r"data:[\w/.+-]+;base64,|https?://|[a-z]{2,5}_(?=[\w-]{8,}\Z)")  # It says what follows.


def _object_in(value: object) -> Json | None:
    """A call's arguments are often an object that is written as a string."""
    if type(value) is not str or not value.startswith("{"):
        return None
    try:
        parsed: Json = decode(wire_bytes(value)).value
    except Unreadable:
        return None
    return parsed


def placeholder(value: object) -> object:
    """Give the plainest value of the same form."""
    if type(value) is str:
        return FILLER if _object_in(value) is None else "{}"
    return {} if type(value) is dict else [] if type(value) is list else value


def masked(value: Any, *, is_data: bool) -> Any:
    """Turn each letter into x and each digit into 1. The keys of the API's own objects stay, and those of data go."""
    if type(value) is dict:
        if is_data:
            keys = _distinct(masked(key, is_data=True) for key in value)
            return {key: masked(one, is_data=True) for key, one in zip(keys, value.values(), strict=True)}
        return {key: one if key in _VOCABULARY else masked(one, is_data=False) for key, one in value.items()}
    if type(value) is list:
        made = [masked(one, is_data=is_data) for one in value]
        return list(_distinct(iter(made))) if all(type(one) is str for one in made) else made
    if type(value) is not str:
        return 1 if is_data and type(value) in (int, float) else value
    if (inner := _object_in(value)) is not None:
        return json.dumps(masked(inner, is_data=True))
    start = opening.end() if (opening := _OPENING.match(value)) else 0
    return value[:start] + _WORD.sub(lambda word: ("1" if word[0].isdigit() else FILLER) * len(word[0]), value[start:])


def _distinct(texts: Iterator[str]) -> Iterator[str]:
    seen = set()
    for at, text in enumerate(texts):
        yield f"{text}{at}" if text in seen else text
        seen.add(text)


def nodes(value: object, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield a value and all that it holds, each with its place."""
    yield path, value
    for key, child in value.items() if type(value) is dict else enumerate(value) if type(value) is list else ():
        yield from nodes(child, (*path, key))


def text_of(value: object) -> str:
    """Give a string itself, and of data its keys and strings."""
    if (data := _object_in(value) or value) is value and type(value) is str:
        return value
    pieces = (piece for path, one in nodes(data) for piece in (*path[-1:], one))
    return " ".join(piece for piece in pieces if type(piece) is str)


def holding(value: object, text: str) -> object:
    """Give a value of the same form that says only `text`."""
    if type(value) is str:
        return text if _object_in(value) is None else encode({FILLER: text}).decode()
    return [text] if type(value) is list else {FILLER: text}


def lacking(value: Any, text: str) -> Any:
    """Give the value with `text` taken out, wherever it stands."""
    if type(value) is dict:
        return {key.replace(text, ""): lacking(one, text) for key, one in value.items()}
    if type(value) is list:
        return [lacking(one, text) for one in value]
    if type(value) is not str or text not in text_of(value):
        return value
    if (inner := _object_in(value)) is not None:
        return encode(lacking(inner, text)).decode()
    return value.replace(text, "") or FILLER


def odd_characters(text: str) -> list[str]:
    """List the characters outside printable ASCII, each once."""
    return list(dict.fromkeys(_ODD.findall(text)))


def renamed(value: Any, names: Mapping[str, str], key: str = "") -> Any:
    """Give tools, calls and a schema's properties other names, everywhere alike."""
    if type(value) is dict:
        if key in DEFINING:
            return {names.get(name, name): renamed(one, names) for name, one in value.items()}
        return {name: renamed(one, names, name) for name, one in value.items()}
    if type(value) is list:
        return [renamed(one, names, key) for one in value]
    if type(value) is str and key == "$ref":
        start, slash, name = value.rpartition("/")
        return start + slash + names.get(name, name)
    return names.get(value, value) if type(value) is str and key in NAMING else value
