"""Provider rules on the text, thinking and system messages of a Messages request."""

from collections.abc import Iterator
from itertools import groupby

from turngate.apis.messages.examples import claude
from turngate.apis.messages.reader import is_directive
from turngate.model.decoding import as_list, as_object, as_text
from turngate.model.examples import ASK, say, text
from turngate.model.findings import Fault, Json
from turngate.model.fixes import STRANDED, drop_stranded_turn
from turngate.model.rule import Context, Topic, rule
from turngate.model.text import quote
from turngate.model.view import View

_THOUGHT = {"type": "thinking", "thinking": "Clouds.", "signature": "c2lnbmVk"}


_THOUGHTFUL = claude(ASK, say("assistant", [_THOUGHT, text("Yes.")]), ASK)


def blocks(view: View) -> Iterator[tuple[int, int, Json]]:
    for index in view.structured:
        for slot, block in enumerate(view.items[index]["content"]):
            if type(block) is dict:
                yield index, slot, block


def _turns(view: View) -> Iterator[tuple[object, list[int]]]:
    """Each run of messages of one role, which the provider merges."""
    for role, indexes in groupby(range(len(view.items)), lambda index: view.items[index].get("role")):
        yield role, list(indexes)


def _is_prefill(view: View, index: int) -> bool:
    return index == len(view.items) - 1 and view.items[index].get("role") == "assistant"


@rule(
    Topic.CONTENT,
    explanation="A text block is empty. A final assistant message, system text and the inside of results are exempt.",
    remedy="Remove the block.",
    bad=claude(say("user", [text(""), text("Hi")])),
    good=claude(say("user", [text("Hi")])),
    evidence="Quoted error: https://github.com/vercel/ai/issues/5576",
)
def empty_text_block(view: View, context: Context) -> Iterator[Fault]:
    for index, slot, block in blocks(view):
        if block.get("text") == "" and block.get("type") == "text" and not _is_prefill(view, index):
            yield Fault(("messages", index, "content", slot, "text"), "this text block is empty.")


@rule(
    Topic.CONTENT,
    explanation="Every block of a turn is text with nothing but whitespace.",
    remedy="Give the message some text, or remove it.",
    bad=claude(say("user", [text("\n")])),
    good=claude(say("user", [text("\n"), text("Hi")])),
    evidence="A live probe: https://github.com/LibreChat-AI/agents/pull/124",
)
def whitespace_only_message(view: View, context: Context) -> Iterator[Fault]:
    def blank(index: int) -> bool:
        content = as_list(view.items[index].get("content"))
        return bool(content) and all(
            block.get("type") == "text" and as_text(block.get("text")).isspace() for block in map(as_object, content)
        )

    if any(as_text(block.get("text")).isspace() for _, _, block in blocks(view)):
        for _, indexes in _turns(view):
            if all(map(blank, indexes)):
                yield Fault(("messages", indexes[0], "content"), "this turn holds nothing but whitespace.")


@rule(
    Topic.CONTENT,
    explanation="A user turn has empty content. An empty assistant turn before the end is a warning.",
    remedy="Give the message some content, or remove it.",
    bad=claude(say("user", "")),
    good=claude(),
    evidence="Quoted error: https://github.com/anthropics/claude-code/issues/6774",
)
def empty_message_content(view: View, context: Context) -> Iterator[Fault]:
    if all(message.get("content") for message in view.items):
        return
    for role, indexes in _turns(view):
        empty = [index for index in indexes if not view.items[index].get("content") and not _is_prefill(view, index)]
        if empty and role in ("user", "assistant"):
            mild = role == "assistant" or len(empty) < len(indexes)
            yield Fault(("messages", empty[0], "content"), f"this {role} message is empty.", mild=mild)


@rule(
    Topic.CONTENT,
    ending=True,
    doubted="near",
    explanation="The last message is the assistant's, and its text ends in whitespace.",
    remedy="Strip the end of the text.",
    bad=claude(ASK, say("assistant", "It is ")),
    good=claude(ASK, say("assistant", "It is")),
    evidence="Quoted error: https://github.com/tailcallhq/forgecode/issues/1872",
)
def prefill_trailing_whitespace(view: View, context: Context) -> Iterator[Fault]:
    index = len(view.items) - 1
    if (
        view.items
        and not view.paused
        and _is_prefill(view, index)
        and as_text(view.api.last_part(view.items[index]).get("text"))[-1:].isspace()
    ):
        yield Fault(("messages", index, "content"), "the final assistant text ends in whitespace.", subject="end")


prefill_trailing_whitespace.fix_all(STRANDED, aftermath=True)(drop_stranded_turn)


@rule(
    Topic.CONTENT,
    explanation="The role `system` stands in `messages`, on a model that takes system text only at the top level.",
    remedy="Move the text to the top-level system field.",
    bad=claude(ASK, say("system", "Be brief."), model="claude-haiku-4-5"),
    good=claude(model="claude-haiku-4-5", system="Be brief."),
    evidence="Quoted error: https://github.com/anthropics/claude-code/issues/61242",
)
def system_role_unsupported_model(view: View, context: Context) -> Iterator[Fault]:
    for index, message in enumerate(view.items):
        if message.get("role") == "system":
            yield Fault(("messages", index, "role"), f'{quote(view.model)} takes no message with the role "system".')


@rule(
    Topic.CONTENT,
    echo=True,
    doubted="near",
    explanation="A system message with content must follow a user turn, a server tool's result or a compaction "
    "block, and must be followed by an assistant turn or the end.",
    remedy="Put opening instructions in the top-level system field, and later ones directly after a user turn.",
    bad=claude(say("system", "Be brief."), ASK),
    good=claude(ASK, say("system", "Be brief.")),
    evidence="https://platform.claude.com/docs/en/build-with-claude/mid-conversation-system-messages",
)
def system_message_placement(view: View, context: Context) -> Iterator[Fault]:
    items = view.items
    if view.server_state or all(message.get("role") != "system" for message in items):
        return
    for role, indexes in _turns(view):
        first, after = indexes[0], indexes[-1] + 1
        if role != "system" or all(is_directive(items[index]) or not items[index].get("content") for index in indexes):
            continue
        before = items[first - 1] if first else {}
        if before.get("role") != "user" and not as_text(view.api.last_part(before).get("type")).endswith(
            ("_tool_result", "compaction")
        ):
            yield Fault(("messages", first, "role"), "this system message does not follow a user turn.")
        elif after < len(items) and items[after].get("role") != "assistant":
            yield Fault(("messages", first, "role"), "this system message is not followed by an assistant turn.")


system_message_placement.fix_all(STRANDED, aftermath=True)(drop_stranded_turn)


@rule(
    Topic.CONTENT,
    explanation="A thinking block lacks its `signature` or its `thinking` field. Empty thinking text is valid.",
    remedy="Send the block back exactly as it came, or remove it.",
    bad=claude(ASK, say("assistant", [{"type": "thinking", "thinking": "Clouds."}, text("Yes.")]), ASK),
    good=_THOUGHTFUL,
    evidence="Quoted error: https://github.com/langchain-ai/langchain/pull/29971",
)
def thinking_block_missing_field(view: View, context: Context) -> Iterator[Fault]:
    for index, slot, block in blocks(view):
        if block.get("type") == "thinking":
            for key in ("signature", "thinking"):
                if block.get(key) is None:
                    yield Fault(("messages", index, "content", slot, key), f"this thinking block has no {key}.")


@rule(
    Topic.CONTENT,
    explanation="An assistant turn ends with a thinking block.",
    remedy="Remove the block, or keep what followed it.",
    bad=claude(ASK, say("assistant", [_THOUGHT]), ASK),
    good=_THOUGHTFUL,
    evidence="One quoted error: https://github.com/tailcallhq/forgecode/issues/2107",
)
def thinking_block_last(view: View, context: Context) -> Iterator[Fault]:
    if "thinking" not in view.inner_keys:
        return
    for role, indexes in _turns(view):
        if role == "assistant" and view.api.last_part(view.items[indexes[-1]]).get("type") == "thinking":
            yield Fault(("messages", indexes[-1], "content"), "this assistant turn ends with a thinking block.")
