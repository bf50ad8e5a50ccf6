"""Spares the journal the entries that a session's last request had already: they are recognised, and not parsed."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from turngate.model.findings import Json
from turngate.model.json.decoding import exact_value_at, past_separators

_MAX_REMEMBERED = 100_000  # Entries, of all sessions together: about 30 MB.


class Mark(NamedTuple):
    """Stands for a piece of a request's text. Python's hash has 64 bits, and a secret key in each process."""

    size: int
    hash: int

    @classmethod
    def of(cls, text: str) -> "Mark":
        return cls(len(text), hash(text))


class Entry(NamedTuple):
    mark: Mark  # With the comma before it.
    digest: str
    settled: bool  # No later entry depends on this one or on any before it.


class LastRequest(NamedTuple):
    """It holds hashes, and never text."""

    fields: Entry | None = None  # All that stands outside the transcript.
    entries: Sequence[Entry] = ()


class LastRequests:
    """Of the sessions that were used last."""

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
    """A request without the first entries of its transcript."""

    body: Json
    skipped: int
    marks: list[Mark]  # Of the entries that are left. Empty if the transcript is not written as a list.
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
            if name == key:  # Of a repeated key the last counts.
                skipped, start, end, marks = 0, 0, 0, []
        at = past_separators(text, at)
    return Shortened(body, skipped, marks, Mark.of(text[:start] + text[end:]))


def _skip(text: str, at: int, known: Sequence[Entry]) -> tuple[int, int]:
    """How many of the known entries can be passed over, and where the last of them ends."""
    skipped, end = 0, at
    for number, ((size, hashed), _, settled) in enumerate(known, 1):
        if hash(text[at : at + size]) != hashed:
            break
        at += size
        if settled:
            skipped, end = number, at
    return skipped, end


def _entries(text: str, at: int) -> tuple[list[Any], list[Mark], int]:
    """The rest of a list, and the place of its closing bracket."""
    entries, marks = [], []
    while text[start := past_separators(text, at)] != "]":
        entry, end = exact_value_at(text, start)
        entries.append(entry)
        marks.append(Mark.of(text[at:end]))
        at = end
    return entries, marks, start
