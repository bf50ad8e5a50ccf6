"""Defines a JSON value that knows its place in its file."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from turngate.model.findings import Json, Path
from turngate.model.json.decoding import as_list, as_object, past_separators, value_at

SKIPPER = json.JSONDecoder(parse_int=len, parse_float=len, object_pairs_hook=len)  # It only finds a value's end.


class Lines:
    """Finds the line of a value in a valid document. Each list or object on the way is scanned once."""

    def __init__(self, data: bytes, first: int) -> None:
        self._data, self._first, self._text = data, first, ""
        self._scanned: dict[int, dict[str | int, tuple[int, int]]] = {}

    def line_of(self, path: Path) -> int:
        """Returns the line of the value at `path`, or of the last value on the way if the path cannot be followed."""
        self._text = self._text or self._data.decode()
        offset, line = past_separators(self._text, 0), self._first
        for key in path:
            if offset not in self._scanned:
                self._scanned[offset] = dict(self._members(offset, line))
            if key not in self._scanned[offset]:
                break
            offset, line = self._scanned[offset][key]
        return line

    def _members(self, start: int, line: int) -> Iterator[tuple[str | int, tuple[int, int]]]:
        text, offset, index = self._text, past_separators(self._text, start + 1), 0
        opening = text[start]
        while opening in "[{" and text[offset] not in "]}":
            key: str | int = index
            if opening == "{":
                key, offset = SKIPPER.raw_decode(text, offset)
                offset = past_separators(text, offset)
            line, start = line + text.count("\n", start, offset), offset
            yield key, (offset, line)
            offset, index = past_separators(text, SKIPPER.raw_decode(text, offset)[1]), index + 1


class Record(NamedTuple):
    value: Any
    line: int = 1
    path: Path = ()  # The path starts at the outermost value.
    lines: Lines | None = None  # It is set if the outermost value spans several lines.

    @property
    def fields(self) -> Json:
        return as_object(self.value)

    def child(self, *keys: str | int) -> "Record":
        path = (*self.path, *keys)
        line = self.lines.line_of(path) if self.lines else self.line
        return Record(value_at(self.value, keys), line, path, self.lines)

    def members(self, *keys: str | int) -> Iterator["Record"]:
        """Yields the members of the list at `keys`, if there is one."""
        return (self.child(*keys, index) for index in range(len(as_list(value_at(self.value, keys)))))
