"""Holds provider rules on the parts of a Gemini request."""

from collections.abc import Iterator, Sequence

from turngate.apis.gemini import reader
from turngate.apis.gemini.examples import QUESTION, function_call, function_response, gemini, gemini_round_trip, turn
from turngate.apis.gemini.spelling import field, key_in
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import NOTHING_SAID, writes
from turngate.model.findings import Fault
from turngate.model.json.decoding import as_object, value_at
from turngate.model.request.view import CALL, RESULT, Step, View
from turngate.model.rule import Change, Context, Topic, rule
from turngate.model.text import kind_of, quote


@rule(
    Topic.CALLS,
    needs="calls or results",
    explanation="A `functionResponse` has no `name`, or its `response` is not an object. A name other than that of "
    "its call is a warning.",
    remedy='Give it the name of its call, and wrap the result in an object, such as {"output": ...}.',
    bad=gemini(*gemini_round_trip(response="rain")),
    good=gemini(*gemini_round_trip()),
    evidence="`FunctionResponse` in the types of the google-genai SDK 3.12.",
    fixes=[writes("the name of its call, or the result under the key `output`")],
)
def function_response_malformed(view: View, context: Context) -> Iterator[Fault]:
    shared_ids = {call.id for call, _ in context.pairing.duplicate_calls}  # Such a response may be the other call's.
    for call, response in context.pairing.answers:
        key = key_in(response.raw, "functionResponse")
        if not response.name or (response.name != call.name and call.id not in shared_ids):
            found = f"the name {quote(response.name)}" if response.name else "no name"
            problem = f"this response has {found}, and its call is to {quote(call.name)}."
            yield Fault(view.path(response, key, "name"), problem, mild=bool(response.name), detail=call.name or None)
        result = as_object(response.raw[key]).get("response")
        if result is not None and type(result) is not dict:
            problem = f"the response of {quote(call.name)} is {kind_of(result)}, not an object."
            yield Fault(view.path(response, key, "response"), problem, detail={"output": result})


@rule(
    Topic.CONTENT,
    needs="structured content",
    explanation="A part holds no text, call, response or file: it is `{}`, or all of its fields are null.",
    remedy="Remove the part.",
    bad=gemini(turn("user", {}, "Hi")),
    good=gemini(turn("user", "Hi")),
    evidence="Quoted errors in public reports.",
)
def part_without_data(view: View, context: Context) -> Iterator[Fault]:
    for path, part in view.all_parts():
        for key, value in part.items():
            if value is not None and key not in reader.BESIDE_DATA:
                break
        else:
            if not field(part, "thoughtSignature"):
                yield Fault(path, "this part holds nothing.")


@part_without_data.fix_all("Removes the part. If it is a user's only part, writes a short note in it.")
def _remove_bare_parts(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    view, bare = draft.view, {fault.path for fault in faults}
    for path in (fault.path for fault in faults):
        entry = view.items[int(path[1])]
        stands_in = path[-1] == 0 and all((*path[:-1], slot) in bare for slot in range(len(entry["parts"])))
        if stands_in and not view.api.is_assistants(entry):
            draft.set(path, view.api.text_part(NOTHING_SAID))
            yield path, "wrote a note in the empty part."
        else:
            draft.remove(path)
            yield path, "removed the empty part."


_ANSWERED = gemini_round_trip()
_NEWER = "gemini-3.8-flash"


@rule(
    Topic.ENDING,
    needs="calls or results",
    echo=True,
    ending=True,
    explanation="The last entry has text after a `functionResponse`. Gemini 3.6 and later refuse that, with an error "
    "about a final model turn.",
    remedy="Put the text in a user entry of its own, after the responses.",
    bad=gemini(*_ANSWERED[:2], turn("user", function_response(), "Be brief."), model=_NEWER),
    good=gemini(*_ANSWERED, turn("user", "Be brief."), model=_NEWER),
    evidence="Quoted error: https://github.com/deepnoodle-ai/dive/pull/287",
)
def text_after_function_response(view: View, context: Context) -> Iterator[Fault]:
    if view.items and (slot := reader.text_after_responses(view.items[-1])) is not None:
        yield Fault(("contents", len(view.items) - 1, "parts", slot), "this text follows a response in the last entry.")


@text_after_function_response.fix("Moves the text to an entry of its own.")
def _part_text_from_responses(draft: Draft, fault: Fault) -> str | None:
    responses, text = draft.view.api.split_after_results(draft.view.items[-1])
    draft.set(fault.path[:2], responses)
    draft.insert(("contents", len(draft.view.items)), text)
    return "moved this to an entry of its own."


def _pieces(view: View) -> Iterator[Step]:
    """Yields every part that is a response, a call or a piece of one."""
    return (piece for step in view.steps if step.kind in (CALL, RESULT) for piece in (step, *step.pieces))


@rule(
    Topic.REFUSAL,
    explanation="The provider takes no `id` on a call or a response. Vertex has refused it on some routes and "
    "models, and takes it on others.",
    remedy="Leave the ids out, and send the responses in the order of their calls.",
    bad=gemini(QUESTION, turn("model", function_call(id="call_1")), turn("user", function_response(id="call_1"))),
    good=gemini(*gemini_round_trip()),
    evidence="Quoted errors in public reports.",
)
def function_id_refused(view: View, context: Context) -> Iterator[Fault]:
    for step in _pieces(view):
        if value_at(step.raw, view.api.id_keys(step)) is not None:
            yield Fault(view.id_path(step), "the provider does not take this id.")


@function_id_refused.fix_all("Removes the ids, and puts the responses to one function in the order of their calls.")
def _pair_by_order(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    view = draft.view
    groups: dict[tuple[int, str], list[tuple[int, int, int]]] = {}
    answers = context.pairing.answers
    for position, (call, _) in enumerate(answers):
        groups.setdefault((call.turn, call.name), []).append((call.index, call.slot, position))
    for group in groups.values():
        for (*_, place), (*_, meant) in zip(group, sorted(group), strict=True):
            if place != meant:
                draft.set(view.path(answers[place][1]), answers[meant][1].raw)
    for step in _pieces(view):
        draft.remove(view.id_path(step))
    yield from ((fault.path, "removed the id.") for fault in faults)
