"""Holds a framework's messages beside their Chat transcript, and carries the edits of the one into the other."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from turngate.formats.frameworks import langchain, pydantic_ai, vercel
from turngate.formats.frameworks.writing import matching
from turngate.formats.frameworks.writing.langchain import LangChainWriter
from turngate.formats.frameworks.writing.matching import calls_of, parts_of
from turngate.formats.frameworks.writing.pydantic_ai import PydanticAiWriter
from turngate.formats.frameworks.writing.values import arguments_of, name_of
from turngate.formats.frameworks.writing.vercel import VercelWriter
from turngate.formats.frameworks.writing.writer import Block, Entry, Writer
from turngate.formats.reader import Form
from turngate.formats.records import Record
from turngate.model.findings import Json
from turngate.model.json.decoding import as_object, as_text

WRITERS: dict[Form, type[Writer]] = {
    langchain.FORM: LangChainWriter,
    pydantic_ai.FORM: PydanticAiWriter,
    vercel.FORM: VercelWriter,
}


class _Placed(NamedTuple):
    source: int | None  # This is the index of the caller's message. A new entry has none.
    entry: Entry
    merged: Sequence[int] = ()  # These are the indexes of the other messages that an edit has merged into it.


class History:
    """`dumps` are the JSON of `messages`, and `items` the Chat transcript that `form` has read from them."""

    def __init__(self, form: Form, messages: Sequence[Any], dumps: Sequence[Any], items: list[Any]) -> None:
        self._form, self._messages, self._items, self._shows_media = form, messages, items, False
        pairs = list(zip(messages, map(as_object, dumps), strict=True))
        self._writer = WRITERS[form](next((message for message, dump in pairs if form.fits(dump)), {}))
        self._split = [list(self._writer.split(*pair)) for pair in pairs]
        self._placed = [_Placed(index, entry) for index, entries in enumerate(self._split) for entry in entries]
        self._shown = [at for at, one in enumerate(self._placed) if one.entry.is_shown]

    @property
    def entries(self) -> list[Entry]:
        return [one.entry for one in self._placed]

    def show_media_in_results(self) -> None:
        """Gives such results their parts. As JSON text, which is how Chat has them, an image would count as words."""
        self._shows_media = True
        for item, at in zip(self._items, self._shown, strict=False):
            if (entry := self._placed[at].entry).role == as_object(item).get("role") == "tool" and entry.blocks:
                item["content"] = [block.shown for block in entry.blocks if block.shown]

    def edited(self, items: Sequence[Any], dump: Callable[[list[Any]], list[Any]] = list) -> list[Any] | None:
        """Returns the messages for the edited transcript, or None if they would not read back as that transcript."""
        if not self._is_aligned():
            return None
        messages = self._written(items)
        dumps = dump(messages)
        (read_back,) = self._form.read(Record(dumps).members())
        if self._shows_media:
            History(self._form, messages, dumps, read_back.items).show_media_in_results()
        return messages if _gists(read_back.items) == _gists(items) else None

    def _is_aligned(self) -> bool:
        """The reader and the writer may take a malformed message apart in different ways."""
        entries = [self._placed[at].entry for at in self._shown]
        return len(entries) == len(self._items) and all(
            entry.is_chat or entry.role == as_object(item).get("role")
            for entry, item in zip(entries, self._items, strict=True)
        )

    def _written(self, items: Sequence[Any]) -> list[Any]:
        messages: list[Any] = []
        for source, run in groupby(self._with_results_in_place(self._carried(items)), lambda one: one.source):
            placed = list(run)
            entries = [one.entry for one in placed]
            old = [] if source is None else self._split[source]
            if (
                source is not None
                and len(entries) == len(old)
                and all(a is b for a, b in zip(entries, old, strict=True))
            ):
                messages.append(self._messages[source])
                continue
            for is_chat, some in groupby(entries, lambda entry: entry.is_chat):
                host = None if source is None else self._messages[source]
                alike = list(some)
                messages += (one.value for one in alike) if is_chat else self._writer.join(alike, host)
            for other in (index for one in placed for index in one.merged):
                messages[-1] = self._writer.merged(messages[-1], self._messages[other])
        return messages

    def _carried(self, items: Sequence[Any]) -> Iterator[_Placed]:
        """An entry that Chat does not show stays behind its neighbour in the message, or else before the next one."""
        hidden = sorted(set(range(len(self._placed))).difference(self._shown), reverse=True)
        used, names = set[int](), dict[str, object]()
        for item, origins in zip(items, matching.messages(self._items, items), strict=True):
            names.update({str(call.get("id")): name_of(call) for call in calls_of(item)})
            name = names.get(str(as_object(item).get("tool_call_id")))
            if not origins or origins[0] in used:
                yield _Placed(None, self._entry(item, origins, name, is_copy=True))
                continue
            used.update(origins)
            at = self._shown[origins[0]]
            while hidden and hidden[-1] < at:
                yield self._placed[hidden.pop()]
            source, entry, _ = self._placed[at]
            others = (self._placed[self._shown[index]].source for index in origins[1:])
            merged = [other for other in others if other is not None and other != source]
            is_same = len(origins) == 1 and (item is self._items[origins[0]] or self._says_the_same(item, origins[0]))
            yield _Placed(source, entry if is_same else self._entry(item, origins, name, is_copy=False), merged)
            while hidden and hidden[-1] == (at := at + 1) and self._placed[at].source == source:
                yield self._placed[hidden.pop()]
        yield from (self._placed[at] for at in reversed(hidden))

    def _says_the_same(self, item: Json, origin: int) -> bool:
        """The framework writes the wire form itself, so an edit of that alone changes nothing."""
        return not self._placed[self._shown[origin]].entry.is_chat and _gist(item) == _gist(self._items[origin])

    def _with_results_in_place(self, placed: Iterator[_Placed]) -> Iterator[_Placed]:
        holder = None
        for source, entry, merged in placed:
            if entry.role != "tool":
                holder = source if source is not None and self._writer.holds_results(self._messages[source]) else None
            yield _Placed(source if holder is None else holder, entry, merged)

    def _entry(self, item: Json, origins: list[int], name: object, *, is_copy: bool) -> Entry:
        """A copy gets only what Chat shows, since the rest is with the first message that was made from its origin."""
        olds = [self._placed[self._shown[index]].entry for index in origins]
        role, old = item["role"], olds[0] if olds and not is_copy else None
        if any(one.is_chat for one in olds) or role == "function":
            return Entry(role, item, is_chat=True)
        were = [self._items[index] for index in origins]
        blocks = [block for one in olds for block in one.blocks if block.shown or not is_copy]
        if role != "tool":
            return Entry(role, self._writer.said(role, self._blocks(item, were, blocks), old))
        content = item.get("content")
        if old and content == were[0].get("content"):
            content = None
        elif type(content) is list:
            content = [block.value for block in self._blocks(item, were, blocks)]
            if all(as_object(part).get("type") == "text" for part in item["content"]):  # Its media have gone.
                content = matching.words_of(item)
        return Entry(role, self._writer.result(item.get("tool_call_id"), name, content, old))

    def _blocks(self, item: Json, were: list[Json], old: list[Block]) -> list[Block]:
        """Each new part and call takes the place of its old block. What Chat does not show stays where it was."""
        standing = {at: [block] for at, block in enumerate(old) if block.shown is None}
        for of, write, is_call in ((parts_of, self._writer.part, False), (calls_of, self._writer.call, True)):
            slots = [at for at, block in enumerate(old) if block.shown and block.is_call == is_call]
            before, after = [piece for was in were for piece in of(was)][: len(slots)], of(item)
            slot = slots[0] if slots else len(old) + is_call
            for piece, origin in zip(after, matching.pieces(before, after), strict=True):
                block = None if origin is None else old[slots[origin]]
                slot = slot if origin is None else max(slot, slots[origin])
                is_same = block is not None and origin is not None and piece == before[origin]
                if len(were) > 1 and not is_same:
                    block = _joined(piece, old) or block
                standing.setdefault(slot, []).append(block if block and is_same else Block(write(piece, block), piece))
        return [block for slot in sorted(standing) for block in standing[slot]]


def _joined(part: Json, old: Sequence[Block]) -> Block | None:
    """Returns one block with the fields, such as cache markers, of all those whose words are now in this part."""
    said = (one for one in old if one.shown and "text" in one.shown and one.shown["text"] in as_text(part.get("text")))
    fields = {key: value for one in said for key, value in as_object(one.value).items()}
    return Block(fields, part) if fields else None


def _gists(items: Sequence[Any]) -> list[list[str]]:
    """The results of one turn may come in any order, and a reader leaves out a message with nothing in it."""
    said = (one for one in map(_gist, items) if any(one[1:]))
    runs = groupby(said, lambda one: one[0] == "tool")
    return [sorted(map(repr, run)) if are_results else list(map(repr, run)) for are_results, run in runs]


def _gist(message: object) -> tuple[object, ...]:
    """Returns what a Chat message says, however it is spelled."""
    fields = as_object(message)
    others = [part for part in parts_of(message) if as_object(part).get("type") != "text"]
    calls = sorted(repr((call.get("id"), name_of(call), arguments_of(call))) for call in calls_of(message))
    return fields.get("role"), fields.get("tool_call_id"), matching.words_of(message), others, calls
