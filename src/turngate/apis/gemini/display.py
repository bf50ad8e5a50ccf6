"""Extracts what was said in a Gemini transcript."""

from turngate.apis.gemini import reader
from turngate.apis.gemini.spelling import field
from turngate.model.findings import Json
from turngate.model.json.decoding import as_object, as_text
from turngate.model.request.display import Display, Outcome, Piece
from turngate.model.request.view import Step


class GeminiDisplay(Display):
    def instructions(self, body: Json) -> object:
        given = field(body, "systemInstruction")
        return as_object(given).get("parts", given)

    def of_part(self, part: Json) -> Piece | None:
        kind = reader.data_kind(part)
        if kind == "text":
            return Piece("reasoning" if part.get("thought") is True else "text", part["text"])
        if kind:
            return Piece("attachment", as_text(field(_data(part), "mimeType")) or kind)
        unknown = [key for key in part if key not in reader.BESIDE_DATA and part[key] is not None]
        return Piece("attachment", unknown[0]) if unknown else None

    def arguments(self, call: Step) -> object:
        data = _data(call.raw)
        return data.get("code", data.get("args"))

    def outcome(self, result: Step) -> Outcome:
        """By Google's convention a function that failed answers with an `error`."""
        data = _data(result.raw)
        if "response" in data:
            return Outcome(data["response"], bool(as_object(data["response"]).get("error")))
        return Outcome(data.get("output"), data.get("outcome") in ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED"))


def _data(part: Json) -> Json:
    return as_object(field(part, reader.data_kind(part)))
