"""What a diagnosis finds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from turngate.engine.editor import Edit
from turngate.model.findings import Json, Path
from turngate.model.provider_error import ProviderError

Kind = Literal[
    "option", "tool", "turn", "field", "value", "form", "name", "characters", "length", "count", "size", "filter"
]


class Culprit(NamedTuple):
    """One thing that the error needs. `path` is its place in the caller's request."""

    path: Path
    kind: Kind
    message: str
    # This is the characters, the name or the number that counts, or else what the smallest request has there.
    value: Any = None
    around: Sequence[Path] = ()  # These are the other places that take part.


@dataclass
class Cause:
    """The provider refuses a request that holds all these culprits."""

    error: ProviderError
    culprits: list[Culprit] = field(default_factory=list)
    smallest: Json | None = None
    holds_text: bool = True  # The smallest request has words of the caller's, beyond those that a culprit quotes.


class Remedy(NamedTuple):
    """The provider took the whole request with these edits."""

    edits: Sequence[Edit]
    by_rescue: bool = False
    breach: str | None = None  # The bound that the edits break. turngate would never make them by itself.
