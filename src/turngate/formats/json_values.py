"""Reads the JSON values of a file, which may be one document, several in a row, or JSON Lines."""

import json
import mmap
import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from turngate.formats.records import SKIPPER, Lines, Record
from turngate.model.json.decoding import Document, Unreadable, decode, wire_bytes

_LOOK_AHEAD_LINES = 200
_LOOK_AHEAD_BYTES = 4 * 1024 * 1024
_MOST_GROWTH = 48  # A byte of JSON takes at most this many bytes of memory. Nested empty lists come near that.
_SPARE_BYTES = 4 * 1024 * 1024
_NOT_SPACE = re.compile(r"[^ \t\r\n]")


class Value(NamedTuple):
    line: int
    data: bytes
    document: Document | str  # A string says why it cannot be read.
    one_line: bool

    def record(self) -> Record:
        value = None if isinstance(self.document, str) else self.document.value
        return Record(value, self.line, (), None if self.one_line else Lines(self.data, self.line))


def parsed(data: bytes, *, exact: bool = False, line: int = 1) -> Document | str:
    """Returns the document, or why it cannot be read. `line` is the line that it starts on."""
    try:
        return decode(data, exact=exact, quickly=_has_room(len(data) * _MOST_GROWTH + _SPARE_BYTES))
    except Unreadable as error:
        return _javascript_habit(data, line) or str(error)


def _has_room(size: int) -> bool:
    """Tells whether the process may have `size` bytes more. Reserving them touches no page."""
    try:
        mmap.mmap(-1, size, access=mmap.ACCESS_COPY).close()
    except OSError:
        return False
    return True


def opened(value: object) -> object:
    """Returns `value`, decoded if it is a string of JSON, as it often is in exports."""
    return opened_document(Document(value)).value


def opened_document(document: Document) -> Document:
    """Does the same for a document, and keeps what the string's own decoding found, such as a repeated key."""
    if type(value := document.value) is str and value.lstrip().startswith(("[", "{")):
        inner = parsed(wire_bytes(value), exact=True)
        return document if isinstance(inner, str) else inner
    return document


def about_it(problem: str) -> str:
    """Rewords what `parsed` says of "the body" for a line or a file, which is no request's body."""
    return problem.replace("the body", "it")


def _javascript_habit(data: bytes, line: int) -> str | None:
    """Names what JavaScript allows and JSON does not, if that is the first thing wrong."""
    text = data.decode("utf-8-sig", "replace")
    try:
        SKIPPER.decode(text)
    except json.JSONDecodeError as error:
        at, before = error.pos, text[: error.pos].rstrip()
        if text.startswith(("//", "/*", "#"), at):
            slip = "a comment"
        elif before.endswith(",") and text.startswith(("]", "}"), at):
            slip, at = "a trailing comma", len(before) - 1
        elif error.msg.startswith("Illegal trailing comma"):  # Python 3.13 and later say this.
            slip = "a trailing comma"
        else:
            return None
        line += text.count("\n", 0, at)
        return f"the body has {slip} on line {line}, which JSON does not allow."
    except RecursionError:
        pass
    return None


def _value(line: int, data: bytes, exact: bool) -> Value:
    return Value(line, data, parsed(data, exact=exact, line=line), b"\n" not in data)


def values(lines: Iterator[bytes], *, exact: bool = False, first: int = 1) -> Iterator[Value]:
    """JSON Lines are read a line at a time. Only a document that spans lines is held whole."""
    head: list[bytes] = []
    size, ended, seen = 0, True, 0
    for line in lines:
        head.append(line)
        size, seen = size + len(line), seen + bool(line.strip())
        if (seen == 1 and _is_whole(line)) or (seen > 1 and (seen > _LOOK_AHEAD_LINES or size > _LOOK_AHEAD_BYTES)):
            ended = False
            break
    if seen == 1 or _are_lines(head, ended):
        for number, line in enumerate(chain(head, lines), first):
            if line.strip():
                yield _value(number, line.rstrip(), exact)
    else:
        yield from _documents(b"".join(chain(head, lines)).decode(errors="surrogateescape"), exact, first)


def _is_whole(line: bytes) -> bool:
    return line.lstrip()[:1] in (b"{", b"[") and not isinstance(parsed(line), str)


def _are_lines(head: list[bytes], ended: bool) -> bool:
    """Tells whether a first line that is not JSON is a broken line, and not the start of a longer document."""
    text = b"".join(head).decode(errors="surrogateescape").strip()
    try:
        SKIPPER.raw_decode(text)
    except json.JSONDecodeError as error:
        if error.pos < len(text) or ended:
            opens_a_document = text.partition("\n")[0].strip() in ("{", "[")
            return not opens_a_document and any(line[:1] in (b"{", b"[") and _is_whole(line) for line in head)
    except RecursionError:
        return True
    else:
        return not text.startswith(("{", "["))
    return False


def _documents(text: str, exact: bool, line: int) -> Iterator[Value]:
    position = 0
    while found := _NOT_SPACE.search(text, position):
        start = found.start()
        line += text.count("\n", position, start)
        try:
            position = SKIPPER.raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            position = len(text)
        yield _value(line, text[start:position].encode(errors="surrogateescape"), exact)
        line += text.count("\n", start, position)
