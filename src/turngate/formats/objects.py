"""Reads a framework's own message objects by their shape, so that the framework need not be installed."""

import base64
import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from turngate.formats import forms, requests
from turngate.formats.entries import Saved
from turngate.formats.records import Record
from turngate.model.json.decoding import MAX_DEPTH, TooDeep, Unreadable, decode


def rebuilt(messages: object) -> Saved | None:
    """Returns None for anything but a list of some framework's messages. It may raise Unreadable."""
    if not isinstance(messages, list | tuple):
        return None
    try:
        document = decode(json.dumps(messages, default=_plain, skipkeys=True).encode())
    except RecursionError:
        raise TooDeep(MAX_DEPTH) from None
    except ValueError as error:
        raise Unreadable(f"the messages cannot be read: {str(error).removesuffix('.')}.") from None
    if (form := next(filter(None, map(forms.message_form, document.value)), None)) is None:
        return None
    conversations = form.read(Record(document.value).members())
    return next(requests.rebuilt(Saved(1, "", None), form, conversations, surrogates=document.surrogates))


def _plain(value: Any) -> object:
    """Tools return anything at all, and only the shape of the conversation is checked."""
    if isinstance(value, type):
        return str(value)
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return dict(value) if isinstance(value, Mapping) else str(value)
