"""Finds the requests in what people have at hand: bodies, lists of messages, batch and fine-tuning files, HAR."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple
from urllib.parse import urlsplit

from turngate import apis
from turngate.apis import as_request, detect, transcript_key
from turngate.cli.json_files import Value, parsed
from turngate.engine.check import Checked, Checker
from turngate.formats import forms
from turngate.model.decoding import Document, as_list, as_object, as_text, wire_bytes
from turngate.model.findings import Api, Json, Path
from turngate.model.route import NO_FACTS, Facts
from turngate.model.text import inert
from turngate.providers import profile_of

_STORED = Facts(stored=True)
_REQUEST_KEYS = frozenset({"messages", "input", "model"})
_WRAPPER_KEYS = ("body", "params")  # A line of OpenAI's batch file, and of Anthropic's.


@dataclass(frozen=True, slots=True)
class Saved:
    line: int
    document: Document | str  # Or why it cannot be read.
    api: Api | None
    label: str | None = None  # Which one, where a line or a file holds several.
    facts: Facts = NO_FACTS
    profile: str | None = None
    data: bytes | None = None  # What the file has for it, where that is a value of its own.
    rewrap: Callable[[Json], object] = lambda body: body  # Puts an edited body back into the form that it came in.
    wrapped: bool = False  # A batch line or a HAR entry says that this is a request, whatever it holds.
    api_from_items: bool = False  # `api` is only what a bare list of messages suggests.

    @property
    def api_is_guessed(self) -> bool:
        return self.api is None or self.api_from_items

    def mixture(self) -> str | None:
        """Why this cannot be edited or stored, if it holds the tool protocol of two APIs and none was named."""
        if isinstance(self.document, str) or not self.api_is_guessed:
            return None
        body = as_object(self.document.value)
        api = self.api or detect(body)
        unread = forms.titles(*forms.unread_protocols(body, api))
        if not unread:
            return None
        return f"reads as {forms.titles(api)}, but holds calls or results in {unread} form. --api chooses one"

    def for_model(self, model: str | None) -> "Saved":
        return replace(self, facts=self.facts._replace(model=model)) if model else self

    def check(self, checker: Checker) -> Checked:
        if isinstance(self.document, str):
            return checker.unreadable(self.document, self.api)
        return checker.check_document(self.document, self.api, self.facts)

    def place(self, source: str) -> str:
        return _place(source, self.line, self.label)


def _place(source: str, line: int, label: str | None) -> str:
    return f"{source}:{line}" + (f" ({inert(label)})" if label else "")


class Foreign(NamedTuple):
    """An entry in a form that we do not read."""

    form: str
    line: int
    label: str | None
    data: bytes | None

    def complaint(self, source: str) -> str:
        return f"{_place(source, self.line, self.label)} {forms.not_read(self.form)}"


class Skipped(NamedTuple):
    """An entry for some other API, such as an embeddings line of a batch."""

    data: bytes | None = None


def requests(values: Iterable[Value], api: Api | None, *, may_be_training: bool) -> Iterator[Saved | Skipped | Foreign]:
    for is_message, group in groupby(values, _is_lone_message):
        if is_message:  # One conversation, a message to a line.
            members = list(group)
            items = [value.document.value for value in members if not isinstance(value.document, str)]
            yield _conversation(Saved(members[0].line, Document(items), api), Document(items))
            continue
        for line, data, document, one_line in group:
            saved = Saved(line, document, api, data=data)
            yield from (saved,) if isinstance(document, str) else _within(saved, document, may_be_training and one_line)


def _is_lone_message(value: Value) -> bool:
    return not isinstance(value.document, str) and _is_message(value.document.value)


def _is_message(value: object) -> bool:
    item = as_object(value)
    is_item = "role" in item or "call_id" in item or item.get("type") == "reasoning"
    return is_item and "messages" not in item and "model" not in item


def _part(document: Document, *path: str | int) -> Document:
    value = document.value
    for key in path:
        value = value[key]
    inside: tuple[Path, ...] = tuple(key[len(path) :] for key in document.repeated_keys if key[: len(path)] == path)
    return Document(value, tuple(filter(None, inside)))


def _holds_request(value: object) -> bool:
    entry = as_object(value)
    return not _is_message(entry) and not entry.keys().isdisjoint((*_REQUEST_KEYS, *_WRAPPER_KEYS))


def _within(saved: Saved, document: Document, may_be_training: bool) -> Iterator[Saved | Skipped | Foreign]:
    value = document.value
    outer = as_object(value)
    if type(value) is list and not (value and all(_holds_request(one) or type(one) is list for one in value)):
        yield _conversation(saved, document)
    elif type(value) is list or type(outer.get("requests")) is list:
        entries = document if type(value) is list else _part(document, "requests")
        for position in range(len(entries.value)):
            entry = _part(entries, position)
            yield from _within(Saved(saved.line, entry, saved.api, f"entry {position + 1}"), entry, False)
    elif type(as_object(outer.get("log")).get("entries")) is list:
        for position, exchange in enumerate(outer["log"]["entries"], 1):
            yield _from_har(saved, position, as_object(as_object(exchange).get("request")))
    elif _REQUEST_KEYS.isdisjoint(outer) and (key := next((key for key in _WRAPPER_KEYS if key in outer), None)):
        yield _from_batch(saved, document, key)
    elif foreign := _foreign(saved, value):
        yield foreign
    elif "messages" in as_object(outer.get("input")):  # Preference fine-tuning.
        yield replace(saved, document=_part(document, "input"), facts=_STORED, rewrap=lambda b: {**outer, "input": b})
    elif may_be_training and "messages" in outer and "model" not in outer:
        yield replace(saved, facts=_STORED)
    else:
        yield saved


def _foreign(saved: Saved, value: object) -> Foreign | None:
    form = forms.foreign_form(value)
    return Foreign(form, saved.line, saved.label, saved.data) if form else None


def _conversation(saved: Saved, document: Document) -> Saved | Foreign:
    if foreign := _foreign(saved, document.value):
        return foreign
    body, api = as_request(document.value, saved.api)
    key = transcript_key(api)
    repeated = tuple((key, *path) for path in document.repeated_keys)
    saved = replace(saved, api=api, api_from_items=saved.api is None)
    return replace(saved, document=Document(body, repeated), facts=_STORED, rewrap=lambda edited: edited[key])


def _from_batch(saved: Saved, document: Document, key: str) -> Saved | Skipped | Foreign:
    outer = document.value
    url = as_text(outer.get("url"))
    route = apis.route(url)
    if url and route is None:
        return Skipped(saved.data)
    api = route.api.name if route else next((api.name for api in apis.APIS.values() if api.batch_key == key), None)
    facts = route.facts(lambda name: "") if route else NO_FACTS
    inner = _parsed(outer[key]) if type(outer[key]) is str else _part(document, key)
    label = as_text(outer.get("custom_id")) or saved.label
    wrapped = bool(url) or "custom_id" in outer
    saved = replace(saved, document=inner, api=saved.api or api, label=label, facts=facts)
    if not url and not isinstance(inner, str) and (foreign := _foreign(saved, inner.value)):
        return foreign
    return replace(saved, wrapped=wrapped, rewrap=lambda body: {**outer, key: body})


def _from_har(saved: Saved, position: int, request: Json) -> Saved | Skipped:
    try:
        url = urlsplit(as_text(request.get("url")))
        route, profile = apis.route(url.path), profile_of(url.hostname or "", url.port, url.path)
    except ValueError:
        return Skipped()
    if as_text(request.get("method")).upper() != "POST" or route is None:
        return Skipped()
    text = as_object(request.get("postData")).get("text")
    if type(text) is not str:
        return Skipped()  # The export left the body out.
    headers = list(map(as_object, as_list(request.get("headers"))))
    facts = route.facts(
        lambda name: ",".join(as_text(one.get("value")) for one in headers if as_text(one.get("name")).lower() == name)
    )
    api = saved.api or route.api.name
    return Saved(saved.line, _parsed(text), api, f"entry {position}", facts, profile, wrapped=True)


def _parsed(text: str) -> Document | str:
    return parsed(wire_bytes(text), exact=True)
