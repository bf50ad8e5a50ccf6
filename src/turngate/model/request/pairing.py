"""Pairs calls with results, once for every API, in one pass over a view's steps.

Pairing goes by occurrence, never by one set of ids: a result answers the call of that id which is open when it comes.
Each fault lands in exactly one list, the most specific. The rules turn those lists into words; repair edits by them.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from turngate.model.request.view import ASIDE, BREAK, CALL, RESULT, Step, View


class Interruption(NamedTuple):
    between: Step
    late: list[tuple[Step, Step]]  # These are the turn's calls whose results follow `between`, with those results.


class Copy(NamedTuple):
    """Describes a turn that was appended twice. The `lead` entries before each call are the same as well."""

    original: Step
    copy: Step
    lead: int


@dataclass(slots=True)
class Pairing:
    answers: list[tuple[Step, Step]] = field(default_factory=list)  # (call, its first result)
    without_id: list[Step] = field(default_factory=list)
    duplicate_calls: list[tuple[Step, Step]] = field(default_factory=list)  # (first, second)
    reused: list[tuple[Step, Step]] = field(default_factory=list)  # (earlier call, later call)
    late: list[tuple[Step, Step, Step]] = field(default_factory=list)  # (call, its result, an orphan with its id)
    unanswered: list[Step] = field(default_factory=list)
    pending: list[Step] = field(default_factory=list)  # These calls are unanswered, and are allowed to be.
    # These calls are unanswered, but a result in their turn has no id and may answer them.
    excused: list[Step] = field(default_factory=list)
    orphans: list[Step] = field(default_factory=list)
    early: list[tuple[Step, Step]] = field(default_factory=list)  # (result, the call that only comes later)
    duplicate_results: list[tuple[Step, Step]] = field(default_factory=list)  # (first, second)
    interruptions: dict[int, Interruption] = field(default_factory=dict)  # The key is the turn.
    copies: dict[int, Copy] = field(default_factory=dict)  # The key is the turn of the copy.

    @property
    def has_faults(self) -> bool:
        of_calls = self.without_id or self.duplicate_calls or self.reused or self.unanswered or self.copies
        return bool(of_calls or self.orphans or self.early or self.duplicate_results or self.interruptions)


def pair(view: View, *, adjoin: bool, stored: bool = False) -> Pairing:
    """Pairs a view's steps.

    With `adjoin`, a result must directly follow its call. With `stored`, the transcript is a saved one, so the calls
    that end it may still be waiting for their results.
    """
    found = Pairing()
    open_calls: dict[str, Step] = {}
    answered: dict[str, tuple[Step, Step]] = {}
    blockers: dict[int, Step] = {}  # This is the first other thing after each turn that had calls open.
    nameless: dict[int, int] = {}  # This counts each turn's results without an id. Each excuses one call.
    spare = 0  # This counts the calls with a blank or repeated id. Each excuses one result.
    turn, closed = -1, False
    by_turn = view.api.results_adjoin

    for step in view.steps:
        kind, step_id = step.kind, step.id
        if kind == RESULT:
            call = open_calls.pop(step_id, None)
            if call is not None:
                answered[step_id] = answer = (call, step)
                found.answers.append(answer)
                if blockers and adjoin and call.turn in blockers and not (call.optional or step.optional):
                    found.interruptions.setdefault(call.turn, Interruption(blockers[call.turn], [])).late.append(answer)
                continue
            earlier = answered.get(step_id)
            if step.optional or (earlier and (earlier[1].repeatable or earlier[0].optional)):
                continue
            if not step_id:
                found.without_id.append(step)
                nameless[turn] = nameless.get(turn, 0) + 1
            elif spare:
                spare -= 1
            elif earlier and not by_turn:
                found.duplicate_results.append((earlier[1], step))
            elif not view.hidden_calls:
                if earlier and earlier[0].turn == turn and not closed:
                    found.duplicate_results.append((earlier[1], step))
                else:
                    found.orphans.append(step)
                    if earlier:
                        found.late.append((*earlier, step))
            continue

        if kind != CALL or step.turn != turn:
            # Where results may come at any distance, more calls are no interruption.
            if open_calls and (by_turn or kind != CALL):
                blockers.setdefault(turn, step)
            if kind == ASIDE:
                continue
            closed = kind == BREAK
            if by_turn:
                spare = 0
            if closed:
                continue
            turn = step.turn

        if not step_id:
            found.without_id.append(step)
            spare += 1
            continue
        if step_id in open_calls:
            if not _reopen(view, found, open_calls[step_id], step):
                spare += 1
                continue
        elif step_id in answered and not (step.repeatable or answered[step_id][0].repeatable):
            found.reused.append((answered[step_id][0], step))
        open_calls[step_id] = step

    if open_calls or found.unanswered:
        awaiting = turn if stored and turn not in blockers else None
        _settle(view, found, [*found.unanswered, *open_calls.values()], nameless, awaiting)
    if found.copies:
        _measure_copies(view, found)
    return found


def _reopen(view: View, found: Pairing, first: Step, second: Step) -> bool:
    """Sort out a call whose id is still open. True if it takes the place of the first."""
    if first.repeatable or second.repeatable:
        return True
    together = first.index == second.index if view.api.results_adjoin else first.turn == second.turn
    if not together and first.name == second.name and first.arguments == second.arguments:
        found.copies.setdefault(second.turn, Copy(first, second, 0))
        return True
    if first.turn == second.turn or not view.api.results_adjoin:
        found.duplicate_calls.append((first, second))
        return False
    found.unanswered.append(first)
    return True


def _settle(view: View, found: Pairing, calls: list[Step], nameless: dict[int, int], awaiting: int | None) -> None:
    """Decide which of the calls that got no result are faults of their own."""
    found.unanswered = []
    strays = {result.id: result for result in found.orphans}
    for call in sorted(calls, key=lambda step: (step.index, step.slot)):
        stray = strays.get(call.id)
        if call.optional or view.hidden_results or call.turn == awaiting:
            found.pending.append(call)
        elif nameless.get(call.turn):
            nameless[call.turn] -= 1
            found.excused.append(call)
        elif stray is not None and stray.index < call.index:
            found.early.append((strays.pop(call.id), call))
        else:
            found.unanswered.append(call)
    early = {id(result) for result, _ in found.early}
    found.orphans = [result for result in found.orphans if id(result) not in early]
    found.late = [late for late in found.late if id(late[2]) not in early]


def _measure_copies(view: View, found: Pairing) -> None:
    """Find how far back each repetition reaches. Ids that return inside it are part of the same fault."""
    items, floor = view.items, -1
    repeated: set[int] = set()
    for turn, (original, copy, _) in found.copies.items():
        lead, room = 0, min(original.index, copy.index - max(original.index, floor) - 1)
        while lead < room and items[original.index - lead - 1] == items[copy.index - lead - 1]:
            lead += 1
        found.copies[turn] = Copy(original, copy, lead)
        repeated.update(range(copy.index - lead, copy.index + 1))
        floor = copy.index
    found.reused = [(a, b) for a, b in found.reused if b.index not in repeated and b.turn not in found.copies]
