"""This module finds the fields and the places of a request that an error names."""

import re
from typing import Any

from turngate.model.findings import Json, Path

_MAX_PATHS = 64
_ROOTS = ("body", "request", "GenerateContentRequest")  # Validators put these before a path.
_LOCATION = re.compile(r"""\bloc['"]?\s{0,9}[:=]\s{0,9}[\[(]([^\])]{1,400})""")
_PATH = re.compile(r"(?<![A-Za-z0-9_])[A-Za-z_][\w$-]{0,128}+(?:\.?\[\w{1,64}\]|[./][\w$-]+)+")
_NAME = re.compile(
    r"""['"`]([\w$.-]+)['"`]|\b(?:[Pp]aram(?:eter)?s?|[Ff]ields?|[Aa]rguments?|[Pp]roperty|supplied|type)\W{1,3}(\w+)"""
    r"|\b(\w+_\w+|[a-z]++[A-Z]\w*+|[Tt]emperature|logprobs|verbosity|seed)\b|^(\w+): ",
    re.MULTILINE,
)
_WORD_START = re.compile("(?<=[a-z0-9])(?=[A-Z])")
_AFTER_UNDERSCORE = re.compile("(?<=[a-z0-9])_([a-z])")


def _spellings(name: str) -> tuple[str, str, str]:
    """Return the name as it is, in snake_case and in camelCase."""
    return name, _WORD_START.sub("_", name).lower(), _AFTER_UNDERSCORE.sub(lambda letter: letter[1].upper(), name)


def paths_in(text: str) -> list[Path]:
    written = list(dict.fromkeys((*_LOCATION.findall(text), *_PATH.findall(text))))[:_MAX_PATHS]
    steps = (re.findall(r"[\w$-]+", one) for one in written)
    return [tuple(int(step) if re.fullmatch(r"[0-9]{1,9}", step) else step for step in one) for one in steps if one]


def names_in(text: str, paths: list[Path]) -> frozenset[str]:
    """Return the words that may be the names of fields, in every spelling."""
    found = {name for match in _NAME.findall(text) for name in match if name} | {str(path[-1]) for path in paths}
    return frozenset(spelling for name in found for spelling in (*_spellings(name), name.lower()))


def places_in(body: Json, paths: list[Path]) -> tuple[Path, ...]:
    """Follow each path as far as it goes. A top-level field alone is a name, and not a place."""
    return tuple(dict.fromkeys(place for path in paths if len(place := _followed(body, path)) > 1))


def _key(value: object, step: str | int) -> str | None:
    return next((key for key in _spellings(str(step)) if key in value), None) if type(value) is dict else None


def _followed(body: Json, path: Path) -> Path:
    """Validators put the names of their own types between the steps, as in messages.1.content.0.thinking.signature."""
    steps = path[1:] if path[0] in _ROOTS else path
    if not steps or _key(body, steps[0]) is None:
        return ()
    value: Any = body
    place: list[str | int] = []
    for position, step in enumerate(steps, 1):
        if isinstance(step, int):
            if type(value) is not list or step >= len(value) or value[step] is None:
                break
            place.append(step)
        elif (key := _key(value, step)) is not None and (position == len(steps) or type(value[key]) in (dict, list)):
            place.append(key)
        else:
            continue
        value = value[place[-1]]
    return tuple(place)
