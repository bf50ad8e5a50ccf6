"""Carries a repair back into the file that a conversation was read from."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turngate.formats.json_values import parsed
from turngate.model.findings import Json
from turngate.model.json.decoding import as_object, as_text, encode


class LineEditor:
    """Holds the lines of a JSON Lines file while they are edited. A line that is not edited keeps its bytes."""

    def __init__(self, lines: Sequence[bytes]) -> None:
        self._lines = lines
        self._edited: dict[int, Json | None] = {}
        self._added: dict[int, list[Json]] = {}

    def __iter__(self) -> Iterator[tuple[int, Json]]:
        """Yields each remaining line, for reading only."""
        return ((number, line) for number in range(1, len(self._lines) + 1) if (line := self.look(number)))

    def look(self, number: int) -> Json:
        if number in self._edited:
            return self._edited[number] or {}
        document = parsed(self._lines[number - 1], exact=True)
        return {} if isinstance(document, str) else as_object(document.value)

    def edit(self, number: int) -> Json:
        """Returns a line, to be changed in place."""
        line = self._edited[number] = self.look(number)
        return line

    def remove(self, number: int) -> None:
        self._edited[number] = None

    def add(self, behind: int, line: Json) -> None:
        self._added.setdefault(behind, []).append(line)

    def added(self) -> list[Json]:
        return [line for lines in self._added.values() for line in lines]

    def lines(self) -> list[bytes]:
        ending = b"\r\n" if self._lines[0].endswith(b"\r\n") else b"\n"
        made = [encode(line) + ending for line in self._added.get(0, ())]
        for number, old in enumerate(self._lines, 1):
            if number not in self._edited:
                made.append(old)
            elif (line := self._edited[number]) is not None:
                made.append(encode(line) + old[len(old.rstrip(b"\r\n")) :])
            for new in self._added.get(number, ()):
                if made and not made[-1].endswith((b"\n", b"\r")):
                    made[-1] += ending
                made.append(encode(new) + ending)
        return made


class Match(NamedTuple):
    """Holds a piece's index before and after a repair. A new piece has no `old`, and a removed one has no `new`."""

    old: int | None
    new: int | None


def align(old: Sequence[Json], new: Sequence[Json]) -> Iterator[Match]:
    """Matches pieces by identity, since repair copies what it changes. A moved piece counts as removed and added."""
    positions = {id(piece): index for index, piece in enumerate(old)}
    next_old = next_new = 0
    for index, piece in enumerate(new):
        if (position := positions.get(id(piece), -1)) >= next_old:
            yield from _between(old, range(next_old, position), new, range(next_new, index))
            yield Match(position, index)
            next_old, next_new = position + 1, index + 1
    yield from _between(old, range(next_old, len(old)), new, range(next_new, len(new)))


def _between(old: Sequence[Json], gone: range, new: Sequence[Json], come: range) -> Iterator[Match]:
    """Matches the old and new pieces between two that stayed, by kind and in order.

    A call or a result that has kept its id takes its own place, however many before it are gone.
    """
    kept_ids = {_call_id(old[position]) for position in gone} & {_call_id(new[index]) for index in come}
    waiting: dict[str, list[int]] = {}
    for position in reversed(gone):
        waiting.setdefault(_kind(old[position], kept_ids), []).append(position)
    at = gone.start
    for index in come:
        alike = waiting.get(_kind(new[index], kept_ids), [])
        while alike and alike[-1] < at:
            alike.pop()
        if alike:
            yield from (Match(position, None) for position in range(at, alike[-1]))
            yield Match(alike[-1], index)
            at = alike[-1] + 1
        else:
            yield Match(None, index)
    yield from (Match(position, None) for position in range(at, gone.stop))


def _call_id(piece: Json) -> str:
    return as_text(piece.get("call_id") or piece.get("tool_use_id") or piece.get("id"))


def _kind(piece: Json, kept_ids: set[str]) -> str:
    own = _call_id(piece)
    return f"{as_text(piece.get('role'))} {as_text(piece.get('type'))} {own if own in kept_ids else ''}"
