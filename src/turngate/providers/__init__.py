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
_NOT_LIMITS = ("reject", "warn", "off", "models", "own_host", "on_platforms", "evidence", "for")
_MAX_NAME = 256


@dataclass(frozen=True)
class Provider:
    name: str
    position: int = 100  # In listings. A rule that a profile lacks takes the limits of the first that has it.
    hosts: list[str] = field(default_factory=list)  # Shell patterns, with a port or the start of a path if need be.
    key_header: str | None = None  # Where it reads a key, if its API does not say.
    otel_name: str | None = None  # As OpenTelemetry's conventions call it, if not by `name`.
    makes: list[str] = field(default_factory=list)  # The models whose maker it is.
    serves_as: Literal["gateway", "platform"] | None = None  # It serves other makers' models.
    checked: str = ""  # The month in which the evidence was last read.
    families: dict[str, list[str]] = field(default_factory=dict)
    presumed: dict[str, list[str]] = field(default_factory=dict)  # For a family, the newer models that may belong.
    rules: dict[str, dict[str, Any]] = field(default_factory=dict)
    replies: dict[str, Any] = field(default_factory=dict)  # Habits that the strict provider copies.


class Entry(NamedTuple):
    """What one provider makes of one rule, on one API and for one model."""

    provider: str
    level: Level | None = None  # None where it names none.
    limits: Mapping[str, Any] = {}
    applies: bool = True  # False where the rule is about other models.

    def softened(self) -> "Entry":
        """This is the same entry, with a warning in place of a rejection."""
        return self._replace(level="warn") if self.level == "reject" else self


class Profile(NamedTuple):
    """A provider's rules for one API and one model. It holds the model's maker and families, and not its name."""

    provider: str
    api: Api
    families: frozenset[str] = frozenset()
    maker: str | None = None
    presumed: frozenset[str] = frozenset()  # Those of the families to which the model is only presumed to belong.
    by_operator: bool = False  # `[profiles]` chose the provider, which stands behind some other host.

    def entry(self, rule_id: str, provider: str | None = None) -> Entry:
        """A table under `for` adds to the rule's own where it is named for the API, a family or the platform."""
        name = provider or self.provider
        table = PROVIDERS[name].rules.get(rule_id, {})
        platform = self.provider if PROVIDERS[self.provider].serves_as == "platform" else None
        cases = [
            case for key, case in table.get("for", {}).items() if key in (self.api, platform) or key in self.families
        ]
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
        """Who has a say on a provider rule. Whatever rests on a presumed family only warns."""
        found = self._entries(rule_id)
        if not self.presumed:
            return found
        known = self._replace(families=self.families - self.presumed)._entries(rule_id)
        return known + [entry.softened() for entry in found if entry not in known]

    def _entries(self, rule_id: str) -> list[Entry]:
        """The model's maker has a say, and so has the provider or else `generic`.

        Another host may not make the maker's checks. So the maker's rule only warns there, unless the host is a
        platform and the rule's `on_platforms` names this API.
        """
        own = self.entry(rule_id)
        found = [own if own.level else self.entry(rule_id, GENERIC)]
        serves_as = PROVIDERS[self.provider].serves_as
        if serves_as and self.maker and own.level != "off":
            maker = self.entry(rule_id, self.maker)
            confirmed = PROVIDERS[self.maker].rules.get(rule_id, {}).get("on_platforms", ())
            found.insert(0, maker if serves_as == "platform" and self.api in confirmed else maker.softened())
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
def _model_patterns() -> tuple[Mapping[str, re.Pattern[str]], ...]:
    families = {name: _matcher(models) for one in PROVIDERS.values() for name, models in one.families.items()}
    presumed = {name: _matcher(models) for one in PROVIDERS.values() for name, models in one.presumed.items()}
    return families, presumed, {name: _matcher(one.makes) for name, one in PROVIDERS.items() if one.makes}


@functools.lru_cache(maxsize=256)
def _classify(model: str) -> tuple[frozenset[str], str | None, frozenset[str]]:
    """Returns a model's families, its maker, and those of the families that are only presumed."""
    name = normal_name(model)
    known, presumed, makers = (
        [key for key, pattern in patterns.items() if pattern.match(name)] for patterns in _model_patterns()
    )
    return frozenset((*known, *presumed)), next(iter(makers), None), frozenset(presumed).difference(known)


def resolve(provider: str, api: Api, model: str = "", chosen: Mapping[str, str] = {}) -> Profile:
    """`chosen` is the operator's `[profiles]`: the first pattern that fits the model, in either spelling, wins."""
    model = model[-_MAX_NAME:]
    for pattern, name in chosen.items():
        if fnmatch.fnmatchcase(model, pattern) or fnmatch.fnmatchcase(normal_name(model), pattern):
            return Profile(name, api, *_classify(model), by_operator=name != provider)
    return Profile(provider, api, *_classify(model))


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
