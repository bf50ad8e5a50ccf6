"""Reads Claude Code's JSON Lines, a tree by `uuid` and `parentUuid` with one line for each block of a reply.

Each result is a child of its own call's line, so the results of parallel calls lie beside the way from the last line
to the root. They are found by their ids.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, pairwise, takewhile
from typing import Any, NamedTuple

from turngate.formats.agents import claude_code_errors
from turngate.formats.agents.claude_code_edits import remove_lines, rewrite
from turngate.formats.reader import Conversation, Failure, Form, Place, Prompt
from turngate.formats.records import Record
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text

# This release was seen to mend these faults on resume. Some of them are known to break earlier releases.
_MENDING_RELEASE = (2, 1, 358)
_MENDED = frozenset({
    "unanswered_tool_call", "orphan_tool_result", "duplicate_tool_result", "duplicate_tool_call_id",
    "reused_tool_call_id", "duplicated_turn", "empty_text_block", "tool_input_not_object", "history_tool_name_invalid",
})  # fmt: skip
_MARKS = ({"type", "parentUuid"}, {"type", "leafUuid"}, {"type", "messageId", "snapshot"})


class _Block(NamedTuple):
    value: Any
    place: Place

    @property
    def kind(self) -> str:
        return as_text(as_object(self.value).get("type"))

    def id(self, key: str) -> str:
        return as_text(as_object(self.value).get(key))


@dataclass(slots=True, eq=False)
class _Node:
    uuid: str
    parent: str
    earlier: "_Node | None"  # This is the previous line, which replaces a lost parent.
    role: str = ""  # It is empty for a line that sends nothing.
    blocks: list[_Block] = field(default_factory=list)
    reply: "list[_Node] | None" = None  # These are all the lines of its reply.
    error: Record | None = None  # This is the line, if it holds an error in the place of a reply.
    is_prompt: bool = False  # The user wrote it.
    is_reply: bool = False  # The provider wrote it.


class _Thread:
    """Holds the lines of the main agent, or of one subagent."""

    def __init__(self) -> None:
        self.nodes: dict[str, _Node] = {}
        self.last: _Node | None = None
        self.leaf: _Node | None = None  # This is the last line that says something.
        self.model = self.release = self.time = ""
        self.preserved: Json = {}
        self.unread: list[tuple[int, str]] = []
        self._reply: list[_Node] = []
        self._reply_id = ""

    def add(self, record: Record) -> None:
        line = record.fields
        uuid, kind, message = line["uuid"], line.get("type"), as_object(line.get("message"))
        if uuid in self.nodes:  # Some releases write a line again on resume.
            return
        node = self.last = self.nodes[uuid] = _Node(uuid, as_text(line.get("parentUuid")), self.last)
        self.release = as_text(line.get("version")) or self.release
        self.time = as_text(line.get("timestamp")) or self.time
        if line.get("isApiErrorMessage"):
            node.error = record
        if line.get("subtype") == "compact_boundary":
            node.parent, self.preserved = "", as_object(line.get("compactMetadata"))
        if kind not in ("user", "assistant") or line.get("isApiErrorMessage") or line.get("isVirtual"):
            return
        content = message.get("content")
        if type(content) is str:
            node.blocks = [_Block({"type": "text", "text": content}, Place.of(record.child("message", "content")))]
        elif type(content) is list:
            node.blocks = [_Block(block.value, Place.of(block)) for block in record.members("message", "content")]
        else:
            self.unread.append((record.line, "its message has no content."))
            return
        node.role, self.leaf = kind, node
        if kind == "assistant":
            reply_id, model = as_text(message.get("id")) or uuid, as_text(message.get("model"))
            if reply_id != self._reply_id:
                self._reply, self._reply_id = [], reply_id
            self._reply.append(node)
            node.is_reply = model != "<synthetic>"
            node.reply, self.model = self._reply, self.model if model == "<synthetic>" else model
        elif not line.get("isMeta") and not any(block.kind == "tool_result" for block in node.blocks):
            self._reply_id = ""  # Some servers give every reply the same id.
            node.is_prompt = True

    def _relink(self) -> None:
        """A compaction may keep some earlier lines, which then follow the line that it names as their anchor."""
        listed, span = (as_object(self.preserved.get(key)) for key in ("preservedMessages", "preservedSegment"))
        uuids = list(map(as_text, as_list(listed.get("uuids")) or [span.get("headUuid"), span.get("tailUuid")]))
        anchor = as_text((listed or span).get("anchorUuid"))
        if not all(uuid in self.nodes for uuid in (anchor, *uuids)):
            return
        for node in self.nodes.values():
            if node.parent == anchor:
                node.parent = uuids[-1]
        for parent, uuid in pairwise((anchor, *(uuids if listed.get("uuids") else uuids[:1]))):
            self.nodes[uuid].parent = parent
        if self.leaf is self.nodes[anchor]:
            self.leaf = self.nodes[uuids[-1]]

    def branch(self) -> list[_Node]:
        self._relink()
        way: dict[_Node, None] = {}
        node = self.leaf
        while node is not None and node not in way:
            way[node] = None
            node = self.nodes.get(node.parent, node.earlier) if node.parent else None
        return list(reversed(way))

    def with_last_errors(self, branch: list[_Node]) -> list[_Node]:
        """Return the branch with the errors that follow its leaf. They say nothing, so it does not reach them."""
        later = takewhile(lambda node: not node.role, reversed(self.nodes.values()))
        return [*branch, *reversed([node for node in later if node.error])]

    def said(self, branch: list[_Node]) -> Iterator[tuple[str, list[_Block]]]:
        """Yields each whole reply and each user's line of the live branch."""
        live = set(branch)
        shown: set[tuple[int, str]] = set()
        beside: dict[int, list[_Node]] = {}
        for key, node, call_id in self._answers():
            if node in live:
                shown.add((key, call_id))
            else:
                beside.setdefault(key, []).append(node)
        done: set[int] = set()
        for node in branch:
            if node.reply is None:
                yield node.role, node.blocks
            elif (key := id(node.reply)) not in done:
                done.add(key)
                blocks = [block for line in node.reply for block in line.blocks]
                if not all(block.kind.endswith("thinking") for block in blocks):
                    yield "assistant", blocks
                for line in beside.get(key, ()):
                    if not shown.issuperset(answers := {(key, one.id("tool_use_id")) for one in _results(line)}):
                        shown.update(answers)
                        yield "user", line.blocks

    def _answers(self) -> Iterator[tuple[int, _Node, str]]:
        """Yields each result's reply, line and id.

        As ids may recur, it takes the latest reply with that call, or the first.
        """
        replies = {call_id: id(node.reply) for node in reversed(self.nodes.values()) for call_id in _calls(node)}
        for node in self.nodes.values():
            replies.update(dict.fromkeys(_calls(node), id(node.reply)))
            for result in _results(node):
                yield replies.get(call_id := result.id("tool_use_id"), 0), node, call_id


def _calls(node: _Node) -> list[str]:
    return [block.id("id") for block in node.blocks if block.kind == "tool_use"]


def _results(node: _Node) -> list[_Block]:
    return [block for block in node.blocks if block.kind == "tool_result"] if node.role == "user" else []


def _fits(line: Json) -> bool:
    return any(line.keys() >= mark for mark in _MARKS)


def _read(records: Iterable[Record]) -> Iterator[Conversation]:
    threads = {"": _Thread()}
    owners: dict[str, str] = {}  # This maps a line to its subagent. Early releases gave such lines no `agentId`.
    for record in records:
        line, name = record.fields, ""
        if uuid := as_text(line.get("uuid")):
            if line.get("isSidechain"):
                parent = as_text(line.get("parentUuid") or line.get("logicalParentUuid"))
                name = owners[uuid] = as_text(line.get("agentId")) or owners.get(parent, uuid)
            if name not in threads:
                threads[name] = _Thread()
            threads[name].add(record)
        elif line.get("type") in ("user", "assistant"):
            threads[""].unread.append((record.line, "it has no uuid."))
    for name, thread in threads.items():
        yield _conversation(name, thread)


def _conversation(name: str, thread: _Thread) -> Conversation:
    made = Conversation(
        "messages", model=thread.model, label=f"subagent {name}" if name else None, is_subagent=bool(name)
    )
    made.unread, made.time, made.is_resumed = thread.unread, thread.time, True
    branch = thread.branch()
    _add_failures(made, thread.with_last_errors(branch))
    if thread.model:
        made.fields["model"] = thread.model
    if "claude" in thread.model:
        made.host = "api.anthropic.com"
    if tuple(map(int, re.findall(r"[0-9]{1,9}", thread.release)[:3])) >= _MENDING_RELEASE:
        made.mended = _MENDED
    for role, run in groupby((said for said in thread.said(branch) if said[1]), lambda said: said[0]):
        lines = [blocks for _, blocks in run]
        blocks = [block for line in lines for block in line]
        if role == "user" and len(lines) > 1:  # Where Claude Code joins lines, it puts the results first.
            blocks.sort(key=lambda block: block.kind != "tool_result")
        index = len(made.items)
        made.items.append({"role": role, "content": [block.value for block in blocks]})
        made.places[index,] = blocks[0].place
        made.places.update({(index, slot): block.place for slot, block in enumerate(blocks)})
    return made


def _add_failures(made: Conversation, branch: list[_Node]) -> None:
    prompt: Prompt | None = None
    expected: list[Failure] = []
    for node in branch:
        if node.is_reply:
            made.failures = []
        elif node.is_prompt and node.blocks:
            prompt = Prompt(node.blocks[0].place.line, node.blocks[-1].id("text"))
        elif node.error and (failure := claude_code_errors.failure(node.error)):
            made.failed_turn = made.failed_turn if made.failures else prompt
            made.failures.append(failure)
        if node.error and claude_code_errors.is_about_an_image(node.error):
            expected = []
        expected += [
            one for block in node.blocks for one in claude_code_errors.unsendable(block.value, block.place.line)
        ]
    made.failures += expected[:1]


FORM = Form("a Claude Code session", _fits, _read, rewrite, remove_lines)
