"""The JSON values of a file, be it one document, several one after another, or JSON Lines."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from turngate.model.decoding import Document, Unreadable, decode

_LOOK_AHEAD_LINES = 200
_LOOK_AHEAD_BYTES = 4 * 1024 * 1024
_SKIPPER = json.JSONDecoder(parse_int=len, parse_float=len, object_pairs_hook=len)  # It only finds a value's end.
_NOT_SPACE = re.compile(r"[^ \t\r\n]")


class Value(NamedTuple):
    line: int
    data: bytes
    document: Document | str  # Or why it cannot be read.
    one_line: bool


def parsed(data: bytes, *, exact: bool = False) -> Document | str:
    """The document, or why it cannot be read."""
    try:
        return decode(data, exact=exact)
    except Unreadable as error:
        return str(error)


def _value(line: int, data: bytes, exact: bool) -> Value:
    return Value(line, data, parsed(data, exact=exact), b"\n" not in data)


def values(lines: Iterator[bytes], *, exact: bool = False) -> Iterator[Value]:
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
        for number, line in enumerate(chain(head, lines), 1):
            if line.strip():
                yield _value(number, line.rstrip(), exact)
    else:
        yield from _documents(b"".join(chain(head, lines)).decode(errors="surrogateescape"), exact)


def _is_whole(line: bytes) -> bool:
    return line.lstrip()[:1] in (b"{", b"[") and not isinstance(parsed(line), str)


def _are_lines(head: list[bytes], ended: bool) -> bool:
    """The first line is no JSON by itself: is it a broken line, or the start of a longer document?"""
    text = b"".join(head).decode(errors="surrogateescape").strip()
    try:
        _SKIPPER.raw_decode(text)
    except json.JSONDecodeError as error:
        if error.pos < len(text) or ended:
            opens_a_document = text.partition("\n")[0].strip() in ("{", "[")
            return not opens_a_document and any(line[:1] in (b"{", b"[") and _is_whole(line) for line in head)
    except RecursionError:
        return True
    else:
        return not text.startswith(("{", "["))
    return False


def _documents(text: str, exact: bool) -> Iterator[Value]:
    position, line = 0, 1
    while found := _NOT_SPACE.search(text, position):
        start = found.start()
        line += text.count("\n", position, start)
        try:
            position = _SKIPPER.raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            position = len(text)
        yield _value(line, text[start:position].encode(errors="surrogateescape"), exact)
        line += text.count("\n", start, position)
