"""Works out what a provider's file makes of a rule, for one API and one model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from turngate.model.findings import LEVELS, Api, Level
from turngate.providers.files import GENERIC, NOT_LIMITS

if TYPE_CHECKING:
    from turngate.providers.catalogue import Catalogue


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

    catalogue: "Catalogue"
    provider: str
    api: Api
    families: frozenset[str] = frozenset()
    maker: str | None = None
    presumed: frozenset[str] = frozenset()  # Those of the families to which the model is only presumed to belong.
    by_operator: bool = False  # `[profiles]` chose the provider, which stands behind some other host.

    def entry(self, rule_id: str, provider: str | None = None) -> Entry:
        """A table under `for` adds to the rule's own where it is named for the API, a family or the platform."""
        name, host = provider or self.provider, self.catalogue.providers[self.provider]
        table = self.catalogue.providers[name].rules.get(rule_id, {})
        names = (self.api, host.name, *host.ancestors) if host.serves_as == "platform" else (self.api,)
        cases = [case for key, case in table.get("for", {}).items() if key in names or key in self.families]
        level: Level | None = None
        limits: dict[str, Any] = {}
        for case in (table, *cases):
            level = next((one for one in LEVELS if self.api in case.get(one, ())), level)
            for key in case.keys() - NOT_LIMITS:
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
        serves_as = self.catalogue.providers[self.provider].serves_as
        if serves_as and self.maker and own.level != "off":
            maker = self.entry(rule_id, self.maker)
            confirmed = self.catalogue.providers[self.maker].rules.get(rule_id, {}).get("on_platforms", ())
            found.insert(0, maker if serves_as == "platform" and self.api in confirmed else maker.softened())
        return [entry for entry in found if entry.level in ("reject", "warn")]

    def borrowed(self, rule_id: str) -> list[Entry]:
        """Every provider's limits for a rule, for a profile that lacks it."""
        found = (self.entry(rule_id, name) for name, one in self.catalogue.providers.items() if rule_id in one.rules)
        return [entry for entry in found if entry.level != "off"]
