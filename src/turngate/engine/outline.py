"""Outlines a transcript by its roles, call ids and tool names. An outline never holds its text."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from turngate.model.findings import Finding, Json
from turngate.model.json.decoding import as_text
from turngate.model.request.view import CALL, RESULT, Step, View
from turngate.model.text import inert

_CONTEXT = 2  # This many entries are shown on each side of a finding.
_MAX_PLACES = 8
_MAX_STEPS = 8  # At most this many calls and results are shown for each entry.
_TAIL = 8  # This many final entries are shown if no finding points into the transcript.


def shape(view: View | None, findings: Sequence[Finding] = ()) -> list[Json]:
    """Returns the outline of the part of the transcript around the findings, or else of its end."""
    if view is None:
        return []
    length = len(view.items)
    places = list(dict.fromkeys(place for finding in findings for place in finding._places))[:_MAX_PLACES]
    near = {index for place in places for index in range(place - _CONTEXT, place + _CONTEXT + 1)}
    shown = sorted(index for index in near or range(length - _TAIL, length) if 0 <= index < length)
    return entries(view, shown, {finding._subject for finding in findings})


def steps_at(view: View, indexes: Collection[int]) -> defaultdict[int, list[Step]]:
    """Returns the calls and results of these entries, by index."""
    steps: defaultdict[int, list[Step]] = defaultdict(list)
    for step in (*view.steps, *view.unpaired):
        if step.index in indexes and step.kind in (CALL, RESULT):
            steps[step.index].append(step)
    return steps


def entries(view: View, indexes: Iterable[int], subjects: Collection[str] = ()) -> list[Json]:
    """Each entry has `index` and `role`, and may have `calls`, `results`, and `more`: how many were left out."""
    wanted = dict.fromkeys(indexes)
    steps = steps_at(view, wanted)
    made = []
    for index in wanted:
        item, own = view.items[index], steps[index]
        role = as_text(item.get("role")) or view.api.role(item) or as_text(item.get("type")) or "?"
        entry: Json = {"index": index, "role": inert(role, 40)}
        if len(own) > _MAX_STEPS:
            entry["more"] = len(own) - _MAX_STEPS
            own = sorted(own, key=lambda step: step.id not in subjects)[:_MAX_STEPS]
        if calls := [{"id": inert(step.id), "name": inert(step.name)} for step in own if step.kind == CALL]:
            entry["calls"] = calls
        if results := [inert(step.id) for step in own if step.kind == RESULT]:
            entry["results"] = results
        made.append(entry)
    return made


def activity(entry: Json) -> str:
    """Describes what an entry does, such as "calls get_weather (call_1)"."""
    words = []
    if entry.get("calls"):
        words.append("calls " + ", ".join(f"{call['name']} ({call['id'] or 'no id'})" for call in entry["calls"]))
    if entry.get("results"):
        words.append("answers " + ", ".join(result or "(no id)" for result in entry["results"]))
    if entry.get("more"):
        words.append(f"and {entry['more']} more")
    return " ".join(words)
