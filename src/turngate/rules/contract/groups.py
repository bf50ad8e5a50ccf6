"""Holds edits to a group of calls and results that the fixes of several rules share."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from turngate.model.edits.draft import Draft
from turngate.model.json.decoding import as_text
from turngate.model.request import call_ids
from turngate.model.request.pairing import Pairing
from turngate.model.request.view import CALL, RESULT, Step, View
from turngate.model.rule import Change
from turngate.model.text import quote

LATE_RESULT = "(A late result has come for the earlier call {id}. The call is repeated here; it was not run again.)"


def calls_by_turn(view: View) -> dict[int, list[Step]]:
    turns: defaultdict[int, list[Step]] = defaultdict(list)
    for step in view.steps:
        if step.kind == CALL:
            turns[step.turn].append(step)
    return turns


def results_by_call(pairing: Pairing) -> dict[int, list[Step]]:
    """Returns every result of each call, by the call's identity."""
    results = {id(call): [result] for call, result in pairing.answers}
    by_first = {id(group[0]): group for group in results.values()}
    for first, second in pairing.duplicate_results:
        by_first[id(first)].append(second)
    return results


def turn_with_results(view: View, turn: int) -> tuple[list[Step], list[Step]]:
    """Returns the calls of a turn, and the results that come before the next turn's calls."""
    steps = view.steps
    own = []
    for position in range(bisect_left(steps, turn, key=lambda step: step.index), len(steps)):
        if steps[position].kind == CALL and steps[position].turn != turn:
            break
        own.append(steps[position])
    return [step for step in own if step.kind == CALL], [step for step in own if step.kind == RESULT]


def matched(calls: list[Step], results: list[Step]) -> list[tuple[Step, Step | None]]:
    """Pairs each call with its result, by name or else by order. Returns nothing if that would be a guess."""
    names = [result.name or as_text(result.raw.get("name")) for result in results]
    by_name = all(names) and set(names) <= {call.name for call in calls}
    groups: defaultdict[str, tuple[list[Step], list[Step]]] = defaultdict(lambda: ([], []))
    for call in calls:
        groups[call.name if by_name else ""][0].append(call)
    for result, name in zip(results, names, strict=True):
        groups[name if by_name else ""][1].append(result)
    pairs: dict[int, Step] = {}
    for own, theirs in groups.values():
        alike = all((call.name, call.arguments) == (own[0].name, own[0].arguments) for call in own)
        if len(theirs) > len(own) or (0 < len(theirs) < len(own) and not alike):
            return []
        pairs.update(zip(map(id, own), theirs, strict=False))
    return [(call, pairs.get(id(call))) for call in calls]


def rename(draft: Draft, new_id: str, *steps: Step) -> None:
    for step in steps:
        draft.set(draft.view.id_path(step), new_id)
        for path in filter(draft.at, map(draft.view.id_path, step.pieces)):
            draft.set(path, new_id)


def keep_late_results(draft: Draft, late: Sequence[tuple[Step, Step]]) -> Iterator[Change]:
    """Keeps each late result in the turn where it came, after that turn's own results, and repeats its call."""
    view, api = draft.view, draft.view.api
    calls = {id(result): call for call, result in late}
    for _, group in groupby(view.steps, lambda step: step.kind == RESULT):
        run = list(group)
        place = max((step.index + 1 for step in run if id(step) not in calls), default=run[0].index)
        for result in run:
            if call := calls.get(id(result)):
                new_id = call_ids.new_id(call.id, f"late {result.index} {result.slot}")
                again = api.entries_of_call(view, call, LATE_RESULT.format(id=quote(call.id)), new_id)
                answer = api.entries_of_results([api.with_id(result, new_id)])
                draft.remove_step(result)
                draft.insert((view.key, place), *again, *answer)
                yield view.path(result), f"kept the late result for {quote(call.id)} here, behind a repeat of its call."
