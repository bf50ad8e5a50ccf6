"""Reads the JSON Lines of pi and openclaw. Entries branch by `id` and `parentId`, except in early versions."""

from collections.abc import Iterable, Iterator
from typing import Any

from turngate.formats import as_chat
from turngate.formats.reader import Conversation, Form
from turngate.formats.records import Record
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text

_MARKS = ({"type", "id", "parentId"}, {"type", "id", "cwd"})


def _fits(line: Json) -> bool:
    is_early = line.get("type") == "message" and "timestamp" in line and "role" in as_object(line.get("message"))
    return is_early or any(line.keys() >= mark for mark in _MARKS)


def _branch(entries: list[Record]) -> list[Record]:
    linked = [entry for entry in entries if "parentId" in entry.fields]
    if not linked:
        return entries
    by_id = {as_text(entry.fields.get("id")): entry for entry in linked}
    way = [by_id.pop(as_text(linked[-1].fields.get("id")))]
    while (parent := by_id.pop(as_text(way[-1].fields["parentId"]), None)) is not None:
        way.append(parent)
    return way[::-1]


def _after_compaction(branch: list[Record]) -> list[Record]:
    """Returns the last summary, then the entries that it keeps, and those that came since."""
    summaries = [index for index, entry in enumerate(branch) if entry.fields.get("type") == "compaction"]
    if not summaries:
        return branch
    at, summary = summaries[-1], branch[summaries[-1]].fields
    first = summary.get("firstKeptEntryIndex")
    if type(first) is not int:
        kept = summary.get("firstKeptEntryId")
        first = next((index for index in range(at) if kept and branch[index].fields.get("id") == kept), at)
    earlier = (entry for entry in branch[first:at] if entry.fields.get("type") != "compaction")
    return [branch[at], *earlier, *branch[at + 1 :]]


def _read(records: Iterable[Record]) -> Iterator[Conversation]:
    made = as_chat.conversation()
    made.adapted, made.mended = True, frozenset({"unanswered_tool_call"})
    for entry in _after_compaction(_branch(list(records))):
        kind = entry.fields.get("type")
        if kind == "message":
            _add_message(made, entry, as_object(entry.fields.get("message")))
        elif kind in ("compaction", "branch_summary", "custom_message"):
            as_chat.say(made, entry, "user", _parts(entry.fields.get("summary") or entry.fields.get("content")))
    yield made


def _add_message(made: Conversation, entry: Record, message: Json) -> None:
    role, content = message.get("role"), message.get("content")
    if role == "toolResult":
        as_chat.answer(made, entry, message.get("toolCallId"), content)
    elif role == "bashExecution" and not message.get("excludeFromContext"):
        ran = f"$ {as_text(message.get('command'))}\n{as_text(message.get('output'))}"
        as_chat.say(made, entry, "user", [as_chat.text(ran)])
    elif role in ("user", "custom", "hookMessage"):
        as_chat.say(made, entry, "user", _parts(content))
    elif role == "assistant" and message.get("stopReason") not in ("error", "aborted"):  # pi sends neither again.
        blocks = (block for block in map(as_object, as_list(content)) if block.get("type") == "toolCall")
        calls = (as_chat.call(one.get("id"), one.get("name"), one.get("arguments")) for one in blocks)
        as_chat.say(made, entry, role, _parts(content), calls)
        made.fields["model"] = as_text(message.get("model"))


def _parts(content: object) -> Iterator[Any]:
    for block in [as_chat.text(content)] if type(content) is str else map(as_object, as_list(content)):
        if block.get("type") == "text":
            yield as_chat.text(block.get("text"))
        elif block.get("type") == "image":
            yield as_chat.media(block.get("mimeType"), base64=block.get("data"))


FORM = Form("a pi session", _fits, _read)
