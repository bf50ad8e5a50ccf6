"""Holds the shared code of the APIs whose calls and results are blocks within a message."""

from turngate.model.api.wire_api import WireApi
from turngate.model.edits.draft import FRONT
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object
from turngate.model.request.pairing import Interruption
from turngate.model.request.view import ASIDE, BREAK, CALL, RESULT, WHOLE, Step, View


def add_entry_steps(view: View, index: int, by_assistant: bool, turn: int, own: list[Step], others: list[int]) -> None:
    """Adds an entry's steps, on an API where only what follows the last result of a message can interrupt.

    `own` are the entry's calls and results, and `others` the slots of whatever else it says.
    """
    steps, entry = view.steps, view.items[index]
    if by_assistant and index == turn and steps and steps[-1].kind != BREAK:
        steps.append(Step(BREAK, index, WHOLE, entry))
    for step in own:
        steps.append(step)
        if step.kind == CALL:
            view.calls.append(step)
    if others and not by_assistant and steps and steps[-1].kind in (CALL, RESULT):
        after = next((slot for slot in others if not own or slot > own[-1].slot), None)
        if after is not None:
            steps.append(Step(ASIDE, index, after, as_object(entry[view.api.slot_key][after])))


class BlockApi(WireApi):
    def entries_of_results(self, results: list[Json]) -> list[Json]:
        return [{"role": "user", self.slot_key: results}]

    def beside_calls(self, view: View, call: Step) -> object:
        kind = self.part_kind(call.raw)
        return [one for one in view.items[call.index][self.slot_key] if self.part_kind(as_object(one)) != kind]

    def place_for_results(self, view: View, interruption: Interruption) -> tuple[int, int]:
        """Keeps the results of one turn in one message, if such a message exists."""
        between, first_result = interruption.between, interruption.late[0][1]
        before = view.items[between.index - 1]
        if between.slot > 0 and self.role(view.items[between.index]) == "user":
            return between.index, between.slot - 1
        if first_result.index == between.index:
            return between.index, FRONT
        if self.role(before) == "user" and (blocks := as_list(before.get(self.slot_key))):
            return between.index - 1, len(blocks) - 1
        return between.index - 1, WHOLE
