"""Holds the rules on replayed reasoning that apply to several APIs. Only the provider can judge most of it."""

from collections.abc import Iterable, Iterator, Sequence

from turngate.apis.chat.examples import chat, round_trip
from turngate.apis.messages.examples import claude, claude_round_trip
from turngate.apis.responses.examples import responses
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import DROPS_REASONING, TURNS_THINKING_OFF, writes
from turngate.model.examples import ASK, say, text
from turngate.model.findings import Fault
from turngate.model.json.decoding import as_object
from turngate.model.provider_error import ProviderError
from turngate.model.request.view import View
from turngate.model.rule import Change, Context, Topic, rule

_THOUGHT = {"type": "thinking", "thinking": "Clouds.", "signature": "c2lnbmVk"}
_ENABLED = {"type": "enabled", "budget_tokens": 2000}


def _voided(view: View, error: ProviderError, faults: Sequence[Fault]) -> Sequence[Fault]:
    """A caller who has set `block_binding` has chosen what happens to thinking whose history has changed."""
    if view.api.names_a_summary(view, error.text):
        return ()
    if not error.says("bound to a different conversation"):
        return faults
    if as_object(view.body.get("thinking")).get("block_binding") is not None:
        return ()
    # A block is bound to all that precedes it, so earlier blocks stay valid and later ones become invalid too.
    first = next((place[1] for place in error.places if place[0] == view.key), 0)
    return [fault for fault in faults if int(fault.path[1]) >= int(first)]


@rule(
    Topic.REFUSAL,
    blames=_voided,
    explanation="The provider refuses signed or encrypted reasoning in the history. Another model or account "
    "produced it, or it was edited, or the messages before it were.",
    remedy="Send reasoning back only to the model and the account that produced it, and do not change it or the "
    "messages before it.",
    bad=claude(ASK, say("assistant", [_THOUGHT, text("Yes.")]), ASK),
    good=claude(ASK, say("assistant", "Yes."), ASK),
    evidence="https://platform.claude.com/docs/build-with-claude/preserved-thinking/prefix-checks",
    fixes=[DROPS_REASONING],
)
def reasoning_refused(view: View, context: Context) -> Iterator[Fault]:
    for path in view.api.reasoning(view):
        yield Fault(path, "the provider refuses this reasoning from an earlier turn.")


@rule(
    Topic.REFUSAL,
    explanation="Thinking is on, and a turn with calls lacks the thinking that the provider wants back: it was "
    "stripped, or another model made the calls.",
    remedy="Keep thinking blocks when you store a turn, or turn thinking off.",
    bad=claude(*claude_round_trip(), thinking=_ENABLED),
    good=claude(thinking=_ENABLED),
    evidence="Public reports, and workarounds in other projects.",
)
def thinking_required(view: View, context: Context) -> Iterator[Fault]:
    for call in view.calls[-1:]:
        off = (
            {"thinking": {"type": "disabled"}}
            if "reasoning_effort" not in view.body and "reasoning" not in view.body
            else {}
        )
        yield Fault(
            (view.key, call.index), "thinking is on, and this turn has calls without it.", subject="end", detail=off
        )


@thinking_required.fix_all("Turns thinking off, and drops the thinking that is in the history.", lossy=True)
def _do_without(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    for path in draft.view.api.reasoning(draft.view):
        draft.view.api.drop_reasoning(draft, path)
    yield from TURNS_THINKING_OFF.apply(draft, context, faults)


def _signed() -> list[dict[str, object]]:
    messages = round_trip()
    messages[1]["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "c2lnbmVk"}}
    return messages


@rule(
    Topic.CALLS,
    ending=True,
    doubted="anywhere",
    explanation="On Gemini 3, the first call of each assistant message since the latest user message needs the "
    "thought signature that came with it.",
    remedy="Keep extra_content when you store the call. For a call that Gemini did not make, use the signature "
    '"skip_thought_signature_validator".',
    bad=chat(*round_trip(), model="gemini-3-flash-preview"),
    good=chat(*_signed(), model="gemini-3-flash-preview"),
    evidence="https://ai.google.dev/gemini-api/docs/thought-signatures",
    fixes=[writes("Google's placeholder signature, which may lower the quality of the reply", lossy=True)],
)
def thought_signature_missing(view: View, context: Context, *, optional: bool = False) -> Iterable[Fault]:
    return () if optional else view.api.unsigned_calls(view)


def _named_summary(view: View, error: ProviderError, faults: Sequence[Fault]) -> list[Fault]:
    """An error about encrypted content that names no item is about the summary if there is no reasoning."""
    return list(faults) if view.api.names_a_summary(view, error.text) or not any(view.api.reasoning(view)) else []


@rule(
    Topic.REFUSAL,
    blames=_named_summary,
    explanation="The provider cannot read a compaction item, because another account or provider made it. It stands "
    "for the whole earlier history, so no edit can help.",
    remedy="Go back to the account that made it, or put a summary in plain text in its place.",
    bad=responses({"type": "compaction", "id": "cmp_1", "encrypted_content": "gAAAA"}, ASK),
    good=responses(),
    evidence="A quoted error from OpenAI in a public report.",
)
def compaction_refused(view: View, context: Context) -> Iterator[Fault]:
    for path in view.api.compactions(view):
        yield Fault(path, "the provider cannot read this summary.")
