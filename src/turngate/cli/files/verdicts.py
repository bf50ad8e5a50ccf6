"""Formats the verdict on a saved request as text and as JSON."""

from collections.abc import Sequence
from dataclasses import replace

import click

from turngate.apis import transcript_key
from turngate.cli.files.dead import Dead
from turngate.engine.check import Checked
from turngate.engine.drawing import draw
from turngate.engine.outline import shape
from turngate.formats import paths, readings
from turngate.formats.entries import Saved
from turngate.formats.forms import titles
from turngate.formats.reader import Place
from turngate.formats.verdicts import Verdict
from turngate.model.findings import Api, Finding, Json, Report, finding_json
from turngate.telemetry.display import paint


def as_json(source: str, verdict: Verdict, others: Sequence[readings.OtherReading], dead: Dead | None) -> Json:
    request, checked = verdict.request, verdict.checked
    findings = [
        {**finding_json(one), "line": place.line} if (place := verdict.place_of(one)) else finding_json(one)
        for one in checked.report.findings
    ]
    return {
        "file": source,
        "line": request.line,
        "label": request.label,
        "form": request.form,
        "api": checked.api,
        "ok": checked.report.ok and dead is None,
        "findings": findings,
        "other_apis": [{**_report(other.api, other.report), "unread": other.unread} for other in others],
        "notes": verdict.notes,
        "reply": verdict.reply and _report(checked.api, verdict.reply),
        "dead": dead and dead.as_json(),
    }


def _report(api: Api, report: Report) -> Json:
    return {"api": api, "ok": report.ok, "findings": list(map(finding_json, report.findings))}


def _line(verdict: Verdict, finding: Finding) -> int:
    place = verdict.place_of(finding)
    return place.line if place else verdict.request.line


def as_text(source: str, verdict: Verdict, others: Sequence[readings.OtherReading]) -> str:
    request, findings = verdict.request, verdict.checked.report.findings
    heading = replace(request, line=_line(verdict, findings[0])) if findings else request
    lines = [click.style(heading.place(source), bold=True), *([_drawing(verdict)] if findings else [])]
    if verdict.reply and verdict.reply.findings:
        lines += ["in the reply:", draw(list(map(finding_json, verdict.reply.findings)), [], "", 0, paint)]
    notes = (*verdict.notes, *(_note_on(verdict, other) for other in others))
    return "\n".join((*lines, *(f"{paint('note', 'warn')}: {note}" for note in notes), ""))


def left_unchanged(source: str, request: Saved, checked: Checked, report: Report) -> str:
    """Says which findings keep a request from being edited."""
    return f"{request.place(source)}: left as it is\n{_drawing(Verdict(request, replace(checked, report=report), []))}"


def _drawing(verdict: Verdict) -> str:
    """Each place in a rebuilt transcript also says where the file has it."""
    view, findings = verdict.checked.view, verdict.checked.report.findings
    entries = shape(view, findings)
    places = [verdict.place(entry["index"]) for entry in entries]
    by_line = len({place.line for place in places if place}) > 1 or not any(place and place.path for place in places)

    def where(place: Place) -> str:
        return f"line {place.line}" if by_line else paths.show(place.path)

    width = max((len(where(place)) for place in places if place), default=0)
    for entry, place in zip(entries, places, strict=True):
        if place:
            entry["role"] = f"{where(place):{width}}  {entry['role']}"
    shown = list(map(finding_json, findings))
    for one, place in zip(shown, map(verdict.place_of, findings), strict=True):
        if place and one["param"] and not one["param"].startswith(where(place)):
            one["param"] += f" ({where(place)} in the file)"
    return draw(shown, entries, transcript_key(verdict.checked.api), len(view.items) if view else 0, paint)


def _note_on(verdict: Verdict, other: readings.OtherReading) -> str:
    first, second = titles(verdict.checked.api), titles(other.api)
    if other.unread:
        text = f"read as {first}, so its calls and results in {second} form were not checked."
    else:
        text = f"this fits both {first} and {second}, and was read as {first}."
    rules = ", ".join(dict.fromkeys(finding.rule for finding in other.report.findings))
    text += f" As {second} it {readings.outcome(other.report)}{f' ({rules})' if rules else ''}."
    has_choice = verdict.request.api_is_guessed and verdict.request.conversation is None
    return f"{text}{' --api chooses one.' if has_choice else ''}"
