"""Holds rules on the shape of a turn with calls, which only a provider's refusal shows."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise

from turngate.apis.chat.examples import calls, chat, result, round_trip, tool
from turngate.model.edits.draft import Draft
from turngate.model.examples import ASK
from turngate.model.findings import Fault, Json
from turngate.model.json.decoding import as_list, as_object, as_text
from turngate.model.provider_error import ProviderError
from turngate.model.request.view import RESULT, WHOLE, Step, View
from turngate.model.rule import Change, Context, Topic, rule
from turngate.rules.provider.order import GO_ON, roles_not_alternating, system_not_first, user_after_result

_REPEATED = "(The next call was made {count} times in a row, with the same result each time.)"


def _answers_by_turn(context: Context) -> list[list[tuple[Step, Step]]]:
    answers = sorted(context.pairing.answers, key=lambda answer: (answer[0].index, answer[0].slot))
    return [list(own) for _, own in groupby(answers, lambda answer: answer[0].turn)]


def _turn_of(view: View, call: Step) -> list[Json]:
    """Make an assistant's turn that holds only this call."""
    if call.slot == WHOLE:
        return [call.raw]
    entry, key = view.api.entries_of_call(view, call, "", call.id)[-1], view.api.content_key
    return [{**entry, key: [part for part in as_list(entry[key]) if part != view.api.text_part("")] or None}]


@rule(
    Topic.REFUSAL,
    explanation="A turn in the history has several calls, and the model's chat template takes one at a time. "
    "Llama 3's templates are such.",
    remedy="Store each call in a turn of its own, followed by its result.",
    bad=chat(ASK, calls("call_1", "call_2"), result("call_1"), result("call_2")),
    good=chat(*round_trip()),
    evidence="A refusal by llama.cpp b9222 with the template of Llama 3.3.",
)
def parallel_calls_unsupported(view: View, context: Context) -> Iterator[Fault]:
    for answers in _answers_by_turn(context):
        if len(answers) > 1 and not any(call.optional for call, _ in answers):
            yield Fault((view.key, answers[0][0].index), f"this turn has {len(answers)} calls.", detail=answers)


@parallel_calls_unsupported.fix("Gives each call a turn of its own, followed by its result.")
def _one_call_a_turn(draft: Draft, fault: Fault) -> str:
    view, ((_, first_result), *later) = draft.view, fault.detail
    for call, answer in later:
        draft.remove_step(call)
        draft.remove_step(answer)
        draft.insert(
            (view.key, first_result.index + 1), *_turn_of(view, call), *view.api.entries_of_results([answer.raw])
        )
    return "gave each call a turn of its own."


@rule(
    Topic.REFUSAL,
    explanation="An assistant's turn has both text and calls. Some models on Bedrock, and Mistral's older tokenizers, "
    "take only one or the other.",
    remedy="Store the text and the calls as separate turns.",
    bad=chat(ASK, {**calls("call_1"), "content": "Let me look."}, result("call_1")),
    good=chat(*round_trip()),
    evidence="A refusal by mistral-common 1.9 with its v3 tokenizer.",
)
def text_beside_calls(view: View, context: Context) -> Iterator[Fault]:
    key = view.api.content_key
    for index in dict.fromkeys(call.index for call in view.calls if call.slot != WHOLE):
        content = view.items[index].get(key)
        slots = [at for at, part in enumerate(as_list(content)) if view.api.part_kind(as_object(part)) == "text"]
        if slots or as_text(content):
            yield Fault((view.key, index, key), "this turn has text beside its calls.", detail=slots)


@text_beside_calls.fix("Moves the text to a turn of its own, with a short user turn after it.")
def _part_text_from_calls(draft: Draft, fault: Fault) -> str:
    api, content = draft.view.api, draft.at(fault.path)
    said = [content[slot] for slot in fault.detail] or content
    kept = [part for slot, part in enumerate(as_list(content)) if slot not in fault.detail]
    draft.set(fault.path, kept or None)
    draft.insert(fault.path[:2], {**api.message("assistant", ""), api.content_key: said}, api.message("user", GO_ON))
    return "moved the text to a turn of its own."


def _same_exchange(view: View, answers: Sequence[tuple[Step, Step]]) -> object:
    """Describe a turn so that its repeats compare equal. A turn with several calls equals no other."""
    (call, answer), *others = answers
    return id(call) if others else (call.name, call.arguments, view.api.display.outcome(answer))


@rule(
    Topic.REFUSAL,
    explanation="The history has a run of identical calls, which DashScope takes for a loop and refuses, also after "
    "the user has spoken again.",
    remedy="Stop an agent that repeats itself, and keep one of the calls in the history.",
    bad=chat(*round_trip(), *round_trip("call_2")[1:], *round_trip("call_3")[1:], ASK),
    good=chat(*round_trip(), ASK),
    evidence="A quoted error from DashScope in a public report.",
)
def repeated_calls(view: View, context: Context) -> Iterator[Fault]:
    """A run of calls that the user has not yet answered is a live loop, which ought to fail."""
    with_results = {step.index for step in view.steps if step.kind == RESULT}
    spoken = [at for at, entry in enumerate(view.items) if view.api.role(entry) == "user" and at not in with_results]
    turns = [one for one in _answers_by_turn(context) if spoken and one[-1][1].index < spoken[-1]]
    # Anything between a result and the next call ends a run.
    breaks = accumulate((after[0][0].turn > before[-1][1].index + 1 for before, after in pairwise(turns)), initial=0)
    for _, group in groupby(zip(turns, breaks, strict=False), lambda one: (_same_exchange(view, one[0]), one[1])):
        if len(run := [answers[0] for answers, _ in group]) > 1:
            problem = f"this call is made {len(run)} times in a row, with the same result."
            yield Fault(view.path(run[0][0]), problem, detail=run)


@repeated_calls.fix_all("Keeps the first call and its result, with a note that gives their number.", lossy=True)
def _fold_runs(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    view = draft.view
    for fault in faults:
        (first, _), *repeats = fault.detail
        for call, answer in repeats:
            draft.remove_entry(call.index)
            draft.remove_step(answer)
        note, content = _REPEATED.format(count=len(fault.detail)), view.items[first.index].get(view.api.content_key)
        if first.slot == WHOLE:
            draft.insert((view.key, first.index), view.api.message("assistant", note))
        elif type(content) is list:
            slot = first.slot if view.api.slot_key == view.api.content_key else len(content)
            draft.insert((view.key, first.index, view.api.content_key, slot), view.api.text_part(note))
        else:
            draft.set((view.key, first.index, view.api.content_key), f"{as_text(content)} {note}".lstrip())
        yield fault.path, f"folded {len(fault.detail)} identical calls into one."


def _unless_out_of_order(view: View, error: ProviderError, faults: Sequence[Fault]) -> Sequence[Fault]:
    """A template without a tool role may only say that roles must alternate. That counts once all other roles do."""
    about_order = {roles_not_alternating.id, system_not_first.id, "role_unsupported"}.intersection(error.rules)
    return [fault for fault in faults if not about_order or fault.detail]


@rule(
    Topic.REFUSAL,
    blames=_unless_out_of_order,
    explanation="The model, or the chat template that the server has for it, has no tools or no role for a tool's "
    "result. No edit can help: it would have to drop the tools, or pass a result off as the user's words.",
    remedy="Use a model and a template that support tools, or send the conversation through turngate.project.",
    bad=chat(*round_trip(), tools=[tool()]),
    good=chat(),
    evidence="Refusals by Ollama 0.24, and by llama.cpp b9222 with the template of Gemma 2.",
)
def tools_unsupported(view: View, context: Context) -> Iterator[Fault]:
    checks = (roles_not_alternating.check, system_not_first.check, user_after_result.check)
    for step in [step for step in view.steps if step.kind == RESULT][:1]:
        in_order = not any(any(check(view, context)) for check in checks if check)
        yield Fault(view.path(step), "this model's template has no place for a tool's result.", detail=in_order)
    for declared in view.tools[:1]:
        yield Fault(declared.entry[:1], "this model takes no tools.")
