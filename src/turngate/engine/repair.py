"""Mends a broken request without guessing, by running the fixes of the rules that it breaks.

Each fix mends one kind of fault in one pass, and the next reads the result afresh. An edit depends only on what comes
before it and on its own group, so a conversation that grows keeps its repaired prefix, and prompt caches hit.
"""

import functools
from collections.abc import Callable, Iterable

from turngate.engine.bounds import ends_on_an_empty_turn
from turngate.engine.check import Active, Checked, Checker
from turngate.engine.editor import ROUNDS, Editor, Options, Repaired
from turngate.model.edits.fixes import removes
from turngate.model.findings import Fault, Report
from turngate.model.json.decoding import Document
from turngate.model.request.route import NO_FACTS, Facts
from turngate.model.rule import Fix, Topic
from turngate.rules.provider.content import empty_message_content

_DROPS_THE_TURN = removes("the empty turn that would have ended the request")


class Mender(Editor):
    """Runs the fixes of the faults that reject. `checked` is the check of `document`."""

    def __init__(self, checker: Checker, document: Document, checked: Checked, options: Options, facts: Facts) -> None:
        reading = checked.reading
        if reading is None or reading.context.document is not document:
            reading = checker.read(document, checked.api, facts)
        super().__init__(checker, reading, facts, options)
        self.checked, self.plan = checked, checker.plan(self.reading.profile)
        self._latest = checked
        self._has_obstacle = False

    def _check(self) -> Checked:
        """Check the request as it now stands. Each reading is checked once."""
        if self._latest.reading is not self.reading:
            self._latest = self.checker.check_reading(self.reading)
        return self._latest

    @property
    def _is_partly_checked(self) -> bool:
        """The check has run every rule on this reading, unless it was unreadable or projected."""
        return bool(self.reading.view.shape_faults) or self._check().projected

    def _may_have_faults(self, active: Active) -> bool:
        return self._is_partly_checked or active.rule.id in [one.rule for one in self._check().found]

    @property
    def is_blocked(self) -> bool:
        """Tell whether a fault stands in the way that makes any other edit a guess."""
        return bool(self._has_obstacle or self.reading.view.shape_faults or self.reading.view.misplaced)

    def _rejecting(self, active: Active) -> list[Fault]:
        return [fault for fault in self.faults(active) if active.severity(fault) == "reject"]

    def _run(
        self, fixes: Iterable[tuple[Active, Fix]], wanted: Callable[[Active], list[Fault]], *, named: bool
    ) -> None:
        for active, fix in sorted(fixes, key=lambda entry: (entry[1].lossy, entry[1].order)):
            if (self.options.lossy or not fix.lossy) and self._may_have_faults(active):
                self.apply(active.rule, fix, functools.partial(wanted, active), named=named)

    def mend(self) -> None:
        for obstacle in (active for active in self.plan if active.rule.stops_repair):
            self._run(_fixes([obstacle]), self._rejecting, named=True)
            if self._may_have_faults(obstacle) and self._rejecting(obstacle):
                self._has_obstacle = True
                return
        for _ in range(0 if self.is_blocked else ROUNDS):
            if not self._check().found:
                break
            before = len(self.edits)
            self._run(_fixes(one for one in self.plan if one.level == "reject"), self._rejecting, named=True)
            if len(self.edits) == before:
                break

    def clear_up(self) -> None:
        """Mend what the edits have brought about: a new warning, or the rest of a turn that now ends the request."""
        if self.is_blocked or not self.edits:
            return
        if self._check().found or self._is_partly_checked:
            self._mend_new_faults()
        self.apply(empty_message_content, _DROPS_THE_TURN, self._empty_last_turn, named=False)

    def _mend_new_faults(self) -> None:
        known = {finding.rule for finding in self.checked.report.findings}
        new = [one for one in self.plan if one.rule.id not in known and one.rule.topic != Topic.BODY]
        provider = self.reading.profile.provider  # A warning about the model's maker is too weak to drop a turn for.
        sure = (one for one in new if one.level == "reject" or one.source == provider)
        self._run(
            ((one, fix) for one in sure for fix in one.rule.fixes if fix.aftermath),
            lambda one: [fault for fault in self.faults(one) if one.severity(fault) == one.level],
            named=False,
        )
        self._run(((one, fix) for one, fix in _fixes(new) if not fix.lossy), self.faults, named=False)

    def _empty_last_turn(self) -> list[Fault]:
        """A turn of nothing but reasoning is empty too. A safe repair drops it only as the rest of a broken turn."""
        view = self.reading.view
        is_the_callers = ends_on_an_empty_turn(self.original.view) and not self.options.lossy
        if ends_on_an_empty_turn(view) and not (is_the_callers and view.items[-1].get(view.api.content_key)):
            return [Fault((view.key, len(view.items) - 1), "this turn is empty.")]
        return []

    def result(self) -> Repaired:
        """Return the edited request if it may be sent, and otherwise the request as it came."""
        body, first = self.original.context.document.value, self.checked.report
        if not self.edits and first.ok:
            return Repaired(body, [], first)
        final = self._check().report
        if final.ok and (not ends_on_an_empty_turn(self.reading.view) or ends_on_an_empty_turn(self.original.view)):
            return Repaired(self.document.value, list(self.edits), final)
        left = {finding.rule for finding in final.findings if finding.severity == "reject"}
        obstacles = {rule_id for rule_id in left if self.checker.rule_set[rule_id].stops_repair} or left
        return Repaired(body, [], Report(sorted(first.findings, key=lambda found: found.rule not in obstacles)))


def _fixes(plan: Iterable[Active]) -> list[tuple[Active, Fix]]:
    return [(active, fix) for active in plan for fix in active.rule.fixes if not fix.aftermath]


def mended(checker: Checker, document: Document, checked: Checked, options: Options, facts: Facts) -> Mender:
    mender = Mender(checker, document, checked, options, facts)
    if not checked.report.ok:
        mender.mend()
        mender.clear_up()
    return mender


def repair(
    checker: Checker, document: Document, checked: Checked, options: Options, facts: Facts = NO_FACTS
) -> Repaired:
    """Repair `document`, of which `checked` is the check."""
    if checked.view is None or checked.report.ok:
        return Repaired(document.value if type(document.value) is dict else {}, [], checked.report)
    return mended(checker, document, checked, options, facts).result()
