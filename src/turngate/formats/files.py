"""Works out a file's form, and reads its requests. A file in an unknown form gives one error, not one for each line."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from typing import NamedTuple, TypeVar

from turngate.apis import APIS
from turngate.formats import forms, json_values, paths, requests
from turngate.formats.entries import REQUEST, Entry, Foreign, NoConversation, NotRead, Saved, Skipped
from turngate.formats.json_values import Value
from turngate.formats.pasted import curl, debug_log, fences, python
from turngate.formats.reader import Form
from turngate.formats.records import Record
from turngate.model.findings import Api
from turngate.model.json.decoding import Document, as_object

T = TypeVar("T")
# This limits how much is read in order to recognise a file.
_LOOK_AHEAD_ENTRIES = 1000
_LOOK_AHEAD_BYTES = 16 * 1024 * 1024
_REQUEST_KEYS = (
    *("model", "previous_response_id", "conversation", "prompt", "instructions"),
    *(api.transcript_key for api in APIS.values()),
)
_OPENS_AS_JSON = re.compile(rb'\s*(?:\{|\[\s*(?:[\[{"]|\Z))')


class Options(NamedTuple):
    api: Api | None = None
    path: paths.Pattern | None = None  # The transcripts are at this path in each value.
    exact: bool = False  # Keep every number as it was written.
    may_be_training: bool = False  # A line with messages and no model is a stored conversation.


def read(lines: Iterable[bytes], options: Options, fenced_at: int | None = None) -> Iterator[Entry]:
    """Raises NotRead. `fenced_at` is the number of the first line, if they are those of a fenced block."""
    rest, first = iter(lines), fenced_at or 1
    head = _head(rest)
    text, every = b"".join(head), chain(head, rest)
    if python.fits(text):
        found = _from_json(python.values(_decoded(every), first), options)
        # No framework could load what is left of its objects in a repr, so that is not printed as a dump.
        found = (replace(entry, dump=None) if isinstance(entry, Saved) else entry for entry in found)
        return (_named(entry, "a Python repr") for entry in found)
    if not _OPENS_AS_JSON.match(text):
        if fenced_at is None and fences.fits(text):
            return _fenced(every, options)
        if curl.fits(text):
            return curl.requests(_decoded(every), options.api, first)
        if debug_log.fits(text):
            return debug_log.requests(every, options.api, first)
    return _from_json(json_values.values(every, exact=options.exact, first=first), options)


def only_request(data: bytes, api: Api | None) -> Saved | None:
    """Returns the only request of a pasted text, apart from subagents' ones, or raises NotRead.

    None if the text is best taken as a request's own bytes, so that the check says what is wrong with them.
    """
    try:
        entries = list(read(io.BytesIO(data.removeprefix(codecs.BOM_UTF8)), Options(api, exact=True)))
    except NotRead as error:
        if isinstance(error, NoConversation) and not forms.foreign_text(data) and not _is_foreign(data):
            return None
        raise NotRead(f"This {error}") from None
    if foreign := next((entry for entry in entries if isinstance(entry, Foreign)), None):
        raise NotRead(f"This {forms.not_read(foreign.form, foreign.paths)}")
    found = [entry for entry in entries if isinstance(entry, Saved)]
    found = [one for one in found if not one.is_subagent] or found
    if broken := next((one for one in found if isinstance(one.document, str)), None):
        if broken.form == REQUEST:
            return None
        raise NotRead(f"This is {broken.form}, but {broken.document}")
    if entries and len(found) != 1:
        raise NotRead(f"This holds {len(found):,} requests. Paste one, or give the file to `turngate check`")
    return found[0] if found else None


def _is_foreign(data: bytes) -> bool:
    document = json_values.parsed(data)
    return not isinstance(document, str) and forms.foreign_form(document.value) is not None


def _head(lines: Iterator[bytes]) -> list[bytes]:
    """Returns the first lines, which are enough to tell pasted text from JSON."""
    head: list[bytes] = []
    size, is_json = 0, None
    for line in lines:
        head.append(line)
        size += len(line)
        if is_json is None and line.strip():
            is_json = bool(_OPENS_AS_JSON.match(line))
        if size > (64 * 1024 if is_json else 4 * 1024 * 1024):
            break
    return head


def _decoded(lines: Iterable[bytes]) -> str:
    return b"".join(lines).decode(errors="surrogateescape")


def _named(entry: Entry, form: str) -> Entry:
    if not isinstance(entry, Saved):
        return entry._replace(data=None)
    inner = f"{entry.form} in " if entry.converted else ""
    return replace(entry, form=inner + form, converted=True, data=None, rewrap=lambda body: body)


def _fenced(lines: Iterable[bytes], options: Options) -> Iterator[Entry]:
    """Blocks without a conversation are skipped: there is often one with the error, or with code."""
    for number, block in fences.blocks(lines):
        try:
            entries = list(read(block, options, number))
        except NoConversation:
            entries = [Skipped()]
        yield from (_named(entry, "a fenced block") for entry in entries)


def _from_json(values: Iterator[Value], options: Options) -> Iterator[Entry]:
    if options.path is not None:
        yield from _at_path(values, options.path, options.api)
        return
    head, form = _session_form(values)
    values = chain(_drained(head), values)
    yield from _session(form, values, options.api) if form else _once_recognised(_requests(values, options))


def _drained(head: list[T]) -> Iterator[T]:
    """Frees each item once it is used, since the list may be large."""
    while head:
        yield head.pop(0)


def _session_form(values: Iterator[Value]) -> tuple[list[Value], Form | None]:
    """Returns the values read so far, and the agent that wrote them, if any. Its first lines may not identify it."""
    head: list[Value] = []
    size = 0
    for value in values:
        head.append(value)
        size += len(value.data)
        if not isinstance(value.document, str):
            line = value.document.value
            if form := forms.session_form(line):
                return head, form
            if "type" not in as_object(line) or "role" in line:
                break
        if len(head) >= _LOOK_AHEAD_ENTRIES or size > _LOOK_AHEAD_BYTES:
            break
    return head, None


def _session(form: Form, values: Iterable[Value], api: Api | None) -> Iterator[Saved]:
    """Reads an agent's session. Like the agents, it skips a line that is not JSON, and it warns of that."""
    unread: list[tuple[int, str]] = []
    surrogates, last = False, 0

    def records() -> Iterator[Record]:
        nonlocal surrogates, last
        for value in values:
            last = value.line
            if isinstance(value.document, str):
                unread.append((value.line, json_values.about_it(value.document)))
            else:
                surrogates = surrogates or value.document.surrogates
                yield value.record()

    conversations = list(form.read(records()))
    if unread and unread[-1][0] == last and "is not JSON" in unread[-1][1]:
        unread[-1] = last, "it is only half written. The agent may still be running, or may have been killed."
    unread += (line for one in conversations if not one.items for line in one.unread)
    conversations = [one for one in conversations if one.items]
    if not conversations and unread:
        raise NotRead(
            f"looks like {form.name}, but has no message that can be read. On line {unread[0][0]}, {unread[0][1]}"
        )
    if not conversations:
        raise NoConversation(f"is {form.name} with no messages")
    conversations[0].unread = sorted((*conversations[0].unread, *unread))
    for saved in requests.rebuilt(Saved(1, "", api), form, conversations, surrogates=surrogates):
        assert saved.conversation is not None
        yield replace(saved, line=saved.conversation.places[0,].line) if saved.is_subagent else saved


def _requests(values: Iterable[Value], options: Options) -> Iterator[Entry]:
    for is_message, group in groupby(values, _is_lone_message):
        if is_message:
            yield from _one_to_a_line(list(group), options.api)
            continue
        for value in group:
            saved = Saved(value.line, value.document, options.api, data=value.data)
            if isinstance(value.document, str):
                yield saved
            else:
                training = options.may_be_training and value.one_line
                yield from requests.within(saved, value.document, value.record(), may_be_training=training)


def _is_lone_message(value: Value) -> bool:
    return not isinstance(value.document, str) and requests.is_message(value.document.value)


def _one_to_a_line(values: list[Value], api: Api | None) -> Iterator[Entry]:
    messages = [value.record() for value in values]
    documents = (value.document for value in values if isinstance(value.document, Document))
    repeated = tuple((index, *path) for index, one in enumerate(documents) for path in one.repeated_keys)
    document = Document([message.value for message in messages], repeated, surrogates=True)
    saved = Saved(messages[0].line, document, api)
    if form := next(filter(None, map(forms.message_form, document.value)), None):
        for one in requests.rebuilt(saved, form, form.read(messages), surrogates=True):
            yield requests.writable(one, form, document.value, None)
    else:
        yield requests.conversation(saved, document)


def _at_path(values: Iterable[Value], pattern: paths.Pattern, api: Api | None) -> Iterator[Entry]:
    missed, found = 0, False
    others: tuple[str, ...] = ()
    for value in values:
        if isinstance(value.document, str):
            found = True
            yield Saved(value.line, value.document, api)
            continue
        matches = list(paths.matches(value.record(), pattern))
        if not matches:
            missed += 1
            others = others or (paths.suggestions(value.document.value) if missed <= 20 else ())
        for match in matches:
            found = True
            yield from _found_at(match, requests.part(value.document, *match.path), api)
    if not found:
        raise NoConversation(f"has nothing at {paths.show(pattern)}{forms.hint(others)}")
    yield from [Skipped()] * missed


def _found_at(match: Record, document: Document, api: Api | None) -> Iterator[Entry]:
    # The path may have led through a string of JSON, whose surrogates the outer document has not seen.
    document = json_values.opened_document(document._replace(value=match.value, surrogates=True))
    value, label = document.value, paths.show(match.path)
    saved = Saved(match.line, document, api, label, converted=True)
    if value is None or value == []:
        yield Skipped()
        return
    for entry in requests.within(saved, document, match._replace(value=value), may_be_training=True):
        if isinstance(entry, Foreign):  # Its suggestions would start from the wrong place.
            entry = entry._replace(paths=tuple(f"{label}.{path}".replace(".[", "[") for path in entry.paths))
        yield (
            entry
            if _is_request(entry) or isinstance(entry, Foreign)
            else Foreign(forms.UNNAMED, match.line, label, None)
        )


def _once_recognised(found: Iterator[Entry]) -> Iterator[Entry]:
    """Entries are held back until one is a request: only then is a bad line a broken request."""
    held: list[Entry] = []
    size = 0
    for entry in found:
        held.append(entry)
        if _is_request(entry):
            break
        size += len(entry.data or b"")
        if len(held) >= _LOOK_AHEAD_ENTRIES or (size > _LOOK_AHEAD_BYTES and len(held) > 1):
            _refuse_if_foreign(held)
            break
    else:
        _refuse_if_foreign(held)
    yield from _drained(held)
    yield from found


def _is_request(entry: Entry) -> bool:
    if not isinstance(entry, Saved):
        return isinstance(entry, Skipped)
    if isinstance(entry.document, str):
        return entry.wrapped
    return entry.wrapped or not as_object(entry.document.value).keys().isdisjoint(_REQUEST_KEYS)


def _refuse_if_foreign(held: list[Entry]) -> None:
    """Raises NotRead, unless every entry is malformed JSON: those are reported as broken requests."""
    broken = [entry.data or b"" for entry in held if isinstance(entry, Saved) and isinstance(entry.document, str)]
    foreign = [entry for entry in held if isinstance(entry, Foreign)]
    names = [*(entry.form for entry in foreign), *map(forms.foreign_text, broken)]
    name = next((name for name in names if name and name != forms.UNNAMED), None)
    if name or len(broken) < len(held) or (broken and not any(map(_OPENS_AS_JSON.match, broken))):
        found = next((entry.paths for entry in foreign if entry.paths), ())
        complaint = forms.not_read(name or forms.UNNAMED, found)
        if not name and isinstance(first := held[0], Saved) and isinstance(first.document, str):
            complaint += f". From line {first.line}, {json_values.about_it(first.document)}"
        has_messages = found or any(b'"role"' in (entry.data or b"") for entry in held)
        raise (NotRead if has_messages else NoConversation)(complaint)
