"""A batch of changes to a transcript, given by the places of its view and applied in one pass.

This is the only part of repair that knows where each API keeps its calls and results.
"""

from collections import defaultdict

from turngate.core.decoding import as_list, as_object, as_text
from turngate.core.findings import Json
from turngate.core.view import CALL, WHOLE, Step, View

FRONT = -2  # The slot that stands before a message's first block.
_OUTPUT_TYPES = {"function_call": "function_call_output", "custom_tool_call": "custom_tool_call_output"}


class Draft:
    """Changes that are still to be made. Whatever they touch is copied, so the view's body stays as it is."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._replaced: dict[int, Json | None] = {}
        self._dropped_calls: list[int] = []
        self._before: defaultdict[int, list[Json]] = defaultdict(list)
        self._slots: defaultdict[int, dict[int, Json | None]] = defaultdict(dict)
        self._after: defaultdict[int, defaultdict[int, list[Json]]] = defaultdict(lambda: defaultdict(list))

    def replace_item(self, index: int, item: Json | None) -> None:
        self._replaced[index] = item

    def replace(self, step: Step, raw: Json | None) -> None:
        if step.slot == WHOLE:
            self._replaced[step.index] = raw
        else:
            self._slots[step.index][step.slot] = raw

    def rename(self, step: Step, new_id: str) -> None:
        self.replace(step, {**step.raw, str(self._view.id_path(step)[-1]): new_id})

    def drop_call(self, call: Step) -> None:
        self.replace(call, None)
        if call.slot == WHOLE:
            self._dropped_calls.append(call.index)

    def _drop_lone_reasoning(self) -> None:
        """Reasoning goes with a dropped call, unless an item that was generated with it stays and needs it."""
        items = self._view.items
        for index in self._dropped_calls:
            if not index or items[index - 1].get("type") != "reasoning":
                continue
            after = index + 1
            while after < len(items) and _is_generated(items[after]) and self._replaced.get(after, True) is None:
                after += 1
            if after == len(items) or not _is_generated(items[after]):
                while index and items[index - 1].get("type") == "reasoning":
                    index -= 1
                    self._replaced[index] = None

    def insert(self, index: int, *items: Json) -> None:
        """Put whole entries before the one at `index`, and behind any result that is added to the one before."""
        self._before[index] += items

    def restate(self, call: Step, result: Step, new_id: str, note: str) -> list[Json]:
        """The entries that give a late result a call of its own."""
        view = self._view
        again = {key: value for key, value in call.raw.items() if key not in ("id", "cache_control")}
        again[str(view.id_path(call)[-1])] = new_id
        answer = {**result.raw, str(view.id_path(result)[-1]): new_id}
        if view.api == "chat":
            thought = {key: value for key, value in view.items[call.index].items() if key == "reasoning_content"}
            return [{"role": "assistant", "content": note, **thought, "tool_calls": [again]}, answer]
        if view.api == "messages":
            said = [{"type": "text", "text": note}, again]
            return [{"role": "assistant", "content": said}, {"role": "user", "content": [answer]}]
        return [{"role": "assistant", "content": note}, again, answer]

    def add_result(self, result: Json, index: int, slot: int = WHOLE) -> None:
        """Put a result after a message, or after one of its blocks."""
        self._after[index][slot].append(result)

    def new_result(self, call: Step, text: str) -> Json | None:
        """A result for `call`, or None if its kind of result has no room for plain text."""
        if self._view.api == "chat":
            return {"role": "tool", "tool_call_id": call.id, "content": text}
        if self._view.api == "messages":
            toolset = {"toolset_name": call.raw["toolset_name"]} if call.raw.get("toolset_name") else {}
            return {"type": "tool_result", "tool_use_id": call.id, **toolset, "content": text}
        kind = _OUTPUT_TYPES.get(call.raw["type"])
        caller = {"caller": call.raw["caller"]} if call.raw.get("caller") else {}
        return {"type": kind, "call_id": call.id, **caller, "output": text} if kind else None

    def body(self) -> Json:
        view, items = self._view, []
        self._drop_lone_reasoning()
        for index, original in enumerate(view.items):
            items += self._before.get(index, ())
            item = self._replaced.get(index, original)
            added: dict[int, list[Json]] = self._after.get(index, {})
            if item is not None and (index in self._slots or added.keys() - {WHOLE}):
                item = self._edited(item, self._slots.get(index, {}), added)
            if item is not None:
                items.append(item)
            if WHOLE in added:
                items += [{"role": "user", "content": added[WHOLE]}] if view.api == "messages" else added[WHOLE]
        return {**view.body, view.key: items + self._before.get(len(view.items), [])}

    def _edited(self, item: Json, slots: dict[int, Json | None], added: dict[int, list[Json]]) -> Json | None:
        key, entries = self._view.slot_key, list(added.get(FRONT, ()))
        for slot, original in enumerate(item[key]):
            entry = slots.get(slot, original)
            entries += [] if entry is None else [entry]
            entries += added.get(slot, ())
        edited = {**item, key: entries} if entries else {name: value for name, value in item.items() if name != key}
        return edited if says_something(edited) else None


def _is_generated(item: Json) -> bool:
    return item.get("role") == "assistant" or as_text(item.get("type")).endswith("_call")


def is_assistants(item: Json) -> bool:
    return _is_generated(item) or item.get("type") == "reasoning"


def says_something(message: Json) -> bool:
    """False for a message with nothing left to send. Thinking may not stand alone, so it does not count."""
    content = message.get("content")
    if type(content) is list:
        kinds = (as_text(as_object(block).get("type")) for block in content)
        content = any(not kind.endswith("thinking") for kind in kinds)
    return bool(content) or any(message.get(key) for key in ("tool_calls", "function_call", "refusal", "audio"))


def without_calls(view: View, call: Step) -> object:
    """What else the message of a call holds."""
    item = view.items[call.index]
    if view.api == "messages":
        return [block for block in as_list(item["content"]) if as_object(block).get("type") != "tool_use"]
    return None if call.slot == WHOLE else {key: value for key, value in item.items() if key != "tool_calls"}


def calls_by_turn(view: View) -> dict[int, list[Step]]:
    turns: defaultdict[int, list[Step]] = defaultdict(list)
    for step in view.steps:
        if step.kind == CALL:
            turns[step.turn].append(step)
    return turns
