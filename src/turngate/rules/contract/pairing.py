"""Holds the contract rules that each call has one result, in the right place. `pair` finds these faults."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace

from turngate.apis.chat.examples import calls, chat, round_trip
from turngate.apis.chat.examples import result as answers
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import UNKNOWN_OUTCOME
from turngate.model.examples import ASK, say
from turngate.model.findings import Fault
from turngate.model.json.decoding import as_text, same_value
from turngate.model.request import call_ids
from turngate.model.request.pairing import Pairing
from turngate.model.request.view import CALL, WHOLE, Step, View
from turngate.model.rule import Change, Context, Topic, rule
from turngate.model.text import count, inert, quote
from turngate.rules.contract.groups import calls_by_turn, keep_late_results

_GOOD = chat(*round_trip())


def _describe(view: View, step: Step) -> str:
    """Names what interrupts a group, such as "a user message" or "a text block"."""
    item = view.items[step.index]
    if step.slot != WHOLE and step.kind != CALL:
        words = f"{view.api.part_kind(step.raw) or 'content'} block"
    else:
        role = as_text(item.get("role")) or view.api.role(item)
        words = f"{role} message" if role else f"{as_text(item.get('type'))} item"
    return f"{'an' if words.startswith(('a', 'e', 'i', 'o')) else 'a'} {inert(words)}"


@rule(
    Topic.CONTRACT,
    needs="a pairing fault",
    explanation="Another message or block comes between a call and its result. Responses allows that, except with "
    "the `deepseek` profile.",
    remedy="Move it after the result.",
    bad=chat(ASK, calls("call_1"), say("user", "Hurry."), answers("call_1")),
    good=chat(*round_trip(), say("user", "Hurry.")),
    evidence="Quoted error: https://github.com/pydantic/pydantic-ai/issues/2360",
)
def interrupted_tool_group(view: View, context: Context, *, results_adjoin: bool = False) -> Iterator[Fault]:
    """A provider's file may set `results_adjoin`. The checker passes that to `pair`, so it is not used here."""
    for between, late in context.pairing.interruptions.values():
        call, answer = late[0]
        yield Fault(
            (view.key, between.index) if between.kind == CALL else view.path(between),
            f"{_describe(view, between)} stands between the call {quote(call.id)} ({view.at(call.index)}) "
            f"and its result ({view.at(answer.index)}).",
            related=(call.index, answer.index),
            subject=call.id,
        )


@interrupted_tool_group.fix_all(
    "Moves a user or system message to after the results, and merges parallel calls that were stored as separate "
    "messages. A result that arrived after the assistant's next turn stays where it is, with a copy of its call "
    "inserted before it.",
    order=4,
)
def _close_groups(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    """Makes only one kind of edit in a pass, since each kind changes what the next one finds."""
    view, interruptions = draft.view, context.pairing.interruptions
    if joined := list(view.api.join_split_turns(draft, interruptions)):
        yield from (
            ((view.key, interruptions[turn].between.index), "joined this to the turn before it.") for turn in joined
        )
        return
    # A result moves back past a user's words, and never past the assistant's: those were said without it.
    spoken = [*(index for index, item in enumerate(view.items) if view.api.is_assistants(item)), len(view.items)]
    moved = False
    for interruption in interruptions.values():
        limit = spoken[bisect_left(spoken, interruption.between.index)]
        if results := [result for _, result in interruption.late if result.index < limit]:
            moved = True
            for result in results:
                draft.remove_step(result)
                draft.add_result(result.raw, *view.api.place_for_results(view, interruption))
            yield (
                (view.key, interruption.between.index),
                f"moved this behind {count(len(results), 'result')} that it held up.",
            )
    if not moved:
        yield from keep_late_results(draft, [answer for _, late in interruptions.values() for answer in late])


@rule(
    Topic.CONTRACT,
    needs="a pairing fault",
    explanation="A tool call has no result. That includes a call in the last message. A provider that accepts this "
    "lets the model invent the result. Async calls, tools that the server runs, and conversations that the server "
    "stores are exempt.",
    remedy="Add its result (an error text will do if the tool failed), or remove the call.",
    bad=chat(ASK, calls("call_1"), say("user", "Never mind.")),
    good=chat(*round_trip(), say("user", "Never mind.")),
    evidence="Quoted error: https://github.com/QwenLM/qwen-code/issues/135",
)
def unanswered_tool_call(view: View, context: Context) -> Iterator[Fault]:
    for call in context.pairing.unanswered:
        remedy = f"Add {view.api.result_form} (an error text will do if the tool failed), or remove the call."
        problem = f"the call {quote(call.id)} to {quote(call.name)} has no result."
        yield Fault(view.path(call), problem, remedy, subject=call.id)


@unanswered_tool_call.fix_all(
    "Adds a result which says that the outcome is unknown and the tool may have run. With `repair_unanswered = "
    '"drop"`, drops all the calls of that turn, and their results, instead.',
    order=5,
)
def _settle_calls(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    """If a turn has a result without an id, it is unknown which of its calls is the unanswered one."""
    in_doubt = {call.turn for call in context.pairing.excused}
    pairing = replace(
        context.pairing, unanswered=[call for call in context.pairing.unanswered if call.turn not in in_doubt]
    )
    return (_answer if context.unanswered == "answer" else _drop_groups)(draft, pairing)


def _answer(draft: Draft, pairing: Pairing) -> Iterator[Change]:
    view = draft.view
    first_answered: dict[int, int] = {}
    last_result: dict[int, Step] = {}
    for call, result in pairing.answers:
        first_answered[call.turn] = min(call.index, first_answered.get(call.turn, call.index))
        last_result[call.turn] = result
    for call in pairing.unanswered:
        made = view.api.new_result(call, UNKNOWN_OUTCOME)
        if made is None:
            draft.drop_call(call)
            yield view.path(call), f"dropped the call {quote(call.id)}, whose kind of result cannot say it is unknown."
        else:
            # The result goes directly after the call, unless that would separate an earlier call from its result.
            if first_answered.get(call.turn, call.index + 1) <= call.index:
                draft.add_result(made, last_result[call.turn].index, last_result[call.turn].slot)
            else:
                draft.add_result(made, call.index)
            yield view.path(call), f"answered the call {quote(call.id)} with a result that says its outcome is unknown."


def _drop_groups(draft: Draft, pairing: Pairing) -> Iterator[Change]:
    incomplete, turns = {call.turn: call for call in reversed(pairing.unanswered)}, calls_by_turn(draft.view)
    for call, result in pairing.answers:
        if call.turn in incomplete:
            draft.remove_step(result)
    for turn, first in sorted(incomplete.items()):
        for call in turns[turn]:
            draft.drop_call(call)
        size = count(len(turns[turn]), "call")
        yield draft.view.path(first), f"dropped a group of {size}: {quote(first.id)} has no result."


@rule(
    Topic.CONTRACT,
    needs="a pairing fault",
    explanation="A tool result has no matching call before it that is still waiting for one. Most often the history "
    "was trimmed between a call and its result.",
    remedy="Put back the call that it answers, or remove the result. Trim a history only between whole turns.",
    bad=chat(ASK, answers("call_1")),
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
        yield Fault(view.pairing_path(answer), problem, remedy, subject=answer.id)
    for answer, call in context.pairing.early:
        problem = f"the result for {quote(answer.id)} comes before its call ({view.at(call.index)})."
        yield Fault(
            view.pairing_path(answer), problem, "Move it after the call.", related=(call.index,), subject=answer.id
        )


@orphan_tool_result.fix_all(
    "Drops a result whose call is gone. A second result that arrives in a later turn is kept, with a copy of its "
    "call inserted before it.",
    order=2,
)
def _mend_orphans(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    view, pairing = draft.view, context.pairing
    earlier = {id(result): (call, first) for call, first, result in pairing.late}
    later = {call.id: result for call, result in reversed(pairing.answers)}
    hosted = {step.id: step for step in view.unpaired if step.kind == CALL and step.id}  # A client may answer these.
    late = []
    for result in pairing.orphans:
        call, twin = earlier.get(id(result), (hosted.get(result.id), later.get(result.id)))
        if twin is not None and same_value(twin.raw, result.raw):
            draft.remove_step(result)
            yield view.path(result), f"dropped an exact repeat of the result for {quote(result.id)}."
        elif call is not None:
            late.append((call, result))
        elif twin is None or call_ids.NUMBERED.fullmatch(result.id):
            draft.remove_step(result)
            yield view.path(result), f"dropped the result for {quote(result.id)}, which answers no call."
    yield from keep_late_results(draft, late)


@rule(
    Topic.CONTRACT,
    needs="a pairing fault",
    explanation="A call is answered twice in its turn. Only a warning in Responses.",
    remedy="Keep one of the two results.",
    bad=chat(*round_trip(), answers("call_1")),
    good=_GOOD,
    evidence="Quoted error: https://github.com/agno-agi/agno/issues/5116",
)
def duplicate_tool_result(view: View, context: Context) -> Iterator[Fault]:
    for first, second in context.pairing.duplicate_results:
        problem = f"the call {quote(second.id)} was already answered at {view.at(first.index)}."
        yield Fault(view.pairing_path(second), problem, related=(first.index,), subject=second.id)


@duplicate_tool_result.fix_all("Drops an exact repeat.", order=3)
def _drop_repeats(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    for first, second in context.pairing.duplicate_results:
        if same_value(first.raw, second.raw):
            draft.remove_step(second)
            yield draft.view.path(second), f"dropped an exact repeat of the result for {quote(second.id)}."


@duplicate_tool_result.fix_all(
    "Keeps a second, different result, with a copy of its call inserted before it.", lossy=True
)
def _keep_both(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    calls = {id(result): call for call, result in context.pairing.answers}
    return keep_late_results(draft, [(calls[id(first)], second) for first, second in context.pairing.duplicate_results])
