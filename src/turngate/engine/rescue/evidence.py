"""The strategies that go by evidence: the error's words, its numbers, what it points at, and the request's warnings.

Each yields groups of suspects, the best-founded first. One that finds nothing never blocks the next.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turngate.engine.check import Active, Checker, Reading, findings_of
from turngate.model.findings import Fault, Finding, Path
from turngate.model.provider_error import ProviderError
from turngate.model.rule import Rule, Topic

_LIMITING = ("maximum", "max", "at most", "limit", "too many", "exceed", "exceeds", "exceeded", "more than", "up to")


class Suspect(NamedTuple):
    """A rule, with those of its faults that the error may be about."""

    active: Active
    faults: list[Fault]
    named: bool = True  # The error names them, and does not merely fit them.
    limit: int | None = None  # The limit under which the rule found them.

    def finding(self, key: str) -> Finding:
        return findings_of(self.active._replace(level="reject", overridden=True), key, self.faults[:1])[0]


class Inquiry:
    """Holds one request as it was sent, and the error that it drew."""

    def __init__(self, checker: Checker, reading: Reading, error: ProviderError) -> None:
        self._reading, self._view, self._error = reading, reading.view, error
        self._plan = checker.plan(reading.profile)
        self._rules = {
            rule.id: rule
            for rule in checker.rule_set.values()
            if rule.check
            and checker.overrides.get(rule.id) != "off"
            and (reading.profile.api in checker.catalogue.apis_of(rule) or rule.on_any_api)
        }
        self._worded = [self._rules[rule_id] for rule_id in error.rules if rule_id in self._rules]

    def by_numbers(self) -> Iterator[list[Suspect]]:
        """The error gives a limit on something that the request has more of."""
        error = self._error
        for rule in self._rules.values():
            if (counts := rule.counts) is None or not (rule in self._worded or error.says(*counts.nouns)):
                continue
            present = counts.of(self._view)
            below = [number for number in error.numbers if counts.least <= number < present]
            if below and (rule in self._worded or present in error.numbers or error.says(*_LIMITING)):
                limits = [max(below)]
            else:
                limits = [present // 2, present // 4, 1] if counts.may_halve and rule in self._worded else []
            for limit in filter(None, dict.fromkeys(limits)):
                entry = self._reading.profile.entry(rule.id)
                if suspect := self._suspect(Active.of(rule, entry._replace(limits={**entry.limits, "limit": limit}))):
                    yield [suspect._replace(limit=limit)]

    def by_words(self) -> Iterator[list[Suspect]]:
        """The error uses the known words of a rule. What the request itself shows is the likelier cause."""
        suspects = [suspect for rule in self._worded if (suspect := self._confirmed(rule))]
        shown = [one for one in suspects if one.active.rule.topic != Topic.REFUSAL]
        profile = self._reading.profile
        own = [one for one in shown if profile.api in profile.catalogue.apis_of(one.active.rule)]
        yield own
        yield from ([one] for one in shown if one not in own)
        yield from ([one] for one in suspects if one not in shown)

    def by_place(self) -> Iterator[list[Suspect]]:
        """The error points at a field, a part, a call or a tool. A warning at that place has the gentler fix."""
        for rule in self._rules.values():
            if rule.points and (pointed := self._blamed(rule)):
                paths = {fault.path for fault in pointed.faults}
                yield [one._replace(named=True) for one in self.warnings if _touches(one.faults, paths)]
                yield [pointed]
        yield [one._replace(named=True) for one in self.warnings if self._agrees(one, self._error.places, 2)]

    def by_warnings(self) -> Iterator[list[Suspect]]:
        """A gateway that translates moves the indexes, and many say no more than "Bad request"."""
        yield [one for one in self.warnings if not self._error.places or self._agrees(one, self._error.places, 1)]

    def incurable(self) -> Suspect | None:
        """Find a fault that the error's words confirm, and that no edit can mend."""
        fixless = (rule for rule in self._worded if rule.topic == Topic.REFUSAL and not rule.fixes)
        return next(filter(None, map(self._blamed, fixless)), None)

    def is_hopeless(self) -> bool:
        """Tell whether the fault has no cure, and the words fit no ordinary rule better."""
        suspect = self.incurable()
        better = self._worded[: self._worded.index(suspect.active.rule)] if suspect else []
        return suspect is not None and all(rule.topic == Topic.REFUSAL for rule in better)

    @functools.cached_property
    def warnings(self) -> list[Suspect]:
        return [one._replace(named=False) for one in map(self._suspect, self._plan) if one]

    def _suspect(self, active: Active) -> Suspect | None:
        faults = list(active.faults(self._view, self._reading.context))
        return Suspect(active, faults) if faults else None

    def _agrees(self, suspect: Suspect, places: Sequence[Path], depth: int) -> bool:
        return any(fault.path[:depth] == place[:depth] for fault in suspect.faults for place in places)

    def _confirmed(self, rule: Rule) -> Suspect | None:
        """The words confirm the rule also where the profile lacks it, so every provider's limits are tried."""
        if rule.topic == Topic.REFUSAL:
            return None if rule.counts else self._blamed(rule)
        own = [active for active in self._plan if active.rule is rule]
        others = () if rule.is_contract else (Active.of(rule, one) for one in self._reading.profile.borrowed(rule.id))
        tools = [one for one in self._error.places if any(one[:2] == tool.path[:2] for tool in self._view.tools)]
        suspects = filter(None, map(self._suspect, (*own, *others)))
        return next((one for one in suspects if not tools or self._agrees(one, tools, 2)), None)

    def _blamed(self, rule: Rule) -> Suspect | None:
        suspect = self._suspect(Active.of(rule, self._reading.profile.entry(rule.id)))
        if suspect is None or rule.blames is None:
            return suspect
        faults = list(rule.blames(self._view, self._error, suspect.faults))
        return suspect._replace(faults=faults) if faults else None


def _touches(faults: Sequence[Fault], paths: set[Path]) -> bool:
    """Tell whether a fault is at, inside or around one of the places."""
    around = {path[:length] for path in paths for length in range(1, len(path))}
    return any(one.path in around or any(one.path[: at + 1] in paths for at in range(len(one.path))) for one in faults)
