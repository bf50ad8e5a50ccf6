"""Contract rules on calls and results. Pairing has found the faults; these put them into words, and mend them."""

import json
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from turngate.apis.chat.examples import calls, chat, round_trip
from turngate.apis.chat.examples import result as answers
from turngate.model import call_ids
from turngate.model.decoding import Unreadable, as_text, decode, same_value, wire_bytes
from turngate.model.draft import Draft
from turngate.model.examples import ASK, say
from turngate.model.findings import Fault
from turngate.model.fixes import REPLACES_THE_PART, UNKNOWN_OUTCOME
from turngate.model.pairing import Pairing
from turngate.model.rule import Change, Context, Topic, rule
from turngate.model.text import count, inert, quote
from turngate.model.view import CALL, WHOLE, Step, View
from turngate.rules.groups import calls_by_turn, keep_late_results, matched, rename, results_by_call, turn_with_results

_GOOD = chat(*round_trip())


def _call(step: Step) -> str:
    return f"the call {quote(step.id)} to {quote(step.name)}"


def _describe(view: View, step: Step) -> str:
    """What stands in the way: "a user message", "a text block"."""
    item = view.items[step.index]
    if step.slot != WHOLE and step.kind != CALL:
        words = f"{view.api.part_kind(step.raw) or 'content'} block"
    else:
        role = as_text(item.get("role")) or view.api.role(item)
        words = f"{role} message" if role else f"{as_text(item.get('type'))} item"
    return f"{'an' if words.startswith(('a', 'e', 'i', 'o')) else 'a'} {inert(words)}"


def _span(view: View, step: Step, lead: int) -> str:
    return f"{view.at(step.index - lead)} to {view.at(step.index)}" if lead else view.at(step.index)


@rule(
    Topic.CONTRACT,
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


@duplicated_turn.fix_all("Drops the first copy.", order=1)
def _collapse_copies(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    """Keep the later copy, which the results follow. Of the earlier one, drop only what the later one repeats."""
    view, turns = draft.view, calls_by_turn(draft.view)
    results = {id(call): result for call, result in context.pairing.answers}
    for original, copy, lead in context.pairing.copies.values():
        twins = {call.id: call for call in turns[copy.turn]}
        kept: set[int] = set()
        dropped: dict[int, tuple[Step, Step]] = {}
        for call in turns.pop(original.turn, [original]):
            twin, result = twins.get(call.id), results.get(id(call))
            same = twin is not None and twin is not call and (twin.name, twin.arguments) == (call.name, call.arguments)
            twin_result = results.get(id(twin))
            if twin and same and (result is None or (twin_result and same_value(result.raw, twin_result.raw))):
                dropped[call.index] = call, twin
                for step in filter(None, (call, result)):
                    draft.remove_step(step)
            else:
                kept.add(call.index)
        for index, (call, twin) in dropped.items():
            if index not in kept and view.api.beside_calls(view, call) == view.api.beside_calls(view, twin):
                draft.remove_entry(index)
        for index in range(original.index - lead, original.index):
            draft.remove_entry(index)
        yield (view.key, original.index - lead), f"dropped the first copy of the turn that calls {quote(copy.id)}."


@rule(
    Topic.CONTRACT,
    stops_repair=True,
    explanation="Calls stand on a role other than the assistant's, or a result or its id on the wrong role. An empty "
    "`tool_calls` list is not a call.",
    remedy='Only a message with the role "assistant" can make calls: change the role, or remove the field.',
    bad=chat(ASK, calls("call_1"), say("user", "rain", tool_call_id="call_1")),
    good=_GOOD,
    evidence="turngate's contract.",
)
def misplaced_tool_field(view: View, context: Context) -> Iterable[Fault]:
    return view.misplaced


@misplaced_tool_field.fix_all("On Gemini and Converse, puts a user's call that nothing answers into words.", lossy=True)
def _reword_calls(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterable[Change]:
    unanswered = {id(call) for call in context.pairing.pending}
    return REPLACES_THE_PART.apply(draft, context, [fault for fault in faults if id(fault.detail) in unanswered])


@rule(
    Topic.CONTRACT,
    needs="a pairing fault",
    explanation="A call or a result has no id, or an empty one. In Responses an output may leave `call_id` out, "
    "and Gemini needs no ids.",
    remedy="Give each call an id of its own, and repeat it in the result.",
    bad=chat(ASK, calls("call_1"), say("tool", "rain")),
    good=_GOOD,
    evidence="Quoted error: https://github.com/run-llama/multi-agent-concierge/pull/16",
    errors=("must have a tool_call_id", "missing field tool_call_id", "call_id: empty string"),
)
def missing_tool_call_id(view: View, context: Context) -> Iterator[Fault]:
    for step in context.pairing.without_id:
        if not (step.optional and view.misplaced):  # That has been reported.
            path = view.id_path(step)
            what = f"the call to {quote(step.name)}" if step.kind == CALL else "this result"
            yield Fault(path, f"{what} has no {path[-1]}, so nothing can be paired with it.")


@missing_tool_call_id.fix_all("Gives ids, where names or order show which result is whose.", order=0)
def _give_ids(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    view, pairing = draft.view, context.pairing
    # A result without an id may answer any call of its turn that is still waiting, not only the one that it excused.
    in_doubt = {call.turn for call in pairing.excused}
    waiting = {id(call) for call in (*pairing.excused, *pairing.unanswered) if call.turn in in_doubt}
    for turn in sorted(in_doubt | {call.turn for call in pairing.without_id if call.kind == CALL}):
        calls_made, results = turn_with_results(view, turn)
        known = {call.id for call in calls_made if call.id}
        candidates = [call for call in calls_made if not call.id or id(call) in waiting]
        takes_any_id = not all(call.id for call in candidates)
        unclaimed = [result for result in results if not result.id or (takes_any_id and result.id not in known)]
        for call, result in matched(candidates, unclaimed):
            if not call.id:
                new_id = (result.id if result else "") or call_ids.new_id("123456789", f"{call.index} {call.slot}")
                rename(draft, new_id, *filter(None, (call, result)))
                yield view.id_path(call), f"gave the call the id {quote(new_id)}."
            elif result is not None and not result.id:
                rename(draft, call.id, result)
                yield view.id_path(result), f"gave the result the id of its call, {quote(call.id)}."


@rule(
    Topic.CONTRACT,
    stops_repair=True,
    needs="a pairing fault",
    explanation="Two calls of one turn share an id. In Responses: a call takes the id of one that is still open.",
    remedy="Give each call an id of its own, and repeat it in the result.",
    bad=chat(ASK, calls("call_1", "call_1"), answers("call_1"), answers("call_1")),
    good=chat(ASK, calls("call_1", "call_2"), answers("call_1"), answers("call_2")),
    evidence="Quoted error: https://github.com/anthropics/claude-code/issues/20901",
    errors=(
        "tool_use ids must be unique",
        "duplicate tool call id",
        "tool call id ... is duplicated",
        "toolUse blocks ... duplicate Ids",
    ),
)
def duplicate_tool_call_id(view: View, context: Context) -> Iterator[Fault]:
    for first, second in context.pairing.duplicate_calls:
        problem = f"two open calls have the id {quote(second.id)}, so their results cannot be told apart."
        yield Fault(view.id_path(second), problem, related=(first.index,), subject=second.id)


@duplicate_tool_call_id.fix_all("Renames the later calls, where names or order show which result is whose.", order=0)
def _tell_apart(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    clashes = dict.fromkeys((first.turn, first.id) for first, _ in context.pairing.duplicate_calls)
    for turn, old in clashes:
        calls_made, results = (
            [step for step in steps if step.id == old] for steps in turn_with_results(draft.view, turn)
        )
        for call, result in matched(calls_made, results)[1:]:
            new_id = call_ids.new_id(old, f"{call.index} {call.slot}")
            rename(draft, new_id, *filter(None, (call, result)))
            yield draft.view.id_path(call), f"renamed the second use of {quote(old)} in this turn to {quote(new_id)}."


def _what_is_called(call: Step) -> tuple[str, str, str]:
    try:
        arguments = json.dumps(decode(wire_bytes(call.arguments)).value, sort_keys=True, default=repr)
    except Unreadable:
        arguments = repr(call.arguments)
    return call.id, call.name, arguments


@rule(
    Topic.CONTRACT,
    needs="a pairing fault",
    explanation="An id that was already answered returns in a later turn. Only a warning for ids of the form "
    "`NAME:DIGITS`, which Kimi numbers afresh in each turn, and on Chat where OpenAI's or Azure's model gave "
    "the id to a different call.",
    remedy='Give each call an id of its own. If your provider reuses ids, set reused_tool_call_id = "warn" under '
    "[rules].",
    bad=chat(*round_trip(), *round_trip()),
    good=chat(*round_trip(), *round_trip("call_2")),
    evidence="Quoted error: https://github.com/NVIDIA-NeMo/Switchyard/issues/502",
    errors=(
        "tool_use ids must be unique",
        "duplicate tool call id",
        "Duplicate value for tool_call_id",
        "duplicate ... call_id",
    ),
)
def reused_tool_call_id(view: View, context: Context, *, model_reissues: bool = False) -> Iterator[Fault]:
    seen = set()
    for earlier, later in context.pairing.reused:
        seen.add(_what_is_called(earlier))
        harmless = call_ids.NUMBERED.fullmatch(later.id) or (model_reissues and _what_is_called(later) not in seen)
        problem = f"the id {quote(later.id)} was already used and answered at {view.at(earlier.index)}."
        yield Fault(
            view.id_path(later), problem, mild=bool(harmless), related=(earlier.index,), subject=later.id, detail=later
        )


@reused_tool_call_id.fix_all("Renames the later call and its result.", order=6)
def _rename_reused(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    results, uses = results_by_call(context.pairing), Counter[str]()
    for fault in faults:
        call: Step = fault.detail
        uses[call.id] += 1
        new_id = call_ids.new_id(call.id, uses[call.id])
        rename(draft, new_id, call, *results.get(id(call), ()))
        yield fault.path, f"renamed the reused id {quote(call.id)} to {quote(new_id)}."


@rule(
    Topic.CONTRACT,
    needs="a pairing fault",
    explanation="Something else stands between a call and its result. Responses allows that, except on `deepseek`.",
    remedy="Move it after the result.",
    bad=chat(ASK, calls("call_1"), say("user", "Hurry."), answers("call_1")),
    good=chat(*round_trip(), say("user", "Hurry.")),
    evidence="Quoted error: https://github.com/pydantic/pydantic-ai/issues/2360",
    errors=("tool_result block(s) at the beginning of this message",),
)
def interrupted_tool_group(view: View, context: Context, *, results_adjoin: bool = False) -> Iterator[Fault]:
    """Pairing has taken `results_adjoin` into account."""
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
    "Moves a user's or system message behind the results, and joins calls that were stored one to a message. A result "
    "that came after the assistant had spoken again stays there, behind a repeat of its call.",
    order=4,
)
def _close_groups(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    """One kind of edit in a pass, since each changes what the next finds."""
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
    explanation="A call has no result, at the end of the transcript too. A lenient provider lets the model invent "
    "one. Async calls, tools that the server runs, and conversations that the server holds are exempt.",
    remedy="Add its result (an error text will do if the tool failed), or remove the call.",
    bad=chat(ASK, calls("call_1"), say("user", "Never mind.")),
    good=chat(*round_trip(), say("user", "Never mind.")),
    evidence="Quoted error: https://github.com/QwenLM/qwen-code/issues/135",
    errors=(
        "must be followed by tool messages responding to each tool_call_id",
        "tool_use ids were found without tool_result blocks",
        "No tool output found for",
        "tool call and result not match",
        "Not the same number of function calls and responses",
        "Expected toolResult blocks",
        "number of function response parts is equal to the number of function call parts",
    ),
)
def unanswered_tool_call(view: View, context: Context) -> Iterator[Fault]:
    for call in context.pairing.unanswered:
        remedy = f"Add {view.api.result_form} (an error text will do if the tool failed), or remove the call."
        yield Fault(view.path(call), f"{_call(call)} has no result.", remedy, subject=call.id)


@unanswered_tool_call.fix_all(
    "Adds a result which says that the outcome is unknown and the tool may have run. With "
    '`repair_unanswered = "drop"`, drops the whole group.',
    order=5,
)
def _settle_calls(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    """Beside a result without an id, nobody knows which of a turn's calls is the unanswered one."""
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
            # Directly behind the call, unless that would part an earlier call of the turn from its result.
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
    explanation="A result answers no open call. Most often the history was cut between a call and its result.",
    remedy="Put back the call that it answers, or remove the result. Trim a history only between whole turns.",
    bad=chat(ASK, answers("call_1")),
    good=_GOOD,
    evidence="Quoted error: https://github.com/dapr/dapr-agents/issues/145",
    errors=(
        "must be a response to a prece ... message with tool_calls",
        "unexpected tool_use_id found in tool_result",
        "No tool call found for",
        "tool result's tool id ... not found",
        "tool_call_id ... not found",
        "function response turn comes immediately after a function call turn",
        "number of toolResult blocks ... exceeds the number of toolUse blocks",
    ),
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
    "Drops a result whose call is gone. A late second result stays where it came, behind a repeat of its call.", order=2
)
def _mend_orphans(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    view, pairing = draft.view, context.pairing
    earlier = {id(result): (call, first) for call, first, result in pairing.late}
    later = {call.id: result for call, result in reversed(pairing.answers)}
    late = []
    for result in pairing.orphans:
        call, twin = earlier.get(id(result), (None, later.get(result.id)))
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
    errors=(
        "each tool_use must have a single result",
        "Duplicate value for tool_call_id",
        "Duplicate function_call_output",
    ),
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
