"""Holds contract rules that let calls be told apart: each appears once, under the right role, with an id of its own."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from turngate.apis.chat.examples import calls, chat, round_trip
from turngate.apis.chat.examples import result as answers
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import REPLACES_THE_PART
from turngate.model.examples import ASK, say
from turngate.model.findings import Fault
from turngate.model.json.decoding import Unreadable, decode, same_value, wire_bytes
from turngate.model.request import call_ids
from turngate.model.request.view import CALL, Step, View
from turngate.model.rule import Change, Context, Topic, rule
from turngate.model.text import quote
from turngate.rules.contract.groups import calls_by_turn, matched, rename, results_by_call, turn_with_results

_GOOD = chat(*round_trip())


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
            f"where the call {quote(original.id)} to {quote(original.name)} has no result.",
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
    explanation="Tool calls appear in a message that is not the assistant's, or a tool result (or its "
    "`tool_call_id`) appears under the wrong role. An empty `tool_calls` list does not count as a call.",
    remedy='Only a message with the role "assistant" can make calls: change the role, or remove the field.',
    bad=chat(ASK, calls("call_1"), say("user", "rain", tool_call_id="call_1")),
    good=_GOOD,
    evidence="turngate's contract.",
)
def misplaced_tool_field(view: View, context: Context) -> Iterable[Fault]:
    return view.misplaced


@misplaced_tool_field.fix_all(
    "On Gemini and Converse, rewrites an unanswered call in a user message as text.", lossy=True
)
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
)
def missing_tool_call_id(view: View, context: Context) -> Iterator[Fault]:
    for step in context.pairing.without_id:
        if not (step.optional and view.misplaced):  # That has been reported.
            path = view.id_path(step)
            what = f"the call to {quote(step.name)}" if step.kind == CALL else "this result"
            yield Fault(path, f"{what} has no {path[-1]}, so nothing can be paired with it.")


@missing_tool_call_id.fix_all(
    "Adds the missing ids, if tool names or order show which result belongs to which call.", order=0
)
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
    explanation="Two calls in one turn have the same id. In Responses, a call has the id of an earlier one that has "
    "no output yet.",
    remedy="Give each call an id of its own, and repeat it in the result.",
    bad=chat(ASK, calls("call_1", "call_1"), answers("call_1"), answers("call_1")),
    good=chat(ASK, calls("call_1", "call_2"), answers("call_1"), answers("call_2")),
    evidence="Quoted error: https://github.com/anthropics/claude-code/issues/20901",
)
def duplicate_tool_call_id(view: View, context: Context) -> Iterator[Fault]:
    for first, second in context.pairing.duplicate_calls:
        problem = f"two open calls have the id {quote(second.id)}, so their results cannot be told apart."
        yield Fault(view.id_path(second), problem, related=(first.index,), subject=second.id)


@duplicate_tool_call_id.fix_all(
    "Gives the later calls new ids, if tool names or order show which result belongs to which call.", order=0
)
def _tell_apart(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    clashes = dict.fromkeys((first.turn, first.id) for first, _ in context.pairing.duplicate_calls)
    sharing: defaultdict[tuple[int, str], tuple[list[Step], list[Step]]] = defaultdict(lambda: ([], []))
    for turn in {turn for turn, _ in clashes}:
        for step in chain(*turn_with_results(draft.view, turn)):
            sharing[turn, step.id][step.kind != CALL].append(step)
    for turn, old in clashes:
        calls_made, results = sharing[turn, old]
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
    explanation="A call has the id of an earlier call that was already answered. It is only a warning for ids of the "
    "form `NAME:DIGITS`, which Kimi restarts in each turn, for `call_DIGITS`, which Bedrock's Mantle restarts, and "
    "on Chat with OpenAI or Azure when the two calls differ, since their models sometimes repeat an id.",
    remedy='Give each call an id of its own. If your provider reuses ids, set reused_tool_call_id = "warn" under '
    "[rules].",
    bad=chat(*round_trip(), *round_trip()),
    good=chat(*round_trip(), *round_trip("call_2")),
    evidence="Quoted error: https://github.com/NVIDIA-NeMo/Switchyard/issues/502",
)
def reused_tool_call_id(
    view: View, context: Context, *, model_reissues: bool = False, restarted: str = ""
) -> Iterator[Fault]:
    seen = set()
    for earlier, later in context.pairing.reused:
        seen.add(_what_is_called(earlier))
        numbered = call_ids.NUMBERED.fullmatch(later.id) or re.fullmatch(restarted, later.id)
        harmless = numbered or (model_reissues and _what_is_called(later) not in seen)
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
