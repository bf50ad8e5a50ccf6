"""Collects changes to a request, each given by its place in the view, and applies them in one pass."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Final

from turngate.model.findings import Json, Path
from turngate.model.json.decoding import value_at
from turngate.model.request.view import WHOLE, Step, View

FRONT: Final = -2  # This is the slot that stands before an entry's first block.
_SAME: Final = object()
_GONE: Final = object()


@dataclass(slots=True)
class _Change:
    """Holds the changes to one value and to the values inside it."""

    value: Any = _SAME
    below: dict[str | int, "_Change"] = field(default_factory=dict)
    inserted: dict[int, list[Any]] = field(default_factory=dict)  # These values go before the given index of a list.


class Draft:
    """Holds changes that are not yet applied. They are made on copies, so the view's body stays as it is."""

    def __init__(self, view: View) -> None:
        self.view = view
        self._root = _Change()
        self._dropped_calls: list[int] = []
        # These results go after the entry at the given index.
        self._results: defaultdict[int, list[Json]] = defaultdict(list)
        self._given_results = set[int]()  # These are the entries that get a result among their blocks.

    def _change(self, path: Path) -> _Change:
        change = self._root
        for key in path:
            change = change.below.setdefault(key, _Change())
        return change

    def at(self, path: Path) -> Any:
        """Returns the value that was at `path` before any of the changes."""
        return value_at(self.view.body, path)

    def set(self, path: Path, value: object) -> None:
        self._change(path).value = value

    def remove(self, path: Path) -> None:
        """Removes a value. If that leaves its entry with no content, the entry is removed too."""
        self.set(path, _GONE)

    def insert(self, path: Path, *values: object) -> None:
        """Put values into a list, before the one at `path`."""
        self._change(path[:-1]).inserted.setdefault(int(path[-1]), []).extend(values)

    def remove_entry(self, index: int) -> None:
        self.remove((self.view.key, index))

    def remove_step(self, step: Step) -> None:
        for piece in (step, *step.pieces):
            self.remove(self.view.path(piece))

    def drop_call(self, call: Step) -> None:
        """Removes a call, and any reasoning that belongs only to it."""
        self.remove_step(call)
        if call.slot == WHOLE:
            self._dropped_calls.append(call.index)

    def add_result(self, result: Json, index: int, slot: int = WHOLE) -> None:
        """Put a result behind an entry, or behind one of its blocks."""
        if slot == WHOLE:
            self._results[index].append(result)
        else:
            self.insert((self.view.key, index, self.view.api.slot_key, 0 if slot == FRONT else slot + 1), result)
            self._given_results.add(index)

    def body(self) -> Json:
        """Returns the edited request. The draft cannot be used after this."""
        view, api = self.view, self.view.api
        for index in api.stranded(view, self._dropped_calls):
            self.remove_entry(index)
        for index in sorted(view.runs_on):  # No result may come between the pieces of a call.
            if index in self._results:
                self._results[index + 1][:0] = self._results.pop(index)
        for index, results in self._results.items():
            self.insert((view.key, index + 1), *api.entries_of_results(results))
        for key, change in self._root.below.get(view.key, _Change()).below.items():
            lists = [change.below[name] for name in (api.slot_key, api.content_key) if name in change.below]
            if change.value is not _GONE and any(one.value is _GONE for own in lists for one in own.below.values()):
                tidy = api.tidied(_applied(view.items[int(key)], change))
                change.value, change.below = _GONE if tidy is None else tidy, {}
        for index in self._given_results:
            change = self._change((view.key, index))
            if (entry := _applied(view.items[index], change)) is not _GONE:
                change.value, *rest = api.split_after_results(entry)
                change.below = {}
                self._change((view.key,)).inserted.setdefault(index + 1, [])[:0] = rest
        edited: Json = _applied(view.body, self._root)
        return edited


def _applied(original: Any, change: _Change) -> Any:
    value = original if change.value is _SAME else change.value
    if value is _GONE or not (change.below or change.inserted):
        return value
    if type(value) is list:
        made: list[Any] = []
        for index, child in enumerate(value):
            made += change.inserted.get(index, ())
            made.append(_applied(child, change.below[index]) if index in change.below else child)
        return [child for child in (*made, *change.inserted.get(len(value), ())) if child is not _GONE]
    fields = dict(value or {})
    fields.update({key: _applied(fields.get(key), below) for key, below in change.below.items()})
    return {key: child for key, child in fields.items() if child is not _GONE}


def replaced(holder: Json, keys: Path, value: object) -> Json:
    """Returns a copy of `holder` with `value` at the end of `keys`."""
    change = _Change(value)
    for key in reversed(keys):
        change = _Change(below={key: change})
    copy: Json = _applied(holder, change)
    return copy
