"""What providers refuse, as one TOML file for each, and the catalogue that reads them.

docs/architecture.md describes the files. A test validates them, so nothing here does.
"""

import fnmatch
import functools
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, NamedTuple

from turngate.model.findings import Api, Level
from turngate.providers.models import normal_name

GENERIC = "generic"
_NOT_LIMITS = ("reject", "warn", "models", "evidence", "for")


@dataclass(frozen=True)
class Provider:
    name: str
    position: int = 100  # In listings. A rule that a profile lacks takes the limits of the first that has it.
    hosts: list[str] = field(default_factory=list)  # Shell patterns, with a port where that matters.
    key_header: str | None = None  # Where it reads a key, if its API does not say.
    checked: str = ""  # The month in which the evidence was last read.
    families: dict[str, list[str]] = field(default_factory=dict)
    rules: dict[str, dict[str, Any]] = field(default_factory=dict)
    replies: dict[str, Any] = field(default_factory=dict)  # Habits that the strict provider copies.


class Entry(NamedTuple):
    """What one provider makes of one rule, on one API and for one model."""

    level: Level | None  # None where it names none.
    limits: Mapping[str, Any]
    applies: bool = True  # False where the rule is about other models.


class Profile(NamedTuple):
    """A provider's rules for one API and one model. It holds the model's families, and not its name."""

    provider: str
    api: Api
    families: frozenset[str] = frozenset()

    def entry(self, rule_id: str) -> Entry:
        return _entry(PROVIDERS[self.provider].rules.get(rule_id), self)

    def borrowed(self, rule_id: str) -> Entry:
        """For a rule that the operator has turned on where the provider lacks it."""
        tables = (provider.rules[rule_id] for provider in PROVIDERS.values() if rule_id in provider.rules)
        return next((entry for table in tables if (entry := _entry(table, self)).applies), Entry(None, {}, False))


def _entry(table: Mapping[str, Any] | None, profile: Profile) -> Entry:
    """A table under `for` adds to the rule's own where its name is that of the API or of one of the families."""
    if table is None:
        return Entry(None, {})
    cases = [case for name, case in table.get("for", {}).items() if name == profile.api or name in profile.families]
    level: Level | None = None
    limits: dict[str, Any] = {}
    for case in (table, *cases):
        level = (
            "warn"
            if profile.api in case.get("warn", ())
            else "reject"
            if profile.api in case.get("reject", ())
            else level
        )
        for name, value in case.items():
            if name not in _NOT_LIMITS:
                limits[name] = [*limits[name], *value] if type(value) is list and name in limits else value
    return Entry(level, limits, "models" not in table or not profile.families.isdisjoint(table["models"]))


def _load() -> Mapping[str, Provider]:
    files = (file for file in resources.files(__name__).iterdir() if file.name.endswith(".toml"))
    loaded = (Provider(file.name.removesuffix(".toml"), **tomllib.loads(file.read_text("utf-8"))) for file in files)
    return {provider.name: provider for provider in sorted(loaded, key=lambda one: (one.position, one.name))}


def _matcher(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)))


PROVIDERS = _load()


@functools.cache
def _families() -> Mapping[str, re.Pattern[str]]:
    return {name: _matcher(models) for one in PROVIDERS.values() for name, models in one.families.items()}


@functools.lru_cache(maxsize=256)
def _families_of(model: str) -> frozenset[str]:
    name = normal_name(model)
    return frozenset(family for family, pattern in _families().items() if pattern.match(name))


def resolve(provider: str, api: Api, model: str = "") -> Profile:
    return Profile(provider, api, _families_of(model[-256:]))


def profile_of(host: str, port: int | None) -> str:
    """The name of the provider that a host belongs to."""
    address = f"{host.lower().rstrip('.')}:{port or ''}"
    for provider in PROVIDERS.values():
        if any(fnmatch.fnmatchcase(address, one if ":" in one else f"{one}:*") for one in provider.hosts):
            return provider.name
    return GENERIC


def levels(rule_id: str) -> Iterable[tuple[str, Level, Api]]:
    """Each provider that has the rule, with its level on each API."""
    for provider in PROVIDERS.values():
        table = provider.rules.get(rule_id, {})
        for level in ("reject", "warn"):
            yield from ((provider.name, level, api) for api in table.get(level, ()))
