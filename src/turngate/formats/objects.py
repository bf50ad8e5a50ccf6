"""Reads the body or the list of messages that a program passes in, and gives an edited one back in the same types.

A framework's objects are read by their shape, so that the framework need not be installed.
"""

import base64
import contextlib
import copy
import dataclasses
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from turngate.apis import as_request, transcript_key
from turngate.formats import forms, requests
from turngate.formats.entries import Saved
from turngate.formats.frameworks import langchain
from turngate.formats.frameworks.writing.history import WRITERS, History
from turngate.formats.frameworks.writing.losses import losses
from turngate.formats.records import Record
from turngate.model.findings import Api, Json
from turngate.model.json.decoding import (
    MAX_DEPTH,
    Document,
    TooDeep,
    Unreadable,
    decode,
    wire_bytes,
    with_python_numbers,
)
from turngate.model.request.route import Facts

_Place = tuple[str, str]  # These are the last two keys of a value's path.
_NOWHERE = ("", "")
_BLOBS = ("bytes", "redactedContent")  # boto3 takes raw bytes in these fields of a Converse body.


def read_body(body: object, *, exact: bool) -> tuple[Document, Callable[[Json], Any]]:
    """Returns the body as it is sent, and a function that gives an edit of it the caller's types. Raises Unreadable.

    Raw bytes have to come back as bytes, since boto3 would encode their base64 a second time.
    """
    try:
        data = wire_bytes(body)
    except Unreadable:  # Only now is the body searched for raw bytes, which few have.
        document = decode(wire_bytes(with_blobs_encoded(body)), exact=exact)
        return document, lambda edited: copy.deepcopy(_Originals([document.value], [body]).restored(edited))
    return decode(data, exact=exact), with_python_numbers


def with_blobs_encoded(body: object) -> object:
    """A body that is nested too deeply stays as it is, so that reading it names that fault."""
    with contextlib.suppress(RecursionError):
        return _with_base64(body, only_in=_BLOBS)
    return body


class Listed:
    """Holds the caller's list, and in `saved` the request that it stands for. Making one may raise Unreadable."""

    def __init__(self, messages: Sequence[Any], api: Api | None, *, exact: bool) -> None:
        self.messages, self._spelled = messages, _spelled_out(messages)
        dump = _dumped(self._spelled)
        self._dumps = dump.value
        self.form = next(filter(None, map(forms.message_form, dump.value)), None)
        if self.form:
            conversations = self.form.read(Record(dump.value).members())
            found = requests.rebuilt(Saved(1, "", None), self.form, conversations, surrogates=dump.surrogates)
            self.saved = next(found)
        else:  # These are an API's own messages, so they are read as its SDK would send them.
            document = decode(wire_bytes(_with_base64(self._spelled)), exact=exact)
            body, found_api = as_request(document.value, api)
            self.saved = Saved(1, document._replace(value=body), found_api, facts=Facts(stored=True))

    @functools.cached_property
    def history(self) -> History | None:
        if self.form is None or self.form not in WRITERS or self.saved.conversation is None:
            return None
        return History(self.form, self._spelled, self._dumps, self.saved.conversation.items)

    def losses(self) -> list[str]:
        """Names what the messages hold and the request does not."""
        return losses(self.history.entries if self.history else (), self._dumps) if self.form else []

    def edited(self, body: Json) -> list[Any] | None:
        """Returns the messages of the edited request, or None if they cannot be written in their framework's form."""
        assert isinstance(self.saved.document, Document)
        key = transcript_key(self.saved.api)
        old, new = self.saved.document.value[key], body[key]
        if new is old:
            return list(self.messages)
        if not self.form:
            return list(_Originals(old, self.messages).restored(new))
        edited = self.history.edited(new, lambda messages: _dumped(messages).value) if self.history else None
        own = dict(zip(map(id, self._spelled), self.messages, strict=True))
        return None if edited is None else [own.get(id(message), message) for message in edited]


def _spelled_out(messages: Sequence[Any]) -> list[Any]:
    """LangChain takes a pair of a role and content for a message, and among its own objects a user's bare words."""
    takes_words = any(type(one) is str for one in messages) and any(hasattr(one, "lc_id") for one in messages)

    def spelled(message: Any) -> Any:
        match ("user", message) if takes_words and type(message) is str else message:
            case tuple((str(role), content)):
                return {"role": langchain.ROLES.get(role) or role, "content": content}
        return message

    return list(map(spelled, messages))


class _Originals:
    """Finds the caller's own value for each one that an edit has left alone, such as an SDK's block or raw bytes."""

    def __init__(self, read: list[Any], messages: Sequence[Any]) -> None:
        self._own: dict[int, Any] = {}
        self._places_of_bytes = set[_Place]()
        for item, message in zip(read, messages, strict=True):
            self._note(item, message, _NOWHERE)

    def _note(self, read: object, own: object, place: _Place) -> None:
        if type(read) in (dict, list):
            self._own[id(read)] = own
        if isinstance(own, bytes | bytearray):
            self._places_of_bytes.add(place)
        elif type(read) is list and isinstance(own, list | tuple):
            for child, own_child in zip(read, own, strict=True):
                self._note(child, own_child, place)
        elif type(read) is dict and isinstance(own, Mapping):
            for key, child in read.items():
                self._note(child, own.get(key, child), (place[1], key))

    def restored(self, value: Any, place: _Place = _NOWHERE) -> Any:
        if id(value) in self._own:
            return self._own[id(value)]
        if type(value) is dict:
            return {key: self.restored(child, (place[1], key)) for key, child in value.items()}
        if type(value) is list:
            return [self.restored(child, place) for child in value]
        if type(value) is str and place in self._places_of_bytes:
            with contextlib.suppress(ValueError):
                return base64.b64decode(value, validate=True)
        return with_python_numbers(value)


def _with_base64(value: Any, only_in: Sequence[str] | None = None, field: object = None) -> Any:
    """boto3 and Google's SDK take media as raw bytes, and send them as base64. `field` is the one that has `value`."""
    if isinstance(value, dict):
        return {key: _with_base64(child, only_in, key) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [_with_base64(child, only_in) for child in value]
    is_media = isinstance(value, bytes | bytearray) and (only_in is None or field in only_in)
    return base64.b64encode(value).decode() if is_media else value


def _dumped(messages: Sequence[Any]) -> Document:
    try:
        text = json.dumps(messages, default=_plain, skipkeys=True)
        if "NaN" in text or "Infinity" in text:  # A tool may return such a number, and JSON has none.
            text = json.dumps(json.loads(text, parse_constant=str))
        return decode(text.encode())
    except RecursionError:
        raise TooDeep(MAX_DEPTH) from None
    except ValueError as error:
        raise Unreadable(f"the messages cannot be read: {str(error).removesuffix('.')}.") from None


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
