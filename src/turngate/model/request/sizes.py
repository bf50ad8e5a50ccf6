"""How large a request or a part of it is. Tokens are estimated, since each model has a tokenizer of its own."""

import heapq
import re
from collections.abc import Iterator
from typing import Literal, TypeAlias

from turngate.model.findings import Path
from turngate.model.json.decoding import encode
from turngate.model.request import images
from turngate.model.request.view import Image, View

Unit: TypeAlias = Literal["tokens", "bytes", "pages"]

BYTES_PER_TOKEN = 3.5  # Prose has about four, and code about three.
_IMAGE_TOKENS = 1600  # Providers scale an image down until it costs about this much.
_PIXELS_PER_TOKEN = 1000
_FILE_BYTES_PER_TOKEN = 30
_BYTES_PER_PAGE = 50_000  # This is assumed of a PDF whose pages cannot be counted.
_FILE_KEYS = frozenset(("data", "bytes", "file_data", "url", "image_url", "result"))
# The `base64` command, and Python's `encodebytes`, break the line after 76 characters.
_FILE = re.compile(r"(data:[^,]{1,200};base64,)?(?:[A-Za-z0-9+/_-]{256}|(?:[A-Za-z0-9+/]{76}\r?\n){4})")
_PAGE = re.compile(rb"/Type\s*/Page\b")


def strings_in(value: object, path: Path = ()) -> Iterator[tuple[Path, str]]:
    if type(value) is str:
        yield path, value
    elif type(value) is dict or type(value) is list:
        for key, child in value.items() if type(value) is dict else enumerate(value):
            yield from strings_in(child, (*path, key))


def files_in(value: object) -> Iterator[Image]:
    """Yield each image, file or sound that is written out in base64. A model does not read these as text."""
    for path, text in strings_in(value):
        if path and path[-1] in _FILE_KEYS and (found := _FILE.match(text)):
            yield Image("", text, len(found[1] or ""), path)


def size_of(value: object, unit: Unit) -> float:
    if unit == "pages":
        return sum(_pages(text) for _, text in strings_in(value))
    if unit == "bytes":
        return len(encode(value))
    files = list(files_in(value))
    text = _emptied(value, {id(one.text) for one in files}) if files else value
    return len(encode(text)) / BYTES_PER_TOKEN + sum(map(file_tokens, files))


def _emptied(value: object, ids: set[int]) -> object:
    """Returns a copy in which the strings with these ids are empty. Writing megabytes of base64 as JSON is slow."""
    if type(value) is dict:
        return {key: "" if key in _FILE_KEYS and id(one) in ids else _emptied(one, ids) for key, one in value.items()}
    return [_emptied(one, ids) for one in value] if type(value) is list else value


def file_tokens(file: Image) -> int:
    if images.true_type(file) is None:
        return len(file.text) // _FILE_BYTES_PER_TOKEN
    return min(images.longest_side(file) ** 2 // _PIXELS_PER_TOKEN or _IMAGE_TOKENS, _IMAGE_TOKENS)


def _pages(text: str) -> int:
    """A PDF that is given by its address counts as one page."""
    start = text.find(",", 0, 256) + 1 if text.startswith("data:") else 0
    if not text.startswith("JVBERi", start):
        return int(text.startswith(("http", "gs:", "s3:")) and text.partition("?")[0].lower().endswith(".pdf"))
    try:
        data = images.from_base64(text[start:].encode("ascii"))
    except ValueError:
        return 1
    return len(_PAGE.findall(data)) or 1 + len(data) // _BYTES_PER_PAGE


def largest_entries(view: View, unit: Unit) -> list[tuple[Path, int]]:
    """Return the three largest entries or top-level fields, each with its size, the largest first."""
    entries = {(view.key, index): entry for index, entry in enumerate(view.items)}
    fields = {(key,): value for key, value in view.body.items() if key != view.key or not entries}
    sizes = [(path, round(size_of(value, unit))) for path, value in (*entries.items(), *fields.items())]
    return [one for one in heapq.nlargest(3, sizes, key=lambda one: one[1]) if one[1]]
