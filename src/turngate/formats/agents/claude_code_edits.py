"""Puts a repair into Claude Code's file, a block at a time, and keeps its tree whole."""

import uuid
from collections.abc import Mapping
from typing import NamedTuple

from turngate.formats.editing import LineEditor, align
from turngate.formats.reader import Conversation, Place
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text

_SHARED = ("isSidechain", "agentId", "userType", "cwd", "sessionId", "version", "gitBranch", "timestamp")
_LINKS = ("parentUuid", "logicalParentUuid", "leafUuid")


class _Block(NamedTuple):
    message: int
    slot: int
    role: str
    value: Json


def _listed(content: object) -> list[Json]:
    return [{"type": "text", "text": content}] if type(content) is str else as_list(content)


def _blocks(items: list[Json]) -> list[_Block]:
    return [
        _Block(index, slot, item["role"], value)
        for index, item in enumerate(items)
        for slot, value in enumerate(_listed(item.get("content")))
    ]


def rewrite(conversation: Conversation, items: list[Json], editor: LineEditor) -> None:
    old, new = _blocks(conversation.items), _blocks(items)
    places = [conversation.places[block.message, block.slot] for block in old]
    changes: dict[Place, list[Json]] = {}  # This maps a block to what replaces it.
    added: dict[int, list[_Block]] = {}  # This maps a line to the new lines that follow it.
    last: tuple[Place, _Block] | None = None
    latest = 0  # This is the furthest line so far. The results of parallel calls are not in the file's order.
    for was, now in align([block.value for block in old], [block.value for block in new]):
        if was is not None and (now is None or old[was].role != new[now].role):
            changes[places[was]], was = [], None
        if now is None:
            continue
        block = new[now]
        if was is not None:
            last, latest = (places[was], block), max(latest, places[was].line)
            if block.value is not old[was].value:
                changes[places[was]] = [block.value]
        elif last and last[1].message == block.message and block.role == "assistant":
            changes.setdefault(last[0], [last[1].value]).append(block.value)
        else:
            added.setdefault(latest, []).append(block)
    emptied = _change_blocks(changes, editor)
    _add_lines(added, sorted({place.line for place in places}), editor)
    remove_lines(emptied, editor)


def _change_blocks(changes: dict[Place, list[Json]], editor: LineEditor) -> list[int]:
    """Returns the lines that are left with nothing."""
    for place in sorted(changes, reverse=True):
        message = editor.edit(place.line)["message"]
        content, slot = _listed(message["content"]), place.path[-1] if isinstance(place.path[-1], int) else 0
        message["content"] = [*content[:slot], *changes[place], *content[slot + 1 :]]
    return sorted({place.line for place in changes if not editor.look(place.line)["message"]["content"]})


def _add_lines(added: dict[int, list[_Block]], live: list[int], editor: LineEditor) -> None:
    """The new lines come between a line and its children."""
    adopted: dict[str, str | None] = {}
    for behind, blocks in added.items():
        neighbour = editor.look(behind or live[0])
        parent = first = neighbour.get("uuid" if behind else "parentUuid")
        reply_ids: dict[int, str] = {}
        for block in blocks:
            message: Json = {"role": block.role, "content": [block.value]}
            if block.role == "assistant":
                reply_id = reply_ids.setdefault(block.message, str(uuid.uuid4()))
                usage = {"input_tokens": 0, "output_tokens": 0}
                message = {"id": reply_id, "type": "message", "model": "<synthetic>", "usage": usage, **message}
            own = str(uuid.uuid4())
            line, parent = {"parentUuid": parent, "type": block.role, "message": message, "uuid": own}, own
            editor.add(behind or live[0] - 1, {**line, **{key: neighbour[key] for key in _SHARED if key in neighbour}})
        if behind:
            adopted[as_text(first)] = parent
        else:
            editor.edit(live[0])["parentUuid"] = parent
    _redirect(adopted, editor)


def remove_lines(numbers: list[int], editor: LineEditor) -> None:
    heirs: dict[str, str | None] = {}
    for number in numbers:
        line = editor.look(number)
        heirs[line["uuid"]] = heirs.get(as_text(line.get("parentUuid")), line.get("parentUuid"))
        editor.remove(number)
    for line in editor.added():
        line["parentUuid"] = heirs.get(as_text(line["parentUuid"]), line["parentUuid"])
    _redirect(heirs, editor)
    for number, line in editor if heirs else ():
        if not heirs.keys().isdisjoint(map(as_text, as_list(_preserved(line).get("uuids")))):
            kept = _preserved(editor.edit(number))
            kept["uuids"] = [one for one in kept["uuids"] if as_text(one) not in heirs]


def _preserved(line: Json) -> Json:
    return as_object(as_object(line.get("compactMetadata")).get("preservedMessages"))


def _redirect(targets: Mapping[str, str | None], editor: LineEditor) -> None:
    for number, line in editor if targets else ():
        for key in _LINKS:
            if as_text(line.get(key)) in targets:
                editor.edit(number)[key] = targets[line[key]]
