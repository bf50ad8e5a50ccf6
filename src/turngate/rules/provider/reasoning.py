"""Rules on replayed reasoning that hold on more than one API. Most of it only the provider can judge."""

from collections.abc import Iterable, Iterator, Sequence

from turngate.apis.chat.examples import chat, round_trip
from turngate.apis.messages.examples import claude, claude_round_trip
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import DROPS_REASONING, TURNS_THINKING_OFF, writes
from turngate.model.examples import ASK, say, text
from turngate.model.findings import Fault
from turngate.model.json.decoding import as_object, as_text, value_at
from turngate.model.refusal import Refusal
from turngate.model.request.view import View
from turngate.model.rule import Change, Context, Topic, rule

_THOUGHT = {"type": "thinking", "thinking": "Clouds.", "signature": "c2lnbmVk"}
_ENABLED = {"type": "enabled", "budget_tokens": 2000}


def _voided(view: View, refusal: Refusal, faults: Sequence[Fault]) -> Sequence[Fault]:
    """A summary that cannot be decrypted is the history itself, and a caller who set `block_binding` has chosen."""
    summaries = (as_text(as_object(value_at(view.body, path)).get("id")) for path in view.api.compactions(view))
    if any(name and name in refusal.text for name in summaries):
        return ()
    if not refusal.says("bound to a different conversation"):
        return faults
    if as_object(view.body.get("thinking")).get("block_binding") is not None:
        return ()
    # A block is bound to all that stands before it, so the earlier ones hold and the later ones fall with it.
    first = next((place[1] for place in refusal.places(view.body) if place[0] == view.key), 0)
    return [fault for fault in faults if int(fault.path[1]) >= int(first)]


def _signed_part(value: object) -> object:
    block = as_object(value)
    return block.get("signature") or block.get("encrypted_content") or value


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
    errors=(
        "Invalid signature in thinking block",
        "invalid ... signature ... thinking",
        "thinking ... invalid ... signature",
        "bound to a different conversation",
        "thinking.signature:",
        "must contain thinking",
        "cannot be modified",
        "must remain as they were",
        "Invalid data in redacted_thinking",
        "invalid_encrypted_content",
        "encrypted content ... could not be verified",
        "could not decrypt",
        "encrypted_content ... not issued",
        "Corrupted thought signature",
        "Thought signature is not valid",
        "invalid ... thought signature",
        "thought_signature ... decoding failed",
        "cannot contain thinking",
        "cannot contain reasoning content",
        "support ... reasoningContent",
        "continuation identities",
        "signature",
        "encrypted_content",
    ),
    fixes=[DROPS_REASONING],
)
def reasoning_refused(view: View, context: Context) -> Iterator[Fault]:
    for path in view.api.reasoning(view):
        yield Fault(
            path,
            "the provider refuses this reasoning from an earlier turn.",
            mark=_signed_part(value_at(view.body, path)),
        )


@rule(
    Topic.REFUSAL,
    explanation="Thinking is on, and a turn with calls lacks the thinking that the provider wants back: it was "
    "stripped, or another model made the calls.",
    remedy="Keep thinking blocks when you store a turn, or turn thinking off.",
    bad=claude(*claude_round_trip(), thinking=_ENABLED),
    good=claude(thinking=_ENABLED),
    evidence="Public reports, and workarounds in other projects.",
    errors=(
        "must start with a thinking block",
        "Expected thinking or redacted_thinking, but found",
        "thinking ... must be passed back",
        "first block must be thinking",
        "thinking is enabled but reasoning_content is missing",
    ),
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
    errors=("missing a thought_signature", "missing thought_signature"),
    fixes=[writes("Google's placeholder signature, which may lower the quality of the reply", lossy=True)],
)
def thought_signature_missing(view: View, context: Context, *, optional: bool = False) -> Iterable[Fault]:
    return () if optional else view.api.unsigned_calls(view)
