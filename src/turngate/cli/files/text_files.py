"""Reads the lines of a file or of standard input as UTF-8, however it was saved, in constant memory."""

import contextlib
import io
import json
import sys
import time
from collections.abc import Iterator
from typing import BinaryIO

from turngate.model.text import inert

_ARCHIVES = (b"\x1f\x8b", b"\xfd7zX", b"PK\x03\x04", b"\x28\xb5\x2f\xfd")


class UnreadableFile(Exception):
    pass


def name_of(path: str) -> str:
    return "<stdin>" if path == "-" else inert(path, 400)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[BinaryIO]:
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            yield file
    except OSError as error:
        raise UnreadableFile(f"cannot read {name_of(path)}: {error.strerror}") from None


def raw(path: str) -> bytes:
    with _opened(path) as file:
        return file.read()


def lines(path: str, *, follow: bool = False) -> Iterator[bytes]:
    """Bytes that are not UTF-8 come through as they are, so that only their own line is unreadable."""
    with _opened(path) as file:
        start = file.peek(4)[:4] if isinstance(file, io.BufferedReader) else b""
        if start.startswith(_ARCHIVES):
            raise UnreadableFile(
                f"{name_of(path)} is compressed: unpack it, or pipe the unpacked text in, with - as the file"
            )
        text = io.TextIOWrapper(file, json.detect_encoding(start), "surrogateescape")
        try:
            for line in _growing(text) if follow and path != "-" else text:
                # Concatenated files may each bring a BOM.
                yield line.removeprefix("\ufeff").encode(errors="surrogateescape")
        except UnicodeError:
            raise UnreadableFile(
                f"{name_of(path)} starts like UTF-16 or UTF-32, but is not valid in that encoding"
            ) from None
        finally:
            text.detach()


def _growing(text: io.TextIOBase) -> Iterator[str]:
    """Yields the lines of a file that is still being written, and never ends."""
    line = ""
    while True:
        line += text.readline()
        if line.endswith("\n"):
            yield line
            line = ""
        else:
            time.sleep(0.25)
