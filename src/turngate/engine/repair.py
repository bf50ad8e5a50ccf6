"""Mends a broken request without guessing, by running the fixes of the rules that it breaks.

Each fix mends one kind of fault in one pass, and the next reads the result afresh. An edit depends only on what comes
before it and on its own group, so a conversation that grows keeps its repaired prefix, and prompt caches hit.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from turngate.engine.check import Active, Checked, Checker
from turngate.model.edits.draft import Draft, OffLimits
from turngate.model.findings import Api, Fault, Json, Path, Report, show_path
from turngate.model.json.decoding import Document, encode, value_at
from turngate.model.request.route import NO_FACTS, Facts
from turngate.model.rule import Check, Fix, Topic, Unanswered

_ROUNDS = 4  # One edit can uncover a fault of an earlier fix, but such chains are short.


@dataclass(frozen=True, slots=True)
class Edit:
    """One change. `param` is its place in the request as the edits before it left that.

    A `lossy` edit hides something that the conversation can live without, such as another model's reasoning.
    """

    rule: str
    param: str
    message: str
    lossy: bool = False

    def __str__(self) -> str:
        return f"{self.rule} at {self.param}: {self.message}{' (lossy)' if self.lossy else ''}"


@dataclass(frozen=True, slots=True)
class Repaired:
    """If `report.ok`, `body` may be sent. If not, it is the request as it came, and there are no edits."""

    body: Json
    edits: list[Edit] = field(default_factory=list)
    report: Report = field(default_factory=Report)


class Lesson(NamedTuple):
    """What a refusal has confirmed, in a form that holds no text and fits every later turn of the conversation."""

    rule: str
    source: str  # Whose limits the rule had.
    marks: frozenset[bytes] | None = None  # Digests of the faults that were blamed. None stands for all.
    named: int | str | None = None  # A limit or a call id that the refusal named.


def digest(value: object) -> bytes:
    return hashlib.sha256(encode(value)).digest()[:16]


class Options(NamedTuple):
    unanswered: Unanswered = "answer"
    lossy: bool = False
    lessons: Sequence[Lesson] = ()


class Mender:
    """One request on its way through the fixes. The result may still have faults."""

    def __init__(self, checker: Checker, document: Document, api: Api, facts: Facts, options: Options) -> None:
        self._checker, self._api, self._facts, self._options = checker, api, facts, options
        self._read(document)
        self._plan = checker.plan(self._reading.profile)
        self.edits: list[Edit] = []

    @property
    def document(self) -> Document:
        return self._reading.context.document

    def _read(self, document: Document) -> None:
        self._reading = self._checker.read(document, self._api, self._facts)
        self._reading.context.unanswered = self._options.unanswered
        self._found: dict[Check, list[Fault]] = {}

    def _faults(self, active: Active) -> list[Fault]:
        """A rule runs once on each reading."""
        if active.check not in self._found:
            self._found[active.check] = list(active.faults(self._reading.view, self._reading.context))
        return self._found[active.check]

    def _rejecting(self, active: Active) -> list[Fault]:
        return [fault for fault in self._faults(active) if active.severity(fault) == "reject"]

    def _protected(self) -> Iterator[Path]:
        """What no fix may touch, in any mode."""
        view, policy = self._reading.view, self._checker.policy
        named = {name for choice in view.choices for _, name in choice.names}
        yield from (view.api.place_of(view.body, name) for name in ("model", "stream", *(policy.pin if policy else ())))
        yield from (choice.path for choice in view.choices if choice.forces or choice.names)
        yield from (tool.entry for tool in view.tools if tool.name in named)
        yield from (path for path in view.api.reply_format if value_at(view.body, path) is not None)
        yield from view.api.compactions(view)

    def _apply(self, active: Active, fix: Fix, wanted: Callable[[Active], list[Fault]]) -> None:
        for _ in range(_ROUNDS if self._options.lossy or not fix.lossy else 0):
            if not (faults := wanted(active)):
                return
            draft = Draft(self._reading.view, list(self._protected()))
            try:
                changes = list(fix.apply(draft, self._reading.context, faults))
            except OffLimits:
                return
            if not changes or (body := draft.body()) == self.document.value:
                return
            self.edits += [Edit(active.rule.id, show_path(path), message, fix.lossy) for path, message in changes]
            self._read(self.document._replace(value=body))

    def _run(self, plan: Iterable[Active], wanted: Callable[[Active], list[Fault]], *, aftermath: bool = False) -> None:
        fixes = [(active, fix) for active in plan for fix in active.rule.fixes if fix.aftermath == aftermath]
        for active, fix in sorted(fixes, key=lambda entry: (entry[1].lossy, entry[1].order)):
            self._apply(active, fix, wanted)

    def mend(self) -> bool:
        """Run the fix of every fault that rejects. False if one stands in the way that makes any other edit a guess."""
        for blocker in (active for active in self._plan if active.rule.stops_repair):
            self._run([blocker], self._rejecting)
            if self._rejecting(blocker):
                return False
        if self._reading.view.shape_faults or self._reading.view.misplaced:
            return False
        for _ in range(_ROUNDS):
            before = len(self.edits)
            self._run((active for active in self._plan if active.level == "reject"), self._rejecting)
            if len(self.edits) == before:
                break
        return True

    def follow(self, lesson: Lesson) -> None:
        """Make the edit that a refusal has called for, and mend what that uncovers."""
        rule = self._checker.rule_set[lesson.rule]

        def blamed(active: Active) -> list[Fault]:
            faults = (one for one in self._faults(active) if lesson.marks is None or digest(one.mark) in lesson.marks)
            return [fault._replace(named=lesson.named) for fault in faults]

        before = len(self.edits)
        self._run([Active.of(rule, self._reading.profile.entry(rule.id, lesson.source))], blamed)
        if len(self.edits) > before:
            self.mend()

    def clear_up(self, before: Report) -> None:
        """Mend what the edits have brought about, such as the rest of a broken turn that now ends the request."""
        known = {finding.rule for finding in before.findings}
        provider = self._reading.profile.provider  # A warning about the model's maker is only a suspicion.
        new = (
            active
            for active in self._plan
            if active.rule.id not in known
            and active.rule.topic != Topic.BODY
            and (active.level == "reject" or active.source == provider)
        )
        self._run(new, lambda one: [f for f in self._faults(one) if one.severity(f) == one.level], aftermath=True)


def repair(
    checker: Checker, document: Document, checked: Checked, options: Options, facts: Facts = NO_FACTS
) -> Repaired:
    """Repair `document`, of which `checked` is the check."""
    body = document.value if type(document.value) is dict else {}
    if checked.view is None or (checked.report.ok and not options.lessons):
        return Repaired(body, [], checked.report)
    mender = Mender(checker, document, checked.api, facts, options)
    if mender.mend():
        for lesson in options.lessons:
            mender.follow(lesson)
        if mender.edits:
            mender.clear_up(checked.report)
    if not mender.edits and checked.report.ok:
        return Repaired(body, [], checked.report)
    final = checker.check_document(mender.document, checked.api, facts).report
    mended, key = mender.document.value, checked.view.key
    if final.ok and (mended.get(key) or not body.get(key)):
        return Repaired(mended, mender.edits, final)
    left = {finding.rule for finding in final.findings if finding.severity == "reject"}
    obstacles = {rule_id for rule_id in left if checker.rule_set[rule_id].stops_repair} or left
    return Repaired(body, [], Report(sorted(checked.report.findings, key=lambda found: found.rule not in obstacles)))
