"""Finds the messages that each message of an edited Chat transcript was made from.

An edit copies what it changes and shares the rest, so the identity of the values inside tells where they came from.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text


def calls_of(message: object) -> list[Json]:
    return list(map(as_object, as_list(as_object(message).get("tool_calls"))))


def parts_of(message: object) -> list[Json]:
    content = as_object(message).get("content")
    return [{"type": "text", "text": content}] if content and type(content) is str else as_list(content)


def words_of(message: object) -> str:
    """The readers give each text of a result a line."""
    return ("\n" if as_object(message).get("role") == "tool" else "").join(
        as_text(as_object(part).get("text")) for part in parts_of(message)
    )


def _marks(value: object) -> Iterator[int]:
    """Python shares strings of one character, and a reader shares its own words, so those mark nothing."""
    if type(value) is dict:
        yield id(value)
        yield from (mark for key, child in value.items() if key not in ("role", "type") for mark in _marks(child))
    elif type(value) is list:
        yield from (mark for child in value for mark in _marks(child))
    elif type(value) is str and len(value) > 1 and value != "{}":
        yield id(value)


def _origins(old: Sequence[Any], new: Sequence[Any]) -> list[list[int]]:
    """A new result shares its id with its call, so a result is matched only with a result."""

    def keys(value: object) -> Iterator[tuple[bool, int]]:
        is_result = as_object(value).get("role") == "tool"
        return ((is_result, mark) for mark in _marks(value))

    owners = {key: index for index, value in enumerate(old) for key in keys(value)}
    return [sorted({owners[key] for key in keys(value) if key in owners}) for value in new]


def pieces(old: Sequence[Any], new: Sequence[Any]) -> list[int | None]:
    """Returns for each new part or call the index of the old one. One that is wholly rewritten is told by its place."""
    origins = [found[0] if found else None for found in _origins(old, new)]
    free = set(range(len(old))).difference(origins)
    for at, origin in enumerate(origins):
        if origin is None and (guess := max((one for one in origins[:at] if one is not None), default=-1) + 1) in free:
            origins[at] = guess
            free.remove(guess)
    return origins


def messages(old: Sequence[Any], new: Sequence[Any]) -> list[list[int]]:
    """Returns for each new message the indexes of the old ones: none if it was added, and several if they merged."""
    origins = _origins(old, new)
    taken = {index for found in origins for index in found}
    last = -1
    for at, (message, found) in enumerate(zip(map(as_object, new), origins, strict=True)):
        if message.get("role") == "tool":
            if not found:
                found += _result(old, new, origins, at, taken)
        else:
            found += _rewritten(old, message, range(last + 1, len(old)), taken, bool(found))
            found.sort()
        taken.update(found)
        last = max([last, *found])
    return origins


def _result(old: Sequence[Any], new: Sequence[Any], origins: list[list[int]], at: int, taken: set[int]) -> list[int]:
    """A result with both a new id and new content is found through its call."""
    asker = next((index for index in range(at, -1, -1) if calls_of(new[index])), None)
    if asker is None or not origins[asker]:
        return []
    were, calls = [call for index in origins[asker] for call in calls_of(old[index])], calls_of(new[asker])
    pairs = zip(calls, pieces(were, calls), strict=True)
    ids = [were[was].get("id") for call, was in pairs if was is not None and call.get("id") == new[at]["tool_call_id"]]
    for index in range(origins[asker][-1] + 1, len(old)):
        if calls_of(old[index]):
            break
        if index not in taken and "tool_call_id" in as_object(old[index]) and old[index]["tool_call_id"] in ids:
            return [index]
    return []


def _rewritten(old: Sequence[Any], message: Json, after: range, taken: set[int], has_origin: bool) -> list[int]:
    """Finds the next messages whose words an edit has joined into this one, or else the one that it has reworded."""
    joined: list[int] = []
    alike: list[int] = []
    words = words_of(message)
    for index in after:
        if index in taken:
            break
        if as_object(old[index]).get("role") == message.get("role") and not calls_of(old[index]):
            alike.append(index)
            if (own := words_of(old[index])) and own in words:
                joined.append(index)
    return joined or ([] if has_origin or calls_of(message) else alike[:1])
