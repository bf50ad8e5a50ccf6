"""From a provider's refusal to the fault that it confirms, and to the request that may be sent in its place."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from turngate.engine.check import Active, Checked, Checker, Reading, findings_of
from turngate.engine.repair import Lesson, Options, Repaired, digest, repair
from turngate.model.findings import Fault, Finding, Path, Report
from turngate.model.json.decoding import Document, as_list, as_object, as_text
from turngate.model.refusal import Refusal
from turngate.model.request.route import Facts
from turngate.model.request.view import View
from turngate.model.rule import Rule, Topic
from turngate.rules import apis_of
from turngate.rules.provider.translated import ON_ANY_API

_OPENING_ENTRIES = 4


class Suspect(NamedTuple):
    active: Active
    faults: list[Fault]

    @property
    def lesson(self) -> Lesson:
        marks = frozenset(digest(fault.mark) for fault in self.faults if fault.mark is not None)
        return Lesson(self.active.rule.id, self.active.source, marks or None, self.faults[0].named)


class Answer(NamedTuple):
    """`finding` is the fault that the refusal points to, where we can tell. `repaired` is set if an edit answers it."""

    finding: Finding | None = None
    repaired: Repaired | None = None
    lessons: Sequence[Lesson] = ()  # Those that were known, and then the new ones.


def rules_that_say(refusal: Refusal, rules: Iterable[Rule]) -> list[Rule]:
    """The rules whose known words the refusal uses: by the longest words, a rule's foremost ones, and its reach."""
    fits = {rule: [(-len(one), at) for at, one in enumerate(rule.errors) if refusal.says(one)] for rule in rules}
    return sorted((rule for rule, own in fits.items() if own), key=lambda rule: (min(fits[rule]), -len(apis_of(rule))))


class _Inquiry:
    """Finds what a refusal confirms, the best-founded answer first."""

    def __init__(self, checker: Checker, reading: Reading, refusal: Refusal) -> None:
        self._reading, self._refusal = reading, refusal
        self._view, self._plan = reading.view, checker.plan(reading.profile)
        self._places = refusal.places(reading.view.body)
        usable = [rule for rule in checker.rule_set.values() if rule.check and checker.overrides.get(rule.id) != "off"]
        self._rules = [rule for rule in usable if reading.profile.api in apis_of(rule)]
        self._of_other_apis = [rule for rule in usable if rule in ON_ANY_API and rule not in self._rules]

    def answers(self) -> Iterator[list[Suspect]]:
        worded = rules_that_say(self._refusal, self._rules)
        by_words = [suspect for rule in worded if (suspect := self._by_words(rule))]
        shown = [suspect for suspect in by_words if suspect.active.rule.topic != Topic.REFUSAL]
        yield shown  # What the request itself shows is the likelier cause, and has the gentler fix.
        translated = rules_that_say(self._refusal, self._of_other_apis)
        yield from ([suspect] for rule in translated if (suspect := self._by_words(rule)))
        yield from ([suspect] for suspect in by_words if suspect not in shown)
        if not self._refusal.is_about_content:
            return
        found = [suspect for active in self._plan if (suspect := self._suspect(active))]
        for rule in self._rules:
            if rule.blames and not rule.errors and (pointed := self._blamed(rule)):
                paths = [fault.path for fault in pointed.faults]
                yield [
                    one for one in found if any(_overlap(fault.path, path) for fault in one.faults for path in paths)
                ]
                yield [pointed]
        if self._places:
            yield [one for one in found if self._agrees(one, self._places, 2)]
        if not worded:  # A gateway that translates moves the indexes, and many say no more than "Bad request".
            yield [one for one in found if not self._places or self._agrees(one, self._places, 1)]

    def _suspect(self, active: Active) -> Suspect | None:
        faults = list(active.faults(self._view, self._reading.context))
        return Suspect(active, faults) if faults else None

    def _agrees(self, suspect: Suspect, places: Sequence[Path], depth: int) -> bool:
        return any(fault.path[:depth] == place[:depth] for fault in suspect.faults for place in places)

    def _by_words(self, rule: Rule) -> Suspect | None:
        """The words confirm the rule also where the profile lacks it, so every provider's limits are tried."""
        if rule.topic == Topic.REFUSAL:
            return self._blamed(rule)
        own = [active for active in self._plan if active.rule is rule]
        others = () if rule.is_contract else (Active.of(rule, one) for one in self._reading.profile.borrowed(rule.id))
        tools = [place for place in self._places if any(place[:2] == tool.path[:2] for tool in self._view.tools)]
        suspects = filter(None, map(self._suspect, (*own, *others)))
        return next((one for one in suspects if not tools or self._agrees(one, tools, 2)), None)

    def _blamed(self, rule: Rule) -> Suspect | None:
        suspect = self._suspect(Active.of(rule, self._reading.profile.entry(rule.id)))
        if suspect is None or rule.blames is None:
            return suspect
        faults = list(rule.blames(self._view, self._refusal, suspect.faults))
        return Suspect(suspect.active, faults) if faults else None


def _overlap(one: Path, other: Path) -> bool:
    return one[: len(other)] == other[: len(one)]


def answer(
    checker: Checker,
    document: Document,
    checked: Checked,
    sent: Repaired,
    refusal: Refusal,
    options: Options,
    facts: Facts,
) -> Answer:
    """`sent` is what was refused: `document`, as `options` repair it or as it came.

    The new request is made from `document` again, as each later turn's will be, so that both get the same edits.
    """
    if refusal.is_final or checked.view is None or checked.view.shape_faults:
        return Answer()
    reading = checker.read(document._replace(value=sent.body), checked.api, facts)
    named = None
    for suspects in filter(None, _Inquiry(checker, reading, refusal).answers()):
        active, faults = suspects[0]
        finding = findings_of(active._replace(level="reject", overridden=True), reading.view.key, faults[:1])[0]
        named = named or finding
        if not any(fix.lossy <= options.lossy for suspect in suspects for fix in suspect.active.rule.fixes):
            continue
        lessons = (*options.lessons, *(suspect.lesson for suspect in suspects))
        repaired = repair(checker, document, checked, options._replace(lessons=lessons), facts)
        rules = {suspect.active.rule.id for suspect in suspects}
        if repaired.body != sent.body and any(edit.rule in rules for edit in repaired.edits):
            return Answer(finding, repaired, lessons)
    return Answer(named)


def repair_refused(
    checker: Checker, document: Document, checked: Checked, refusal: Refusal | None, options: Options, facts: Facts
) -> Repaired:
    """Repair a request that was refused as it stands. A fault that the refusal confirms and no fix mends, rejects."""
    repaired = repair(checker, document, checked, options, facts)
    if refusal is None or checked.view is None:
        return repaired
    found = answer(checker, document, checked, Repaired(checked.view.body), refusal, options, facts)
    if found.repaired or found.finding is None or repaired.edits or not repaired.report.ok:
        return found.repaired or repaired
    others = [
        one for one in checked.report.findings if (one.rule, one.param) != (found.finding.rule, found.finding.param)
    ]
    return Repaired(checked.view.body, [], Report([found.finding, *others]))


def conversation_keys(view: View, model: str) -> list[bytes]:
    """Digests of how the conversation opens, the longest last. Every later turn has that last one among its own.

    They leave out what agents change as they go: system text, cache markers, reasoning and the newest entry.
    """
    spoken = [item for item in view.items[: 4 * _OPENING_ENTRIES] if item.get("role") not in ("system", "developer")]
    keys, key = [], digest([view.api.name, model])
    for item in spoken[: max(min(len(spoken) - 1, _OPENING_ENTRIES), 1)] or [
        {view.api.content_key: view.body.get(view.key)}
    ]:
        content = item.get(view.api.content_key)
        parts = [as_object(part) for part in (*as_list(content), *as_list(item.get("tool_calls")))]
        words = as_text(content) + "".join(as_text(part.get("text")) + as_text(part.get("id")) for part in parts)
        keys.append(key := digest([key.hex(), item.get("role"), item.get("call_id"), words]))
    return keys
