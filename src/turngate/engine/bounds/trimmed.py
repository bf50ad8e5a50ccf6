"""The bounds on what `trim` makes. It alone may lose old results, old calls and the middle of a giant text."""

from collections import Counter
from collections.abc import Sequence

from turngate.engine.bounds.options import Named, breach_of_options
from turngate.engine.bounds.said import is_any_missing, position_of, said_only_in, sealed_parts, words_in, written_id
from turngate.engine.check import Reading
from turngate.model.json.decoding import encode
from turngate.model.request.media import media_parts
from turngate.model.request.turns import newest_turn
from turngate.model.request.view import RESULT, View

WHY = "to make the request fit"  # Every note that stands for something left out ends with this.
GIANT = 1000  # A text of fewer bytes is never a giant, however small the limit.
_NOTE = 200  # A note has fewer characters.
_ENDS = 32  # At least this many characters stay at each end of a giant text.


def breach_of_trim(before: Reading, after: Reading) -> str | None:
    """Say which bound `after` breaks, or return None if it keeps them all."""
    old, new, policy = before.view, after.view, before.context.policy
    if breach := breach_of_options(old, new, Named(), tuple(policy.pin) if policy else ()):
        return breach
    if not all(map(sealed_parts(new).__contains__, sealed_parts(old))):
        return "a compaction item or guarded content has changed"
    lost, added = said_only_in(old, new, set()), said_only_in(new, old, set())
    if is_any_missing(lost["system"], added["system"]):
        return "system text is lost"
    if is_any_missing(_owed(lost["user"], added["user"]), added["user"]):
        return "a user's text is lost"
    fresh = {text[:_ENDS] for text in added["user"] + added["system"] if not _is_a_note(text)}
    fresh -= {text[:_ENDS] for text in lost["user"] + lost["system"]}
    results = "\0".join(_results_from(old, 0)) if fresh else ""
    if any(position_of(results, text) >= 0 for text in fresh):
        return "a tool's result passes for the words of a user or the system"
    return _breach_of_pairs(before, after) or _breach_of_newest_turn(old, new)


def _is_a_note(text: str) -> bool:
    """An earlier trim may have left the same note in a result."""
    return text.startswith("(") and text.endswith(f"{WHY}.)") and len(text) < _NOTE


def _owed(texts: Sequence[str], present: Sequence[str]) -> list[str]:
    """List what must remain of these texts: both ends of a giant, and the whole of any other."""
    giants = set(filter(_is_giant, Counter(texts) - Counter(present)))
    return [one for text in texts for one in ((text[:_ENDS], text[-_ENDS:]) if text in giants else (text,))]


def _is_giant(text: str) -> bool:
    return len(text.encode(errors="replace")) > GIANT


def _results_from(view: View, start: int) -> list[str]:
    results = (step for step in view.steps if step.kind == RESULT and step.index >= start)
    return [text for step in results for text in words_in(view.api.display.outcome(step).value, view.api)]


def _pairs(reading: Reading) -> list[tuple[str, str, bool]]:
    view, answers = reading.view, reading.context.pairing.answers
    return [(call.name, written_id(view, call), view.api.display.outcome(result).failed) for call, result in answers]


def _breach_of_pairs(before: Reading, after: Reading) -> str | None:
    """A call goes only with its result. Those that stay keep their order and their error flags."""
    old, new, earlier = before.context.pairing, after.context.pairing, iter(_pairs(before))
    if len(new.unanswered) + len(new.pending) > len(old.unanswered) + len(old.pending):
        return "a call has lost its result"
    if len(new.orphans) > len(old.orphans) or not all(pair in earlier for pair in _pairs(after)):
        return "a result has left its call or its error flag"
    return None


def _breach_of_newest_turn(old: View, new: View) -> str | None:
    """Entries are counted from the end, since older ones may be gone."""
    start = newest_turn(old)
    moved = start - len(old.items) + len(new.items)
    if moved < 0 or _shape(old, start) != _shape(new, moved):
        return "a part of the newest turn is lost"
    results = (step for step in old.steps if step.kind == RESULT and step.index >= start)
    small = (value for step in results if len(encode(value := old.api.display.outcome(step).value)) <= GIANT)
    if is_any_missing([text for value in small for text in words_in(value, old.api)], _results_from(new, moved)):
        return "a result of the newest turn is lost"
    return None


def _shape(view: View, start: int) -> tuple[object, ...]:
    calls = [call.raw for call in view.calls if call.index >= start]
    media = sum(int(path[1]) >= start for path, _ in media_parts(view))
    return [view.api.role(entry) for entry in view.items[start:]], calls, media
