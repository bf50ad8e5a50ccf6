"""Contract rules on calls and results. Pairing has found the faults; these put them into words."""

import json
from collections.abc import Iterable, Iterator

from turngate.core import providers
from turngate.core.decoding import Unreadable, as_text, decode, wire_bytes
from turngate.core.findings import Fault
from turngate.core.pairing import Pairing
from turngate.core.rules.examples import ASK, calls, chat, result, round_trip, say
from turngate.core.rules.registry import EVERYWHERE, Context, rule
from turngate.core.text import inert, quote
from turngate.core.view import CALL, WHOLE, Step, View

_GOOD = chat(*round_trip())
_RESULT_FORMS = {
    "chat": 'a message with the role "tool" and this tool_call_id, directly after the call',
    "responses": "an output item with this call_id",
    "messages": "a tool_result block with this tool_use_id, at the start of the next user message",
}


def _call(step: Step) -> str:
    return f"the call {quote(step.id)} to {quote(step.name)}"


def _describe(view: View, step: Step) -> str:
    """What stands in the way: "a user message", "a text block"."""
    item = view.items[step.index]
    if step.slot != WHOLE and step.kind != CALL:
        words = f"{as_text(step.raw.get('type')) or 'content'} block"
    else:
        words = f"{item['role']} message" if as_text(item.get("role")) else f"{as_text(item.get('type'))} item"
    return f"{'an' if words.startswith(('a', 'e', 'i', 'o')) else 'a'} {inert(words)}"


def _what_is_called(call: Step) -> tuple[str, str, str]:
    try:
        arguments = json.dumps(decode(wire_bytes(call.arguments)).value, sort_keys=True, default=repr)
    except Unreadable:
        arguments = repr(call.arguments)
    return call.id, call.name, arguments


def harmless_reuses(view: View, pairing: Pairing, profile: str) -> set[int]:
    """The identities of the calls whose id the model itself is known to issue again."""
    reissued = view.api == "chat" and profile in providers.ISSUES_IDS_TWICE
    harmless, seen = set(), set()
    for earlier, later in pairing.reused:
        seen.add(_what_is_called(earlier))
        if providers.NUMBERED_CALL_ID.fullmatch(later.id) or (reissued and _what_is_called(later) not in seen):
            harmless.add(id(later))
    return harmless


def _span(view: View, step: Step, lead: int) -> str:
    return f"{view.at(step.index - lead)} to {view.at(step.index)}" if lead else view.at(step.index)


@rule(
    stage="contract",
    reject=EVERYWHERE,
    needs="a pairing fault",
    explanation="An unanswered call is followed by a copy of itself, with the same id, name and arguments: the "
    "history was appended twice.",
    remedy="Remove one of the two, and look for two places that both add to the history.",
    bad=chat(ASK, calls("call_1"), *round_trip()),
    good=_GOOD,
    evidence="https://github.com/microsoft/agent-framework/issues/7591",
)
def duplicated_turn(view: View, context: Context) -> Iterator[Fault]:
    for original, copy, lead in context.pairing.copies.values():
        yield Fault(
            view.path(copy),
            f"the history was appended twice: {_span(view, copy, lead)} repeats {_span(view, original, lead)}, "
            f"where {_call(original)} has no result.",
            related=(original.index, original.index - lead, copy.index - lead),
            subject=copy.id,
        )


@rule(
    stage="contract",
    reject=EVERYWHERE,
    explanation="Calls stand on a role other than the assistant's, or a result or its id on the wrong role. An empty "
    "`tool_calls` list is not a call.",
    remedy='Only a message with the role "assistant" can make calls: change the role, or remove the field.',
    bad=chat(ASK, calls("call_1"), say("user", "rain", tool_call_id="call_1")),
    good=_GOOD,
    evidence="turngate's contract.",
)
def misplaced_tool_field(view: View, context: Context) -> Iterable[Fault]:
    return view.misplaced


@rule(
    stage="contract",
    reject=EVERYWHERE,
    needs="a pairing fault",
    explanation="A call or a result has no id, or an empty one. In Responses an output may leave `call_id` out.",
    remedy="Give each call an id of its own, and repeat it in the result.",
    bad=chat(ASK, calls("call_1"), say("tool", "rain")),
    good=_GOOD,
    evidence="Quoted error: https://github.com/run-llama/multi-agent-concierge/pull/16",
)
def missing_tool_call_id(view: View, context: Context) -> Iterator[Fault]:
    for step in context.pairing.without_id:
        if not (step.optional and view.api != "responses"):  # Already reported as misplaced.
            path = view.id_path(step)
            what = f"the call to {quote(step.name)}" if step.kind == CALL else "this result"
            yield Fault(path, f"{what} has no {path[-1]}, so nothing can be paired with it.")


@rule(
    stage="contract",
    reject=EVERYWHERE,
    needs="a pairing fault",
    explanation="Two calls of one turn share an id. In Responses: a call takes the id of one that is still open.",
    remedy="Give each call an id of its own, and repeat it in the result.",
    bad=chat(ASK, calls("call_1", "call_1"), result("call_1"), result("call_1")),
    good=chat(ASK, calls("call_1", "call_2"), result("call_1"), result("call_2")),
    evidence="Quoted error: https://github.com/anthropics/claude-code/issues/20901",
)
def duplicate_tool_call_id(view: View, context: Context) -> Iterator[Fault]:
    for first, second in context.pairing.duplicate_calls:
        problem = f"two open calls have the id {quote(second.id)}, so their results cannot be told apart."
        yield Fault(view.id_path(second), problem, related=(first.index,), subject=second.id)


@rule(
    stage="contract",
    reject=EVERYWHERE,
    needs="a pairing fault",
    explanation="An id that was already answered returns in a later turn. Only a warning for ids of the form "
    "`NAME:DIGITS`, which Kimi numbers afresh in each turn, and on Chat where OpenAI's or Azure's model gave "
    "the id to a different call.",
    remedy='Give each call an id of its own. If your provider reuses ids, set reused_tool_call_id = "warn" under '
    "[rules].",
    bad=chat(*round_trip(), *round_trip()),
    good=chat(*round_trip(), *round_trip("call_2")),
    evidence="Quoted error: https://github.com/NVIDIA-NeMo/Switchyard/issues/502",
)
def reused_tool_call_id(view: View, context: Context) -> Iterator[Fault]:
    harmless = harmless_reuses(view, context.pairing, context.profile)
    for earlier, later in context.pairing.reused:
        yield Fault(
            view.id_path(later),
            f"the id {quote(later.id)} was already used and answered at {view.at(earlier.index)}.",
            mild=id(later) in harmless,
            related=(earlier.index,),
            subject=later.id,
        )


@rule(
    stage="contract",
    reject=EVERYWHERE,
    needs="a pairing fault",
    explanation="Something else stands between a call and its result. Responses allows that, except on `deepseek`.",
    remedy="Move it after the result.",
    bad=chat(ASK, calls("call_1"), say("user", "Hurry."), result("call_1")),
    good=chat(*round_trip(), say("user", "Hurry.")),
    evidence="Quoted error: https://github.com/pydantic/pydantic-ai/issues/2360",
)
def interrupted_tool_group(view: View, context: Context) -> Iterator[Fault]:
    for between, late in context.pairing.interruptions.values():
        call, answer = late[0]
        yield Fault(
            (view.key, between.index) if between.kind == CALL else view.path(between),
            f"{_describe(view, between)} stands between the call {quote(call.id)} ({view.at(call.index)}) "
            f"and its result ({view.at(answer.index)}).",
            related=(call.index, answer.index),
            subject=call.id,
        )


@rule(
    stage="contract",
    reject=EVERYWHERE,
    needs="a pairing fault",
    explanation="A call has no result, at the end of the transcript too. A lenient provider lets the model invent "
    "one. Async calls, tools that the server runs, and conversations that the server holds are exempt.",
    remedy="Add its result (an error text will do if the tool failed), or remove the call.",
    bad=chat(ASK, calls("call_1"), say("user", "Never mind.")),
    good=chat(*round_trip(), say("user", "Never mind.")),
    evidence="Quoted error: https://github.com/QwenLM/qwen-code/issues/135",
)
def unanswered_tool_call(view: View, context: Context) -> Iterator[Fault]:
    for call in context.pairing.unanswered:
        remedy = f"Add {_RESULT_FORMS[view.api]} (an error text will do if the tool failed), or remove the call."
        yield Fault(view.path(call), f"{_call(call)} has no result.", remedy, subject=call.id)


@rule(
    stage="contract",
    reject=EVERYWHERE,
    needs="a pairing fault",
    explanation="A result answers no open call. Most often the history was cut between a call and its result.",
    remedy="Put back the call that it answers, or remove the result. Trim a history only between whole turns.",
    bad=chat(ASK, result("call_1")),
    good=_GOOD,
    evidence="Quoted error: https://github.com/dapr/dapr-agents/issues/145",
)
def orphan_tool_result(view: View, context: Context) -> Iterator[Fault]:
    answered = {id(late): first for _, first, late in context.pairing.late}
    for answer in context.pairing.orphans:
        problem, remedy = f"the result for {quote(answer.id)} answers no open call.", None
        if first := answered.get(id(answer)):
            problem = f"{problem[:-1]}: that call was answered at {view.at(first.index)}, and its turn is over."
            remedy = "Give the late result a call of its own, with a new id, directly before it."
        yield Fault(view.id_path(answer), problem, remedy, subject=answer.id)
    for answer, call in context.pairing.early:
        problem = f"the result for {quote(answer.id)} comes before its call ({view.at(call.index)})."
        yield Fault(view.id_path(answer), problem, "Move it after the call.", related=(call.index,), subject=answer.id)


@rule(
    stage="contract",
    reject={"chat": "*", "messages": "*"},
    warn={"responses": "*"},
    needs="a pairing fault",
    explanation="A call is answered twice in its turn. Only a warning in Responses.",
    remedy="Keep one of the two results.",
    bad=chat(*round_trip(), result("call_1")),
    good=_GOOD,
    evidence="Quoted error: https://github.com/agno-agi/agno/issues/5116",
)
def duplicate_tool_result(view: View, context: Context) -> Iterator[Fault]:
    for first, second in context.pairing.duplicate_results:
        problem = f"the call {quote(second.id)} was already answered at {view.at(first.index)}."
        yield Fault(view.id_path(second), problem, related=(first.index,), subject=second.id)
