"""Handles thought signatures, which Gemini puts on parts and wants back on the first call of each turn."""

from collections.abc import Iterator

from turngate.apis.gemini import reader
from turngate.apis.gemini.spelling import field, key_in
from turngate.model.edits.draft import Draft
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_list, as_object
from turngate.model.request.view import View
from turngate.model.text import quote

NO_SIGNATURE = "skip_thought_signature_validator"


def signed(view: View) -> Iterator[Path]:
    """Returns the place of each signature, or of its whole part where that is a thought."""
    for path, part in view.all_parts():
        if field(part, "thoughtSignature") not in (None, "", NO_SIGNATURE):
            yield path if part.get("thought") is True else (*path, key_in(part, "thoughtSignature"))


def drop(draft: Draft, path: Path) -> None:
    part = as_object(draft.at(path[:4]))
    kind = reader.data_kind(part)
    if kind == "functionCall":
        draft.set((*path[:4], key_in(part, "thoughtSignature")), NO_SIGNATURE)
    else:
        draft.remove(path if kind not in ("", "text") or part.get("text") else path[:4])


def _begins_a_task(entry: Json) -> bool:
    """An entry that holds a response continues the current task, whatever else it says."""
    kinds = [reader.data_kind(as_object(part)) for part in as_list(entry.get("parts"))]
    return reader.role(entry) == "user" and bool(kinds) and "functionResponse" not in kinds


def unsigned_calls(view: View) -> Iterator[Fault]:
    """Only the turns since the user last spoke are looked at."""
    latest = next((index for index in reversed(range(len(view.items))) if _begins_a_task(view.items[index])), -1)
    firsts = {call.turn: call for call in reversed(view.calls) if call.index > latest}
    for call in reversed(firsts.values()):
        if not any(field(piece.raw, "thoughtSignature") for piece in (call, *call.pieces)):
            yield Fault(
                view.path(call, key_in(call.raw, "thoughtSignature")),
                f"the call to {quote(call.name)} has no thoughtSignature.",
                "Store the model's parts as they came. For a call that Gemini did not make, use the signature "
                f'"{NO_SIGNATURE}".',
                subject=call.id,
                detail=NO_SIGNATURE,
            )
