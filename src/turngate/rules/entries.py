"""Provider rules on the parts and the order of a transcript that hold on more than one API."""

from collections.abc import Iterator
from typing import Literal

from turngate.apis.chat.examples import chat, round_trip
from turngate.model.decoding import as_list
from turngate.model.draft import Draft
from turngate.model.examples import ASK, say, text
from turngate.model.findings import Fault
from turngate.model.fixes import STRANDED, drop_stranded_turn
from turngate.model.rule import Context, Topic, rule
from turngate.model.view import View

OPENING = "(The start of this conversation was left out.)"


@rule(
    Topic.ENTRIES,
    needs="structured content",
    explanation="A content part has no `type`: most often a list of messages or strings put where parts belong.",
    remedy='Write each part as an object with a type, such as {"type": "text", "text": ...}.',
    bad=chat(say("user", [{"text": "Hi"}])),
    good=chat(say("user", [text("Hi")])),
    evidence="A recorded 400 from OpenAI; `type` is required in both providers' specifications.",
)
def content_part_missing_type(view: View, context: Context) -> Iterator[Fault]:
    for path, part in view.parts():
        if type(part) is not dict or part.get("type") is None:
            yield Fault((*path, "type"), "this content part has no type.")


@rule(
    Topic.ENTRIES,
    needs="calls or results",
    explanation="The first message after the system text makes a call. Most often the history was trimmed.",
    remedy="Keep a user message before it.",
    bad=chat(*round_trip()[1:]),
    good=chat(*round_trip()),
    evidence="Quoted error: https://github.com/get-convex/agent/issues/309",
)
def assistant_speaks_first(view: View, context: Context) -> Iterator[Fault]:
    for call in view.calls[:1]:
        if all(item.get("role") in ("system", "developer", "assistant") for item in view.items[: call.index]):
            first = next(
                index for index, item in enumerate(view.items) if item.get("role") not in ("system", "developer")
            )
            yield Fault((view.key, first), "the assistant makes a call before any user has spoken.", subject="start")


@assistant_speaks_first.fix("Puts a short note first, where other fixes have left a call there.", aftermath=True)
def _open_with_a_note(draft: Draft, fault: Fault) -> str:
    draft.insert(fault.path, draft.view.api.message("user", OPENING))
    return "put a note first, as the edits left a call there."


@rule(
    Topic.ENDING,
    echo=True,
    ending=True,
    doubted="near",
    explanation="The last message is the assistant's. Mistral wants `prefix: true` on it, Claude 4.6 and later take no "
    "prefill, and llama.cpp refuses two in a row or one with calls. Resuming a paused turn is fine.",
    remedy="End with a user message or a tool result.",
    bad=chat(ASK, say("assistant", "It is")),
    good=chat(ASK, say("assistant", "It is", prefix=True)),
    evidence="A recorded 400 from Anthropic; https://github.com/lobehub/lobehub/issues/16916",
)
def trailing_assistant(
    view: View, context: Context, *, refuses: Literal["text", "unmarked", "repeats or calls"]
) -> Iterator[Fault]:
    if not view.items or view.items[-1].get("role") != "assistant" or view.paused:
        return
    index, last = len(view.items) - 1, view.items[-1]
    if refuses == "text":
        is_text = not as_list(last.get("content")) or view.api.last_part(last).get("type") == "text"
        resumes = view.body.get("fallback_credit_token") or any(step.index == index for step in view.unpaired)
        refused = is_text and not resumes
    elif refuses == "unmarked":
        refused = last.get("prefix") is not True
    else:
        twice = index > 0 and view.items[-2].get("role") == "assistant" and not view.body.get("continue_final_message")
        refused = bool(last.get("tool_calls")) or twice
    if refused:
        yield Fault((view.key, index), "this model cannot continue from a final assistant message.", subject="end")


trailing_assistant.fix_all(STRANDED, aftermath=True)(drop_stranded_turn)
