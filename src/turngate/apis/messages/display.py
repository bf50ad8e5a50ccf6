"""Extracts what was said in a transcript of the Messages API."""

from turngate.model.findings import Json
from turngate.model.json.decoding import as_object, as_text
from turngate.model.request.display import Display, Outcome, Piece
from turngate.model.request.view import Step


class MessagesDisplay(Display):
    def of_part(self, part: Json) -> Piece | None:
        if part.get("type") == "web_search_result":
            return Piece("text", f"{as_text(part.get('title'))} {as_text(part.get('url'))}")
        if part.get("type") == "compaction":
            return Piece("text", part.get("content"))
        return super().of_part(part)

    def arguments(self, call: Step) -> object:
        return call.raw.get("input")

    def outcome(self, result: Step) -> Outcome:
        """A server tool reports a failure through the type of its content."""
        content = result.raw.get("content")
        flagged = result.raw.get("is_error") is True or result.raw.get("status") == "failed"
        failed = flagged or as_text(as_object(content).get("type")).endswith("_error")
        return Outcome(content, failed)
