"""Moves images and files out of tool results, for the many servers that take only text there."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from turngate.model.edits.draft import Draft
from turngate.model.findings import Fault, Json, Path
from turngate.model.request.media import media_parts
from turngate.model.request.view import RESULT, WHOLE, Step, View
from turngate.model.rule import Change, Context, Fix
from turngate.model.text import quote

MOVED = "(An image or a file of this result follows in a message of its own.)"
_LABEL = "(This came with the result of the tool {name}. It is not from the user.)"


def media_in_results(view: View) -> Iterator[tuple[Path, Json, Step]]:
    results = {view.path(step): step for step in view.steps if step.kind == RESULT}
    for path, part in media_parts(view) if results else ():
        if result := results.get(path[:2]) or (results.get(path[:4]) if path[4:] else None):
            yield path, part, result


def _move_out(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    """The media goes behind the last result of its turn, since nothing may stand between results."""
    view, blamed = draft.view, {fault.path for fault in faults}
    names = {id(result): call.name for call, result in context.pairing.answers}
    runs = [list(run) for _, run in groupby(view.steps, lambda step: step.kind == RESULT)]
    last_of_turn = {id(step): run[-1] for run in runs for step in run}
    moved: defaultdict[tuple[int, int], list[Json]] = defaultdict(list)
    for path, part, result in media_in_results(view):
        if path in blamed or path[:-1] in blamed:
            last = last_of_turn[id(result)]
            moved[last.index, last.slot] += view.api.text_part(_LABEL.format(name=quote(names.get(id(result))))), part
            draft.set(path, view.api.text_part(MOVED))
            yield path, "moved this out of the result, into a user message."
    for (index, slot), parts in moved.items():
        if slot == WHOLE:
            draft.insert((view.key, index + 1), {**view.api.message("user", ""), view.api.content_key: parts})
        else:
            draft.insert((view.key, index, view.api.content_key, slot + 1), *parts)


MOVES_MEDIA_OUT = Fix("Moves images and files out of a result, into a user message.", _move_out, order=9)
