"""What providers are known to say, and what it means. The TOML files beside this module hold the data.

Each `[[error]]` table has these keys:

    match     The words to look for. Case and quotation marks do not count, and " ... " stands for any text.
              The words of a filter, a key or a quota may also be joined by underscores or hyphens.
    code      In place of `match`, an error's code or type. `*` stands for any text.
    rules     The ids of the rules that those words confirm, the likeliest first.
    kind      In place of `rules`, the kind of error that the words or the code show.
    generic   True if other failures use the same words, so that they do not make a 404 or a 500 a refusal.
    message   A real message that has those words, with its ids replaced. A code that an SDK lists may have none.
    status    The status that the message came with, if it was not 400.
    source    Where the message was seen: a URL, or a server or an SDK and its version.

A table without a source is unsourced: no whole message with those words has been found yet.
"""

import fnmatch
import functools
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, NamedTuple, get_args

from turngate.model.provider_error import GAP, Kind, plain

_FILES = ("rules.toml", "kinds.toml")
_TYPES = {"rules": list, "generic": bool, "status": int} | dict.fromkeys(
    ("match", "code", "kind", "message", "source"), str
)
_RULE_ID = re.compile(r"[a-z][a-z0-9_]*")


class Wording(NamedTuple):
    """Holds one `[[error]]` table."""

    match: str = ""
    code: str = ""
    rules: tuple[str, ...] = ()
    kind: Kind | None = None
    generic: bool = False
    message: str = ""
    status: int = 400
    source: str = ""


@dataclass(frozen=True)
class Wordings:
    entries: tuple[Wording, ...] = field(default=(), repr=False)

    def of(self, rule_id: str) -> tuple[Wording, ...]:
        return tuple(one for one in self.entries if rule_id in one.rules)

    def extended(self, fragments: Mapping[str, Iterable[str]]) -> "Wordings":
        """Return these wordings with more fragments, which are given for each rule's id."""
        added: list[Wording] = []
        for rule_id, own in fragments.items():
            if isinstance(own, str):
                raise ValueError(f"the errors of {rule_id} must be a list of strings, and not one string.")
            added += (_wording({"match": one, "rules": [rule_id]}, f"an error of {rule_id}") for one in own)
        return Wordings((*self.entries, *added))

    def of_rules_in(self, text: str) -> list[Wording]:
        """Return the rules' entries whose words are in a plain text, the longest first."""
        return [entry for entry, pieces in self._longest_first if entry.rules and _holds(text, pieces)]

    def of_kinds_in(self, text: str) -> list[Wording]:
        """Return the kinds' entries whose words are in a plain text."""
        return [entry for entry, pieces in self._longest_first if entry.kind and _holds(text, pieces)]

    def of_codes(self, codes: Sequence[str]) -> list[Wording]:
        """Return the entries for these codes, which are in lower case."""
        return [entry for entry in self.entries if entry.code and fnmatch.filter(codes, entry.code.lower())]

    @functools.cached_property
    def vocabulary(self) -> frozenset[str]:
        """These are all the words that the rules' wordings use."""
        return frozenset(re.findall(r"[\w$-]+", " ".join(one.match for one in self.entries if one.rules).lower()))

    @functools.cached_property
    def _longest_first(self) -> list[tuple[Wording, list[str]]]:
        ordered = sorted((entry for entry in self.entries if entry.match), key=lambda entry: -len(entry.match))
        return [(entry, spelling.split(GAP)) for entry in ordered for spelling in _spellings(entry)]


def _spellings(entry: Wording) -> Iterable[str]:
    joiners = " _-" if entry.kind in ("policy", "key", "quota") and GAP not in entry.match else " "
    return dict.fromkeys(plain(entry.match).replace(" ", joiner) for joiner in joiners)


def _holds(text: str, pieces: list[str]) -> bool:
    """Each piece must begin and end with a whole word, though its last word may have an ending such as -s."""
    if not all(piece in text for piece in pieces):
        return False
    at = 0
    for piece in pieces:
        before = r"(?<![\w-])" if piece[0].isascii() and piece[0].isalnum() else ""
        after = r"(?:s|e?d|ing)?(?![\w-])" if piece[-1].isascii() and piece[-1].isalnum() else ""
        if not (found := re.compile(before + re.escape(piece) + after, re.ASCII).search(text, at)):
            return False
        at = found.end()
    return True


def _wording(table: Mapping[str, Any], where: str) -> Wording:
    for key, value in table.items():
        if key not in _TYPES:
            raise ValueError(f"{where} has the unknown key {key!r}.")
        if type(value) is not _TYPES[key]:
            raise ValueError(f"{where} must have a {_TYPES[key].__name__} as its {key}.")
    entry = Wording(**{**table, "rules": tuple(table.get("rules", ()))})
    if bool(plain(entry.match).strip(". ")) == bool(entry.code):
        raise ValueError(f"{where} must have either words to match or a code.")
    if bool(entry.rules) == bool(entry.kind) or (entry.code and entry.rules):
        raise ValueError(f"{where} must have either rules or a kind, and a code must have a kind.")
    if entry.kind and entry.kind not in get_args(Kind):
        raise ValueError(f"{where} has the unknown kind {entry.kind!r}.")
    if not all(type(rule) is str and _RULE_ID.fullmatch(rule) for rule in entry.rules):
        raise ValueError(f"{where} must name its rules by their ids, in snake_case.")
    if entry.message and not entry.source:
        raise ValueError(f"{where} must give the source of its message.")
    return entry


def load(text: str, name: str) -> tuple[Wording, ...]:
    """Read and validate one file of the data."""
    tables = tomllib.loads(text)["error"]
    return tuple(_wording(table, f"error {number} of {name}") for number, table in enumerate(tables, 1))


@functools.cache
def shipped() -> Wordings:
    """Return the wordings that come with turngate. They are read on the first call."""
    folder = resources.files(__package__)
    return Wordings(tuple(entry for name in _FILES for entry in load((folder / name).read_text("utf-8"), name)))
