"""The check itself: bytes, to a view, to findings. The proxy, the CLI, the guard and the mock all come through here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from turngate.core import readers
from turngate.core.decoding import MAX_DEPTH, Document, Unreadable, decode, wire_bytes
from turngate.core.findings import (
    APIS,
    HISTORIES,
    LEVELS,
    MAX_FINDINGS,
    Api,
    Fault,
    Finding,
    History,
    Level,
    Report,
    Severity,
    show_path,
)
from turngate.core.pairing import Pairing, pair
from turngate.core.policy import RESERVED_FIELDS, Policy
from turngate.core.projection import project
from turngate.core.providers import ADJOIN_IN_RESPONSES, PROFILES
from turngate.core.rules import RULES
from turngate.core.rules.registry import Check, Context, Need, Rule, lacking
from turngate.core.text import kind_of, unknown
from turngate.core.view import View


class Facts(NamedTuple):
    """What is known about a request from outside its body."""

    deployment: str | None = None
    beta: str = ""
    stored: bool = False  # A saved conversation, which may end anywhere.
    agent: bool = False  # The path names an agent, whose tools the server holds.


NO_FACTS = Facts()


@dataclass(slots=True)
class Checked:
    report: Report
    api: Api
    view: View | None = None  # None if the body is no JSON object. With projected history, the projection's.
    pairing: Pairing | None = None
    projected: bool = False  # Projection changed the body.


class Checker:
    """The rules of one profile and one set of overrides, chosen once for each API."""

    def __init__(
        self,
        profile: str = "generic",
        history: History = "direct",
        rules: Mapping[str, Level] | None = None,
        policy: Policy | None = None,
        max_depth: int = MAX_DEPTH,
    ) -> None:
        self.overrides = dict(rules or {})
        _require("profile", profile, PROFILES)
        _require("history mode", history, HISTORIES)
        for rule_id, level in self.overrides.items():
            _require("rule", rule_id, RULES)
            _require("severity", level, LEVELS)
        self.profile, self.history, self.policy, self.max_depth = profile, history, policy, max_depth
        self.reserved = policy.reserved if policy else RESERVED_FIELDS
        self._plans: dict[object, list[tuple[Rule, Check]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Checker, (self.profile, self.history, self.overrides, self.policy, self.max_depth)

    def level(self, rule_id: str, api: Api) -> Level:
        """An override also turns a rule on for a profile that lacks it."""
        rule = RULES[rule_id]
        return (self.overrides.get(rule_id) or rule.level(api, self.profile)) if api in rule.apis else "off"

    def adjoins(self, view: View) -> bool:
        return view.results_adjoin or self.profile in ADJOIN_IN_RESPONSES

    def check(self, body: object, api: Api | None = None, facts: Facts = NO_FACTS, *, exact: bool = False) -> Checked:
        """Check bytes, or whatever an SDK could send as JSON."""
        try:
            document = decode(wire_bytes(body), self.max_depth, exact=exact)
        except Unreadable as error:
            return self.unreadable(str(error), api)
        return self.check_document(document, api, facts)

    def unreadable(self, problem: str, api: Api | None) -> Checked:
        api = _known_api(api) or "chat"
        return Checked(Report(self.findings("invalid_json", api, [Fault((), problem)])), api)

    def check_document(self, document: Document, api: Api | None = None, facts: Facts = NO_FACTS) -> Checked:
        body = document.value
        if type(body) is not dict:
            return self.unreadable(f"the body is {kind_of(body)}, not an object.", api)
        api = _known_api(api) or readers.detect(body)
        view = readers.read(body, api)
        view.hidden_tools = view.hidden_tools or facts.agent
        found: list[Finding] = []
        if self.history == "projected" and not view.shape_faults:
            view = self._project(view, found)
        pairing = pair(view, adjoin=self.adjoins(view), stored=facts.stored)
        context = Context(
            self.profile,
            self.history,
            self.policy,
            self.reserved,
            pairing,
            document.repeated_keys,
            facts.deployment,
            facts.beta,
        )
        # What cannot be read would only set off rules further down, and hide the cause among their findings.
        unreadable = bool(view.shape_faults) and self.level("invalid_shape", api) == "reject"
        for rule, check in self._plan(api, lacking(view, pairing)):
            if unreadable and rule.stage != "body":
                continue
            faults = iter(check(view, context))
            first = next(faults, None)
            if first is not None and not (rule.ending and facts.stored):
                found += self.findings(rule.id, api, _doubted(rule, view, chain([first], faults)))
        return Checked(Report(ranked(found) if found else found), api, view, pairing, view.body is not body)

    def _plan(self, api: Api, absent: tuple[Need | None, ...]) -> list[tuple[Rule, Check]]:
        plan = self._plans.get((api, absent))
        if plan is None:
            useful = (rule for rule in RULES.values() if rule.needs is None or rule.needs not in absent)
            plan = [(rule, rule.check) for rule in useful if rule.check and self.level(rule.id, api) != "off"]
            self._plans[api, absent] = plan
        return plan

    def _project(self, view: View, found: list[Finding]) -> View:
        body = project(view)
        projected = view if body is view.body else readers.read(body, view.api)
        if view.server_state:
            problem = "part of this conversation is held by the provider, so its tool protocol cannot be taken out."
        elif projected.body.get(view.key) == []:
            problem = "no message is left once the tool protocol is out."
        else:
            return projected
        found += self.findings("projection_not_possible", view.api, [Fault((view.key,), problem)])
        return projected

    def findings(self, rule_id: str, api: Api, *groups: Iterable[Fault]) -> list[Finding]:
        """Give faults their rule's severity and remedy. Warnings never use up the room of a rejection."""
        rule, level = RULES[rule_id], self.level(rule_id, api)
        made: list[Finding] = []
        if level == "off":
            return made
        room = {"reject": MAX_FINDINGS, "warn": MAX_FINDINGS}
        for fault in (fault for group in groups for fault in group):
            severity: Severity = "warn" if fault.mild and rule_id not in self.overrides else level
            if room[severity]:
                room[severity] -= 1
                made.append(_finding(rule, severity, fault))
            elif severity == level:
                break
        return made


def _doubted(rule: Rule, view: View, faults: Iterable[Fault]) -> Iterable[Fault]:
    """Make a warning of each fault whose premise an entry that we do not know could change."""
    novel = readers.novel_entries(view) if rule.doubted else set()
    for fault in faults:
        if novel and rule.doubted == "near":
            places = (int(fault.path[1]), *fault.related)
            doubt = any(place + step in novel for place in places for step in (-1, 0, 1))
        else:
            doubt = bool(novel)
        yield fault._replace(mild=True) if doubt else fault


def _finding(rule: Rule, severity: Severity, fault: Fault) -> Finding:
    path = fault.path
    in_transcript = len(path) > 1 and path[0] in ("messages", "input") and isinstance(path[1], int)
    places = (int(path[1]), *fault.related) if in_transcript else ()
    param = show_path(path) or None
    message = f"{fault.problem} {fault.remedy or rule.remedy}"
    return Finding(rule.id, severity, param, message, places, (fault.subject or param or "")[:256])


def ranked(found: list[Finding]) -> list[Finding]:
    """Rejections first, the body before the transcript before a provider's taste, and then the earliest place."""
    spans = [
        (min(finding._places), max(finding._places))
        for finding in found
        if finding._places and finding.severity == "reject" and RULES[finding.rule].stage == "contract"
    ]

    def is_echo(finding: Finding) -> bool:
        return RULES[finding.rule].echo and any(low <= finding._places[0] <= high for low, high in spans)

    def rank(finding: Finding) -> tuple[bool, int, float]:
        stage = ("body", "contract", "provider").index(RULES[finding.rule].stage)
        return finding.severity != "reject", stage, min(finding._places, default=float("inf")) if stage == 1 else 0

    ordered = sorted((finding for finding in found if not is_echo(finding)), key=rank)
    # The proxy's decision reads these in every mode, so a flood of other findings must not push them out.
    last = {
        finding.rule: finding for finding in reversed(ordered[MAX_FINDINGS:]) if RULES[finding.rule].stage == "body"
    }
    return [*ordered[: MAX_FINDINGS - len(last)], *last.values()]


def _require(what: str, value: object, known: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in known:
        raise ValueError(unknown(what, str(value), known))


def _known_api(api: Api | None) -> Api | None:
    if api is not None:
        _require("api", api, APIS)
    return api
