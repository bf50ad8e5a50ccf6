"""Makes the edits that lessons call for. A rescue and each later request come through here, so their edits agree."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from turngate.engine.check import Active, Checker, Reading, finding_of
from turngate.engine.repair import Mender
from turngate.engine.rescue.conversation import Changes
from turngate.engine.rescue.lessons import Lesson, Marker, digest
from turngate.model.findings import Fault, Finding
from turngate.model.request.view import View
from turngate.model.rule import Borrowed, Fix, Rewrite, Rule, Topic
from turngate.providers import GENERIC, Entry


class Part(NamedTuple):
    """One check that a lesson runs, with its fixes: the lesson's own rule, or a part of its plain step."""

    id: str
    remedy: str
    active: Active
    fixes: Sequence[Fix]


class Teaching:
    """A lesson together with its rule. It knows which faults the lesson covers, and how they are marked."""

    def __init__(self, lesson: Lesson, checker: Checker, reading: Reading, marker: Marker) -> None:
        self.lesson, self.rule, self._marker = lesson, checker.rule_set[lesson.rule], marker
        self.parts: list[Part] = []
        if not self.rule.ways:
            entry = reading.profile.entry(lesson.rule, lesson.source)
            limits = entry.limits if lesson.limit is None else {**entry.limits, "limit": lesson.limit}
            self.parts.append(_part_of(self.rule, entry._replace(limits=limits)))
        for way in (way for way in self.rule.ways if way.name == lesson.source):
            rewrites: Sequence[Rewrite | Borrowed] = (*reading.view.api.rewrites.get(way.name, ()), *way.rewrites)
            for one in rewrites:
                if not isinstance(one, Borrowed):
                    self.parts.append(Part(one.id, one.remedy, Active(self.rule, "warn", one.check), one.fixes))
                elif checker.overrides.get(one.id) != "off":
                    self.parts.append(_part_of(checker.rule_set[one.id], Entry(GENERIC, limits=one.limits)))

    @property
    def is_selective(self) -> bool:
        """A lesson that loses nothing, and that no error has narrowed, mends all that its checks find."""
        return self.lesson.limit is None and (self.lesson.lossy or self.rule.blames is not None)

    def _needs_mark(self, view: View, fault: Fault) -> bool:
        """An ordinary rule's check finds the very fault. That of a refusal's rule or a plain step lists suspects."""
        return self.is_selective and (
            self.rule.topic in (Topic.REFUSAL, Topic.PLAIN) or self._marker.is_precious(view, fault)
        )

    def marks(self, view: View, part: Part, faults: Sequence[Fault]) -> frozenset[bytes]:
        """A plain step that loses nothing is marked by those of its parts that have found something."""
        if self.rule.ways and not self.is_selective:
            return frozenset([digest(part.id)] if faults else [])
        return frozenset(self._marker.mark(view, one) for one in faults if self._needs_mark(view, one))

    def covered(self, mender: Mender, part: Part, marks: frozenset[bytes]) -> list[Fault]:
        view, faults = mender.reading.view, mender.faults(part.active)
        if self.lesson.call_id is not None:
            faults = [one._replace(detail=self.lesson.call_id) for one in faults]
        blamed = [not self._needs_mark(view, one) or self._marker.mark(view, one) in marks for one in faults]
        kinds = {one.kind for one, is_blamed in zip(faults, blamed, strict=True) if is_blamed and self.lesson.spreads}
        return [
            one
            for one, is_blamed in zip(faults, blamed, strict=True)
            if is_blamed
            or (one.kind in kinds and (one.kind or self.rule.ways) and not self._marker.is_precious(view, one))
        ]

    def _blamed(self, reading: Reading) -> Iterator[tuple[Fault, frozenset[bytes]]]:
        """Yield each fault in a request that the lesson blames, with its mark if it needs one."""
        wanted = self.lesson.marks or frozenset()
        for part in self.parts:
            if not self.rule.ways or self.is_selective or digest(part.id) in wanted:
                for fault in part.active.faults(reading.view, reading.context):
                    if (marks := self.marks(reading.view, part, [fault])) <= wanted:
                        yield fault, marks

    def shows_in(self, reading: Reading) -> bool:
        return any(self._blamed(reading))

    def shows_whole_in(self, reading: Reading) -> bool:
        return frozenset().union(*(marks for _, marks in self._blamed(reading))) == self.lesson.marks

    def rewrites_accepted(self, reading: Reading, changes: Changes) -> bool:
        """Tell whether the lesson would edit something that the conversation's last accepted request held."""
        faults: Iterable[Fault] = (fault for fault, _ in self._blamed(reading))
        if not self.is_selective:
            faults = (fault for part in self.parts for fault in part.active.faults(reading.view, reading.context))
        return any(changes.held(reading.view, fault) for fault in faults)


def _part_of(rule: Rule, entry: Entry) -> Part:
    return Part(rule.id, rule.remedy, Active.of(rule, entry), rule.fixes)


class Taught(NamedTuple):
    """A request that has been mended, and has then followed these lessons."""

    mender: Mender
    marker: Marker
    lessons: tuple[Lesson, ...] = ()
    findings: tuple[Finding, ...] = ()  # What the lessons answered.

    def teaching(self, lesson: Lesson) -> Teaching:
        return Teaching(lesson, self.mender.checker, self.mender.reading, self.marker)

    def following(self, lessons: Iterable[Lesson]) -> "Taught":
        """Follow those of the lessons that apply, in order."""
        return functools.reduce(Taught._following, lessons, self)

    def _following(self, lesson: Lesson) -> "Taught":
        if self.mender.is_blocked or not is_usable(lesson, self.mender.checker):
            return self
        mender = self.mender.fork()
        learnt, findings = _teach(mender, self.teaching(lesson))
        if not findings or not (lesson.marks or set()) <= (learnt.marks or set()):
            return self
        for earlier in map(self.teaching, self.lessons):  # The new edits may have left something that is not plain.
            if earlier.rule.ways and not earlier.is_selective:
                _teach(mender, earlier)
        mender.mend()
        mender.clear_up()
        followed = learnt if lesson.marks is None else learnt._replace(marks=lesson.marks)
        return Taught(mender, self.marker, (*self.lessons, followed), (*self.findings, *findings))


def is_usable(lesson: Lesson, checker: Checker) -> bool:
    """A lesson from the store may be of a rule that this worker lacks, or has turned off."""
    return lesson.rule in checker.rule_set and checker.overrides.get(lesson.rule) != "off"


def _teach(mender: Mender, teaching: Teaching) -> tuple[Lesson, list[Finding]]:
    """Make the edits. Return the lesson with the marks of all that it could blame, and what the edits answered."""
    lesson, rule = teaching.lesson, teaching.rule
    seen: frozenset[bytes] = frozenset()
    findings, only_options = [], not lesson.conditional
    for part in teaching.parts:
        view, before = mender.reading.view, len(mender.edits)
        marks = teaching.marks(view, part, mender.faults(part.active))
        seen |= marks
        wanted = functools.partial(teaching.covered, mender, part, marks if lesson.marks is None else lesson.marks)
        if not (faults := wanted()):
            continue
        for fix in sorted(part.fixes, key=lambda one: (one.lossy, one.order)):
            if not fix.aftermath and (lesson.lossy or not fix.lossy):
                mender.apply(rule, fix, wanted, named=lesson.named)
        if len(mender.edits) > before:
            first = faults[0]._replace(remedy=faults[0].remedy or part.remedy)
            findings.append(finding_of(rule, "warn", view.key, first))
            only_options = only_options and all(_is_an_option(view, one) for one in faults)
    loses_nothing = not lesson.lossy and rule.blames is None
    return lesson._replace(marks=seen, for_model=lesson.for_model or loses_nothing or only_options), findings


def _is_an_option(view: View, fault: Fault) -> bool:
    return bool(fault.path) and fault.path[0] not in (view.key, view.api.tools_path[0], *view.api.essential_fields)
