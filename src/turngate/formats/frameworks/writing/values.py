"""Reads, copies and makes a framework's values, whether they are its own objects or the dicts of a dump."""

import copy
import dataclasses
import sys
from collections.abc import Mapping
from typing import Any

from turngate.formats.json_values import parsed
from turngate.model.findings import Json
from turngate.model.json.decoding import as_object, as_text, wire_bytes, with_python_numbers


def get(holder: object, key: str) -> Any:
    return holder.get(key) if isinstance(holder, Mapping) else getattr(holder, key, None)


def members(holder: object, key: str) -> list[Any]:
    value = get(holder, key)
    return list(value) if isinstance(value, list | tuple) else []


def changed(holder: Any, /, **fields: object) -> Any:
    """Returns a copy with these fields, which shares all its other values with `holder`."""
    if isinstance(holder, Mapping):
        return {**holder, **fields}
    if hasattr(holder, "model_copy"):
        return holder.model_copy(update=fields)
    made = copy.copy(holder)
    for key, value in fields.items():
        object.__setattr__(made, key, value)
    return made


def made(like: object, class_name: str, /, **fields: object) -> Any:
    """Makes an object of the package that `like` is from, which is loaded already. For a dump it makes a dict."""
    modules = (name for base in type(like).__mro__ for name in (base.__module__, base.__module__.rpartition(".")[0]))
    kind = next(filter(None, (getattr(sys.modules.get(name), class_name, None) for name in modules)), None)
    if kind is None or isinstance(like, Mapping):
        return fields
    if dataclasses.is_dataclass(kind):  # An older release may lack a field.
        fields = {one.name: fields[one.name] for one in dataclasses.fields(kind) if one.init and one.name in fields}
    return kind(**fields)


def arguments_of(call: Json) -> Any:
    """Returns a Chat call's arguments as an object, or as their text if they are none."""
    text = as_text(as_object(call.get("function")).get("arguments"))
    document = parsed(wire_bytes(text), exact=True)
    return (
        text if isinstance(document, str) or type(document.value) is not dict else with_python_numbers(document.value)
    )


def name_of(call: Json) -> Any:
    return as_object(call.get("function")).get("name")


def differences(call: Json, was: Json | None, id_key: str, name_key: str, arguments_key: str) -> Json:
    """Returns the fields in which a Chat call differs from what it was, under a framework's names for them."""
    readers = {id_key: lambda one: one.get("id"), name_key: name_of, arguments_key: arguments_of}
    return {key: read(call) for key, read in readers.items() if was is None or read(call) != read(was)}


def media_of(part: Json) -> tuple[str, str]:
    """Returns the media type and the base64 of a Chat part. An edit writes no media but as a data URL."""
    address = as_object(part.get("image_url")).get("url") or as_object(part.get("file")).get("file_data")
    head, _, data = as_text(address).partition(";base64,")
    return head.removeprefix("data:"), data
