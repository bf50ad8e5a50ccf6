"""Checks a body: it decodes it, reads it into a view, and runs the rules. Every entry point comes through here."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from turngate import apis
from turngate.engine.clean_tools import CleanTools
from turngate.model.findings import (
    HISTORIES,
    LEVELS,
    MAX_FINDINGS,
    Api,
    Fault,
    Finding,
    History,
    Json,
    Level,
    Report,
    Severity,
    show_path,
)
from turngate.model.json.decoding import MAX_DEPTH, Document, Unreadable, as_list, as_text, decode, wire_bytes
from turngate.model.request.pairing import Pairing, pair
from turngate.model.request.policy import RESERVED_FIELDS, Policy
from turngate.model.request.projection import project
from turngate.model.request.route import NO_FACTS, Facts
from turngate.model.request.view import View
from turngate.model.rule import Check, Context, Need, Rule, Topic, lacking
from turngate.model.text import kind_of, unknown
from turngate.providers import GENERIC, Catalogue, Entry, Profile, Provider
from turngate.rules import shipped
from turngate.rules.contract.body import invalid_json, invalid_shape
from turngate.rules.contract.pairing import interrupted_tool_group
from turngate.rules.contract.policy import projection_not_possible


@dataclass(slots=True)
class Checked:
    report: Report
    api: Api
    # It is None if the body is not a JSON object. With projected history, it is the projection's view.
    view: View | None = None
    pairing: Pairing | None = None
    projected: bool = False  # Projection changed the body.
    profile: str | None = None  # This is the profile that the model selected.
    reading: "Reading | None" = None  # This is the body as it arrived, before any projection.
    found: Sequence[Finding] = ()  # Unlike the report, this leaves out no echo of another finding.


class Active(NamedTuple):
    """Holds a rule with the level and the limits that one profile and the operator give it."""

    rule: Rule
    level: Severity
    check: Check  # Where the faults were found in another way, this is never called, and `tuple` stands in.
    overridden: bool = False
    source: str = GENERIC  # This names the provider whose limits these are.

    @classmethod
    def of(cls, rule: Rule, entry: Entry, override: Level | None = None) -> "Active":
        assert rule.check is not None
        check = functools.partial(rule.check, **entry.limits) if entry.limits else rule.check
        return cls(
            rule, "reject" if (override or entry.level) == "reject" else "warn", check, bool(override), entry.provider
        )

    def faults(self, view: View, context: Context) -> Iterator[Fault]:
        if self.rule.ending and context.facts.stored:
            return iter(())
        faults = iter(self.check(view, context))
        return _doubted(self.rule, view, faults) if self.rule.doubted else faults

    def severity(self, fault: Fault) -> Severity:
        return "warn" if fault.mild and not self.overridden else self.level


class Reading(NamedTuple):
    """Holds a body that has been read and paired, with the profile that its model selects."""

    view: View
    context: Context
    profile: Profile


class Checker:
    """Checks requests by one provider's rules and one set of overrides.

    It caches a plan for each API and model family.
    """

    def __init__(
        self,
        profile: str = GENERIC,
        history: History = "direct",
        rules: Mapping[str, Level] | None = None,
        policy: Policy | None = None,
        max_depth: int = MAX_DEPTH,
        profiles: Mapping[str, str] | None = None,
        catalogue: Catalogue | None = None,
    ) -> None:
        self.catalogue = catalogue or shipped()
        self.rule_set = self.catalogue.rules
        self.overrides = dict(rules or {})
        self.profiles = dict(profiles or {})
        for name in (profile, *self.profiles.values()):
            _require("profile", name, self.catalogue.providers)
        _require("history mode", history, HISTORIES)
        for rule_id, level in self.overrides.items():
            _require("rule", rule_id, self.rule_set)
            _require("severity", level, LEVELS)
        self.profile, self.history, self.policy, self.max_depth = profile, history, policy, max_depth
        self.reserved = policy.reserved if policy else RESERVED_FIELDS
        self._plans: dict[object, list[Active]] = {}
        self._clean_tools = CleanTools()

    def _arguments(self) -> dict[str, Any]:
        names = ("profile", "history", "overrides", "policy", "max_depth", "profiles", "catalogue")
        return {"rules" if name == "overrides" else name: getattr(self, name) for name in names}

    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves the cached plans out, so each process of the pool makes its own."""
        return type(self), tuple(self._arguments().values())

    def replace(self, **changes: Any) -> Self:
        """Make a checker that differs from this one only in these arguments."""
        return type(self)(**self._arguments() | changes)

    @property
    def provider(self) -> Provider:
        return self.catalogue.providers[self.profile]

    @property
    def is_guarded(self) -> bool:
        """Tells whether the operator has set bounds that hold in every mode."""
        return self.policy is not None or self.history != "direct"

    def level(self, rule_id: str, api: Api) -> Level:
        """Returns a rule's level for an unknown model. An override also turns on a rule that the profile lacks."""
        rule, profile = self.rule_set[rule_id], Profile(self.catalogue, self.profile, api)
        if api not in self.catalogue.apis_of(rule):
            return "off"
        if rule.level is not None:
            return self.overrides.get(rule_id) or rule.level
        if rule.is_contract:
            return self.overrides.get(rule_id) or apis.APIS[api].contract_levels.get(rule_id, "reject")
        return self.overrides.get(rule_id) or next((entry.level for entry in profile.entries(rule_id)), None) or "off"

    def plan(self, profile: Profile, absent: tuple[Need | None, ...] = ()) -> list[Active]:
        """Returns the rules that could find a fault in a request that lacks the things in `absent`."""
        plan = self._plans.get((profile, absent))
        if plan is None:
            useful = (rule for rule in self.rule_set.values() if rule.needs is None or rule.needs not in absent)
            plan = self._plans[profile, absent] = [one for rule in useful for one in self._activated(rule, profile)]
        return plan

    def _activated(self, rule: Rule, profile: Profile) -> list[Active]:
        """Activates a rule once for each provider that has its own limits for it."""
        override = self.overrides.get(rule.id)
        if override == "off" or rule.check is None or rule.topic == Topic.REFUSAL:
            return []
        if profile.api not in self.catalogue.apis_of(rule):
            return []
        if rule.is_contract:
            entries = [profile.entry(rule.id)._replace(level=self.level(rule.id, profile.api))]
        else:
            entries = profile.entries(rule.id)
            if override and all(entry.provider == GENERIC for entry in entries):
                known = {entry.provider for entry in entries}
                entries += [one for one in profile.borrowed(rule.id) if one.applies and one.provider not in known][:1]
        distinct = {repr(entry.limits): entry for entry in reversed(entries) if entry.applies}
        return [
            Active.of(rule, entry, override)
            for entry in sorted(distinct.values(), key=lambda one: one.level != "reject")
        ]

    def check(self, body: object, api: Api | None = None, facts: Facts = NO_FACTS, *, exact: bool = False) -> Checked:
        """Check bytes, or whatever an SDK could send as JSON."""
        try:
            document = decode(wire_bytes(body), self.max_depth, exact=exact)
        except Unreadable as error:
            return self.unreadable(str(error), api)
        return self.check_document(document, api, facts)

    def unreadable(self, problem: str, api: Api | None) -> Checked:
        api = (apis.DEFAULT_API if api is None else apis.named(api)).name
        return Checked(Report(self.findings(invalid_json, api, [Fault((), problem)])), api)

    def read(self, document: Document, api: Api, facts: Facts = NO_FACTS) -> Reading:
        view = apis.read(document.value, api, facts.model)
        if view.api.beta_field and (betas := as_list(view.body.get(view.api.beta_field))):
            facts = facts._replace(beta=",".join(filter(None, (facts.beta, *map(as_text, betas)))))
        view.hidden_tools = view.hidden_tools or facts.holds_tools
        profile = self.catalogue.resolve(self.profile, api, facts.model or view.model, self.profiles)
        adjoin = view.api.results_adjoin or bool(profile.entry(interrupted_tool_group.id).limits.get("results_adjoin"))
        pairing = pair(view, adjoin=adjoin, stored=facts.stored)
        context = Context(self.history, self.policy, self.reserved, pairing, document, facts)
        return Reading(view, context, profile)

    def check_document(self, document: Document, api: Api | None = None, facts: Facts = NO_FACTS) -> Checked:
        body = document.value
        if type(body) is not dict:
            return self.unreadable(f"the body is {kind_of(body)}, not an object.", api)
        api = apis.detect(body) if api is None else apis.named(api).name
        return self.check_reading(self.read(document, api, facts))

    def check_reading(self, reading: Reading) -> Checked:
        view, context, profile = reading
        api = view.api.name
        found: list[Finding] = []
        is_projected = False
        if self.history == "projected" and not view.shape_faults:
            projected = project(view)
            found += self.findings(projection_not_possible, api, _projection_faults(view, projected))
            if is_projected := projected is not view.body:
                view, context, profile = self.read(context.document._replace(value=projected), api, context.facts)
        found += self._run_rules(view, context, profile)
        return Checked(
            Report(self.ranked(found) if found else found),
            api,
            view,
            context.pairing,
            is_projected,
            profile.provider,
            reading,
            found,
        )

    def _run_rules(self, view: View, context: Context, profile: Profile) -> list[Finding]:
        """A rule that finds a fault is run again to collect them. That saves 6% of a small request's instructions."""
        # An unreadable body would trigger the later rules, and their findings would hide the cause.
        unreadable = bool(view.shape_faults) and self.level(invalid_shape.id, profile.api) == "reject"
        tools = CleanTools.key(profile, view.tools)
        found: list[Finding] = []
        for active in self.plan(profile, lacking(view, context.pairing, tools_passed=tools in self._clean_tools)):
            if unreadable and active.rule.topic != Topic.BODY:
                return found
            for _ in active.check(view, context):
                found += findings_of(active, view.key, active.faults(view, context))
                break
        if tools and all(self.rule_set[finding.rule].needs != "tools" for finding in found):
            self._clean_tools.add(tools)
        return found

    def findings(self, rule: Rule, api: Api, faults: Iterable[Fault]) -> list[Finding]:
        """Makes findings of faults that were found outside the pass over a view."""
        level = self.level(rule.id, api)
        if level == "off":
            return []
        return findings_of(Active(rule, level, tuple, rule.id in self.overrides), apis.APIS[api].transcript_key, faults)

    def ranked(self, found: list[Finding]) -> list[Finding]:
        """Sorts findings: rejections first, then by topic (body, transcript, provider), then by the earliest place."""
        rules = self.rule_set
        spans = [
            (min(finding._places), max(finding._places), finding.severity)
            for finding in found
            if finding._places
            and (finding.severity == "reject" or finding.rule in self.overrides)
            and rules[finding.rule].topic == Topic.CONTRACT
        ]

        def is_echo(finding: Finding) -> bool:
            """A fault that the operator has relaxed does not come back under another rule, unless they set that too."""
            return rules[finding.rule].echo and any(
                low <= finding._places[0] <= high and (severity == "reject" or finding.rule not in self.overrides)
                for low, high, severity in spans
            )

        def rank(finding: Finding) -> tuple[bool, int, float]:
            topic = rules[finding.rule].topic
            place = min(finding._places, default=float("inf")) if topic == Topic.CONTRACT else 0
            return finding.severity != "reject", topic, place

        # A platform and the model's maker may both have a rule, and find one fault.
        ordered = sorted((finding for finding in found if not is_echo(finding)), key=rank)
        firsts = {(one.rule, one.param, one.message): one for one in reversed(ordered)}
        ordered = [
            one for one in ordered if rules[one.rule].is_contract or firsts[one.rule, one.param, one.message] is one
        ]
        # The proxy's decision and the report's advice go by the rules, so each keeps its first finding despite the cap.
        leading = {one.rule: at for at, one in reversed(list(enumerate(ordered)))}
        kept = sorted(range(len(ordered)), key=lambda at: leading[ordered[at].rule] != at)[:MAX_FINDINGS]
        return [ordered[at] for at in sorted(kept)]


def _projection_faults(view: View, projected: Json) -> Iterator[Fault]:
    if view.server_state:
        yield Fault(
            (view.key,), "part of this conversation is held by the provider, so its tool protocol cannot be taken out."
        )
    elif projected.get(view.key) == []:
        yield Fault((view.key,), "no message is left once the tool protocol is out.")


def _doubted(rule: Rule, view: View, faults: Iterator[Fault]) -> Iterator[Fault]:
    """Turns a fault into a warning if an entry of an unknown kind could make it untrue."""
    novel: set[int] | None = None
    for fault in faults:
        if novel is None:
            novel = {index for index, item in enumerate(view.items) if not view.api.is_known(item)}
        near = (place + step for place in _places(view.key, fault) for step in (-1, 0, 1))
        doubt = not novel.isdisjoint(near) if rule.doubted == "near" else bool(novel)
        yield fault._replace(mild=True) if doubt else fault


def _places(key: str, fault: Fault) -> tuple[int, ...]:
    path = fault.path
    return (path[1], *fault.related) if len(path) > 1 and path[0] == key and isinstance(path[1], int) else ()


def findings_of(active: Active, key: str, faults: Iterable[Fault]) -> list[Finding]:
    """Give faults their rule's severity and remedy. Warnings never use up the room of a rejection."""
    rule, made = active.rule, []
    room = {"reject": MAX_FINDINGS, "warn": MAX_FINDINGS}
    for fault in faults:
        severity = active.severity(fault)
        if room[severity]:
            room[severity] -= 1
            param, message = show_path(fault.path) or None, f"{fault.problem} {fault.remedy or rule.remedy}".rstrip()
            subject = (fault.subject or param or "")[:256]
            made.append(Finding(rule.id, severity, param, message, _places(key, fault), subject))
        elif severity == active.level:
            break
    return made


def finding_of(rule: Rule, severity: Severity, key: str, fault: Fault) -> Finding:
    """Make a finding of a fault that no check has found. Neither a profile nor the operator sets its severity."""
    return findings_of(Active(rule, severity, tuple), key, [fault])[0]


def _require(what: str, value: object, known: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in known:
        raise ValueError(unknown(what, str(value), known))
