"""Reads the errors that Claude Code writes into its file in the place of a reply."""

from collections.abc import Iterator
from typing import Any

from turngate.formats.reader import Failure
from turngate.formats.records import Record
from turngate.model.json.decoding import as_list, as_object, as_text, value_at

_MAX_IMAGE = 5 * 1024 * 1024  # Claude Code sends no request with an image of more base64 than this.
_IMAGE_TOO_LARGE = "image exceeds 5 MB maximum"
# Claude Code often keeps only a sentence of its own. These are the provider's words for the same thing.
_PROVIDERS_WORDS = {
    "Image base64 size": _IMAGE_TOO_LARGE,
    "Please resize these images": _IMAGE_TOO_LARGE,
    "Image was too large": _IMAGE_TOO_LARGE,
    "exceeds the dimension limit": "image dimensions exceed max allowed size",
    "Request too large": "Request exceeds the maximum size",
    "PDF too large": "A maximum of 100 PDF pages may be provided",
    "The PDF file was not valid": "The PDF specified was not valid",
    "PDF is password protected": "The PDF specified is password protected",
}


def failure(record: Record) -> Failure | None:
    """Return None if Claude Code has removed the cause by itself."""
    line = record.fields
    if line.get("apiError") == "media_removed":
        return None
    content = value_at(line, ("message", "content"))
    shown = as_text(content) or as_text(value_at(content, (0, "text")))
    said = as_text(line.get("errorDetails")) or shown
    meant = next((words for own, words in _PROVIDERS_WORDS.items() if own in said), "")
    status = line.get("apiErrorStatus")
    if type(status) is not int:
        status = 400 if line.get("error") == "invalid_request" else None
    return Failure(record.line, said, status, meant)


def is_about_an_image(record: Record) -> bool:
    """After such an error, Claude Code leaves out the images that came before it."""
    found = failure(record)
    return found is None or found.meant == _IMAGE_TOO_LARGE


def unsendable(block: Any, line: int) -> Iterator[Failure]:
    """Yield the error that Claude Code will give for an image in this block, before it sends anything."""
    for part in map(as_object, (block, *as_list(as_object(block).get("content")))):
        if part.get("type") == "image" and len(as_text(value_at(part, ("source", "data")))) > _MAX_IMAGE:
            yield Failure(line, "Claude Code does not send an image of over 5 MB.", 400, _IMAGE_TOO_LARGE, False)
