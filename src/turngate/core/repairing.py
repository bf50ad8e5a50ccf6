"""Mends a broken transcript without guessing.

Each stage mends one kind of fault in one pass, and the next stage reads the result afresh. An edit depends only on what
comes before it and on its own group, so a conversation that grows keeps its repaired prefix, and prompt caches hit.
"""

import hashlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, TypeAlias

from turngate.core import providers, readers
from turngate.core.checking import NO_FACTS, Checked, Checker, Facts
from turngate.core.decoding import Document, same_value
from turngate.core.editing import FRONT, Draft, calls_by_turn, is_assistants, says_something, without_calls
from turngate.core.findings import Json, Path, Report, show_path
from turngate.core.pairing import Pairing, pair
from turngate.core.readers.messages import superseded_calls
from turngate.core.rules.contract_transcript import harmless_reuses
from turngate.core.text import count, quote
from turngate.core.view import CALL, RESULT, WHOLE, Step, View

Unanswered: TypeAlias = Literal["answer", "drop"]
UNKNOWN_OUTCOME = "No result was recorded for this call, so its outcome is unknown. The tool may have run."
LATE_RESULT = "(A late result has come for the earlier call {id}. The call is repeated here; it was not run again.)"
OPENING = "(The start of this conversation was left out.)"
_STRANDING = ("trailing_assistant", "prefill_trailing_whitespace", "system_message_placement")
_ROUNDS = 3  # One edit can uncover a fault of an earlier stage, but such chains are short.


@dataclass(frozen=True, slots=True)
class Edit:
    """One change. `param` is its place in the transcript as the edits before it left that."""

    rule: str
    param: str
    message: str

    def __str__(self) -> str:
        return f"{self.rule} at {self.param}: {self.message}"


@dataclass(frozen=True, slots=True)
class Repaired:
    """If `report.ok`, `body` may be sent. If not, it is the request as it came, and there are no edits."""

    body: Json
    edits: list[Edit] = field(default_factory=list)
    report: Report = field(default_factory=Report)


Change: TypeAlias = tuple[Path, str]
Stage: TypeAlias = Callable[[View, Pairing, Draft], Iterator[Change]]


def repair(
    checker: Checker, document: Document, checked: Checked, unanswered: Unanswered = "answer", facts: Facts = NO_FACTS
) -> Repaired:
    """Repair `document`, of which `checked` is the check."""
    body = document.value if type(document.value) is dict else {}
    if checked.report.ok or checked.view is None or checked.view.shape_faults or checked.view.misplaced:
        return Repaired(body, [], checked.report)
    mended, edits = mend(checker, body, checked, unanswered, facts)
    final = checker.check_document(Document(mended, document.repeated_keys), checked.api, facts) if edits else checked
    if edits and final.report.findings and final.view is not None:
        draft = Draft(final.view)
        edits += _drop_remains(final.view, final.report, checked.report, draft)
        mended = draft.body()
        final = checker.check_document(Document(mended, document.repeated_keys), checked.api, facts)
    if final.report.ok and mended[checked.view.key]:
        return Repaired(mended, edits, final.report)
    left = {finding.rule for finding in final.report.findings if finding.severity == "reject"}
    if "duplicate_tool_call_id" in left:  # It stops repair before anything else is tried.
        left = {"duplicate_tool_call_id"}
    return Repaired(body, [], Report(sorted(checked.report.findings, key=lambda finding: finding.rule not in left)))


def mend(
    checker: Checker, body: Json, checked: Checked, unanswered: Unanswered, facts: Facts = NO_FACTS
) -> tuple[Json, list[Edit]]:
    """Run the stage of every rule that rejects. The result may still have faults."""

    def rename(view: View, pairing: Pairing, draft: Draft) -> Iterator[Change]:
        strict = "reused_tool_call_id" in checker.overrides
        harmless = set() if strict else harmless_reuses(view, pairing, checker.profile)
        return _rename(view, pairing, draft, [call for _, call in pairing.reused if id(call) not in harmless])

    stages: dict[str, Stage] = {
        "empty_tool_calls": _remove_empty_calls,
        "duplicated_turn": _collapse_copies,
        "orphan_tool_result": _mend_orphans,
        "duplicate_tool_result": _drop_repeated_results,
        "interrupted_tool_group": _move_results,
        "unanswered_tool_call": _answer if unanswered == "answer" else _drop_groups,
        "reused_tool_call_id": rename,
    }

    def read(body: Json) -> tuple[View, Pairing]:
        view = readers.read(body, checked.api)
        return view, pair(view, adjoin=checker.adjoins(view), stored=facts.stored)

    edits: list[Edit] = []
    view, pairing = read(body)
    if pairing.duplicate_calls and checker.level("duplicate_tool_call_id", checked.api) == "reject":
        return body, edits  # Which result belongs to which call is anyone's guess, and so would any edit be.
    for _ in range(_ROUNDS):
        before = len(edits)
        for rule_id, stage in stages.items():
            if checker.level(rule_id, checked.api) == "reject":
                for _ in range(_ROUNDS):
                    draft = Draft(view)
                    made = [Edit(rule_id, show_path(path), message) for path, message in stage(view, pairing, draft)]
                    if not made:
                        break
                    edits += made
                    view, pairing = read(draft.body())
        if len(edits) == before:
            break
    return view.body, edits


def _drop_remains(view: View, now: Report, before: Report, draft: Draft) -> Iterator[Edit]:
    """Drop what is left of an assistant's broken turn, where the edits have put it in a place that is refused."""
    known = {finding.rule for finding in before.findings}
    for finding in now.findings:
        if finding.rule == "assistant_speaks_first" and finding.rule not in known:
            draft.insert(finding._places[0], {"role": "user", "content": OPENING})
            yield Edit(finding.rule, view.at(finding._places[0]), "put a note first, as the edits left a call there.")
        if finding.severity != "reject" or not finding._places:
            continue
        if finding.rule == "server_tool_use_without_result":
            for step in view.unpaired:
                # Calls made from code execution name the block that runs them, so that one has to stay.
                if step.id == finding._subject and step.name != "code_execution":
                    draft.replace(step, None)
                    yield Edit(finding.rule, show_path(view.path(step)), f"dropped the cut-off call {quote(step.id)}.")
        elif finding.rule in _STRANDING and finding.rule not in known:
            index = finding._places[0] - (finding.rule == "system_message_placement")
            while index >= 0 and view.items[index].get("role") == "assistant":
                draft.replace_item(index, None)
                yield Edit(finding.rule, view.at(index), "dropped the rest of the assistant's broken turn.")
                index -= 1


def _remove_empty_calls(view: View, pairing: Pairing, draft: Draft) -> Iterator[Change]:
    for index, message in enumerate(view.items):
        if message.get("tool_calls") == [] and message.get("role") == "assistant":
            rest = {key: value for key, value in message.items() if key != "tool_calls"}
            keep = rest.get("content") is not None or says_something(rest)
            draft.replace_item(index, rest if keep else None)
            yield (view.key, index, "tool_calls"), f"removed the empty {'list of calls' if keep else 'message'}."


def _collapse_copies(view: View, pairing: Pairing, draft: Draft) -> Iterator[Change]:
    """Keep the later copy, which the results follow. Of the earlier one, drop only what the later one repeats."""
    turns = calls_by_turn(view) if pairing.copies else {}
    results = {id(call): result for call, result in pairing.answers}
    for original, copy, lead in pairing.copies.values():
        twins = {call.id: call for call in turns[copy.turn]}
        kept: set[int] = set()
        dropped: list[tuple[Step, Step]] = []
        for call in turns.pop(original.turn, [original]):
            twin, result = twins.get(call.id), results.get(id(call))
            same = twin is not None and twin is not call and (twin.name, twin.arguments) == (call.name, call.arguments)
            twin_result = results.get(id(twin))
            if twin and same and (result is None or (twin_result and same_value(result.raw, twin_result.raw))):
                dropped.append((call, twin))
                draft.replace(call, None)
                if result is not None:
                    draft.replace(result, None)
            else:
                kept.add(call.index)
        for call, twin in {call.index: (call, twin) for call, twin in dropped}.values():
            if call.index not in kept and without_calls(view, call) == without_calls(view, twin):
                draft.replace_item(call.index, None)
        for index in range(original.index - lead, original.index):
            draft.replace_item(index, None)
        yield (view.key, original.index - lead), f"dropped the first copy of the turn that calls {quote(copy.id)}."


def _mend_orphans(view: View, pairing: Pairing, draft: Draft) -> Iterator[Change]:
    """Only a result whose call is gone, or an exact repeat, is dropped."""
    earlier = {id(result): (call, first) for call, first, result in pairing.late}
    later = {call.id: result for call, result in reversed(pairing.answers)}
    late = []
    for result in pairing.orphans:
        call, twin = earlier.get(id(result), (None, later.get(result.id)))
        if twin is not None and same_value(twin.raw, result.raw):
            draft.replace(result, None)
            yield view.path(result), f"dropped an exact repeat of the result for {quote(result.id)}."
        elif call is not None:
            late.append((call, result))
        elif twin is None or providers.NUMBERED_CALL_ID.fullmatch(result.id):
            draft.replace(result, None)
            yield view.path(result), f"dropped the result for {quote(result.id)}, which answers no call."
    yield from _keep_late_results(view, draft, late)


def _keep_late_results(view: View, draft: Draft, late: list[tuple[Step, Step]]) -> Iterator[Change]:
    """Each stays in the turn in which it came, behind that turn's own results, and gets its call repeated."""
    calls = {id(result): call for call, result in late}
    for _, group in groupby(view.steps if late else (), lambda step: step.kind == RESULT):
        run = list(group)
        timely = [step.index + 1 for step in run if id(step) not in calls]
        for result in run:
            if call := calls.get(id(result)):
                new_id = _new_id(call.id, f"late {result.index} {result.slot}")
                draft.replace(result, None)
                again = draft.restate(call, result, new_id, LATE_RESULT.format(id=quote(call.id)))
                draft.insert(max(timely, default=run[0].index), *again)
                yield view.path(result), f"kept the late result for {quote(call.id)} here, behind a repeat of its call."


def _join_split_calls(view: View, pairing: Pairing, draft: Draft) -> Iterator[Change]:
    """Parallel calls that were stored one to a message belong in one."""
    joined: set[int] = set()
    for turn, (between, _) in sorted(pairing.interruptions.items()):
        if view.api != "chat" or between.kind != CALL or turn in joined:
            continue
        calls, index = list(view.items[turn]["tool_calls"]), turn + 1
        while index < len(view.items) and _only_calls(view.items[index]):
            if not {call.get("id") for call in calls}.isdisjoint(
                one.get("id") for one in view.items[index]["tool_calls"]
            ):
                break
            calls += view.items[index]["tool_calls"]
            draft.replace_item(index, None)
            joined.add(index)
            index += 1
        if index > turn + 1:
            draft.replace_item(turn, {**view.items[turn], "tool_calls": calls})
            yield (view.key, turn + 1), "joined these calls to those of the message before."


def _only_calls(message: Json) -> bool:
    return message.get("role") == "assistant" and {key for key, value in message.items() if value} == {
        "role",
        "tool_calls",
    }


def _drop_repeated_results(view: View, pairing: Pairing, draft: Draft) -> Iterator[Change]:
    for first, second in pairing.duplicate_results:
        if same_value(first.raw, second.raw):
            draft.replace(second, None)
            yield view.path(second), f"dropped an exact repeat of the result for {quote(second.id)}."


def _move_results(view: View, pairing: Pairing, draft: Draft) -> Iterator[Change]:
    """A result moves back past a user's words, and never past the assistant's: those were said without it."""
    if joined := list(_join_split_calls(view, pairing, draft)):
        yield from joined
        return
    spoken = [index for index, item in enumerate(view.items if pairing.interruptions else ()) if is_assistants(item)]
    too_late, moved = [], False
    for between, waited in pairing.interruptions.values():
        later = spoken[bisect_left(spoken, between.index) :][:1]
        late = [(call, result) for call, result in waited if not later or result.index < later[0]]
        too_late += waited[len(late) :]
        if not late:
            continue
        moved = True
        place = (between.index - 1, WHOLE)
        if view.api == "messages":  # Keep the results of one turn in one message where there is one.
            before = view.items[between.index - 1]
            if between.slot > 0 and view.items[between.index]["role"] == "user":
                place = (between.index, between.slot - 1)
            elif late[0][1].index == between.index:
                place = (between.index, FRONT)
            elif before["role"] == "user" and type(before["content"]) is list and before["content"]:
                place = (between.index - 1, len(before["content"]) - 1)
        for _, result in late:
            draft.replace(result, None)
            draft.add_result(result.raw, *place)
        yield view.path(between)[:2], f"moved this behind {count(len(late), 'result')} that it held up."
    if not moved:
        yield from _keep_late_results(view, draft, too_late)


def _answer(view: View, pairing: Pairing, draft: Draft) -> Iterator[Change]:
    first_answered: dict[int, int] = {}
    last_result: dict[int, Step] = {}
    superseded = set(map(id, superseded_calls(view))) if view.api == "messages" and pairing.unanswered else set()
    for call, result in pairing.answers:
        first_answered[call.turn] = min(call.index, first_answered.get(call.turn, call.index))
        last_result[call.turn] = result
    for call in pairing.unanswered:
        if id(call) in superseded:
            draft.drop_call(call)
            yield view.path(call), f"dropped the call {quote(call.id)}, made before another model took the turn over."
            continue
        made = draft.new_result(call, UNKNOWN_OUTCOME)
        if made is None:
            draft.drop_call(call)
            yield view.path(call), f"dropped the call {quote(call.id)}, whose kind of result cannot say it is unknown."
            continue
        # Directly behind the call, unless that would part an earlier call of the turn from its result.
        if first_answered.get(call.turn, call.index + 1) <= call.index:
            draft.add_result(made, last_result[call.turn].index, last_result[call.turn].slot)
        else:
            draft.add_result(made, call.index)
        yield view.path(call), f"answered the call {quote(call.id)} with a result that says its outcome is unknown."


def _drop_groups(view: View, pairing: Pairing, draft: Draft) -> Iterator[Change]:
    incomplete = {call.turn: call for call in reversed(pairing.unanswered)}
    turns = calls_by_turn(view) if incomplete else {}
    for call, result in pairing.answers:
        if call.turn in incomplete:
            draft.replace(result, None)
    for turn, first in sorted(incomplete.items()):
        for call in turns[turn]:
            draft.drop_call(call)
        yield (
            view.path(first),
            f"dropped a group of {count(len(turns[turn]), 'call')}: {quote(first.id)} has no result.",
        )


def _new_id(old: str, occasion: object) -> str:
    """It fits wherever the old one did: Mistral's nine characters, or OpenAI's forty."""
    digest = hashlib.sha256(f"{occasion} {old}".encode(errors="replace")).hexdigest()
    nine = providers.MISTRAL_CALL_ID.fullmatch(old)
    return digest[:9] if nine else f"{old[: providers.CALL_ID_SAFE - 9]}_{digest[:8]}"


def _rename(view: View, pairing: Pairing, draft: Draft, calls: list[Step]) -> Iterator[Change]:
    results: dict[int, list[Step]] = {id(call): [result] for call, result in pairing.answers}
    by_first = {id(group[0]): group for group in results.values()}
    for first, second in pairing.duplicate_results:
        by_first[id(first)].append(second)
    uses: Counter[str] = Counter()
    for call in calls:
        uses[call.id] += 1
        new_id = _new_id(call.id, uses[call.id])
        for step in (call, *results.get(id(call), ())):
            draft.rename(step, new_id)
        yield view.id_path(call), f"renamed the reused id {quote(call.id)} to {quote(new_id)}."
