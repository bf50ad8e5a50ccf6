"""Fixes that the rules of several APIs share."""

from collections.abc import Iterator, Sequence

from turngate.model.draft import Draft
from turngate.model.findings import Fault
from turngate.model.rule import Change, Context

STRANDED = "Drops the rest of an assistant's broken turn, where other fixes have left it in this place."


def drop_stranded_turn(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    """The turn ends at the fault's entry, or just before it."""
    view = draft.view
    for fault in faults:
        index = int(fault.path[1])
        index -= not view.api.is_assistants(view.items[index])
        while index >= 0 and view.api.is_assistants(view.items[index]):
            draft.remove_entry(index)
            yield (view.key, index), "dropped the rest of the assistant's broken turn."
            index -= 1
