"""The ways to shorten a request. Each yields what it would cut in a range of entries, the oldest first.

What a stage does to an entry depends on nothing that follows it, so a conversation that grows keeps its prefix.
"""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turngate.engine.bounds.trimmed import GIANT, WHY
from turngate.engine.check import Reading
from turngate.engine.trim.results import keys_of, text_results
from turngate.model.edits.draft import replaced
from turngate.model.edits.shrinking import shrunk
from turngate.model.findings import Json, Path
from turngate.model.json.decoding import as_list, as_object, encode, value_at, without
from turngate.model.reply.outputs import parsed_arguments
from turngate.model.request.media import media_parts
from turngate.model.request.sizes import files_in, size_of, strings_in
from turngate.model.request.view import CALL, RESULT, Step, View

_LEAST_KEPT = 200  # This many characters of a giant text stay, at the least.
_LONG = 300  # A result or an argument of fewer bytes is hardly longer than its note.


class Reach(NamedTuple):
    """How far one stage goes."""

    entries: int = 0  # It works on this many entries, from the start.
    over: int = 0  # It spares what has no more bytes than this, or for PDFs no more pages.
    keep: int = 0  # It leaves about this many bytes of a text or an image.


class Cutting(NamedTuple):
    entry: int  # This is the last entry that it touches.
    path: Path
    old: object
    new: object  # None removes it.
    message: str
    also_removes: Sequence[Path] = ()


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))


def _is_giant(text: str, reach: Reach) -> bool:
    """A text takes the room that it has in JSON, where a control character has six bytes."""
    return _bytes(text) > GIANT and not text.isspace() and len(encode(text)) > reach.over


def _start_of(text: str, most_bytes: int) -> str:
    while len(text) > _LEAST_KEPT // 2 and (size := len(encode(text))) > most_bytes:
        text = text[: max(len(text) * most_bytes // size, _LEAST_KEPT // 2)]
    return text


def _without_middle(text: str, keep: int) -> str:
    text, half = text.strip(), max(keep, _LEAST_KEPT) // 2
    head, tail = _start_of(text[:half], half), _start_of(text[-half:][::-1], half)[::-1]
    if _bytes(text) <= GIANT or (gone := len(text) - len(head) - len(tail)) <= _LEAST_KEPT // 2:
        return text
    return f"{head}\n\n({gone:,} characters were left out here {WHY}.)\n\n{tail}"


def _nested_media(view: View, result: Step) -> Path:
    """Gemini keeps a result's media beside its content, in a list that the view's parts do not include."""
    keys = (*view.api.id_keys(result)[:-1], view.api.content_key)
    outcome = view.api.display.outcome(result).value
    return keys if (parts := value_at(result.raw, keys)) is not outcome and as_list(parts) else ()


def _media(view: View, within: range) -> list[tuple[Path, Json]]:
    return [(path, part) for path, part in media_parts(view) if path[1] in within and "guardContent" not in part]


def _note_for_media(view: View, path: Path, part: Json, what: str) -> Cutting:
    by_assistant = view.api.is_assistants(view.items[int(path[1])])
    note = view.api.text_part(f"({what.capitalize()} was left out here {WHY}.)", by_assistant=by_assistant)
    return Cutting(int(path[1]), path, part, note, f"put a note in place of {what}.")


def documents(reading: Reading, reach: Reach, within: range) -> Iterator[Cutting]:
    for path, part in _media(reading.view, within):
        if size_of(part, "pages") > reach.over:
            yield _note_for_media(reading.view, path, part, "a document")


def large_images(reading: Reading, reach: Reach, within: range) -> Iterator[Cutting]:
    view = reading.view
    nested = [
        ((*view.path(step), *keys, slot), as_object(part))
        for step in view.steps
        if step.kind == RESULT and step.index in within and (keys := _nested_media(view, step))
        for slot, part in enumerate(value_at(step.raw, keys))
    ]
    for path, part in heapq.merge(_media(view, within), nested, key=lambda one: int(one[0][1])):
        image = view.api.image(part)
        size = len(image.text) if image else 0
        if image and size > reach.over and (smaller := shrunk(part, image, min(reach.keep, size * 3 // 4))):
            yield Cutting(int(path[1]), path, part, smaller, "shrank this image.")


def old_media(reading: Reading, reach: Reach, within: range) -> Iterator[Cutting]:
    view = reading.view
    parts = (
        _note_for_media(view, path, part, "an image" if view.api.image(part) else "a file")
        for path, part in _media(view, within)
    )
    return heapq.merge(parts, _media_beside_results(reading, within), key=lambda one: one.entry)


def _media_beside_results(reading: Reading, within: range) -> Iterator[Cutting]:
    view = reading.view
    for result in text_results(reading, within):
        if keys := _nested_media(view, result.step):
            noted = result.saying(f"{result.text}\n(An image or a file was left out here {WHY}.)")
            new = replaced(noted, keys[:-1], without(value_at(noted, keys[:-1]), str(keys[-1])))
            yield Cutting(result.step.index, view.path(result.step), result.step.raw, new, "left out its media.")


def giant_results(reading: Reading, reach: Reach, within: range) -> Iterator[Cutting]:
    view, message = reading.view, "cut the middle out of this result."
    texts = {id(result.step): result for result in text_results(reading, within)}
    for step in (step for step in view.steps if step.kind == RESULT and step.index in within):
        if (result := texts.get(id(step))) is None:
            yield from _giant_strings(step.index, view.path(step), step.raw, reach, message)
        elif _is_giant(text := result.text, reach):
            yield Cutting(
                step.index, view.path(step), step.raw, result.saying(_without_middle(text, reach.keep)), message
            )


def _giant_strings(index: int, path: Path, value: object, reach: Reach, message: str) -> Iterator[Cutting]:
    files = {file.path for file in files_in(value)}
    for keys, text in strings_in(value):
        is_sealed = any(key == "guardContent" or str(key).startswith("encrypted_") for key in keys)
        if _is_giant(text, reach) and keys not in files and not is_sealed:
            yield Cutting(index, (*path, *keys), text, _without_middle(text, reach.keep), message)


def old_results(reading: Reading, reach: Reach, within: range) -> Iterator[Cutting]:
    return heapq.merge(_long_arguments(reading.view, within), _long_results(reading, within), key=lambda one: one.entry)


def _long_results(reading: Reading, within: range) -> Iterator[Cutting]:
    for result in text_results(reading, within):
        if _bytes(text := result.text) > _LONG:
            step, new = result.step, result.saying(f"(This result, of {len(text):,} characters, was left out {WHY}.)")
            yield Cutting(step.index, reading.view.path(step), step.raw, new, "put a note in place of this result.")


def _long_arguments(view: View, within: range) -> Iterator[Cutting]:
    """Short arguments, such as a file's name, stay, so that the model can still tell what it did."""
    for call in (call for call in view.calls if call.index in within and not call.pieces):
        given, as_json = view.api.display.arguments(call), view.api.arguments_keys(call)
        if not (keys := as_json or (type(given) is str and keys_of(call.raw, given))):
            continue
        old = value_at(call.raw, keys)
        arguments = parsed_arguments(old) if as_json and type(old) is str else old
        if type(arguments) is dict:
            noted: object = {name: _note_for_argument(value) for name, value in arguments.items()}
        else:
            noted = arguments if as_json else _note_for_argument(arguments)
        if noted != arguments:
            new = encode(noted).decode() if as_json and type(old) is str else noted
            yield Cutting(call.index, (*view.path(call), *keys), old, new, "put notes in place of long arguments.")


def _note_for_argument(value: object) -> object:
    size = len(encode(value))
    return f"(This argument, of {size:,} bytes, was left out {WHY}.)" if size > _LONG else value


def giant_messages(reading: Reading, reach: Reach, within: range) -> Iterator[Cutting]:
    view, message = reading.view, "cut the middle out of this message."
    if type(text := view.body.get(view.key)) is str:
        if 0 in within:
            yield from _giant_strings(0, (view.key,), text, reach, message)
        return
    others = {id(step.raw) for step in (*view.steps, *view.unpaired) if step.kind in (CALL, RESULT)}
    others.update(id(part) for _, part in media_parts(view))
    for index, entry in enumerate(view.items):
        if index in within and view.api.role(entry) == "user":
            path, content = (view.key, index, view.api.content_key), entry.get(view.api.content_key)
            parts: list[tuple[Path, object]] = [((*path, at), one) for at, one in enumerate(as_list(content))]
            for place, part in (one for one in parts or [(path, content)] if id(one[1]) not in others):
                yield from _giant_strings(index, place, part, reach, message)
