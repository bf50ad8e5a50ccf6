"""What an SDK's `post()` is given, as JSON.

Anthropic's SDK prepares a body only after that point, so it may still hold generators, files and "not given" marks.
"""

import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any


def is_left_out(value: object) -> bool:
    return type(value).__name__ in ("Omit", "NotGiven")


def replayable(value: Any) -> Any:
    """`value` with a list for each generator, so that checking does not use up what the SDK is to send."""
    if isinstance(value, dict):
        return {key: replayable(child) for key, child in value.items()}
    if isinstance(value, list | tuple | Iterator) and not isinstance(value, io.IOBase):
        return [replayable(child) for child in value]
    return value


def plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(child) for key, child in value.items() if not is_left_out(child)}
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    if hasattr(value, "to_dict"):  # A tool made with the SDK's decorators.
        return plain(value.to_dict())
    if isinstance(value, Iterable) and not isinstance(value, bytes | io.IOBase):
        return [plain(child) for child in value]
    return type(value).__name__  # A file or a date, which the SDK turns into a string that no rule reads.
