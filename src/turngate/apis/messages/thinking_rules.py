"""Holds provider rules on the thinking blocks and the thinking option of a Messages request."""

import re
from collections.abc import Iterator, Sequence

from turngate.apis.messages.examples import claude
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import DROPS_REASONING, removes, thinking_edits, turn_thinking_off
from turngate.model.examples import ASK, say, text
from turngate.model.findings import Fault, Path
from turngate.model.json.decoding import as_list, as_object, as_text
from turngate.model.request.roles import turns
from turngate.model.request.view import View
from turngate.model.rule import Context, Topic, rule
from turngate.model.text import quote

_THOUGHT = {"type": "thinking", "thinking": "Clouds.", "signature": "c2lnbmVk"}
_THOUGHTFUL = claude(ASK, say("assistant", [_THOUGHT, text("Yes.")]), ASK)
_SIGNATURE = re.compile(r"(?!gAAAA)[A-Za-z0-9+/_-]{8}")  # It is base64, and OpenAI's ciphertext starts with gAAAA.
_LEAST_BUDGET = 1024


def _last_spoken(view: View) -> int:
    """Returns the index of the last user message that does not open with a result."""
    openings = ((index, as_list(item.get("content")) or [None]) for index, item in view.entries_where("role", "user"))
    return max((index for index, blocks in openings if as_object(blocks[0]).get("type") != "tool_result"), default=-1)


def drop_thinking(draft: Draft, path: Path) -> None:
    """Drops a thinking block. Manual thinking must open a running tool turn, so there the option is dropped too."""
    view = draft.view
    draft.remove(path)
    if (
        as_object(view.body.get("thinking")).get("type") == "enabled"
        and view.calls
        and view.calls[-1].index >= int(path[1])
        and view.cached(_last_spoken) < int(path[1])
    ):
        turn_thinking_off(draft)


@rule(
    Topic.CONTENT,
    explanation="A thinking block lacks its `signature` or its `thinking` field. Empty thinking text is valid.",
    remedy="Send the block back exactly as it came, or remove it.",
    bad=claude(ASK, say("assistant", [{"type": "thinking", "thinking": "Clouds."}, text("Yes.")]), ASK),
    good=_THOUGHTFUL,
    evidence="Quoted error: https://github.com/langchain-ai/langchain/pull/29971",
    fixes=[DROPS_REASONING],
)
def thinking_block_missing_field(view: View, context: Context) -> Iterator[Fault]:
    for path, block in view.parts_of_type("thinking"):
        for key in ("signature", "thinking"):
            if block.get(key) is None:
                yield Fault((*path, key), f"this thinking block has no {key}.")


@rule(
    Topic.CONTENT,
    explanation="A thinking block was not produced by Claude: its signature is empty or in another provider's "
    "format. Behind a gateway, a block without text is also reported when `thinking.type` is `enabled`.",
    remedy="Leave other models' thinking out.",
    bad=claude(ASK, say("assistant", [{**_THOUGHT, "signature": ""}, text("Yes.")]), ASK)._replace(profile="anthropic"),
    good=_THOUGHTFUL._replace(profile="anthropic"),
    evidence="Public reports, and workarounds in other projects.",
    fixes=[DROPS_REASONING],
)
def thinking_block_foreign(view: View, context: Context, *, needs_text: bool = False) -> Iterator[Fault]:
    thinking = as_object(view.body.get("thinking"))
    shows_text = needs_text and thinking.get("type") == "enabled" and thinking.get("display") != "omitted"
    for path, block in view.parts_of_type("thinking"):
        signature = block.get("signature")
        if type(signature) is str and (not _SIGNATURE.match(signature) or signature[8:9] == signature[13:14] == "-"):
            yield Fault((*path, "signature"), "Claude did not sign this thinking block.")
        elif shows_text and block.get("thinking") == "":
            yield Fault((*path, "thinking"), "this thinking block is empty.")


@rule(
    Topic.CONTENT,
    explanation="An assistant turn ends with a thinking block.",
    remedy="Remove the block, or keep what followed it.",
    bad=claude(ASK, say("assistant", [_THOUGHT]), ASK),
    good=_THOUGHTFUL,
    evidence="One quoted error: https://github.com/tailcallhq/forgecode/issues/2107",
)
def thinking_block_last(view: View, context: Context) -> Iterator[Fault]:
    if all(path[3] != len(view.items[int(path[1])]["content"]) - 1 for path, _ in view.parts_of_type("thinking")):
        return
    for role, indexes in turns(view):
        last = view.items[indexes[-1]]
        if role == "assistant" and view.api.last_part(last).get("type") == "thinking" and not view.paused:
            path = ("messages", indexes[-1], "content")
            yield Fault(
                path, "this assistant turn ends with a thinking block.", detail=(*path, len(last["content"]) - 1)
            )


@thinking_block_last.fix("Drops the thinking.", lossy=True)
def _drop_last_thought(draft: Draft, fault: Fault) -> str | None:
    drop_thinking(draft, fault.detail)
    return "dropped the thinking that ended this turn."


@rule(
    Topic.CONTENT,
    explanation="`budget_tokens` is under 1024, or not under `max_tokens`. Interleaved "
    "thinking lifts the upper bound, so that is not checked with tools or the beta header.",
    remedy="Choose a budget of at least 1024 that is below max_tokens.",
    bad=claude(thinking={"type": "enabled", "budget_tokens": 16000}),
    good=claude(thinking={"type": "enabled", "budget_tokens": 2000}),
    evidence="Quoted error: https://github.com/sigoden/aichat/issues/1304",
)
def thinking_budget_range(view: View, context: Context, *, least: int) -> Iterator[Fault]:
    thinking, limit = as_object(view.body.get("thinking")), view.body.get("max_tokens")
    budget, path = thinking.get("budget_tokens"), ("thinking", "budget_tokens")
    if type(budget) is not int or thinking.get("type") != "enabled":
        return
    if budget < least:
        yield Fault(path, f"the thinking budget is too small: the minimum is {least}.")
    elif type(limit) is int and 0 < limit <= budget:
        interleaved = view.tools or view.hidden_tools or view.inline_tools or "interleaved" in context.facts.beta
        if not interleaved:
            yield Fault(path, "the thinking budget is not below max_tokens.")


@thinking_budget_range.fix(
    "Fits the budget under `max_tokens`, or turns thinking off where there is no room.", lossy=True
)
def _fit_budget(draft: Draft, fault: Fault) -> str | None:
    limit = draft.at(("max_tokens",))
    if type(limit) is not int or limit <= _LEAST_BUDGET:
        turn_thinking_off(draft)
        return "turned thinking off."
    draft.set(fault.path, max(min(draft.at(fault.path), limit // 2), _LEAST_BUDGET))
    return "fitted the budget under max_tokens."


@rule(
    Topic.CONTENT,
    explanation="The model does not support this `thinking.type`: `enabled` from Claude 4.7 on, `adaptive` up to "
    "4.5, `disabled` on Fable, Mythos and the newest Opus and Sonnet.",
    remedy="Use another thinking type, or leave the field out.",
    bad=claude(model="claude-haiku-4-5", thinking={"type": "adaptive"}),
    good=claude(model="claude-opus-4-8", thinking={"type": "adaptive"}),
    evidence="https://platform.claude.com/docs/en/build-with-claude/thinking-troubleshooting",
)
def thinking_type_unsupported_model(view: View, context: Context, *, refused: Sequence[str] = ()) -> Iterator[Fault]:
    kind = as_text(as_object(view.body.get("thinking")).get("type"))
    if kind in refused:
        yield Fault(("thinking", "type"), f"{quote(view.model)} refuses thinking of type {quote(kind)}.")


@thinking_type_unsupported_model.fix(
    "Asks for adaptive thinking in place of a budget, or else leaves the option out.", lossy=True
)
def _other_thinking(draft: Draft, fault: Fault) -> str | None:
    if draft.at(fault.path) != "enabled":
        turn_thinking_off(draft)
        return "left the thinking option out."
    draft.set(fault.path, "adaptive")
    draft.remove(("thinking", "budget_tokens"))
    return "asked for adaptive thinking."


@rule(
    Topic.REFUSAL,
    explanation="`context_management` asks to clear old thinking, and thinking is not on. An agent's request for a "
    "summary is often like that.",
    remedy="Leave that edit out when thinking is off.",
    bad=claude(context_management={"edits": [{"type": "clear_thinking_20251015"}]}),
    good=claude(),
    evidence="A quoted error from Anthropic in a public report.",
    fixes=[removes("the edit, which has nothing to clear")],
)
def clear_thinking_without_thinking(view: View, context: Context) -> Iterator[Fault]:
    if as_object(view.body.get("thinking")).get("type") in (None, "disabled"):
        for path in thinking_edits(view.body):
            yield Fault(path, "this clears thinking, which is not on.")
