"""Mends a broken request without guessing, by running the fixes of the rules that it breaks.

Each fix mends one kind of fault in one pass, and the next reads the result afresh. An edit depends only on what comes
before it and on its own group, so a conversation that grows keeps its repaired prefix, and prompt caches hit.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from turngate.engine.check import Active, Checked, Checker, Reading
from turngate.model.decoding import Document
from turngate.model.draft import Draft
from turngate.model.findings import Api, Fault, Json, Report, show_path
from turngate.model.route import NO_FACTS, Facts
from turngate.model.rule import Fix, Unanswered

_ROUNDS = 3  # One edit can uncover a fault of an earlier fix, but such chains are short.


@dataclass(frozen=True, slots=True)
class Edit:
    """One change. `param` is its place in the transcript as the edits before it left that."""

    rule: str
    param: str
    message: str

    def __str__(self) -> str:
        return f"{self.rule} at {self.param}: {self.message}"


@dataclass(frozen=True, slots=True)
class Repaired:
    """If `report.ok`, `body` may be sent. If not, it is the request as it came, and there are no edits."""

    body: Json
    edits: list[Edit] = field(default_factory=list)
    report: Report = field(default_factory=Report)


class Mender:
    """One request on its way through the fixes. The result may still have faults."""

    def __init__(self, checker: Checker, body: Json, api: Api, facts: Facts, unanswered: Unanswered) -> None:
        self._checker, self._api, self._facts, self._unanswered = checker, api, facts, unanswered
        self._reading = self._read(body)
        self._plan = checker.plan(self._reading.profile)
        self.edits: list[Edit] = []

    @property
    def body(self) -> Json:
        return self._reading.view.body

    def _read(self, body: Json) -> Reading:
        reading = self._checker.read(Document(body), self._api, self._facts)
        reading.context.unanswered = self._unanswered
        return reading

    def _faults(self, active: Active) -> list[Fault]:
        return list(active.faults(self._reading.view, self._reading.context))

    def _apply(self, active: Active, fix: Fix, wanted: Callable[[Active, Fault], bool]) -> bool:
        faults = [fault for fault in self._faults(active) if wanted(active, fault)]
        draft = Draft(self._reading.view)
        changes = list(fix.apply(draft, self._reading.context, faults)) if faults else []
        if changes:
            self.edits += [Edit(active.rule.id, show_path(path), message) for path, message in changes]
            self._reading = self._read(draft.body())
        return bool(changes)

    def _fixes(self, *, aftermath: bool) -> list[tuple[Active, Fix]]:
        fixes = [(active, fix) for active in self._plan for fix in active.rule.fixes if fix.aftermath == aftermath]
        return sorted(fixes, key=lambda entry: entry[1].order)

    def mend(self) -> None:
        """Run the fix of every fault that rejects."""
        if any(one.rule.stops_repair and one.level == "reject" and self._faults(one) for one in self._plan):
            return
        for _ in range(_ROUNDS):
            before = len(self.edits)
            for active, fix in self._fixes(aftermath=False):
                for _ in range(_ROUNDS):
                    if not self._apply(active, fix, lambda active, fault: active.severity(fault) == "reject"):
                        break
            if len(self.edits) == before:
                return

    def clear_up(self, before: Report) -> None:
        """Mend what the edits have brought about, such as the rest of a broken turn that now ends the request."""
        known = {finding.rule for finding in before.findings}
        for active, fix in self._fixes(aftermath=True):
            if active.rule.id not in known:
                self._apply(active, fix, lambda active, fault: active.severity(fault) == active.level)


def repair(
    checker: Checker, document: Document, checked: Checked, unanswered: Unanswered = "answer", facts: Facts = NO_FACTS
) -> Repaired:
    """Repair `document`, of which `checked` is the check."""
    body = document.value if type(document.value) is dict else {}
    if checked.report.ok or checked.view is None or checked.view.shape_faults or checked.view.misplaced:
        return Repaired(body, [], checked.report)
    mender = Mender(checker, body, checked.api, facts, unanswered)
    mender.mend()
    final = checked.report
    if mender.edits:
        mender.clear_up(checked.report)
        final = checker.check_document(Document(mender.body, document.repeated_keys), checked.api, facts).report
    if final.ok and mender.body[checked.view.key]:
        return Repaired(mender.body, mender.edits, final)
    left = {finding.rule for finding in final.findings if finding.severity == "reject"}
    obstacles = {rule_id for rule_id in left if checker.rule_set[rule_id].stops_repair} or left
    return Repaired(body, [], Report(sorted(checked.report.findings, key=lambda found: found.rule not in obstacles)))
