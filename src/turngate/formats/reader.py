"""Defines the interface of a reader, for the forms that hold a conversation and no request."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turngate.apis import transcript_key
from turngate.formats.editing import LineEditor
from turngate.formats.records import Record
from turngate.model.findings import Api, Json, Path


class Place(NamedTuple):
    line: int
    path: Path  # The path is within the value that starts on or before that line.

    @classmethod
    def of(cls, record: Record) -> "Place":
        return cls(record.line, record.path)


class Failure(NamedTuple):
    """Holds an error that an agent got in the place of a reply."""

    line: int
    said: str  # This is the error as the file has it.
    status: int | None = None
    meant: str = ""  # These are the provider's words or code, where the agent has put the error in its own.
    is_saved: bool = True  # It is False if the agent is yet to give the error. Then `line` is that of its cause.

    @property
    def error(self) -> Json:
        return {"status": self.status, "message": self.said, "error": self.meant}


class Prompt(NamedTuple):
    """Holds the user's message that starts a turn."""

    line: int
    words: str


@dataclass(slots=True)
class Conversation:
    """Holds a history as its agent or framework would send it next, and the place of each piece in the file."""

    api: Api
    items: list[Any] = field(default_factory=list)
    # The key is an item's index, or its index and a slot.
    places: dict[tuple[int, ...], Place] = field(default_factory=dict)
    fields: Json = field(default_factory=dict)  # This is the rest of the request, as far as the file tells.
    model: str = ""
    host: str = ""  # This is the provider's host, if the file gives it.
    label: str | None = None
    is_subagent: bool = False
    adapted: bool = False  # The agent adapts it to each provider, so only the contract rules apply.
    # It is False if reasoning and signatures were left out, so that their rules cannot apply.
    has_reasoning: bool = True
    mended: frozenset[str] = frozenset()  # These are the rules whose faults the agent mends by itself on resume.
    unread: list[tuple[int, str]] = field(default_factory=list)  # These lines were skipped, each for the reason given.
    notes: list[str] = field(default_factory=list)
    is_resumed: bool = False  # The agent sends it again as it stands, so a fault in it ends it for good.
    time: str = ""  # This is the latest time that the file gives, in ISO 8601.
    failures: list[Failure] = field(default_factory=list)  # These came after the last reply, the oldest first.
    failed_turn: Prompt | None = None  # The first of them came in this turn.

    def add(self, item: Any, record: Record) -> None:
        self.places[len(self.items),] = Place.of(record)
        self.items.append(item)

    def body(self) -> Json:
        return {**self.fields, transcript_key(self.api): self.items}


class Form(NamedTuple):
    name: str  # It completes the sentence "the file looks like ...".
    fits: Callable[[Json], bool]  # This tells whether a record is in this form.
    read: Callable[[Iterable[Record]], Iterable[Conversation]]
    # `rewrite` puts repaired items into the file, and `forget` takes the errors on the given lines out of it.
    rewrite: Callable[[Conversation, list[Json], LineEditor], None] | None = None
    forget: Callable[[list[int], LineEditor], None] | None = None
