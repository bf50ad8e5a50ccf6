"""Finds the requests in one JSON value: a body, a list of messages, a batch, a HAR export, a dump, a trace."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from turngate import apis
from turngate.apis import APIS, as_request, transcript_key
from turngate.formats import as_chat, as_responses, exchanges, forms, paths, traces
from turngate.formats.entries import MESSAGES, REQUEST, Address, Entry, Foreign, Saved, Skipped
from turngate.formats.frameworks import langchain, langgraph, otel
from turngate.formats.frameworks.writing.dump import Dump
from turngate.formats.frameworks.writing.history import WRITERS
from turngate.formats.json_values import opened_document, parsed
from turngate.formats.reader import Conversation, Form
from turngate.formats.records import Record
from turngate.model.findings import Json, Path
from turngate.model.json.decoding import Document, as_list, as_object, as_text, value_at, wire_bytes
from turngate.model.request.roles import INSTRUCTING
from turngate.model.request.route import NO_FACTS, Facts

_STORED = Facts(stored=True)
_TRANSCRIPT_KEYS = frozenset(api.transcript_key for api in APIS.values())
_REQUEST_KEYS = _TRANSCRIPT_KEYS | {"model"}
_WRAPPER_KEYS = ("body", *(api.batch_key for api in APIS.values() if api.batch_key))  # `body` goes with a URL.
_UNRECORDED = (
    "it opens with tool results, so it is taken to continue an earlier response. Langfuse does not record "
    "previous_response_id, so whether it did was not checked."
)


def is_message(value: object) -> bool:
    item = as_object(value)
    if "messages" in item or "model" in item:
        return False
    return "role" in item or "call_id" in item or item.get("type") == "reasoning" or bool(forms.message_form(item))


def part(document: Document, *path: str | int) -> Document:
    inside: tuple[Path, ...] = tuple(key[len(path) :] for key in document.repeated_keys if key[: len(path)] == path)
    return Document(value_at(document.value, path), tuple(filter(None, inside)), document.surrogates)


def _wrapper_key(entry: Json) -> str | None:
    return next((key for key in _WRAPPER_KEYS if key in entry), None) if _REQUEST_KEYS.isdisjoint(entry) else None


def _holds_request(value: object) -> bool:
    entry = as_object(value)
    is_request = not _REQUEST_KEYS.isdisjoint(entry) or bool(_wrapper_key(entry) or traces.form_of(entry))
    is_request = is_request or langgraph.state_path(entry) is not None
    return type(value) is list or (is_request and not is_message(entry) and not _is_line(entry))


def _is_line(entry: Json) -> bool:
    return forms.session_form(entry) is not None and "messages" not in entry


def within(saved: Saved, document: Document, record: Record, *, may_be_training: bool = False) -> Iterator[Entry]:
    """`record` is the document's value with its place in the file."""
    value = document.value
    outer = as_object(value)
    is_batch = type(outer.get("requests")) is list
    state = langgraph.state_path(value)
    if state is not None:
        yield from _from_state(saved, document, record, state)
    elif is_batch or (type(value) is list and value and all(map(_holds_request, value))):
        yield from _each(saved, document, record, ("requests",) if is_batch else ())
    elif type(as_object(outer.get("log")).get("entries")) is list:
        for position, exchange in enumerate(outer["log"]["entries"], 1):
            yield exchanges.from_har(saved, position, as_object(exchange))
    elif name := traces.form_of(outer):
        yield from _from_trace(saved, name, record)
    elif found := forms.records_of(value):
        form, path = found
        records = [record] if path is None else record.members(*path)
        model = as_text(outer.get("model"))
        for one in rebuilt(saved, form, form.read(records), surrogates=document.surrogates):
            yield _with_model(one if path is None else writable(one, form, value, path), model)
    elif type(value) is list:
        yield conversation(saved, document)
    elif key := _wrapper_key(outer):
        yield _from_batch(saved, document, key)
    elif foreign := _foreign(saved, value):
        yield foreign
    elif "messages" in as_object(outer.get("input")):  # This is a line for preference fine-tuning.
        saved = _as(saved, "a fine-tuning file")
        yield replace(saved, document=part(document, "input"), facts=_STORED, rewrap=lambda b: {**outer, "input": b})
    elif may_be_training and "messages" in outer and outer.keys().isdisjoint(("model", "modelId")):
        yield replace(saved, facts=_STORED)
    else:
        yield saved


def _as(saved: Saved, form: str) -> Saved:
    """Labels a request with its form. Where forms are nested, the outermost one is named."""
    return replace(saved, form=form) if saved.form == REQUEST else saved


def _each(saved: Saved, document: Document, record: Record, path: Path) -> Iterator[Entry]:
    for position, member in enumerate(record.members(*path)):
        entry = part(document, *path, position)
        label = ", ".join(filter(None, (saved.label, f"entry {position + 1}")))
        for one in within(replace(saved, document=entry, label=label, data=None), entry, member):
            yield (
                one._replace(paths=paths.suggestions(document.value)) if isinstance(one, Foreign) and one.paths else one
            )


def rebuilt(saved: Saved, form: Form, conversations: Iterable[Conversation], *, surrogates: bool) -> Iterator[Saved]:
    for one in conversations:
        if saved.api not in (None, one.api):
            one.notes.append(f"--api does not apply to {form.name}, which is read as {forms.titles(one.api)}.")
        yield replace(
            _as(saved, form.name),
            document=Document(one.body(), (), surrogates),
            api=one.api,
            api_from_items=True,
            label=", ".join(filter(None, (saved.label, one.label))) or None,
            facts=Facts(one.model or None, stored=True, holds_tools=True),
            address=Address(one.host) if one.host else None,
            converted=True,
            conversation=one,
        )


def writable(saved: Saved, form: Form, dump: Any, path: Path | None) -> Saved:
    """Lets edits be carried into the messages at `path` in the dump. With no path, each message has a line."""
    if form not in WRITERS or saved.conversation is None:
        return saved
    return replace(saved, dump=Dump(form, dump, path, saved.conversation))


def _with_model(saved: Saved, model: str) -> Saved:
    if not model or isinstance(saved.document, str) or type(saved.document.value) is not dict:
        return saved
    return replace(saved, document=saved.document._replace(value={"model": model, **saved.document.value}))


def _from_state(saved: Saved, document: Document, record: Record, path: Path) -> Iterator[Entry]:
    messages = part(document, *path, "messages")
    if as_list(messages.value):
        own = replace(_as(saved, langchain.FORM.name), document=messages, converted=True)
        found = forms.records_of(messages.value)
        for one in within(own, messages, record.child(*path, "messages")):
            if found and isinstance(one, Saved) and one.dump and found[1] == ():
                yield writable(one, found[0], document.value, (*path, "messages"))
            else:
                yield one
    elif langgraph.is_unstarted(value_at(document.value, path)):
        yield Skipped()
    else:
        yield Foreign(forms.UNNAMED, saved.line, saved.label, saved.data, paths.suggestions(document.value))


def _from_trace(saved: Saved, name: str, record: Record) -> Iterator[Entry]:
    for found in traces.inputs(record):
        document = opened_document(Document(found.record.value, surrogates=True))
        value, line = document.value, found.record.line
        own = replace(_as(saved, name), line=line, label=found.label or saved.label, data=None, converted=True)
        if type(value) is str and value.lstrip().startswith(("[{", '{"')):  # Tracers cut long values short.
            yield replace(own, document=parsed(wire_bytes(value)), wrapped=True)
        elif all(type(one) is str for one in as_list(value)) and _TRANSCRIPT_KEYS.isdisjoint(as_object(value)):
            yield Skipped()  # It holds nothing, or plain text such as prompts to complete or to embed.
        else:
            # The lines of what stood in a string or among attributes are not known.
            for one in _recorded(replace(own, document=document), found, document, Record(value, line)):
                yield _as_sent(one, found) if isinstance(one, Saved) else one


def _recorded(saved: Saved, found: traces.Input, document: Document, record: Record) -> Iterator[Entry]:
    if found.is_flattened:
        made = as_chat.conversation()
        for message in record.members():
            as_chat.pass_on(made, message)
        return rebuilt(saved, otel.FORM, [made], surrogates=True)
    if found.by_langfuse and (messages := langchain.from_langfuse(as_list(record.value))):
        made_all = langchain.FORM.read(record._replace(value=messages).members())
        return rebuilt(saved, langchain.FORM, made_all, surrogates=True)
    return within(saved, document, record)


def _as_sent(saved: Saved, found: traces.Input) -> Saved:
    """A traced request was sent as it stands, so it may not end on a call. It may continue an earlier response."""
    held, chat = found.responses, saved.conversation
    if found.by_langfuse and not held and _seems_continued(saved):
        held, saved = {"previous_response_id": "resp_not_recorded"}, replace(saved, notes=(_UNRECORDED,))
    if held is not None and chat and chat.api == as_chat.API:
        made = as_responses.conversation(chat, held)
        saved = replace(saved, document=Document(made.body(), surrogates=True), api=made.api, conversation=made)
    elif held and isinstance(saved.document, Document) and "input" in as_object(saved.document.value):
        saved = replace(saved, document=saved.document._replace(value={**held, **saved.document.value}))
    facts = Facts(found.model or None, holds_tools=True)
    return replace(_with_model(saved, found.model), facts=facts, rewrap=lambda body: body, dump=None)


def _seems_continued(saved: Saved) -> bool:
    """Tells whether the input opens with results, and holds none of the later turns that a trimmed history would."""
    body = {} if isinstance(saved.document, str) else as_object(saved.document.value)
    entries = map(as_object, saved.conversation.items if saved.conversation else as_list(body.get("input")))
    kinds = [as_text(one.get("role") or one.get("type")) for one in entries]
    kinds = [kind for kind in kinds if kind not in INSTRUCTING]
    if saved.conversation:  # It may have gone to any API, so a user's message after the results is a later turn too.
        return set(kinds) == {"tool"}
    is_new = all(kind == "user" or kind.endswith(("_output", "_response")) for kind in kinds)
    return is_new and kinds[:1] not in ([], ["user"]) and body.keys().isdisjoint(traces.HELD)


def _foreign(saved: Saved, value: object) -> Foreign | None:
    """A value with no list of messages of its own, but with one deeper down, is a larger document and no request."""
    body = as_object(value)
    form = forms.unknown_form(value)
    has_own = any(type(body.get(key)) is list for key in _TRANSCRIPT_KEYS) or "messages" in as_object(body.get("input"))
    is_bare = has_own or type(value) is list or "instructions" in body
    found = () if is_bare and not form else paths.suggestions(value)
    return Foreign(form or forms.UNNAMED, saved.line, saved.label, saved.data, found) if form or found else None


def conversation(saved: Saved, document: Document) -> Saved | Foreign:
    """Wraps a bare list of messages as a request."""
    if foreign := _foreign(saved, document.value):
        return foreign
    body, api = as_request(document.value, saved.api)
    key = transcript_key(api)
    document = document._replace(value=body, repeated_keys=tuple((key, *path) for path in document.repeated_keys))
    saved = replace(_as(saved, MESSAGES), api=api, api_from_items=saved.api is None, document=document, facts=_STORED)
    return saved if saved.converted else replace(saved, rewrap=lambda edited: edited[key])


def _from_batch(saved: Saved, document: Document, key: str) -> Entry:
    outer = document.value
    url = as_text(outer.get("url"))
    route = apis.route(url)
    if url and route is None:
        return Skipped(saved.data)
    inner = parsed(wire_bytes(outer[key]), exact=True) if type(outer[key]) is str else part(document, key)
    body = {} if isinstance(inner, str) else as_object(inner.value)
    # Logs use these keys too, for requests of any API.
    usual = (api.name for api in APIS.values() if api.batch_key == key and api.transcript_key in body)
    api = route.api.name if route else next(usual, None)
    facts = route.facts(lambda name: "") if route else NO_FACTS
    label = as_text(outer.get("custom_id")) or as_text(outer.get("key")) or saved.label
    wrapped = bool(url) or "custom_id" in outer
    if not url and not isinstance(inner, str):
        form = forms.foreign_form(inner.value)
        if form or not (wrapped or body.keys() & _REQUEST_KEYS):
            return Foreign(form or forms.UNNAMED, saved.line, label, saved.data, paths.suggestions(outer))
    saved = replace(_as(saved, "a batch file"), document=inner, api=saved.api or api, label=label, facts=facts)
    return replace(saved, wrapped=wrapped, rewrap=lambda body: {**outer, key: body})
