"""The interface of a framework's writer."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from turngate.formats import as_chat
from turngate.model.findings import Json


class Block(NamedTuple):
    """Holds one piece of a message: words, media, a call, or something that Chat has no place for."""

    value: Any  # This is the framework's own.
    shown: Json | None = None  # This is the part or the call that Chat has for it.

    @classmethod
    def of(cls, value: Any, shown: Json | None) -> "Block":
        """Chat leaves empty text out."""
        return cls(value, None if shown == as_chat.text("") else shown)

    @property
    def is_call(self) -> bool:
        return self.shown is not None and "function" in self.shown


class Entry(NamedTuple):
    """Holds a message, or the piece of one, that is one message in Chat."""

    role: object  # This is its role in Chat.
    value: Any  # This is the framework's own.
    blocks: Sequence[Block] = ()  # A result has them only if it holds media.
    is_chat: bool = False  # It is not in the framework's form, and was passed on as it is.
    has_failed: bool = False

    @property
    def is_shown(self) -> bool:
        return self.is_chat or self.role in ("tool", "function") or any(one.shown for one in self.blocks)


class Writer(Protocol):
    """Takes a framework's messages apart and puts them together. `old` is what the new value replaces, if anything."""

    def __init__(self, sample: Any) -> None:
        """`sample` is one of the caller's messages. New ones are made in its form."""

    def split(self, message: Any, dump: Json) -> Iterator[Entry]:
        """Yields the entries of a message, in the order in which the reader writes them."""

    def part(self, new: Json, old: Block | None) -> Any: ...

    def call(self, new: Json, old: Block | None) -> Any: ...

    def said(self, role: str, blocks: Sequence[Block], old: Entry | None) -> Any:
        """Returns the value of an entry that is no result."""

    def result(self, call_id: object, name: object, content: str | list[Any] | None, old: Entry | None) -> Any:
        """Returns the value of a result. With no `content`, that of `old` stays."""

    def holds_results(self, message: Any) -> bool:
        """Tells whether this message has the results of its own calls."""

    def merged(self, message: Any, other: Any) -> Any:
        """Returns `message`, which has the content of `other` already, with what `other` held for the provider."""

    def join(self, entries: Sequence[Entry], old: Any) -> Iterator[Any]:
        """Yields the messages for entries that are all from the message `old`, or all new."""
