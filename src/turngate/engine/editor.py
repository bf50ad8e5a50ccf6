"""Applies fixes to one request, and lets through only the edits that keep the bounds."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from turngate.engine import bounds
from turngate.engine.check import Active, Checker, Reading
from turngate.model.edits.draft import Draft
from turngate.model.findings import Fault, Json, Report, show_path
from turngate.model.json.decoding import Document
from turngate.model.request.route import Facts
from turngate.model.rule import Change, Check, Fix, Rule, Unanswered

ROUNDS = 4  # One edit can uncover a fault of an earlier fix, but such chains are short.
_MAX_TRIALS = 32  # This bounds the search for the faults that a fix can mend within the bounds.


@dataclass(frozen=True, slots=True)
class Edit:
    """Describes one change. `param` is its place in the request as the earlier edits left it.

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
    # If a list came in, this is the edited list in the caller's own types. Untouched messages are the same objects.
    messages: list[Any] | None = field(default=None, repr=False)


class Options(NamedTuple):
    unanswered: Unanswered = "answer"
    lossy: bool = False


class Editor:
    """Holds one request while fixes edit it, and keeps every edit within the bounds."""

    def __init__(self, checker: Checker, reading: Reading, facts: Facts, options: Options) -> None:
        self.checker, self.api, self.facts, self.options = checker, reading.view.api.name, facts, options
        reading.context.unanswered = options.unanswered
        self.original = self._baseline = self.reading = reading
        self.edits: tuple[Edit, ...] = ()
        self._named = bounds.Named()
        self._found: dict[Check, list[Fault]] = {}

    @property
    def document(self) -> Document:
        return self.reading.context.document

    def fork(self) -> Self:
        """Make a copy that can be edited further. An edit replaces what the two share, and never changes it."""
        return copy.copy(self)

    def read(self, document: Document) -> Reading:
        reading = self.checker.read(document, self.api, self.facts)
        reading.context.unanswered = self.options.unanswered
        return reading

    def adopt(self, reading: Reading, edits: list[Edit]) -> None:
        """Go on from a trimmed request, which bounds of its own have judged. Later edits are compared with it."""
        self._baseline, self.reading, self._found = reading, reading, {}
        self.edits += tuple(edits)

    def faults(self, active: Active) -> list[Fault]:
        """A rule runs once on each reading."""
        if active.check not in self._found:
            self._found[active.check] = list(active.faults(self.reading.view, self.reading.context))
        return self._found[active.check]

    def apply(self, rule: Rule, fix: Fix, wanted: Callable[[], list[Fault]], *, named: bool) -> None:
        """Run a fix on the faults that `wanted` gives. With `named`, an error has named what they are about."""
        for _ in range(ROUNDS):
            if not (faults := wanted()):
                return
            if named:
                self._named = self._named.with_places(
                    self.reading.view, [one.path for one in faults], rule.counts is not None
                )
            if (made := self._within_bounds(fix, faults)) is None:
                return
            self.reading, self._found = made[0], {}
            self.edits += tuple(Edit(rule.id, show_path(path), message, fix.lossy) for path, message in made[1])

    def _within_bounds(self, fix: Fix, faults: list[Fault]) -> tuple[Reading, list[Change]] | None:
        """If mending all the faults breaks a bound, halve them until those that may be mended are found."""
        allowed: list[Fault] = []
        waiting, made, refused = [faults], None, None
        for _ in range(_MAX_TRIALS):
            if not waiting:
                break
            batch, draft = waiting.pop(), Draft(self.reading.view)
            changes = list(fix.apply(draft, self.reading.context, [*allowed, *batch]))
            if not changes or (body := draft.body()) == self.document.value:
                continue
            if changes != refused:
                reading = self.read(self.document._replace(value=body))
                if bounds.breach(self._baseline, reading, self._named) is None:
                    allowed, made = [*allowed, *batch], (reading, changes)
                    continue
            refused = changes
            if half := len(batch) // 2:
                waiting += batch[half:], batch[:half]
        return made
