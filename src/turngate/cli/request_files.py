"""The requests of one file. A file in a form that we do not read fails as a whole, not a line at a time."""

import re
from collections.abc import Iterator

from turngate.cli import json_files, saved, text_files
from turngate.cli.saved import Foreign, Saved, Skipped
from turngate.formats import forms
from turngate.model.decoding import as_object
from turngate.model.findings import Api

Entry = Saved | Skipped | Foreign

_PATIENCE_ENTRIES = 1000
_PATIENCE_BYTES = 16 * 1024 * 1024
_REQUEST_KEYS = ("model", "messages", "input", "previous_response_id", "conversation", "prompt", "instructions")
_OPENS_AS_JSON = re.compile(rb'\s*(?:\{|\[\s*(?:[\[{"]|\Z))')


def entries(path: str, lines: Iterator[bytes], api: Api | None, *, exact: bool = False) -> Iterator[Entry]:
    """Entries are held back until one is a request: only then is a bad line a broken request."""
    training = not path.lower().endswith(".json")
    found = saved.requests(json_files.values(lines, exact=exact), api, may_be_training=training)
    held: list[Entry] = []
    size = 0
    for entry in found:
        held.append(entry)
        if _is_request(entry):
            break
        size += len(entry.data or b"")
        if len(held) >= _PATIENCE_ENTRIES or (size > _PATIENCE_BYTES and len(held) > 1):
            _refuse_if_foreign(path, held)
            break
    else:
        _refuse_if_foreign(path, held)
    while held:
        yield held.pop(0)
    yield from found


def _is_request(entry: Entry) -> bool:
    if not isinstance(entry, Saved):
        return isinstance(entry, Skipped)
    if isinstance(entry.document, str):
        return entry.wrapped
    return entry.wrapped or not as_object(entry.document.value).keys().isdisjoint(_REQUEST_KEYS)


def _refuse_if_foreign(path: str, held: list[Entry]) -> None:
    """Where every entry is JSON gone wrong, those are broken requests."""
    broken = [entry.data or b"" for entry in held if isinstance(entry, Saved) and isinstance(entry.document, str)]
    names = [*(entry.form for entry in held if isinstance(entry, Foreign)), *map(forms.foreign_text, broken)]
    name = next((name for name in names if name and name != forms.UNNAMED), None)
    if name or len(broken) < len(held) or (broken and not any(map(_OPENS_AS_JSON.match, broken))):
        complaint = f"{text_files.name_of(path)} {forms.not_read(name or forms.UNNAMED)}"
        if not name and isinstance(first := held[0], Saved) and isinstance(first.document, str):
            complaint += f". From line {first.line}, {first.document.replace('the body', 'it')}"
        raise text_files.UnreadableFile(complaint)
