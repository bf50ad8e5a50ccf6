"""Defines the part of an API, `api.display`, that extracts what was said in a transcript for a person to read."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from turngate.model.findings import Json
from turngate.model.json.decoding import as_text
from turngate.model.request.view import Step


class Piece(NamedTuple):
    kind: Literal["text", "refusal", "reasoning", "attachment"]
    value: object  # It is a string, a list of parts or any other JSON. For an attachment it is its type's name.


class Outcome(NamedTuple):
    value: object
    failed: bool = False


class Display:
    """The defaults suit messages with a `role`, whose parts have a `type`. Any value may have any type."""

    def instructions(self, body: Json) -> object:
        """Returns the system prompt, where that stands outside the transcript."""
        return body.get("system")

    def of_part(self, part: Json) -> Piece | None:
        """Returns what a part says, or None if it says nothing, as a cache marker does."""
        kind = as_text(part.get("type"))
        if kind == "refusal":
            return Piece("refusal", part.get("refusal"))
        if kind.endswith("thinking"):
            return Piece("reasoning", part.get("thinking"))
        if kind.endswith("text") or (not kind and "text" in part):
            return Piece("text", part.get("text"))
        return Piece("attachment", kind) if kind else Piece("text", part)

    def beside_content(self, entry: Json) -> Iterable[Piece]:
        """Returns what an entry says in fields other than its content."""
        return ()

    def arguments(self, call: Step) -> object:
        return call.arguments

    def outcome(self, result: Step) -> Outcome:
        return Outcome(result.raw.get("content"))

    def own_outcome(self, call: Step) -> Outcome | None:
        """Returns the result that a call holds itself, as some calls that the provider ran do."""
        return None
