"""Turns what an SDK's `post()` is given into JSON.

Anthropic's SDK prepares a body only after that point, so it may still hold generators, files and "not given" marks.
"""

import base64
import io
import os
from collections import UserString
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, ValuesView
from pathlib import Path
from typing import Any

_NOT_LISTS = (str, bytes, bytearray, memoryview, UserString, io.IOBase)  # These can be iterated too.


def is_left_out(value: object) -> bool:
    return type(value).__name__ in ("Omit", "NotGiven")


def replayable(value: Any) -> Any:
    """Returns `value` with its generators and files read, so that checking does not use up what the SDK is to send."""
    if isinstance(value, _NOT_LISTS):
        return value
    if isinstance(value, Mapping):
        copied = {key: replayable(child) for key, child in value.items()}
        if copied.get("type") == "base64" and isinstance(copied.get("data"), io.IOBase | os.PathLike):
            copied["data"] = _in_base64(copied["data"])
        return copied
    if isinstance(value, Sequence | ValuesView | Iterator):
        return [replayable(child) for child in value]
    return value


def _in_base64(file: Any) -> str:
    content = Path(file).read_bytes() if isinstance(file, os.PathLike) else file.read()
    return base64.b64encode(content.encode() if isinstance(content, str) else content).decode()


def stand_in(value: object) -> str:
    """Names a value that has no JSON form. That will do for a body that is only checked."""
    return type(value).__name__


def refuse(value: object) -> str:
    """Raises what the SDKs do, since an edited body would carry a stand-in to the provider."""
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


def plain(value: Any, otherwise: Callable[[object], str] = stand_in) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {_key(key): plain(child, otherwise) for key, child in value.items() if not is_left_out(child)}
    if hasattr(value, "model_dump"):
        unsent = getattr(value, "__api_exclude__", None)  # This names what `parse()` has added to a reply.
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=unsent, warnings=False)
    if hasattr(value, "to_dict"):  # This is a tool that was made with the SDK's decorators.
        return plain(value.to_dict(), otherwise)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, Iterable) and not isinstance(value, _NOT_LISTS):
        return [plain(child, otherwise) for child in value]
    return otherwise(value)


def _key(key: object) -> str:
    return key if isinstance(key, str) else str(key)  # `str` would give the name of an enum's member, not its value.
