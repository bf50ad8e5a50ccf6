"""Finds the gentlest edit with which the provider takes the whole request, among those that rescue would try."""

from collections.abc import Iterator, Sequence

from turngate.engine import bounds
from turngate.engine.check import Reading
from turngate.engine.decide import Job, decide
from turngate.engine.diagnose import words
from turngate.engine.diagnose.causes import Cause, Culprit, Remedy
from turngate.engine.diagnose.probing import Prober, Reply
from turngate.engine.editor import Edit
from turngate.engine.rescue.attempts import Attempts, Outcome, Send
from turngate.engine.rescue.memory import Memory
from turngate.model.findings import Json, show_path
from turngate.model.json.decoding import Document, decode_again, encode, value_at

_TRIES = 24  # Most of rescue's tries leave the culprit as it is, and so are never sent.


def removal(prober: Prober, before: Reading, after: Json, culprits: Sequence[Culprit]) -> Remedy:
    """Describe the plain removal of these culprits. The probes have named them, as an error would have."""
    reading = prober.checker.read(Document(after, surrogates=True), prober.api.name, prober.facts)
    named = bounds.Named().with_places(before.view, [path for one in culprits for path in one.around], counted=False)
    return Remedy([edit for one in culprits for edit in _edits(one)], breach=bounds.breach(before, reading, named))


def _edits(culprit: Culprit) -> Iterator[Edit]:
    said = "took this out"
    if culprit.kind == "characters":
        said = "took those characters out"
    elif culprit.kind in ("name", "form", "length", "value"):
        said = "took this out, or put a plain value in its place"
    for path in culprit.around:
        yield Edit("diagnose", show_path(path), said, lossy=True)


def rescued(
    prober: Prober, body: Json, causes: Sequence[tuple[Cause, Reply]], known: Remedy | None = None
) -> Remedy | None:
    """Drive rescue, in search of an edit that is gentler than the known one.

    A try that leaves a cause whole is answered with that cause's error, and costs no probe.
    """
    sends = 2 if known else 4
    is_slight = all(one.kind in ("option", "field", "characters") for cause, _ in causes for one in cause.culprits)
    memory, data = Memory(lambda: 0), encode(body)
    checker = prober.checker.replace(history="direct", policy=None)
    job = Job(checker, "rescue", prober.api.name, data, prober.facts, recall=memory.recall(b""), attempts=_TRIES)
    attempts = Attempts(job, decide(job), memory)
    step: object = attempts.start()
    while isinstance(step, Send):
        edited, edits = decode_again(step.body or data), attempts.tries[-1].edits
        left = (reply for cause, reply in causes if not any(_is_touched(one, body, edited) for one in cause.culprits))
        reply = next(left, None)
        if reply is None and known and known.breach is None:
            is_harsher = any(edit.lossy for edit in edits) or (is_slight and len(edits) > len(known.edits))
            reply = causes[0][1] if is_harsher else None
        if reply is None:
            if not sends:
                return None
            sends -= 1
            is_about_limit = any(cause.smallest is None for cause, _ in causes)
            error, reply = prober.ask(prober.probe_of(edited, own_limit=is_about_limit), expected=causes[0][0].error)
            if error is None:
                return Remedy(edits, by_rescue=True)
            if error.kind == "policy":
                return None
        step = attempts.after(Outcome(reply.status, reply.error or b""))
    return None


def _is_touched(culprit: Culprit, before: Json, after: Json) -> bool:
    """Edits move things, so a culprit is sought by its value and not by its place."""
    top, key = culprit.path[0], culprit.path[-1]
    if before.get(str(top)) == after.get(str(top)):
        return False
    if culprit.kind in ("turn", "count", "size"):
        return True
    # A call or a block may be at fault for its neighbours, so any change to their list counts.
    place = culprit.path[:-1] if culprit.kind == "field" and isinstance(key, int) else culprit.path
    value = value_at(before, place)

    def occurrences(body: Json) -> int:
        if culprit.kind == "characters":
            return sum(words.text_of(one).count(culprit.value) for _, one in words.nodes(body) if type(one) is str)
        return sum(one == value and (isinstance(key, int) or path[-1:] == (key,)) for path, one in words.nodes(body))

    return occurrences(after) < occurrences(before)
