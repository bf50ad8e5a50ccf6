"""Writes a framework's dump again, with the edits of its Chat transcript."""

import functools
from typing import Any

from turngate.apis import transcript_key
from turngate.formats.frameworks.writing.history import History
from turngate.formats.reader import Conversation, Form
from turngate.model.edits.draft import replaced
from turngate.model.findings import Json, Path
from turngate.model.json.decoding import encode, value_at


class Dump:
    """`conversation` was read from the messages at `path` in `value`. With no path, each message has a line."""

    def __init__(self, form: Form, value: Any, path: Path | None, conversation: Conversation) -> None:
        self._form, self._value, self._path, self._conversation = form, value, path, conversation
        self._messages: list[Any] = value_at(value, path or ())

    @functools.cached_property
    def history(self) -> History:
        return History(self._form, self._messages, self._messages, self._conversation.items)

    def written(self, body: Json) -> bytes | None:
        """Returns None if the dump cannot hold the edits."""
        items = body[transcript_key(self._conversation.api)]
        messages = self._messages if items is self._conversation.items else self.history.edited(items)
        if messages is None:
            return None
        if self._path is None:
            return b"\n".join(map(encode, messages))
        return encode(replaced(self._value, self._path, messages) if self._path else messages)
