"""Tells whether an agent's saved conversation can go on, and if it cannot, why not and what cures it."""

from dataclasses import replace
from typing import Literal, NamedTuple

from turngate.engine.check import Checked, Checker
from turngate.engine.editor import Edit, Options, Repaired
from turngate.engine.rescue.offline import repair_refused
from turngate.formats.entries import Saved
from turngate.formats.reader import Failure
from turngate.model.findings import Finding, Report
from turngate.model.json.decoding import Document
from turngate.model.provider_error import ProviderError
from turngate.model.request.sizes import size_of

Cure = Literal["repair", "lossy_repair", "trim", "diagnose", "go_back"]
_FATAL = ("content", "too_large", "policy")  # An error of any other kind passes, or is no fault of the conversation.
_IN_A_STREAM = 200  # With this status, an error counts as a refusal only if its own words say so.
_SHARE_KEPT = 0.7  # The agent adds a system prompt and tools, and the conversation needs room to go on.


class Ending(NamedTuple):
    """The error that a conversation ended on."""

    failure: Failure
    error: ProviderError


class Death(NamedTuple):
    cure: Cure
    report: Report  # The check's findings, of which those that the error confirms now reject.
    ending: Ending | None  # None if only the check says that the next request will be refused.
    rules: frozenset[str] = frozenset()  # The fixes of these rules answer the error.
    tokens: int | None = None  # This is the size to trim to.
    suspect: Edit | None = None  # The error names no fault, so the one that this edit mends is only a guess.

    def is_answered_by(self, edits: list[Edit]) -> bool:
        """Tell whether the saved error no longer describes the conversation after these edits."""
        if self.cure == "trim":
            return any(edit.lossy for edit in edits)
        return self.cure != "go_back" and any(not self.rules or edit.rule in self.rules for edit in edits)


def ending_of(request: Saved, checked: Checked, checker: Checker) -> Ending | None:
    """Return the latest error that will come again. A rate limit after it does not hide it."""
    if request.conversation is None or request.is_subagent:
        return None
    for failure in reversed(request.conversation.failures):
        error = checker.catalogue.read_error(failure.error, failure.status or _IN_A_STREAM, checked.view)
        if error.kind in _FATAL:
            return Ending(failure, error)
    return None


def death_of(request: Saved, checked: Checked, checker: Checker) -> Death | None:
    """`checked` is the check of `request` by `checker`."""
    document, conversation = request.document, request.conversation
    if conversation is None or not conversation.is_resumed or request.is_subagent or isinstance(document, str):
        return None
    ending = ending_of(request, checked, checker)
    if ending is None and checked.report.ok:
        return None
    if ending and ending.error.kind == "policy":
        return Death("go_back", checked.report, ending)
    if ending and ending.error.kind == "too_large":
        return Death("trim", checked.report, ending, tokens=_size_to_trim_to(document, ending.error))

    def repaired(*, lossy: bool) -> Repaired:
        error = ending and ending.failure.error
        return repair_refused(checker, document, checked, error, Options(lossy=lossy), request.facts)

    safe, worded = repaired(lossy=False), frozenset(ending.error.rules if ending else ())
    cure: Cure = "repair"
    best = safe
    if not safe.edits or (worded and not _rules(safe) & worded):
        lossy = repaired(lossy=True)
        if _rules(lossy) & worded or not safe.edits:
            cure, best = "lossy_repair" if lossy.edits else "diagnose", lossy
    report = checked.report
    if report.ok and ending and not (worded or ending.error.places):
        return Death(cure, report, ending, suspect=next(iter(best.edits), None))
    if report.ok:
        report = safe.report if not safe.report.ok else _confirmed(report, best.edits, checker)
    return Death(cure, report, ending, _rules(best) & worded)


def _rules(repaired: Repaired) -> frozenset[str]:
    return frozenset(edit.rule for edit in repaired.edits)


def _confirmed(report: Report, edits: list[Edit], checker: Checker) -> Report:
    """The first edit that an error has led to shows its cause."""
    if not edits:
        return report
    rule = checker.rule_set[edits[0].rule]
    known = next((one for one in report.findings if one.rule == rule.id), None)
    cause = replace(known, severity="reject") if known else Finding(rule.id, "reject", edits[0].param, rule.explanation)
    return Report([cause, *(one for one in report.findings if one is not known)])


def _size_to_trim_to(document: Document, error: ProviderError) -> int:
    """The provider counts in its own way, so only the ratio of its numbers is applied to our estimate."""
    size, overflow = size_of(document.value, "tokens"), error.overflow
    if overflow and overflow.limit and overflow.used:
        size *= min(overflow.limit / overflow.used, 1)
    elif overflow and overflow.limit and overflow.unit == "tokens":
        size = min(size, overflow.limit)
    return max(int(float(f"{size * _SHARE_KEPT:.2g}")), 1)
