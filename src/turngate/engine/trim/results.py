"""Reads and replaces the text of a tool's result, in whatever form its API has it."""

from collections.abc import Iterator
from typing import NamedTuple

from turngate.engine.check import Reading
from turngate.model.api.wire_api import WireApi
from turngate.model.edits.draft import replaced
from turngate.model.findings import Json, Path
from turngate.model.json.decoding import as_object, as_text, encode
from turngate.model.request.media import holds_media
from turngate.model.request.view import RESULT, Step

_SMALL_PART = 300  # A part that is no text and has fewer bytes is a marker, such as a reference to a tool.


def keys_of(holder: object, value: object, depth: int = 2) -> Path | None:
    """Find the way to this very object among the fields of `holder`."""
    for key, child in as_object(holder).items():
        if child is value:
            return (key,)
        if depth > 1 and (rest := keys_of(child, value, depth - 1)):
            return key, *rest
    return None


class Result(NamedTuple):
    api: WireApi
    step: Step
    keys: Path  # These lead from the result to `value`.
    value: object

    def _stays(self, part: object) -> bool:
        if type(part) is not dict or "text" in part or self.api.part_kind(part) == "json":
            return False
        return self.api.is_media(part) or holds_media(part) or len(encode(part)) < _SMALL_PART

    @property
    def text(self) -> str:
        parts = [one for one in self.value if not self._stays(one)] if type(self.value) is list else [self.value]
        return "\n".join(map(self._text_of, parts))

    def _text_of(self, part: object) -> str:
        if type(self.value) is list and type(text := as_object(part).get("text")) is str:
            return text
        only, *others = as_object(part).values() or [part]
        return only if type(only) is str and not others else encode(part).decode()

    def saying(self, text: str) -> Json:
        """Return the result with `text` in place of its own. Its media and its error flag stay."""
        value: object = text
        if type(self.value) is list:
            value = [self.api.text_part(text), *filter(self._stays, self.value)]
        elif type(self.value) is dict:  # Gemini wants an object, and takes one with an `error` for a failure.
            value = {"error" if self.api.display.outcome(self.step).failed else "output": text}
        return replaced(self.step.raw, self.keys, value)


def text_results(reading: Reading, within: range) -> Iterator[Result]:
    """Yield the results in these entries that may hold any text. A screenshot or a shell's output may not."""
    api, calls = reading.view.api, {id(result): call for call, result in reading.context.pairing.answers}
    for step in reading.view.steps:
        if step.kind == RESULT and step.index in within:
            value, call = api.display.outcome(step).value, calls.get(id(step))
            takes_text = type(value) is str or (call is not None and api.new_result(call, as_text(value)) is not None)
            if value and takes_text and (keys := keys_of(step.raw, value)):
                yield Result(api, step, keys, value)
