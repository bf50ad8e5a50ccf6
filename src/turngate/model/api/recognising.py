"""The part of an API that recognises its requests, by their path, their headers or a saved body."""

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import ClassVar

from turngate.model.findings import Json
from turngate.model.request.route import Route


class Likeness(IntEnum):
    """How much a saved body, or one entry of it, looks like that of an API."""

    NONE = 0
    POSSIBLE = 1
    LIKELY = 2
    CERTAIN = 3


class Recognising(ABC):
    usual_path: ClassVar[str]  # Its SDK sends this path. The routes below it share its error format and base URL.
    sdk_adds_version: ClassVar[bool] = False  # Its SDK adds /v1 to a base URL, which OpenAI's does not.
    sdk_header: ClassVar[str | None] = None  # Only its SDKs send this header, and they do so on every route.
    key_header: ClassVar[str | None] = None  # This header carries the API key, if a Bearer token does not.
    beta_header: ClassVar[str | None] = None
    batch_key: ClassVar[str | None] = None  # This field holds the body in a line of a batch file that names no URL.

    @abstractmethod
    def match(self, path: str) -> Route | None:
        """Returns the route if this API serves `path`, which is decoded and has no empty segment."""

    def owns(self, path: str) -> bool:
        """Tells whether this API's SDK calls a route that we do not check. `path` is lower case, with a final slash."""
        return path.startswith(self.usual_path + "/")

    def path_for(self, model: str) -> str:
        """Returns the path that gives an unstreamed reply from this model."""
        return self.usual_path

    @abstractmethod
    def likeness_of_entry(self, entry: Json) -> Likeness: ...

    @abstractmethod
    def likeness_of_body(self, body: Json) -> Likeness:
        """Rates a body by its fields other than the transcript's entries."""

    @abstractmethod
    def has_own_mark(self, body: Json) -> bool:
        """Tells whether a field other than the transcript is written as only this API writes it."""

    def holds_protocol(self, entry: Json) -> bool:
        """Tells whether an entry, in a body of any API, holds a call or a result in this API's form."""
        return self.likeness_of_entry(entry) == Likeness.CERTAIN
