"""Defines what the mock provider says, and the part of an API, `api.writer`, that writes it."""

import base64
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

from turngate.model.findings import Json
from turngate.model.request.view import Tool, View

_PIECE = 8  # Characters in one delta.


class MadeCall(NamedTuple):
    id: str  # It is empty for a call that is to have no id.
    name: str
    arguments: str  # A script may make these anything.
    custom: bool  # The tool takes free text.
    namespace: str | None


class Answer(NamedTuple):
    text: str
    calls: list[MadeCall]
    truncated: bool = False  # It says that it hit the token limit.
    reasoning: str = ""


class Stream(NamedTuple):
    content_type: bytes
    frames: list[bytes]


class Author(NamedTuple):
    """Gives a writer the time, new ids and the habits of the provider that it imitates."""

    now: int  # This is seconds since the epoch.
    new_id: Callable[[str], str]  # This makes an id from a prefix.
    habits: Mapping[str, Any]  # This is the `replies` table of the provider that it imitates.

    def new_signature(self) -> str:
        """Returns a stand-in for a signature or for encrypted reasoning. SDKs expect base64."""
        return base64.b64encode(self.new_id("").encode()).decode()


class Writer(ABC):
    """A stream is cut from the whole reply, so the two cannot differ."""

    call_id_prefix: ClassVar[str] = "call_"
    stream_type: ClassVar[bytes] = b"text/event-stream"
    reasoning_habit: ClassVar[str | None] = None  # If this is set, only providers with this habit show reasoning.

    def takes_free_text(self, tool: Tool) -> bool:
        return "custom" in (tool.path[-1], tool.spec.get("type"))

    @abstractmethod
    def whole(self, view: View, answers: list[Answer], author: Author) -> Json: ...

    @abstractmethod
    def stream(self, view: View, reply: Json) -> list[bytes]:
        """Returns the frames of a stream, with one event in each."""

    def streamed(self, view: View, reply: Json, target: str) -> Stream | None:
        """Returns None if the request asks for an unstreamed reply. `target` is its path with its query."""
        return Stream(self.stream_type, self.stream(view, reply)) if view.body.get("stream") is True else None


def pieces(text: str) -> list[str]:
    return [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]


def token_counts(view: View, answers: list[Answer]) -> tuple[int, int]:
    """Made-up numbers for what was read and what was written."""
    return len(view.items) or 1, sum(len(pieces(one.text)) + len(one.calls) for one in answers)
