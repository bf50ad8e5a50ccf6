"""Follows a stream's events, to detect its end and to assemble the equivalent unstreamed reply."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable
from typing import ClassVar

from turngate.model.findings import Json
from turngate.model.reply import markup
from turngate.model.reply.events import DONE
from turngate.model.reply.framing import StreamEvent
from turngate.model.reply.outputs import parsed_arguments

MAX_REPLY_BYTES = 16 * 1024 * 1024  # At most this much of a reply is kept. A longer one is not checked.
_OVERHEAD = 64  # Each string in a list costs about this many extra bytes.
_TYPE = re.compile(rb'"type"\s*:\s*"([a-z_.]{1,40})"')
_STRUCTURE = re.compile(r'\\.?|["{}]', re.DOTALL)


class _Braces:
    """Finds where a JSON object ends in a growing list of pieces. It reads each piece once."""

    def __init__(self) -> None:
        self._read = self._depth = 0
        self._in_string = self._in_escape = False
        self._is_whole: bool | None = None  # This is None until the outermost brace has closed.

    def is_whole(self, pieces: list[str]) -> bool:
        new, self._read = "".join(pieces[self._read :]), len(pieces)
        if self._is_whole is not None:
            self._is_whole &= not new.strip()
        elif new and self._closes_in(new):
            self._is_whole = type(parsed_arguments("".join(pieces))) is dict
        return bool(self._is_whole)

    def _closes_in(self, text: str) -> bool:
        marks, self._in_escape = _STRUCTURE.findall(text, int(self._in_escape)), False
        for mark in marks:
            if mark == '"':
                self._in_string = not self._in_string
            elif mark == "\\":
                self._in_escape = True
            elif not self._in_string and mark in "{}":
                self._depth += 1 if mark == "{" else -1
                if self._depth <= 0:
                    return True
        return False


class Assembly(ABC):
    """Assembles one stream. It keeps the calls and only the gist of the text, unless it is `verbatim`."""

    final_types: ClassVar[tuple[str, ...]] = ()
    failure_types: ClassVar[tuple[str, ...]] = ("error",)
    ends_at_done: ClassVar[bool] = True

    def __init__(self, choices: int = 1, *, verbatim: bool = False) -> None:
        self.choices, self.verbatim = choices, verbatim
        self.final = False  # The provider has said that nothing follows.
        self.failed = False  # The stream ended with an error.
        self.gathers = True  # If this is False, it only watches for the end.
        self._room = MAX_REPLY_BYTES
        self._pieces: dict[Hashable, list[str]] = {}
        self._gists: dict[Hashable, markup.Gist] = {}
        self._braces: defaultdict[Hashable, _Braces] = defaultdict(_Braces)
        self._has_text = False
        self._in_markup: set[Hashable] = set()

    # Each API implements these.

    def matters(self, data: bytes) -> bool:
        """Returns False only if no event in these bytes needs parsing. It runs on every chunk, so it must be cheap.

        It saves about a fifth of the instructions of a Chat stream that is three quarters text.
        """
        return True

    def watch(self, kind: str, payload: Json) -> None:
        """Note any sign of the end, and keep nothing. `kind` is the event's `type`, or else its name."""
        self.failed |= kind in self.failure_types or bool(payload.get("error")) or payload.get("object") == "error"
        self.final |= self.failed or kind in self.final_types

    @property
    def reached(self) -> bool:
        """Tells whether the reply is whole if the stream ends here."""
        return self.final

    @abstractmethod
    def gather(self, kind: str, payload: Json) -> bool:
        """Add an event to the reply. True if it completes a call or the reply, so that an agent might act on it."""

    @abstractmethod
    def reply(self) -> Json: ...

    # Subclasses keep content with these.

    def spend(self, size: int) -> None:
        """Counts the size of something that is kept without `add`."""
        self._room -= size + _OVERHEAD
        if self._room < 0 and not self.verbatim:
            self.gathers = False
            self._pieces.clear()

    def add(self, key: Hashable, piece: str) -> None:
        """Keep a piece of something that is needed whole, such as arguments."""
        self._pieces.setdefault(key, []).append(piece)
        self.spend(len(piece))

    def add_text(self, key: Hashable, piece: str) -> None:
        """Keep a piece of what the model says to the user."""
        if self.verbatim:
            self.add(key, piece)
            return
        if key not in self._gists:
            self._gists[key] = markup.Gist()
            self.spend(4 * _OVERHEAD)
        gist = self._gists[key]
        gist.add(piece)
        self._has_text |= bool(gist.text)
        if gist.begun:
            self._in_markup.add(key)
        else:
            self._in_markup.discard(key)

    def joined(self, key: Hashable) -> str:
        return self._gists[key].text if key in self._gists else "".join(self._pieces.get(key, ()))

    def is_whole_object(self, key: Hashable) -> bool:
        """Tells whether the pieces so far make a JSON object."""
        return self._braces[key].is_whole(self._pieces.get(key, []))

    def wants_text(self, data: bytes) -> bool:
        """Tells `matters` whether text in these bytes could change the gist."""
        return self.gathers and (not self._has_text or bool(self._in_markup) or markup.may_begin_in(data))

    # The stream's reader calls these.

    def read(self, event: StreamEvent) -> bool:
        """Reads an event, and returns True if it completes a call or the reply."""
        if event.data.strip() == DONE:
            self.final |= self.ends_at_done
            return self.final
        payload = event.payload()
        if payload is None:
            self.gathers &= not event.data.strip()  # The unreadable event may have been part of a call.
            return False
        name, kind = event.name.decode(errors="replace"), payload.get("type")
        kind = kind if type(kind) is str else name
        self.final |= name in self.final_types
        self.failed |= name in self.failure_types
        self.watch(kind, payload)
        return (self.gathers and self.gather(kind, payload)) or self.final

    def read_ends(self, event: StreamEvent) -> None:
        """Reads the start and the end of an event that was too long to hold, and so cannot be parsed."""
        named = (kind.decode(errors="replace") for kind in (event.name, *_TYPE.findall(event.data)))
        self.final |= any(kind in self.final_types or kind in self.failure_types for kind in named)
