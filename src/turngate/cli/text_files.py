"""The lines of a file or of standard input as UTF-8, however it was saved, in constant memory."""

import codecs
import contextlib
import io
import json
import sys
import time
from collections.abc import Iterator

from turngate.core.text import inert


class UnreadableFile(Exception):
    pass


def name_of(path: str) -> str:
    return "<stdin>" if path == "-" else inert(path, 400)


def lines(path: str, *, follow: bool = False) -> Iterator[bytes]:
    """Bytes that are not UTF-8 come through as they are, so that only their own line is unreadable."""
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            assert isinstance(file, io.BufferedIOBase)
            start = file.peek(4)[:4] if isinstance(file, io.BufferedReader) else b""
            if start.startswith((b"\x1f\x8b", b"\xfd7zX", b"PK\x03\x04", b"\x28\xb5\x2f\xfd")):
                raise UnreadableFile(f"{name_of(path)} is compressed: unpack it, or pipe it in and name the file -")
            encoding = json.detect_encoding(start)
            errors = "surrogateescape" if encoding.startswith("utf-8") else "surrogatepass"
            text = io.TextIOWrapper(file, encoding, errors)  # type: ignore[type-var]
            try:
                for line in _growing(text) if follow and path != "-" else text:
                    yield line.encode("utf-8", errors).removeprefix(codecs.BOM_UTF8)
            finally:
                text.detach()
    except OSError as error:
        raise UnreadableFile(f"cannot read {name_of(path)}: {error.strerror}") from None
    except UnicodeError:
        raise UnreadableFile(f"{name_of(path)} starts as UTF-16 or UTF-32 and does not go on so") from None


def _growing(text: io.TextIOBase) -> Iterator[str]:
    """The lines of a file that is still being written, without end."""
    line = ""
    while True:
        line += text.readline()
        if line.endswith("\n"):
            yield line
            line = ""
        else:
            time.sleep(0.25)
