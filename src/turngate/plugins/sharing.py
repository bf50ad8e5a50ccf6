"""Gives a plugin's new body the very objects of the old one, wherever the two are equal.

The bounds skip an entry that is the same object in both, and a number keeps the digits that the caller wrote.
"""

from collections import defaultdict, deque
from typing import Any

from turngate.model.json.decoding import ExactNumber, same_value


def sharing(old: Any, new: Any) -> Any:
    """Return a value that equals `new`, and is made of the parts of `old` as far as it can be."""
    if same_value(old, new):
        return old
    if type(old) is dict and type(new) is dict:
        return {key: sharing(old.get(key), value) for key, value in new.items()}
    if type(old) is list and type(new) is list:
        return _sharing_entries(old, new)
    return new


def _sharing_entries(old: list[Any], new: list[Any]) -> list[Any]:
    """An entry may have moved. One that has changed is compared with the next old entry that has no equal."""
    places: defaultdict[int, deque[int]] = defaultdict(deque)
    for index, entry in enumerate(old):
        places[_fingerprint(entry)].append(index)
    matches = [waiting.popleft() if (waiting := places.get(_fingerprint(entry))) else None for entry in new]
    spare = set(range(len(old))).difference(matches)
    made, at = [], -1
    for entry, match in zip(new, matches, strict=True):
        at = at + 1 if match is None else match
        made.append(entry if match is None and at not in spare else sharing(old[at], entry))
        spare.discard(at)
    return made


def _fingerprint(value: Any) -> int:
    """Equal values have equal fingerprints, whatever the order of their keys and the spelling of their numbers."""
    if type(value) is dict:
        return hash(frozenset(zip(value, map(_fingerprint, value.values()), strict=True)))
    if type(value) is list:
        return hash(tuple(map(_fingerprint, value)))
    return hash(float(value.text) if type(value) is ExactNumber else value)
