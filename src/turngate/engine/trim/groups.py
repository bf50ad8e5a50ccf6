"""The stage that drops tool groups whole: a reply of the model's, with its reasoning, its calls and their results."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from turngate.engine.bounds.trimmed import WHY
from turngate.engine.check import Reading
from turngate.engine.trim.results import text_results
from turngate.engine.trim.stages import Cutting, Reach
from turngate.model.json.decoding import as_list, as_object
from turngate.model.request.view import CALL, RESULT, WHOLE, View


class _Group(NamedTuple):
    entries: range
    calls: int


def old_groups(reading: Reading, reach: Reach, within: range) -> Iterator[Cutting]:
    """One group stays, to carry the note. It is the first of its loop, where Claude wants its thinking back."""
    view, groups = reading.view, [one for one in _groups(reading) if one.entries[-1] in within]
    if not groups:
        return
    first = len(groups) - 1
    while first and groups[first - 1].entries.stop == groups[first].entries.start:
        first -= 1
    carrier = next(text_results(reading, groups[first].entries), None)
    dropped = [one for one in groups if carrier is None or one is not groups[first]]
    note = f"({sum(one.calls for one in dropped):,} old tool calls, and their results, were left out {WHY}.)"
    for group in groups:
        paths, old = [(view.key, index) for index in group.entries], [view.items[index] for index in group.entries]
        if carrier is None or group is not groups[first]:
            new = view.api.message("assistant", note) if group is groups[first] else None
            message = "dropped this reply, with its calls and their results."
            yield Cutting(group.entries[-1], paths[0], old, new, message, paths[1:])
        elif dropped:
            step, noted = carrier.step, carrier.saying(f"{carrier.text}\n{note}")
            yield Cutting(
                group.entries[-1], view.path(step), step.raw, noted, "noted here how many calls were dropped."
            )


def _groups(reading: Reading) -> Iterator[_Group]:
    """Yield the groups that nothing else depends on. Another reply follows each, so the roles still alternate."""
    view, results = reading.view, _entries_of_results(reading.view)
    kinds = [
        "results" if index in results else "reply" if view.api.is_assistants(entry) else ""
        for index, entry in enumerate(view.items)
    ]
    runs = [(kind, list(indexes)) for kind, indexes in groupby(range(len(kinds)), kinds.__getitem__)]
    ties, calls = _ties(reading), defaultdict[int, int](int)
    for call in view.calls:
        calls[call.index] += 1
    for (first, reply), (second, answers), (third, _) in zip(runs, runs[1:], runs[2:], strict=False):
        if (first, second, third) == ("reply", "results", "reply"):
            entries = range(reply[0], answers[-1] + 1)
            if all(other in entries for index in entries for other in ties[index]):
                yield _Group(entries, sum(calls[index] for index in entries))


def _entries_of_results(view: View) -> set[int]:
    """Find the entries that hold results and nothing else."""
    results = [step for step in view.steps if step.kind == RESULT]
    blocks, api = {id(step.raw) for step in results}, view.api
    return {step.index for step in results if step.slot == WHOLE} | {
        index
        for index in {step.index for step in results if step.slot != WHOLE}
        if all(
            id(part) in blocks or api.part_kind(as_object(part)) == "cachePoint"
            for part in as_list(view.items[index].get(api.slot_key))
        )
    }


def _ties(reading: Reading) -> defaultdict[int, list[int]]:
    """List for each entry the others that it may go only together with. One that must stay is tied to -1."""
    view, ties = reading.view, defaultdict[int, list[int]](list)
    partners = {id(one): other for pair in reading.context.pairing.answers for one, other in (pair, pair[::-1])}
    for step in (step for step in view.steps if step.kind in (CALL, RESULT)):
        ties[step.index].append(partners[id(step)].index if id(step) in partners else -1)
    by_id = defaultdict[str, list[int]](list)
    for step in (step for step in view.unpaired if step.id):
        by_id[step.id].append(step.index)
    for indexes in by_id.values():
        for index in indexes:
            ties[index] += min(indexes), max(indexes)
    declarations = (path for path, _ in view.parts_of_type("tool_reference"))
    for path in (*view.api.compactions(view), *(tool.path for tool in view.inline_tools), *declarations):
        if path[0] == view.key:
            ties[int(path[1])].append(-1)
    return ties
