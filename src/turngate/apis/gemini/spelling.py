"""Reads keys as Protocol Buffers do: a key may be in camelCase or snake_case, and null means no value."""

import functools
import re
from typing import Any

from turngate.model.findings import Json, Path
from turngate.model.json.decoding import as_object

_CAPITAL = re.compile("[A-Z]")
_AFTER_UNDERSCORE = re.compile("_([a-z])")


@functools.cache
def snake(name: str) -> str:
    """Converts a name to snake_case. It caches the names, so it must never be given a caller's."""
    return _CAPITAL.sub(lambda capital: f"_{capital[0].lower()}", name)


def camel(name: str) -> str:
    return _AFTER_UNDERSCORE.sub(lambda letter: letter[1].upper(), name)


def both(*names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(spelling for name in names for spelling in (name, snake(name))))


def key_in(holder: Json, name: str) -> str:
    """Returns the spelling that `holder` uses, or else camelCase."""
    return snake(name) if holder.get(name) is None and snake(name) in holder else name


def field(holder: object, name: str) -> Any:
    fields = as_object(holder)
    value = fields.get(name)
    return fields.get(snake(name)) if value is None else value


def path_in(holder: Json, *names: str) -> Path:
    """Returns the path through these fields, in the spelling that the request uses."""
    path = []
    for name in names:
        path.append(key_in(holder, name))
        holder = as_object(holder.get(path[-1]))
    return tuple(path)
