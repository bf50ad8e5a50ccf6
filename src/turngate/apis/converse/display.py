"""Extracts what was said in a Converse transcript."""

from turngate.apis.converse import reader
from turngate.model.findings import Json
from turngate.model.json.decoding import as_object, encode, value_at
from turngate.model.request.display import Display, Outcome, Piece
from turngate.model.request.view import Step

# These keys lead to the text of each kind of block that has one.
_TEXTS = {
    "text": ("text",),
    "citationsContent": ("citationsContent", "content"),
    "searchResult": ("searchResult", "content"),
    "guardContent": ("guardContent", "text", "text"),
}


class ConverseDisplay(Display):
    def of_part(self, part: Json) -> Piece | None:
        kind = reader.block_kind(part)
        if kind in _TEXTS and (text := value_at(part, _TEXTS[kind])) is not None:
            return Piece("text", text)
        if kind == "json":
            return Piece("text", encode(part["json"]).decode())
        if kind == "reasoningContent":
            return Piece("reasoning", value_at(part, (kind, "reasoningText", "text")))
        return None if kind in ("", "cachePoint") else Piece("attachment", kind)

    def outcome(self, result: Step) -> Outcome:
        inner = as_object(result.raw.get("toolResult"))
        return Outcome(inner.get("content"), inner.get("status") == "error")
