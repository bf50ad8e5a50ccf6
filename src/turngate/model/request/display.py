"""What was said in a transcript, for a person to read. Each API has one reader of that, as `api.display`."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from turngate.model.findings import Json
from turngate.model.json.decoding import as_text
from turngate.model.request.view import Step


class Piece(NamedTuple):
    kind: Literal["text", "refusal", "reasoning", "attachment"]
    value: object  # A string, a list of parts or any other JSON. Of an attachment, the name of its type.


class Outcome(NamedTuple):
    value: object
    failed: bool = False


class Display:
    """The defaults are those of messages with a `role`, whose parts have a `type`. Any value may have any type."""

    def instructions(self, body: Json) -> object:
        """The system prompt, where that stands outside the transcript."""
        return body.get("system")

    def of_part(self, part: Json) -> Piece | None:
        """None for a part that says nothing, such as a cache marker."""
        kind = as_text(part.get("type"))
        if kind == "refusal":
            return Piece("refusal", part.get("refusal"))
        if kind.endswith("thinking"):
            return Piece("reasoning", part.get("thinking"))
        if kind.endswith("text") or (not kind and "text" in part):
            return Piece("text", part.get("text"))
        return Piece("attachment", kind) if kind else Piece("text", part)

    def beside_content(self, entry: Json) -> Iterable[Piece]:
        """What an entry says in fields other than its content."""
        return ()

    def arguments(self, call: Step) -> object:
        return call.arguments

    def outcome(self, result: Step) -> Outcome:
        return Outcome(result.raw.get("content"))

    def own_outcome(self, call: Step) -> Outcome | None:
        """Of a call that the provider ran, and that holds its result itself."""
        return None
