"""Converts the arguments of an SDK's `post()` to JSON.

Anthropic's SDK prepares a body only after that point, so it may still hold generators, files and "not given" marks.
"""

import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any


def is_left_out(value: object) -> bool:
    return type(value).__name__ in ("Omit", "NotGiven")


def replayable(value: Any) -> Any:
    """Returns `value` with a list for each generator, so that checking does not use up what the SDK is to send."""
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
    if hasattr(value, "to_dict"):  # This is a tool made with the SDK's decorators.
        return plain(value.to_dict())
    if isinstance(value, Iterable) and not isinstance(value, bytes | io.IOBase):
        return [plain(child) for child in value]
    return type(value).__name__  # The SDK turns a file or a date into a string, which no rule reads.
