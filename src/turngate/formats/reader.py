"""The interface of a reader, for the forms that hold a conversation and no request."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turngate.apis import transcript_key
from turngate.formats.editing import Editor
from turngate.formats.records import Record
from turngate.model.findings import Api, Json, Path


class Place(NamedTuple):
    line: int
    path: Path  # Within the value that starts on or before that line.

    @classmethod
    def of(cls, record: Record) -> "Place":
        return cls(record.line, record.path)


@dataclass(slots=True)
class Conversation:
    """A history as its agent or framework would send it next, and where in the file each piece of it stands."""

    api: Api
    items: list[Any] = field(default_factory=list)
    places: dict[tuple[int, ...], Place] = field(default_factory=dict)  # By an item's index, or that and a slot.
    fields: Json = field(default_factory=dict)  # The rest of the request, as far as the file tells.
    model: str = ""
    host: str = ""  # Of the provider, where the file tells.
    label: str | None = None
    is_subagent: bool = False
    adapted: bool = False  # The agent adapts it to each provider, so only the contract rules apply.
    has_reasoning: bool = True  # False if it was left out, with its signatures, so that its rules cannot apply.
    mended: frozenset[str] = frozenset()  # The rules whose faults the agent mends by itself on resume.
    unread: list[tuple[int, str]] = field(default_factory=list)  # Lines that were passed over, and why.
    notes: list[str] = field(default_factory=list)

    def add(self, item: Any, record: Record) -> None:
        self.places[len(self.items),] = Place.of(record)
        self.items.append(item)

    def body(self) -> Json:
        return {**self.fields, transcript_key(self.api): self.items}


class Form(NamedTuple):
    name: str  # Completes the sentence "the file looks like ...".
    fits: Callable[[Json], bool]  # Whether a record bears this form's own marks.
    read: Callable[[Iterable[Record]], Iterable[Conversation]]
    rewrite: Callable[[Conversation, list[Json], Editor], None] | None = None  # Puts repaired items into the file.
