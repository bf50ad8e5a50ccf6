"""Makes callers' strings safe for a message, a log or a terminal, by shortening and escaping them."""

import difflib
import heapq
from collections.abc import Iterable
from itertools import islice, pairwise

MAX_SHOWN = 80
MAX_HINTS = 5  # `nearest` is slow, so a rule asks it about only this many names.
_SHORTLIST = 4
_FEW_CHOICES = 6


def inert(text: str, limit: int = MAX_SHOWN) -> str:
    """Cut `text`, and spell out control characters, direction overrides and lone surrogates."""
    cut = text[:limit]
    if not cut.isprintable():
        cut = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in cut)
    return cut if len(cut) <= limit and len(text) <= limit else cut[: limit - 3] + "..."


def quote(text: str | None) -> str:
    return f'"{inert(text or "")}"'


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def kind_of(value: object) -> str:
    """Returns the JSON type of a value, which a message can name without showing the value."""
    names = {type(None): "null", bool: "a boolean", str: "a string", list: "a list", dict: "an object"}
    return names.get(type(value), "a number")


def nearest(word: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Returns the candidate most like `word`. A caller may supply both, so the work is bounded."""
    known = {name[:MAX_SHOWN].casefold(): name for name in islice(candidates, 256)}
    word = word[:MAX_SHOWN].casefold()
    pairs = set(pairwise(f" {word} "))

    def shared_pairs(name: str) -> float:
        return len(pairs.intersection(pairwise(f" {name} "))) / (len(word) + len(name) + 2)

    # difflib is slow, so it sees only the names that share the most pairs of letters with the word.
    matches = difflib.get_close_matches(word, heapq.nlargest(_SHORTLIST, known, shared_pairs), n=1, cutoff=cutoff)
    return known[matches[0]] if matches else None


def unknown(what: str, word: str, candidates: Iterable[str]) -> str:
    """Returns the error message for a name that an operator mistyped."""
    known = list(candidates)
    if 1 < len(known) <= _FEW_CHOICES and not nearest(word, known):
        return f"unknown {what} {quote(word)}; the choices are {', '.join(map(quote, known))}"
    match = nearest(word, known, cutoff=0)
    return f"unknown {what} {quote(word)}" + (f"; the nearest is {quote(match)}" if match else "")


def header_text(value: bytes) -> str:
    """Decodes a header's value. aiohttp writes headers as UTF-8, so bytes that are not UTF-8 change on the way."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")
