"""This package reads a provider's error, once, into a `ProviderError`."""

import hashlib
import re

from turngate.model.provider_error import ProviderError, plain
from turngate.model.request.view import View
from turngate.providers.errors.callers_words import without_callers_words
from turngate.providers.errors.kinds import classify
from turngate.providers.errors.log_fields import code_and_param
from turngate.providers.errors.numbers import overflow_in, quantities
from turngate.providers.errors.places import names_in, paths_in, places_in
from turngate.providers.errors.unwrapping import Unwrapped
from turngate.providers.errors.wordings import Wording, Wordings, shipped

__all__ = ["MAX_ERROR_BYTES", "Wording", "Wordings", "message_digests", "parse", "shipped"]

MAX_ERROR_BYTES = 64 * 1024  # The proxy does not read a longer error.
_MAX_LEADING_WORDS, _MIN_WORDS = 6, 3
_VARYING = re.compile(r"""(?<!\S)[^\s\d]*+\d\S*|'[^']{17,}+'|"[^"]{17,}+\"""")


def parse(
    error: object, status: int | None = None, view: View | None = None, wordings: Wordings | None = None
) -> ProviderError:
    """Read an error: bytes, text, decoded JSON, an SDK's exception, a stream's event or a WebSocket frame.

    `status` is None where it is unknown, and 200 for an error that opened a stream. `view` is the refused request.
    """
    wordings = wordings or shipped()
    found = Unwrapped(error, status)
    words, tool_names = without_callers_words(found.text, view, wordings.vocabulary)
    matches = wordings.of_rules_in(plain(words))
    status, kind = classify(found, words, matches, wordings)
    rules = (rule for match in matches if kind in ("content", "too_large") for rule in match.rules)
    paths = paths_in(found.text)
    code, param = code_and_param(found.body, view)
    return ProviderError(
        status=status,
        kind=kind,
        code=code,
        param=param,
        request_id=found.request_id,
        text=found.text,
        places=places_in(view.body, paths) if view else (),
        names=names_in(found.text, paths) | tool_names,
        numbers=quantities(words, status),
        rules=tuple(dict.fromkeys(rules)),
        overflow=overflow_in(words, status, found.counts) if kind == "too_large" else None,
        digest=hashlib.sha256(_VARYING.sub("", found.text_with_template).encode(errors="replace")).hexdigest()[:16],
        providers_words=words,
    )


def message_digests(error: ProviderError) -> list[str]:
    """Hash the error's longest line, which is what people copy. Each further hash leaves out one more leading word.

    A client puts a few words of its own before a message, as in "API Error: 400".
    """
    words = max((_VARYING.sub("", line).split() for line in error.text.split("\n")), key=len)
    ends = (words[start:] for start in range(_MAX_LEADING_WORDS + 1) if start == 0 or len(words) - start >= _MIN_WORDS)
    return [hashlib.sha256(" ".join(end).encode(errors="replace")).hexdigest()[:16] for end in ends if end]
