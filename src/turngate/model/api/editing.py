"""The part of an API that fixes use to write new entries, and to move or remove old ones."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence

from turngate.model.api.reading import Reading
from turngate.model.edits.draft import Draft, replaced
from turngate.model.findings import Json, Path
from turngate.model.json.decoding import without
from turngate.model.request.pairing import Interruption
from turngate.model.request.view import WHOLE, Step, View


class Editing(Reading):
    # These write something new.

    def message(self, role: str, text: str) -> Json:
        """Returns an entry in which the `user` or the `assistant` says `text`."""
        return {"role": role, "content": text}

    def explicit_message(self, role: str, text: str) -> Json:
        """Returns `message` with the fields that the API may infer, but that some servers need."""
        return self.message(role, text)

    def text_part(self, text: str, *, by_assistant: bool = False) -> Json:
        return {"type": "text", "text": text}

    @abstractmethod
    def declaration(self, name: str, description: str) -> Json:
        """Returns the declaration of a tool that takes any arguments."""

    @abstractmethod
    def new_result(self, call: Step, text: str) -> Json | None:
        """Returns a result for `call`, or None if its kind of result cannot hold plain text."""

    def with_id(self, step: Step, new_id: str) -> Json:
        """Returns a copy of a call or a result with another id."""
        return replaced(step.raw, self.id_keys(step), new_id)

    def entries_of_results(self, results: list[Json]) -> list[Json]:
        return results

    @abstractmethod
    def entries_of_call(self, view: View, call: Step, note: str, new_id: str) -> list[Json]:
        """Returns an assistant's turn that says `note` and repeats `call` with another id."""

    # These move something.

    def split_after_results(self, entry: Json) -> list[Json]:
        """Returns an entry that holds results, or two entries if the API wants the text after them kept apart."""
        return [entry]

    def place_for_results(self, view: View, interruption: Interruption) -> tuple[int, int]:
        """Returns the index and the slot after which late results go, so that they precede the interruption."""
        return interruption.between.index - 1, WHOLE

    def join_split_turns(self, draft: Draft, interruptions: Mapping[int, Interruption]) -> Iterable[int]:
        """Joins each assistant's turn whose second half separates its calls from their results, and yields it."""
        return ()

    # These remove something.

    def drop_reasoning(self, draft: Draft, path: Path) -> None:
        draft.remove(path)

    def left_by_tools(self, view: View, dropped: Collection[Path]) -> Iterable[Path]:
        """Yields the places that must be removed along with the tools at `dropped`."""
        return ()

    def stranded(self, view: View, dropped_calls: Sequence[int]) -> Iterable[int]:
        """Yields the entries that must be removed along with the calls that were whole entries at these indexes."""
        return ()

    @abstractmethod
    def visible(self, entry: Json) -> Json | None:
        """Returns the entry without its calls, results and reasoning, or None if nothing is left."""

    def tidied(self, entry: Json) -> Json | None:
        """Removes the empty lists of an entry that has lost a call or a part. Returns None if nothing is left."""
        tidy = without(entry, *(key for key in (self.slot_key, self.content_key) if entry.get(key) == []))
        return tidy if self.says_something(tidy) else None
