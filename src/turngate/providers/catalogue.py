"""The catalogue is one immutable value that holds the providers, the rules and the known wordings of errors."""

import fnmatch
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, NamedTuple

from turngate.apis import APIS
from turngate.model.findings import Api, Level
from turngate.model.provider_error import ProviderError
from turngate.model.request.view import View
from turngate.model.rule import Rule, Topic
from turngate.providers import errors
from turngate.providers.files import GENERIC, Provider, ProviderFile, Table, providers_of, shipped_files
from turngate.providers.models import normal_name
from turngate.providers.profile import Profile

_MAX_NAME = 256


class Addition(NamedTuple):
    """A rule from outside turngate, with its level on every profile and the words of the errors that confirm it."""

    rule: Rule
    level: Level = "reject"
    errors: Sequence[str] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Catalogue:
    """It is pickled as its `recipe`, a cached function that makes the same catalogue in another process."""

    providers: Mapping[str, Provider]
    rules: Mapping[str, Rule]
    recipe: Callable[[], "Catalogue"] | None = None
    added_errors: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, rules: Iterable[Rule], recipe: Callable[[], "Catalogue"]) -> "Catalogue":
        """Join these rules with the shipped provider files. A test validates those, so that no start has to."""
        providers = providers_of({file: file.table() for file in shipped_files()}, {})
        return cls(MappingProxyType(_in_order(providers.values())), _by_topic(rules), recipe)

    def extended(
        self,
        additions: Sequence[Addition] = (),
        files: Sequence[ProviderFile] = (),
        recipe: Callable[[], "Catalogue"] | None = None,
    ) -> "Catalogue":
        """Return this catalogue with more rules and providers. A mistake in a file raises CatalogueError."""
        from turngate.providers.validation import validated  # Most starts have no files to validate.

        rules = _by_topic((*self.rules.values(), *(one.rule for one in additions)))
        added = _in_order(validated(files, self.providers, rules).values())
        # The added providers come first, so that their hosts and models are matched first.
        providers = added | {name: one for name, one in self.providers.items() if name not in added}
        everywhere: dict[str, Table] = {
            one.rule.id: {} if one.level == "off" else {one.level: list(APIS)} for one in additions
        }
        providers[GENERIC] = replace(providers[GENERIC], rules={**everywhere, **providers[GENERIC].rules})
        added_errors = {**self.added_errors, **{one.rule.id: one.errors for one in additions if one.errors}}
        return Catalogue(MappingProxyType(providers), rules, recipe, MappingProxyType(added_errors))

    def __reduce__(self) -> tuple[Any, ...]:
        if self.recipe is None:
            raise TypeError("this catalogue has no recipe, so another process cannot make it")
        return self.recipe, ()

    @functools.cached_property
    def wordings(self) -> errors.Wordings:
        """They are read when the first error is, and not at start-up."""
        return errors.shipped().extended(self.added_errors) if self.added_errors else errors.shipped()

    def read_error(self, error: object, status: int | None = None, view: View | None = None) -> ProviderError:
        """Parse a provider's error with this catalogue's wordings. `view` is the refused request."""
        return errors.parse(error, status, view, self.wordings)

    def resolve(self, provider: str, api: Api, model: str = "", chosen: Mapping[str, str] = {}) -> Profile:
        """`chosen` is the operator's `[profiles]`: the first pattern that fits the model, in either spelling, wins."""
        model = model[-_MAX_NAME:]
        for pattern, name in chosen.items():
            if fnmatch.fnmatchcase(model, pattern) or fnmatch.fnmatchcase(normal_name(model), pattern):
                return Profile(self, name, api, *self._classify(model), by_operator=name != provider)
        return Profile(self, provider, api, *self._classify(model))

    @functools.cached_property
    def _classify(self) -> Callable[[str], tuple[frozenset[str], str | None, frozenset[str]]]:
        """The function gives a model's families, its maker, and those of the families that are only presumed."""
        providers = self.providers.values()
        tables = (
            {name: _matcher(models) for one in providers for name, models in one.families.items()},
            {name: _matcher(models) for one in providers for name, models in one.presumed.items()},
            {one.name: _matcher(one.makes) for one in providers if one.makes},
        )

        @functools.lru_cache(maxsize=256)
        def classify(model: str) -> tuple[frozenset[str], str | None, frozenset[str]]:
            name = normal_name(model)
            known, presumed, makers = ([key for key, one in table.items() if one.match(name)] for table in tables)
            return frozenset((*known, *presumed)), next(iter(makers), None), frozenset(presumed).difference(known)

        return classify

    def profile_of(self, host: str, port: int | None = None, path: str = "") -> str:
        """Name the provider that a URL belongs to."""
        name = host.lower().rstrip(".")
        for provider in self.providers.values():
            for pattern in provider.hosts:
                address, slash, start = pattern.partition("/")
                given = f"{name}:{port or ''}" if ":" in address else name
                if fnmatch.fnmatchcase(given, address.lower()) and path.startswith(slash + start):
                    return provider.name
        return GENERIC

    def levels(self, rule_id: str) -> Iterator[tuple[str, Level, Api]]:
        """Yield each provider that has the rule, with its level on each API."""
        for provider in self.providers.values():
            table = provider.rules.get(rule_id, {})
            for level in ("reject", "warn"):
                yield from ((provider.name, level, api) for api in table.get(level, ()))

    def apis_of(self, rule: Rule) -> tuple[Api, ...]:
        """A provider rule holds on the API that defines it, and on those that a provider lists. Others hold on all."""
        return self._apis[rule.id]

    @functools.cached_property
    def _apis(self) -> Mapping[str, tuple[Api, ...]]:
        listed = {(rule.id, api.name) for api in APIS.values() for rule in api.rules}
        of_one_api = {rule_id for rule_id, _ in listed}
        for provider in self.providers.values():
            for rule_id, table in provider.rules.items():
                listed.update((rule_id, api) for api in (*table.get("reject", ()), *table.get("warn", ())))

        def apis(rule: Rule) -> tuple[Api, ...]:
            everywhere = rule.is_contract or (rule.topic > Topic.OPTIONS and rule.id not in of_one_api)
            return tuple(api for api in APIS if everywhere or (rule.id, api) in listed)

        return {rule.id: apis(rule) for rule in self.rules.values()}


def _in_order(providers: Iterable[Provider]) -> dict[str, Provider]:
    return {one.name: one for one in sorted(providers, key=lambda one: (one.position, one.name))}


def _by_topic(rules: Iterable[Rule]) -> Mapping[str, Rule]:
    return MappingProxyType({rule.id: rule for rule in sorted(rules, key=lambda rule: rule.topic)})


def _matcher(patterns: Sequence[str]) -> re.Pattern[str]:
    """With no patterns, it matches nothing."""
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")
