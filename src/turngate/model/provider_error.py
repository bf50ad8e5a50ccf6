"""Defines a provider's error as a value. `turngate.providers.errors.parse` makes it."""

import functools
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from turngate.model.findings import Path

# A slip is the model's own mistake, such as a call that the server cannot parse. `not_found` is a model or a route.
Kind: TypeAlias = Literal["content", "too_large", "key", "quota", "policy", "outage", "slip", "not_found"]
CONTENT_STATUSES = (400, 422)  # These refuse a request's content, unless the code or the words say otherwise.
GAP = " ... "  # In a fragment, this stands for any text.
_QUOTES = str.maketrans("", "", "'\"`\\\u2018\u2019\u201c\u201d")


class Overflow(NamedTuple):
    """Says how large a request was, as far as the error tells."""

    unit: Literal["tokens", "bytes", "pages"]
    used: int | None = None  # This counts the input alone.
    limit: int | None = None
    output: int | None = None  # This is the output limit that the request asked for.


@dataclass(frozen=True)
class ProviderError:
    """The message may quote the request, so the fields that `repr` leaves out must never be logged or stored."""

    status: int
    kind: Kind
    code: str | None = None
    param: str | None = None  # The path ends where it would enter the caller's own data.
    request_id: str | None = None
    text: str = field(default="", repr=False)
    places: tuple[Path, ...] = field(default=(), repr=False)  # The error points at these parts of the request.
    names: frozenset[str] = field(default=frozenset(), repr=False)  # These words may name a field or a tool.
    numbers: tuple[int, ...] = field(default=(), repr=False)  # These are the quantities, in the order written.
    rules: tuple[str, ...] = ()  # The error uses the known wording of these rules. The best match is first.
    overflow: Overflow | None = None  # This is set exactly when the kind is `too_large`.
    digest: str = ""  # The same error has the same digest on every request, though its indexes, numbers and ids change.
    providers_words: str | None = field(default=None, repr=False)  # This is `text` without the caller's names.

    def says(self, *fragments: str) -> bool:
        """Return whether the provider's own words hold any of the fragments, whatever the case and the quotes."""
        return any(self._holds(plain(fragment).split(GAP)) for fragment in fragments)

    @functools.cached_property
    def _plain(self) -> str:
        return plain(self.text if self.providers_words is None else self.providers_words)

    def _holds(self, pieces: list[str]) -> bool:
        at = 0
        for piece in pieces:
            if (at := self._plain.find(piece, at)) < 0:
                return False
            at += len(piece)
        return True


def plain(text: str) -> str:
    """Return the text in lower case, with no quotation marks and with single spaces."""
    return " ".join(text.translate(_QUOTES).lower().split())
