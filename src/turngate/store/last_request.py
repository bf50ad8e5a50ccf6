"""Recognises the entries that a session's last request already had, so that the journal need not parse them again.

This saves about a third of the CPU time of an agent's request with `sessions`.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from turngate.model.findings import Json
from turngate.model.json.decoding import exact_value_at, past_separators

_MAX_REMEMBERED = 100_000  # This counts the entries of all sessions together, which take about 30 MB.


class Mark(NamedTuple):
    """Stands for a piece of a request's text. Python's hash has 64 bits, and a secret key in each process."""

    size: int
    hash: int

    @classmethod
    def of(cls, text: str) -> "Mark":
        return cls(len(text), hash(text))


class Entry(NamedTuple):
    mark: Mark  # The mark includes the comma before the entry.
    digest: str
    settled: bool  # No later entry depends on this one or on any before it.


class LastRequest(NamedTuple):
    """It holds hashes, and never text."""

    fields: Entry | None = None  # This stands for everything outside the transcript.
    entries: Sequence[Entry] = ()


class LastRequests:
    """Keeps the last request of each of the most recently used sessions."""

    def __init__(self, limit: int = _MAX_REMEMBERED) -> None:
        self._room = limit
        self._by_session: dict[Hashable, LastRequest] = {}

    def of(self, session: Hashable) -> LastRequest:
        return self._by_session.get(session, LastRequest())

    def keep(self, session: Hashable, request: LastRequest) -> None:
        self._forget(session)
        self._by_session[session] = request
        self._room -= 1 + len(request.entries)
        while self._room < 0:
            self._forget(next(iter(self._by_session)))

    def _forget(self, session: Hashable) -> None:
        if request := self._by_session.pop(session, None):
            self._room += 1 + len(request.entries)


class Shortened(NamedTuple):
    """Holds a request without the first entries of its transcript."""

    body: Json
    skipped: int
    marks: list[Mark]  # These mark the remaining entries. There are none if the transcript is not written as a list.
    fields_mark: Mark


def shortened(text: str, key: str, known: Sequence[Entry]) -> Shortened:
    """`text` is a JSON object that has been parsed before, and `key` names its transcript."""
    body: Json = {}
    skipped, start, end = 0, 0, 0
    marks: list[Mark] = []
    at = past_separators(text, text.index("{") + 1)
    while text[at] != "}":
        name, at = exact_value_at(text, at)
        at = past_separators(text, at)
        if name == key and text[at] == "[":
            start = at + 1
            skipped, at = _skip(text, start, known)
            body[key], marks, end = _entries(text, at)
            at = end + 1
        else:
            body[name], at = exact_value_at(text, at)
            if name == key:  # If a key is repeated, the last one counts.
                skipped, start, end, marks = 0, 0, 0, []
        at = past_separators(text, at)
    return Shortened(body, skipped, marks, Mark.of(text[:start] + text[end:]))


def _skip(text: str, at: int, known: Sequence[Entry]) -> tuple[int, int]:
    """Returns how many of the known entries can be passed over, and where the last of them ends."""
    skipped, end = 0, at
    for number, ((size, hashed), _, settled) in enumerate(known, 1):
        if hash(text[at : at + size]) != hashed:
            break
        at += size
        if settled:
            skipped, end = number, at
    return skipped, end


def _entries(text: str, at: int) -> tuple[list[Any], list[Mark], int]:
    """Returns the rest of a list, and the place of its closing bracket."""
    entries, marks = [], []
    while text[start := past_separators(text, at)] != "]":
        entry, end = exact_value_at(text, start)
        entries.append(entry)
        marks.append(Mark.of(text[at:end]))
        at = end
    return entries, marks, start
