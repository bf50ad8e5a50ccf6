"""Finds what a framework's messages hold and their Chat transcript does not."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from turngate.formats.frameworks.writing.values import get
from turngate.formats.frameworks.writing.writer import Entry

_WORDS = {
    "reasoning and its signatures": re.compile("thinking|reasoning|signature", re.IGNORECASE),
    "cache markers": re.compile("cache[-_]?(?:control|point)", re.IGNORECASE),
}
_KIND_KEYS = ("type", "part_kind", "kind")
# These hold the caller's own data or a reply's statistics, in which such words mean nothing.
_SKIPPED = frozenset(
    ("args", "input", "output", "artifact", "metadata", "usage", "usage_metadata", "response_metadata")
)


def losses(entries: Sequence[Entry], dumps: Sequence[Any]) -> list[str]:
    names = " ".join(set(_names(dumps)))
    found = [loss for loss, words in _WORDS.items() if words.search(names)]
    hidden = (block.value for entry in entries for block in entry.blocks if block.shown is None)
    kinds = {kind for value in hidden for key in _KIND_KEYS if type(kind := get(value, key)) is str}
    others = {
        "the mark on a failed tool's result": any(entry.has_failed for entry in entries),
        "media in results, except as text": any(entry.role == "tool" and entry.blocks for entry in entries),
        "parts of other kinds": any(
            not any(words.search(kind) for words in _WORDS.values()) for kind in kinds - {"text", "step-start"}
        ),
    }
    return [*found, *(loss for loss, is_lost in others.items() if is_lost)]


def _names(value: object) -> Iterator[str]:
    """Yields the keys that have a value, and the kinds of the parts."""
    if type(value) is list:
        for child in value:
            yield from _names(child)
    elif type(value) is dict:
        for key, child in value.items():
            if child and key not in _SKIPPED:
                yield child if key in _KIND_KEYS and type(child) is str else key
                yield from _names(child)
