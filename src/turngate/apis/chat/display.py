"""Extracts what was said in a Chat Completions transcript."""

from collections.abc import Iterator

from turngate.model.findings import Json
from turngate.model.json.decoding import as_object
from turngate.model.request.display import Display, Piece
from turngate.model.request.view import WHOLE, Step


class ChatDisplay(Display):
    def beside_content(self, entry: Json) -> Iterator[Piece]:
        if thought := entry.get("reasoning_content") or entry.get("reasoning"):
            yield Piece("reasoning", thought)
        yield Piece("refusal", entry.get("refusal"))
        yield from (Piece("attachment", key) for key in ("audio", "images") if entry.get(key))

    def arguments(self, call: Step) -> object:
        return as_object(call.raw.get("function_call")).get("arguments") if call.slot == WHOLE else call.arguments
