"""Draws findings as a compiler would: the message, and under it the transcript with the fault marked."""

import re
from collections.abc import Callable, Sequence

from turngate.apis import APIS
from turngate.engine.check import Checked
from turngate.engine.outline import activity, shape
from turngate.model.findings import Json, finding_json
from turngate.model.text import inert

Paint = Callable[[str, str], str]  # It takes a text and a tone: "reject", "warn" or "dim".
_PLACE = re.compile(r"(\w+)\[(\d{1,12})\]")


def _plain(text: str, tone: str) -> str:
    return text


def draw_checked(checked: Checked, paint: Paint = _plain) -> str:
    findings, view = checked.report.findings, checked.view
    length = len(view.items) if view else 0
    return draw(
        list(map(finding_json, findings)), shape(view, findings), APIS[checked.api].transcript_key, length, paint
    )


def draw(findings: Sequence[Json], entries: Sequence[Json], key: str, length: int, paint: Paint = _plain) -> str:
    """The input may have come from a log file, so every string is made inert here too."""
    lines: list[str] = []
    marks: dict[int, list[Json]] = {}
    for finding in findings:
        param, severity = finding.get("param"), finding["severity"]
        label = f"{'error' if severity == 'reject' else 'warning'}[{inert(finding['rule'])}]"
        lines.append(f"{paint(label, severity)}{f' at {inert(param, 240)}' if param else ''}")
        lines.append(f"  {inert(finding['message'], 2000)}")
        if (place := _PLACE.match(param or "")) and place[1] == key:
            marks.setdefault(int(place[2]), []).append(finding)
    if entries and (marks or not findings):
        lines += ["", *_transcript(entries, marks, key, length, paint)]
    return "\n".join(lines)


def _transcript(
    entries: Sequence[Json], marks: dict[int, list[Json]], key: str, length: int, paint: Paint
) -> list[str]:
    width = len(f"{key}[{entries[-1]['index']}]")
    role_width = max(len(inert(entry["role"])) for entry in entries)
    gutter = f"  {'':{width}} |"
    lines, expected = [], 0
    for entry in entries:
        index = entry["index"]
        if index > expected:
            lines.append(paint(f"{gutter} ... {index - expected:,} more", "dim"))
        expected = index + 1
        text = f"{inert(entry['role']):{role_width}}  {inert(activity(entry), 400)}".rstrip()
        place = f"{key}[{index}]".rjust(width)
        lines.append(f"{paint(f'  {place} |', 'dim')} {text}")
        for rule, severity in {finding["rule"]: finding["severity"] for finding in marks.get(index, ())}.items():
            lines.append(f"{paint(gutter, 'dim')} {paint('^' * min(len(text), 60) + ' ' + inert(rule), severity)}")
    if length > expected:
        lines.append(paint(f"{gutter} ... {length - expected:,} more", "dim"))
    return lines
