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
from typing import Any, Literal, NamedTuple

from turngate.model.findings import LEVELS, Api, Level
from turngate.providers.models import normal_name

GENERIC = "generic"
_NOT_LIMITS = ("reject", "warn", "off", "models", "own_host", "evidence", "for")
_MAX_NAME = 256


@dataclass(frozen=True)
class Provider:
    name: str
    position: int = 100  # In listings. A rule that a profile lacks takes the limits of the first that has it.
    hosts: list[str] = field(default_factory=list)  # Shell patterns, with a port or the start of a path if need be.
    key_header: str | None = None  # Where it reads a key, if its API does not say.
    otel_name: str | None = None  # As OpenTelemetry's conventions call it, if not by `name`.
    makes: list[str] = field(default_factory=list)  # The models whose maker it is.
    serves_as: Literal["gateway", "platform"] | None = None  # The maker's rules warn behind one, and hold on the other.
    checked: str = ""  # The month in which the evidence was last read.
    families: dict[str, list[str]] = field(default_factory=dict)
    rules: dict[str, dict[str, Any]] = field(default_factory=dict)
    replies: dict[str, Any] = field(default_factory=dict)  # Habits that the strict provider copies.


class Entry(NamedTuple):
    """What one provider makes of one rule, on one API and for one model."""

    provider: str
    level: Level | None = None  # None where it names none.
    limits: Mapping[str, Any] = {}
    applies: bool = True  # False where the rule is about other models.


class Profile(NamedTuple):
    """A provider's rules for one API and one model. It holds the model's maker and families, and not its name."""

    provider: str
    api: Api
    families: frozenset[str] = frozenset()
    maker: str | None = None
    by_operator: bool = False  # `[profiles]` chose the provider, which stands behind some other host.

    def entry(self, rule_id: str, provider: str | None = None) -> Entry:
        """A table under `for` adds to the rule's own where its name is that of the API or of one of the families."""
        name = provider or self.provider
        table = PROVIDERS[name].rules.get(rule_id, {})
        cases = [case for key, case in table.get("for", {}).items() if key == self.api or key in self.families]
        level: Level | None = None
        limits: dict[str, Any] = {}
        for case in (table, *cases):
            level = next((one for one in LEVELS if self.api in case.get(one, ())), level)
            for key in case.keys() - _NOT_LIMITS:
                limits[key] = [*limits[key], *case[key]] if type(limits.get(key)) is list else case[key]
        if table.get("own_host") and name != self.provider:
            level = None
        elif table.get("own_host") and self.by_operator and level == "reject":
            level = "warn"
        return Entry(name, level, limits, "models" not in table or not self.families.isdisjoint(table["models"]))

    def entries(self, rule_id: str) -> list[Entry]:
        """Who has a say on a provider rule: the model's maker, and the provider or else `generic`."""
        own = self.entry(rule_id)
        found = [own if own.level else self.entry(rule_id, GENERIC)]
        serves_as = PROVIDERS[self.provider].serves_as
        if serves_as and self.maker and own.level != "off":
            maker = self.entry(rule_id, self.maker)
            found.insert(
                0, maker._replace(level="warn") if serves_as == "gateway" and maker.level == "reject" else maker
            )
        return [entry for entry in found if entry.level in ("reject", "warn")]

    def borrowed(self, rule_id: str) -> list[Entry]:
        """Every provider's limits for a rule, for a profile that lacks it."""
        found = (self.entry(rule_id, name) for name, provider in PROVIDERS.items() if rule_id in provider.rules)
        return [entry for entry in found if entry.level != "off"]


def _load() -> Mapping[str, Provider]:
    files = (file for file in resources.files(__name__).iterdir() if file.name.endswith(".toml"))
    loaded = (Provider(file.name.removesuffix(".toml"), **tomllib.loads(file.read_text("utf-8"))) for file in files)
    return {provider.name: provider for provider in sorted(loaded, key=lambda one: (one.position, one.name))}


def _matcher(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)))


PROVIDERS = _load()


@functools.cache
def _model_patterns() -> tuple[Mapping[str, re.Pattern[str]], Mapping[str, re.Pattern[str]]]:
    families = {name: _matcher(models) for one in PROVIDERS.values() for name, models in one.families.items()}
    return families, {name: _matcher(one.makes) for name, one in PROVIDERS.items() if one.makes}


@functools.lru_cache(maxsize=256)
def _families_and_maker(model: str) -> tuple[frozenset[str], str | None]:
    name, (families, makers) = normal_name(model), _model_patterns()
    maker = next((maker for maker, pattern in makers.items() if pattern.match(name)), None)
    return frozenset(family for family, pattern in families.items() if pattern.match(name)), maker


def resolve(provider: str, api: Api, model: str = "", chosen: Mapping[str, str] = {}) -> Profile:
    """`chosen` is the operator's `[profiles]`: the first pattern that fits the model, in either spelling, wins."""
    model = model[-_MAX_NAME:]
    for pattern, name in chosen.items():
        if fnmatch.fnmatchcase(model, pattern) or fnmatch.fnmatchcase(normal_name(model), pattern):
            return Profile(name, api, *_families_and_maker(model), by_operator=name != provider)
    return Profile(provider, api, *_families_and_maker(model))


def profile_of(host: str, port: int | None, path: str = "") -> str:
    """The name of the provider that a URL belongs to."""
    name = host.lower().rstrip(".")
    for provider in PROVIDERS.values():
        for pattern in provider.hosts:
            address, slash, start = pattern.partition("/")
            if fnmatch.fnmatchcase(f"{name}:{port or ''}" if ":" in address else name, address) and path.startswith(
                slash + start
            ):
                return provider.name
    return GENERIC


def levels(rule_id: str) -> Iterable[tuple[str, Level, Api]]:
    """Each provider that has the rule, with its level on each API."""
    for provider in PROVIDERS.values():
        table = provider.rules.get(rule_id, {})
        for level in ("reject", "warn"):
            yield from ((provider.name, level, api) for api in table.get(level, ()))
