"""Holds the rewrites of the plain steps that apply only to Gemini."""

from collections.abc import Collection, Iterator, Sequence

from turngate.apis.gemini import reader
from turngate.apis.gemini.spelling import both, key_in
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import removes, writes
from turngate.model.edits.rewrites import foreign_fields
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_list, as_object
from turngate.model.request.view import RESULT, View
from turngate.model.rule import Borrowed, Change, Context, Fix, Rewrites, rewrite

_OF_A_PART = reader.BESIDE_DATA.union(both(*reader.DATA))
_LABEL = "(This came with a function's response. It is not from the user.)"


def _holders(view: View) -> Iterator[tuple[Path, Json, Collection[str]]]:
    for index, entry in enumerate(view.items):
        if entry.get("parts"):
            yield ("contents", index), entry, ("role", "parts")
    yield from ((path, part, _OF_A_PART) for path, part in view.all_parts() if reader.data_kind(part))


@rewrite("Write the role on every entry.", writes("the role `user`"))
def entry_without_role(view: View, context: Context) -> Iterator[Fault]:
    for index, entry in enumerate(view.items):
        if not entry.get("role"):
            yield Fault(("contents", index, "role"), "this entry has no role.", detail="user")


@rewrite("Leave thoughts out of the history.", removes("the thought", lossy=True))
def thought(view: View, context: Context) -> Iterator[Fault]:
    return (
        Fault(path, "this is an earlier thought.") for path, part in view.all_parts() if part.get("thought") is True
    )


def _move_out(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    view = draft.view
    for fault in faults:
        parts = [view.api.text_part(_LABEL), *draft.at(fault.path)]
        draft.insert(("contents", int(fault.path[1]) + 1), {"role": "user", "parts": parts})
        draft.remove(fault.path)
        yield fault.path, "moved this out of the response, into a user turn."


@rewrite("Send a function's image or file in a user turn after the response.", Fix("Moves them.", _move_out))
def media_in_response(view: View, context: Context) -> Iterator[Fault]:
    for step in view.steps:
        key = key_in(step.raw, "functionResponse")
        if step.kind == RESULT and as_list(as_object(step.raw.get(key)).get("parts")):
            yield Fault(view.path(step, key, "parts"), "older models take no media in a response.")


REWRITES: Rewrites = {
    "spelling": (
        Borrowed("role_unknown", {"takes": ["user", "model"]}),
        entry_without_role,
        *map(Borrowed, ("part_without_data", "tool_input_not_object", "function_response_malformed")),
        Borrowed("function_id_refused"),
        foreign_fields(_holders),
    ),
    "order": (Borrowed("results_split"),),
    "history": (thought,),
    "signatures": (Borrowed("thought_signature_missing"),),
    "media moved": (media_in_response,),
    "media": (media_in_response,),
}
