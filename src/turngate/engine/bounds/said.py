"""The bounds on the transcript: what users, the system and tools said is still there, and still theirs.

An edit copies only what it touches. So an entry that is the same object in both requests needs no reading.
"""

import functools
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, count, zip_longest

from turngate.engine.check import Reading
from turngate.model.api.wire_api import WireApi
from turngate.model.edits.fixes import BASE64_FILE, is_a_result
from turngate.model.findings import Json
from turngate.model.json.decoding import as_object, encode, same_value, value_at
from turngate.model.request.media import holds_media
from turngate.model.request.view import RESULT, WHOLE, Step, View

_SPEAKERS = {
    "user": "user",
    "human": "user",
    "system": "system",
    "developer": "system",
    "tool": "tool",
    "function": "tool",
}
_NOT_SAID = frozenset(
    (
        *("type", "id", "status", "call_id", "tool_use_id", "toolUseId", "cache_control", "cachePoint", "citations"),
        *("annotations", "signature", "thoughtSignature", "thought_signature", "media_type"),
    )
)
_NOTE_FOR_BILLING = "x-anthropic-billing-header:"  # Claude Code sends this as system text. It instructs nobody.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # A fix may write another character for these.
_TELLING = 16  # A shorter result may stand in a note of ours by chance.


def breach_of_transcript(before: Reading, after: Reading) -> str | None:
    old, new = before.view, after.view
    if old.body.get(old.key) and not new.body.get(new.key):
        return "nothing is left of the conversation"
    if not all(map(sealed_parts(new).__contains__, sealed_parts(old))):
        return "a compaction item or guarded content has changed"
    copies = before.context.pairing.copies.values()
    repeated = {at for first, _, lead in copies for at in range(first.index - lead, first.index)}
    lost, added = said_only_in(old, new, repeated), said_only_in(new, old, set())
    if is_any_missing(lost["user"], added["user"]):
        return "a user's text is lost"
    if is_any_missing(lost["system"], added["system"] + added["user"]):
        return "system text is lost"
    return _Results(before, after).breach(lost, added)


def sealed_parts(view: View) -> list[object]:
    """A summary stands for the history before it, and guarded content is what a guardrail reads."""
    guarded = (
        [part for _, part in view.all_parts() if "guardContent" in part] if "guardContent" in view.inner_keys else []
    )
    summaries = (as_object(value_at(view.body, path)) for path in view.api.compactions(view))
    return [*({key: value for key, value in one.items() if key != "cache_control"} for one in summaries), *guarded]


def words_in(value: object, api: WireApi) -> Iterator[str]:
    """Yield each text and number that a model would read in some content, whatever its shape."""
    if type(value) is list:
        for part in value:
            if type(part) is dict and type(part.get("text")) is str:  # If that is empty, any field may hold the words.
                others = {key: one for key, one in part.items() if type(one) in (str, list, dict)}
                yield from words_in(part["text"] or others, api)
            elif type(part) is not dict or not (api.is_media(part) or holds_media(part)):
                yield from words_in(part, api)
    elif type(value) is dict:
        for key, child in value.items():
            if key not in _NOT_SAID and not key.startswith("encrypted_"):
                yield from words_in(child, api)
    elif type(value) is str:
        if (text := value.strip()) and not BASE64_FILE.fullmatch(text) and not text.startswith(_NOTE_FOR_BILLING):
            yield _NOT_TEXT.sub("\ufffd", text).replace("< |", "<|")  # A fix may disarm a control token with a space.
    elif value and value is not True:
        yield encode(value).decode()


def _not_shared(entries: Sequence[Json], others: Sequence[Json]) -> set[int]:
    """Return the indexes of the entries that `others` lacks. One that stands twice must be there twice."""
    indexes = dict(zip(map(id, entries), count()))
    if len(indexes) == len(entries):
        return {indexes[one] for one in indexes.keys() - map(id, others)}
    own, shared = set(), Counter(map(id, others))
    for index, one in enumerate(map(id, entries)):
        shared[one] -= 1
        if shared[one] < 0:
            own.add(index)
    return own


def said_only_in(view: View, other: View, repeated: set[int]) -> defaultdict[str, list[str]]:
    """Gather by speaker what is said, apart from results, in the entries that `other` does not share."""
    api, said = view.api, defaultdict[str, list[str]](list)
    if (instructions := api.display.instructions(view.body)) is not api.display.instructions(other.body):
        said["system"] += words_in(instructions, api)
    if type(view.body.get(view.key)) is str:
        said["user"] += words_in(view.body[view.key], api)
    own = _not_shared(view.items, other.items) - repeated
    near = [step for step in (*view.steps, *view.unpaired) if step.index in own and step.kind <= RESULT] if own else []
    steps = {id(step.raw) for step in near}
    for index in sorted(own - {step.index for step in near if step.kind == RESULT and step.slot == WHOLE}):
        entry = view.items[index]
        speaker, content = _SPEAKERS.get(api.role(entry).lower(), "other"), entry.get(api.content_key)
        for part in content if type(content) is list else [content]:
            if id(part) not in steps and not api.part_kind(as_object(part)).endswith(("thinking", "reasoning")):
                said["tool" if is_a_result(part) else speaker] += words_in([part], api)
    return said


def position_of(haystack: str, text: str, start: int = 0) -> int:
    """Find `text`, as it is or inside JSON, or return -1. The search begins at `start`, since edits keep the order."""
    for form in (text, json.dumps(text, ensure_ascii=False)[1:-1]):
        if (found := haystack.find(form, start)) >= 0:
            return found
    return position_of(haystack, text) if start else -1


def is_any_missing(needed: Sequence[str], present: Sequence[str]) -> bool:
    """Tell whether one of the texts is gone. It may have been joined to others."""
    left, at = Counter(needed) - Counter(present), 0
    haystack = "\0".join((Counter(present) - Counter(needed)).elements())
    return any((at := position_of(haystack, text, at)) < 0 for text in left)


class _Results:
    """Each real result stays, with its own call and its error flag, and gains no authority."""

    def __init__(self, before: Reading, after: Reading) -> None:
        self._before, self._old, self._new = before, before.view, after.view
        self._old_calls, self._new_calls = _calls_of_results(before), _calls_of_results(after)
        self._results = _results(self._new)
        self._texts: dict[int, str] = {}

    def breach(self, lost: dict[str, list[str]], added: dict[str, list[str]]) -> str | None:
        places = {_pair(result, self._new_calls): at for at, result in enumerate(self._results)}
        from_users = "\0".join(
            (Counter(added["user"] + added["system"]) - Counter(lost["user"] + lost["system"])).elements()
        )
        own_words = "\0".join((*lost["user"], *lost["system"]))
        in_words, at = list(lost["tool"]), 0
        for result in _results(self._old):
            if (place := places.get(_pair(result, self._old_calls))) is not None:
                at = place
                continue
            if id(result) in self._doubtful:
                return "a result is dropped, though it is unknown which of them is spare"
            words = list(words_in(self._old.api.display.outcome(result).value, self._old.api))
            if (found := self._find(result, words, at)) is not None:
                at = found
            elif any(
                len(one) >= _TELLING and position_of(from_users, one) >= 0 and one not in own_words for one in words
            ):
                return "a tool's result passes for the words of a user or the system"
            elif result.optional or id(result) in self._run_by_provider:
                in_words += words
            elif id(result) not in self._may_go:
                return "a tool's result is lost or changed, or has left its call or its error flag"
        if in_words and is_any_missing(in_words, self._elsewhere(added)):
            return "what a tool said is lost"
        return None

    def _elsewhere(self, added: dict[str, list[str]]) -> list[str]:
        """A step that the provider ran may be told in words. Plain text under the role `tool` may be marked as such."""
        marked = (
            added["user"] if any(_SPEAKERS.get(self._old.api.role(one)) == "tool" for one in self._old.items) else []
        )
        return [*added["tool"], *added["other"], *marked, *map(self._text, range(len(self._results)))]

    def _text(self, at: int) -> str:
        if at not in self._texts:
            self._texts[at] = "\0".join(words_in(self._new.api.display.outcome(self._results[at]).value, self._new.api))
        return self._texts[at]

    def _find(self, result: Step, words: Sequence[str], near: int) -> int | None:
        """Search outwards from where the result before it was found."""
        display, call = self._old.api.display, self._old_calls.get(id(result))
        failed = display.outcome(result).failed
        outwards = zip_longest(range(near, len(self._results)), range(near - 1, -1, -1))
        for at in () if self._is_surely_gone(result) else chain.from_iterable(outwards):
            if at is not None and not is_any_missing(words, [self._text(at)]):
                other = self._results[at]
                if display.outcome(other).failed == failed and self._is_same_call(call, self._new_calls.get(id(other))):
                    return at
        return None

    def _is_surely_gone(self, result: Step) -> bool:
        """This spares a search through all results for each of thousands that were dropped or told in words."""
        is_free = id(result) in self._may_go or id(result) in self._run_by_provider
        return is_free and result.id not in self._new_result_ids

    def _is_same_call(self, old: Step | None, new: Step | None) -> bool:
        """A fix may give a call another id, name or arguments. It is another call if it looks like another."""
        if old is None or new is None or (new.optional and not old.optional):
            return old is None
        (old_ids, old_asks), (new_ids, new_asks) = self._old_marks, self._new_marks
        old_id, new_id = written_id(self._old, old), written_id(self._new, new)
        if old_id and old_id == new_id:
            return True
        if new_id in old_ids and old_id in new_ids:
            return False
        return _ask(old) == _ask(new) or _ask(old) not in new_asks or _ask(new) not in old_asks

    @functools.cached_property
    def _old_marks(self) -> tuple[set[str], set[bytes]]:
        return _marks(self._old)

    @functools.cached_property
    def _new_marks(self) -> tuple[set[str], set[bytes]]:
        return _marks(self._new)

    @functools.cached_property
    def _new_result_ids(self) -> set[str]:
        return {result.id for result in self._results}

    @functools.cached_property
    def _run_by_provider(self) -> set[int]:
        return set(map(id, self._old.unpaired))

    @functools.cached_property
    def _doubtful(self) -> set[int]:
        orphans = set(map(id, self._before.context.pairing.orphans))
        return orphans & _in_doubt(self._old, orphans)

    @functools.cached_property
    def _may_go(self) -> set[int]:
        """A result may go if its call is gone, or if the operator has asked to drop groups that are incomplete."""
        pairing = self._before.context.pairing
        dropped = {call.turn for call in pairing.unanswered} if self._before.context.unanswered == "drop" else ()
        in_groups = {id(result) for call, result in pairing.answers if call.turn in dropped}
        late, hosted = {id(result) for *_, result in pairing.late}, {step.id for step in self._old.unpaired if step.id}
        orphans = {id(one) for one in pairing.orphans if id(one) not in late and one.id not in hosted}
        return in_groups | orphans


def _results(view: View) -> list[Step]:
    return [step for step in (*view.steps, *view.unpaired) if step.kind == RESULT]


def _calls_of_results(reading: Reading) -> dict[int, Step]:
    pairing = reading.context.pairing
    calls = {id(result): call for call, result in pairing.answers}
    calls.update({id(result): call for call, _, result in pairing.late})
    calls.update({id(second): calls[id(first)] for first, second in pairing.duplicate_results})
    shared = {(call.turn, call.id) for _, call in pairing.duplicate_calls}  # Their results cannot be told apart.
    return {key: call for key, call in calls.items() if (call.turn, call.id) not in shared} if shared else calls


def _pair(result: Step, calls: dict[int, Step]) -> tuple[int, int]:
    call = calls.get(id(result))
    return id(result.raw), id(call.raw if call else None)


def written_id(view: View, call: Step) -> str:
    return call.id if value_at(call.raw, view.api.id_keys(call)) == call.id else ""


def _ask(call: Step) -> bytes:
    return encode([call.name, call.arguments])


def _marks(view: View) -> tuple[set[str], set[bytes]]:
    return {written_id(view, call) for call in view.calls} - {""}, set(map(_ask, view.calls))


def _in_doubt(view: View, orphans: set[int]) -> set[int]:
    """Results without ids pair by order. If one function has too many, which one is spare may be unknown.

    Dropping the last is then a guess, unless dropping the first instead would leave the same results.
    """
    runs: defaultdict[tuple[int, str], list[Step]] = defaultdict(list)
    for step in view.steps if orphans else ():
        if step.kind == RESULT and not written_id(view, step):
            runs[step.turn, step.name].append(step)
    doubtful: set[int] = set()
    for run in runs.values():
        kept = [step.raw for step in run if id(step) not in orphans]
        last: list[Json] = [step.raw for step in run[len(run) - len(kept) :]]
        repeats_the_last = all(same_value(step.raw, run[len(kept) - 1].raw) for step in run[len(kept) :])
        if kept and not (repeats_the_last or same_value(kept, last)):
            doubtful.update(map(id, run))
    return doubtful
