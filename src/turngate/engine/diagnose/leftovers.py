"""Finds the caller's words that the search leaves alone: those in restrictions, and in some keywords of a schema."""

import re
from collections.abc import Iterator

from turngate.engine.diagnose import words
from turngate.engine.diagnose.causes import Cause
from turngate.model.edits.draft import replaced
from turngate.model.findings import Json, Path
from turngate.model.json.decoding import as_text, without
from turngate.model.request.options import RESTRICTIONS, snake_case

KEYWORDS = ("pattern", "$ref", "required")
# The first group matches what has to stay: an escape, a step of a reference, or a name that the search made up.
_WORD = re.compile(
    r"(\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|\\[pP]\{\w+\}|\\.|\b(?:defs|definitions|properties|items|name\d{6})\b)"
    r"|[^\W_]{3,}"
)
_OWN_MODEL = re.compile(r"ft:|arn:|accounts/|projects/|tunedModels/|.*\.ft-")  # Such a name holds that of its owner.


def places(body: Json) -> list[Path]:
    """List the places in a smallest request that may still say something of the caller's."""
    own_model = [("model",)] if _OWN_MODEL.match(as_text(body.get("model"))) else []
    return [*own_model, *((key,) for key in _restrictions(body)), *(path for path, _ in _masks(body))]


def without_them(cause: Cause) -> Json:
    """Give the smallest request with fewer of them. It keeps its restrictions if a culprit quotes a word."""
    body = cause.smallest
    assert body is not None
    for path, mask in list(_masks(body)):
        body = replaced(body, path, mask)
    quoted = (one.value for one in cause.culprits if one.kind in ("characters", "name"))
    if any(character.isalnum() for text in quoted for character in text):
        return body
    return without(body, *set(_restrictions(body)).difference(one.path[0] for one in cause.culprits))


def _restrictions(body: Json) -> Iterator[str]:
    for key, value in body.items():
        if snake_case(key) in RESTRICTIONS and any(type(one) is str for _, one in words.nodes(value)):
            yield key


def _masks(body: Json) -> Iterator[tuple[Path, str]]:
    for path, value in words.nodes(body):
        if type(value) is str and (path[-2] if isinstance(path[-1], int) else path[-1]) in KEYWORDS:
            mask = _WORD.sub(lambda word: word[1] or words.masked(word[0], is_data=True), value)
            if mask != value:
                yield path, mask
