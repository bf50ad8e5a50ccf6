"""Holds provider rules on the text and the system messages of a Messages request."""

from collections.abc import Iterator
from itertools import groupby, takewhile

from turngate.apis.messages.examples import claude, claude_round_trip, tool_result, tool_use
from turngate.apis.messages.reader import is_directive, superseded
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import NOTHING_SAID, STRANDED, drops_or_fills, removes
from turngate.model.examples import ASK, say, text
from turngate.model.findings import Fault, Json
from turngate.model.json.decoding import as_list, as_object, as_text
from turngate.model.request.roles import roles_among, turns
from turngate.model.request.view import View
from turngate.model.rule import Context, Fix, Topic, one_by_one, rule
from turngate.model.text import quote

_FALLBACK = {"type": "fallback", "from": {"model": "one"}, "to": {"model": "other"}}


@rule(
    Topic.CONTENT,
    explanation="Every block of a turn is text with nothing but whitespace.",
    remedy="Give the message some text, or remove it.",
    bad=claude(say("user", [text("\n")])),
    good=claude(say("user", [text("\n"), text("Hi")])),
    evidence="A live probe: https://github.com/LibreChat-AI/agents/pull/124",
    fixes=[
        drops_or_fills(
            "Drops a blank assistant message. Writes a short note in a blank user message.",
            lambda api, role: {"content": [text(NOTHING_SAID)]},
            "a note in the blank message",
            fault_is="blank",
        )
    ],
)
def whitespace_only_message(view: View, context: Context) -> Iterator[Fault]:
    def blank(index: int) -> bool:
        content = view.items[index].get("content")
        blocks = [text(content)] if type(content) is str else list(map(as_object, as_list(content)))
        return bool(blocks) and all(one.get("type") == "text" and as_text(one.get("text")).isspace() for one in blocks)

    texts = [one for one in view.column("content") + view.part_column("text") if type(one) is str]
    if not any(map(str.isspace, texts)):
        return
    for _, indexes in turns(view):
        if all(map(blank, indexes)) and not (view.paused and indexes[-1] == len(view.items) - 1):
            plain = any(type(view.items[index]["content"]) is str for index in indexes)  # No refusal is on record.
            yield Fault(("messages", indexes[0], "content"), "this turn holds nothing but whitespace.", mild=plain)


@rule(
    Topic.CONTENT,
    ending=True,
    doubted="near",
    explanation="The last message is the assistant's, and its text ends in whitespace.",
    remedy="Strip the end of the text.",
    bad=claude(ASK, say("assistant", "It is ")),
    good=claude(ASK, say("assistant", "It is")),
    evidence="Quoted error: https://github.com/tailcallhq/forgecode/issues/1872",
    fixes=[STRANDED],
)
def prefill_trailing_whitespace(view: View, context: Context) -> Iterator[Fault]:
    is_prefill = bool(view.items) and view.items[-1].get("role") == "assistant" and not view.paused
    if is_prefill and as_text(view.api.last_part(view.items[-1]).get("text"))[-1:].isspace():
        mild = bool(view.body.get("fallback_credit_token"))  # The SDK's notes say to strip it, and its code does not.
        path = ("messages", len(view.items) - 1, "content")
        yield Fault(path, "the final assistant text ends in whitespace.", mild=mild, subject="end")


@prefill_trailing_whitespace.fix("Strips the end of the text.")
def _strip(draft: Draft, fault: Fault) -> str | None:
    content = draft.at(fault.path)
    path = fault.path if type(content) is str else (*fault.path, len(content) - 1, "text")
    draft.set(path, draft.at(path).rstrip())
    return "stripped the end of the text."


def _is_only_text(message: Json) -> bool:
    """A change of tools or of `output_config` means nothing outside a system message."""
    content = message.get("content")
    all_text = all(as_object(block).get("type") == "text" for block in as_list(content))
    return bool(content) and all_text and message.get("output_config") is None


def _mend_system_message(draft: Draft, fault: Fault) -> str | None:
    """Moves only opening text to `system`, since moving later text would change the prefix of the turns before it."""
    index, items = int(fault.path[1]), draft.view.items
    opening = list(takewhile(lambda message: message["role"] == "system" and _is_only_text(message), items))
    if not _is_only_text(items[index]) or 0 < index < len(opening):  # Those are moved together with the first.
        return None
    if index:
        draft.set(fault.path[:2], {"role": "user", "content": items[index]["content"]})
        return "sent this as a user message."
    texts = filter(None, (draft.at(("system",)), *(message["content"] for message in opening)))
    draft.set(
        ("system",), [block for one in texts for block in ([text(one)] if type(one) is str else as_list(one) or [one])]
    )
    for moved in range(len(opening)):
        draft.remove_entry(moved)
    return "moved this to the top-level system field."


_MOVES = Fix(
    "Moves the opening messages to `system`, and sends a later one as the user's.", one_by_one(_mend_system_message)
)


@rule(
    Topic.CONTENT,
    explanation="`messages` contains the role `system`, and this model accepts system text only in the top-level "
    "`system` field.",
    remedy="Move the text to the top-level system field.",
    bad=claude(ASK, say("system", "Be brief."), model="claude-haiku-4-5"),
    good=claude(model="claude-haiku-4-5", system="Be brief."),
    evidence="Quoted error: https://github.com/anthropics/claude-code/issues/61242",
    fixes=[_MOVES],
)
def system_role_unsupported_model(view: View, context: Context) -> Iterator[Fault]:
    for path, _ in roles_among(view, ["system"]):
        yield Fault(path, f'{quote(view.model)} takes no message with the role "system".')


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
    fixes=[_MOVES, STRANDED],
)
def system_message_placement(view: View, context: Context) -> Iterator[Fault]:
    items = view.items
    if view.server_state or "system" not in view.column("role"):
        return
    for role, indexes in turns(view):
        first, after = indexes[0], indexes[-1] + 1
        if role != "system" or all(is_directive(items[index]) or not items[index].get("content") for index in indexes):
            continue
        before = items[first - 1] if first else {}
        if before.get("role") != "user" and not as_text(view.api.last_part(before).get("type")).endswith(
            ("_tool_result", "compaction")
        ):
            yield Fault(("messages", first, "role"), "this system message does not follow a user turn.")
        elif after < len(items) and items[after].get("role") != "assistant":
            yield Fault(
                ("messages", first, "role"),
                "this system message is not followed by an assistant turn.",
                mild=before.get("role") != "user" and view.api.last_part(before).get("type") == "compaction",
            )


@rule(
    Topic.CONTENT,
    needs="calls or results",
    explanation="In an assistant's message, text follows a call. Anthropic takes that, and some servers that copy "
    "its API do not.",
    remedy="Put the calls last.",
    bad=claude(
        ASK, say("assistant", [tool_use(), text("One moment.")]), say("user", [tool_result()]), model="minimax-m2"
    ),
    good=claude(*claude_round_trip(), model="minimax-m2"),
    evidence="A workaround in one project.",
)
def text_after_tool_use(view: View, context: Context) -> Iterator[Fault]:
    for index, calls in groupby(view.calls, lambda call: call.index):
        later = view.items[index]["content"][next(calls).slot :]
        if any(as_object(block).get("type") == "text" for block in later):
            yield Fault(("messages", index, "content"), "text follows a call in this message.")


@text_after_tool_use.fix("Moves the calls last, and keeps the rest in order.")
def _calls_last(draft: Draft, fault: Fault) -> str | None:
    draft.set(fault.path, sorted(draft.at(fault.path), key=lambda block: block.get("type") == "tool_use"))
    return "moved the calls last."


@rule(
    Topic.CONTENT,
    explanation="The history contains a `fallback` block, which marks where another model took over a turn. Either "
    "the request does not enable `fallbacks`, or it keeps the unanswered calls before the block without enabling "
    "`resumption`.",
    remedy="Leave out the block and the calls before it, or turn the feature on.",
    bad=claude(ASK, say("assistant", [_FALLBACK, text("Yes.")]), ASK),
    good=claude(ASK, say("assistant", [_FALLBACK, text("Yes.")]), ASK, fallbacks="default"),
    evidence="The notes on the `fallback` block in the types of the anthropic SDK 2.25.0.",
    fixes=[removes("the block")],
)
def fallback_block_replayed(view: View, context: Context) -> Iterator[Fault]:
    if "to" not in view.inner_keys or view.body.get("resumption") is not None:
        return
    for call in superseded(view, context.pairing.pending):
        yield Fault(view.path(call), f"the call {quote(call.id)} was made before another model took the turn over.")
    if view.body.get("fallbacks") is None and "fallback" not in context.facts.beta:
        for path, _ in view.parts_of_type("fallback"):
            yield Fault(path, "this block belongs to a feature that the request does not use.")
