"""Collects the verdict on one saved request: its findings with their lines, and those of its reply."""

import re
from dataclasses import replace
from typing import NamedTuple

from turngate.engine.check import Checked, Checker
from turngate.engine.judge import check_saved
from turngate.formats.deaths import Death, death_of
from turngate.formats.entries import Saved
from turngate.formats.reader import Place
from turngate.model.findings import MAX_FINDINGS, Finding, Report
from turngate.model.text import count
from turngate.rules.contract.body import invalid_json
from turngate.schema_process import TimeLimit

_INDEXES = re.compile(r"\w+\[(\d+)\](?:\.\w+\[(\d+)\])?")
_UNREAD = re.compile(r"line (\d+) was not read")


class Verdict(NamedTuple):
    request: Saved
    checked: Checked
    notes: list[str]
    reply: Report | None = None
    death: Death | None = None

    @property
    def report(self) -> Report:
        return Report([*self.checked.report.findings, *(self.reply.findings if self.reply else ())])

    def place(self, *indexes: int) -> Place | None:
        """Returns the place in the file of an entry or a block, if the transcript was rebuilt."""
        if self.request.conversation is None or self.checked.projected:
            return None
        places = self.request.conversation.places
        return places.get(indexes) or places.get(indexes[:1])

    def place_of(self, finding: Finding) -> Place | None:
        if unread := _UNREAD.match(finding.message):
            return Place(int(unread[1]), ())
        found = _INDEXES.match(finding.param or "")
        return self.place(*(int(index) for index in found.groups() if index)) if found else None


def verdict_on(request: Saved, checker: Checker) -> Verdict:
    own_checker = request.checker(checker)
    checked = request.check(own_checker)
    if request.reply is not None and checked.view is not None:
        reply = check_saved(checker, checked.view.body, request.reply, checked.api, request.facts, TimeLimit().validate)
        return Verdict(request, checked, [], reply)
    if (conversation := request.conversation) is None:
        return Verdict(request, checked, [*request.notes])
    unread = [
        Finding(invalid_json.id, "warn", None, f"line {line} was not read: {cause}")
        for line, cause in conversation.unread[:MAX_FINDINGS]
    ]
    death = death_of(request, checked, own_checker)
    checked = replace(checked, report=Report([*(death or checked).report.findings, *unread]))
    verdict = Verdict(request, checked, [*request.notes, *conversation.notes], death=death)
    if conversation.mended and checked.pairing and checked.pairing.has_faults:
        shown = {finding.rule for finding in checked.report.findings}
        found = request.check(request.checker(checker, on_resume=False)).report.findings
        if mended := [one for one in found if one.rule in conversation.mended - shown]:
            place = verdict.place_of(mended[0])
            first = f"{mended[0].rule}{f' on line {place.line}' if place else ''}"
            more = f", and {count(len(mended) - 1, 'more fault')}" if mended[1:] else ""
            verdict.notes.append(f"the agent fixes this by itself on resume: {first}{more}.")
    return verdict
