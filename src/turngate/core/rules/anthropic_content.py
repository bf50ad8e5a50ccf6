"""Provider rules on the text, thinking, system messages and cache markers of a Messages request."""

from collections.abc import Iterator, Mapping
from itertools import groupby

from turngate.core import providers
from turngate.core.decoding import as_list, as_object, as_text
from turngate.core.findings import Api, Fault, Json, Path
from turngate.core.readers.messages import is_directive
from turngate.core.rules.examples import ASK, claude, say, text
from turngate.core.rules.registry import Context, rule
from turngate.core.text import quote
from turngate.core.view import View

ANTHROPIC: Mapping[Api, str] = {"messages": "anthropic"}
_THOUGHT = {"type": "thinking", "thinking": "Clouds.", "signature": "c2lnbmVk"}
_THOUGHTFUL = claude(ASK, say("assistant", [_THOUGHT, text("Yes.")]), ASK)
_CACHE = {"type": "ephemeral"}
_CACHE_1H = {"type": "ephemeral", "ttl": "1h"}


def blocks(view: View) -> Iterator[tuple[int, int, Json]]:
    for index in view.structured:
        for slot, block in enumerate(view.items[index]["content"]):
            if type(block) is dict:
                yield index, slot, block


def _turns(view: View) -> Iterator[tuple[object, list[int]]]:
    """Each run of messages of one role, which the provider merges."""
    for role, indexes in groupby(range(len(view.items)), lambda index: view.items[index].get("role")):
        yield role, list(indexes)


def _last_block(message: Json) -> Json:
    content = message.get("content")
    return text(content) if type(content) is str else as_object((as_list(content) or [None])[-1])


def _is_prefill(view: View, index: int) -> bool:
    return index == len(view.items) - 1 and view.items[index].get("role") == "assistant"


@rule(
    reject=ANTHROPIC,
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
    reject=ANTHROPIC,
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
    reject=ANTHROPIC,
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
    reject=ANTHROPIC,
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
        and as_text(_last_block(view.items[index]).get("text"))[-1:].isspace()
    ):
        yield Fault(("messages", index, "content"), "the final assistant text ends in whitespace.", subject="end")


@rule(
    reject=ANTHROPIC,
    explanation="The role `system` stands in `messages`, on a model that takes system text only at the top level.",
    remedy="Move the text to the top-level system field.",
    bad=claude(ASK, say("system", "Be brief."), model="claude-haiku-4-5"),
    good=claude(model="claude-haiku-4-5", system="Be brief."),
    evidence="Quoted error: https://github.com/anthropics/claude-code/issues/61242",
)
def system_role_unsupported_model(view: View, context: Context) -> Iterator[Fault]:
    mild = view.model in providers.IGNORES_SYSTEM_ROLE
    for index, message in enumerate(view.items if mild or view.model in providers.NO_SYSTEM_ROLE else ()):
        if message.get("role") == "system":
            yield Fault(
                ("messages", index, "role"), f'{quote(view.model)} takes no message with the role "system".', mild=mild
            )


@rule(
    reject=ANTHROPIC,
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
        if before.get("role") != "user" and not as_text(_last_block(before).get("type")).endswith(
            ("_tool_result", "compaction")
        ):
            yield Fault(("messages", first, "role"), "this system message does not follow a user turn.")
        elif after < len(items) and items[after].get("role") != "assistant":
            yield Fault(("messages", first, "role"), "this system message is not followed by an assistant turn.")


@rule(
    reject=ANTHROPIC,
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
    warn=ANTHROPIC,
    explanation="An assistant turn ends with a thinking block.",
    remedy="Remove the block, or keep what followed it.",
    bad=claude(ASK, say("assistant", [_THOUGHT]), ASK),
    good=_THOUGHTFUL,
    evidence="One quoted error: https://github.com/tailcallhq/forgecode/issues/2107",
)
def thinking_block_last(view: View, context: Context) -> Iterator[Fault]:
    for role, indexes in _turns(view) if "thinking" in view.inner_keys else ():
        if role == "assistant" and _last_block(view.items[indexes[-1]]).get("type") == "thinking":
            yield Fault(("messages", indexes[-1], "content"), "this assistant turn ends with a thinking block.")


@rule(
    reject=ANTHROPIC,
    explanation=f"`budget_tokens` is under {providers.THINKING_BUDGET_MIN}, or not under `max_tokens`. Interleaved "
    "thinking lifts the upper bound, so that is not checked with tools or the beta header.",
    remedy=f"Choose a budget of at least {providers.THINKING_BUDGET_MIN} that is below max_tokens.",
    bad=claude(thinking={"type": "enabled", "budget_tokens": 16000}),
    good=claude(thinking={"type": "enabled", "budget_tokens": 2000}),
    evidence="Quoted error: https://github.com/sigoden/aichat/issues/1304",
)
def thinking_budget_range(view: View, context: Context) -> Iterator[Fault]:
    thinking, limit = as_object(view.body.get("thinking")), view.body.get("max_tokens")
    budget, path = thinking.get("budget_tokens"), ("thinking", "budget_tokens")
    if type(budget) is not int or thinking.get("type") != "enabled":
        return
    if budget < providers.THINKING_BUDGET_MIN:
        yield Fault(path, "the thinking budget is too small.")
    elif type(limit) is int and 0 < limit <= budget:
        interleaved = view.tools or view.hidden_tools or view.inline_tools or "interleaved" in context.beta
        if not interleaved:
            yield Fault(path, "the thinking budget is not below max_tokens.")


@rule(
    reject=ANTHROPIC,
    explanation="The model lacks this type of thinking: `enabled` from Claude 4.7 on, `adaptive` up to 4.5, `disabled` "
    "on Fable, Mythos and Sonnet 5.5.",
    remedy="Use another thinking type, or leave the field out.",
    bad=claude(model="claude-haiku-4-5", thinking={"type": "adaptive"}),
    good=claude(model="claude-opus-4-8", thinking={"type": "adaptive"}),
    evidence="https://platform.claude.com/docs/en/build-with-claude/thinking-troubleshooting",
)
def thinking_type_unsupported_model(view: View, context: Context) -> Iterator[Fault]:
    kind = as_text(as_object(view.body.get("thinking")).get("type"))
    if view.model in providers.REFUSED_THINKING_TYPES.get(kind, ()):
        yield Fault(("thinking", "type"), f"{quote(view.model)} refuses thinking of type {quote(kind)}.")


def _cache_markers(view: View) -> list[tuple[Path, object]]:
    """Each marker's place and lifetime, in the provider's order. Keys inside schemas and tool inputs are no markers."""
    holders: list[tuple[Path, Json]] = [(tool.path, tool.spec) for tool in view.tools]
    holders += [(("system", at), as_object(block)) for at, block in enumerate(as_list(view.body.get("system")))]
    if "cache_control" in view.inner_keys:
        holders += [(("messages", index, "content", slot), block) for index, slot, block in blocks(view)]
    return [((*path, "cache_control"), _ttl(held)) for path, held in holders if held.get("cache_control") is not None]


def _ttl(holder: Json) -> object:
    return as_object(holder["cache_control"]).get("ttl") or "5m"


@rule(
    reject=ANTHROPIC,
    explanation=f"There are over {providers.CACHE_MARKERS_MAX} cache markers on tools, system text and message blocks. "
    "A top-level `cache_control` counts, unless the last block has the same one.",
    remedy="Remove the markers of earlier turns as you add new ones.",
    bad=claude(say("user", [text("Hi", cache_control=_CACHE)] * 5)),
    good=claude(say("user", [text("Hi", cache_control=_CACHE)])),
    evidence="https://platform.claude.com/docs/en/build-with-claude/prompt-caching",
)
def cache_control_count(view: View, context: Context) -> Iterator[Fault]:
    paths = [path for path, _ in _cache_markers(view)]
    if view.body.get("cache_control") is not None and view.items:
        last = _last_block(view.items[-1])
        if last.get("cache_control") is None or _ttl(last) != _ttl(view.body):
            paths.append(("cache_control",))
    limit = providers.CACHE_MARKERS_MAX
    if len(paths) > limit:
        yield Fault(paths[limit], f"there are {len(paths)} cache markers, and the most is {limit}.", subject="count")


@rule(
    reject=ANTHROPIC,
    explanation="A one-hour cache marker comes after a five-minute one, in the order tools, system, messages. A marker "
    "without `ttl` lasts five minutes.",
    remedy="Give the earlier markers a ttl of 1h too, or this one 5m.",
    bad=claude(say("user", [text("Hi", cache_control=_CACHE), text("there", cache_control=_CACHE_1H)])),
    good=claude(say("user", [text("Hi", cache_control=_CACHE_1H), text("there", cache_control=_CACHE)])),
    evidence="Quoted error: https://github.com/headroomlabs-ai/headroom/issues/2939",
)
def cache_control_ttl_order(view: View, context: Context) -> Iterator[Fault]:
    short = False
    for path, ttl in _cache_markers(view):
        if ttl == "1h" and short:
            yield Fault((*path, "ttl"), "a 1h cache marker comes after a 5m one.", subject="order")
        short = short or ttl == "5m"
