"""Extracts what was said in a Responses transcript."""

from collections.abc import Iterator

from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text, without
from turngate.model.request.display import Display, Outcome, Piece
from turngate.model.request.view import Step

_ARGUMENTS = ("arguments", "input", "action", "actions", "operation", "code", "queries", "revised_prompt")
_RESULTS = ("error", "output", "outputs", "result", "results", "tools")


class ResponsesDisplay(Display):
    def instructions(self, body: Json) -> object:
        return body.get("instructions")

    def of_part(self, part: Json) -> Piece | None:
        if "stdout" in part or "stderr" in part:
            return Piece("text", "\n".join(filter(None, (as_text(part.get(key)) for key in ("stdout", "stderr")))))
        if part.get("type") == "logs":
            return Piece("text", part.get("logs"))
        if part.get("type") == "reasoning_text":
            return Piece("reasoning", part.get("text"))
        if "name" in part:  # This is a tool that a search found.
            return Piece("text", part["name"])
        return super().of_part(part)

    def beside_content(self, entry: Json) -> Iterator[Piece]:
        if entry.get("type") == "reasoning":
            yield Piece("reasoning", entry.get("summary"))
        elif "role" not in entry and "call_id" not in entry:
            yield Piece("attachment", as_text(entry.get("type")) or "item_reference")

    def arguments(self, call: Step) -> object:
        return _first(call.raw, _ARGUMENTS)

    def outcome(self, result: Step) -> Outcome:
        item = result.raw
        holds_one = not item.keys().isdisjoint(_RESULTS)
        return Outcome(_first(item, _RESULTS) if holds_one else without(item, "type", "id", "call_id"), _failed(item))

    def own_outcome(self, call: Step) -> Outcome | None:
        value, failed = _first(call.raw, _RESULTS), _failed(call.raw)
        return Outcome(value, failed) if value or failed else None


def _first(item: Json, keys: tuple[str, ...]) -> object:
    return next((item[key] for key in keys if item.get(key) is not None), None)


def _failed(item: Json) -> bool:
    endings = [as_object(as_object(command).get("outcome")) for command in as_list(item.get("output"))]
    stopped = any(ending.get("exit_code") or ending.get("type") == "timeout" for ending in endings)
    return stopped or item.get("status") == "failed" or bool(item.get("error"))
