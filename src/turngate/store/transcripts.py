"""Works out what the journal keeps of an exchange, and how two transcripts differ. It never touches the store."""

import hashlib
import json
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

from turngate import apis
from turngate.engine import outline
from turngate.engine.check import Active, Checker
from turngate.model.findings import Api, Json
from turngate.model.json.decoding import (
    Document,
    Unreadable,
    as_object,
    decode,
    decode_again,
    encode,
    value_at,
    without,
)
from turngate.model.request.pairing import Pairing
from turngate.model.request.view import View
from turngate.model.rule import Need
from turngate.model.text import count, inert
from turngate.providers import Profile
from turngate.store.last_request import Entry, LastRequest, shortened

_NOT_KEPT = ("stream", "stream_options")  # How a reply travels is no part of the conversation.
_MAX_NAMED = 4
_CANONICAL = json.JSONEncoder(sort_keys=True, default=repr)


def digest(value: object) -> str:
    """Stores hold these, so the form is fixed. The order of an object's keys does not count."""
    return hashlib.sha256(_CANONICAL.encode(value).encode()).hexdigest()[:32]


class Item(NamedTuple):
    digest: str
    outline: str
    data: bytes


class Transcript(NamedTuple):
    """An entry is outlined and encoded only when it is asked for, since most are in the store already."""

    view: View  # It may lack the first entries.
    whole_view: Callable[[], View]
    fields_digest: str
    digests: list[str]
    accepted: int  # This many of the entries were in the request. The rest are the reply.

    @property
    def fields(self) -> Json:
        return _fields(self.view)

    def items(self, start: int = 0) -> list[Item]:
        wanted = self.digests[start:]
        view = self.view if len(wanted) <= len(self.view.items) else self.whole_view()
        entries = outline.entries(view, range(len(view.items) - len(wanted), len(view.items)))
        return [
            Item(
                own,
                inert(f"{entry['role']} {outline.activity(entry)}".strip(), 120),
                encode(view.items[entry["index"]]),
            )
            for own, entry in zip(wanted, entries, strict=True)
        ]


class Contract(Checker):
    """Says only whether a transcript is valid, and so runs no rule that could at most warn."""

    def __init__(self, max_depth: int) -> None:
        # A reused id makes no group partial, and an export renames it.
        super().__init__(rules={"reused_tool_call_id": "off"}, max_depth=max_depth)

    def plan(self, profile: Profile, absent: tuple[Need | None, ...] = ()) -> list[Active]:
        return [active for active in super().plan(profile, absent) if active.level == "reject"]


def _fields(view: View) -> Json:
    """Returns the request with an empty transcript."""
    return {**without(view.body, *_NOT_KEPT), view.key: []}


def transcript_of(body: Json, api: Api) -> Transcript:
    view = apis.read(apis.APIS[api].listed(body), api)
    return Transcript(view, lambda: view, digest(_fields(view)), list(map(digest, view.items)), len(view.items))


def of_request(request: bytes, api: Api, max_depth: int) -> Transcript | None:
    try:
        return transcript_of(as_object(decode(request, max_depth, exact=True).value), api)
    except Unreadable:
        return None


def of_exchange(
    request: bytes, reply: list[Json], api: Api, checker: Contract, last: LastRequest
) -> tuple[Transcript | None, LastRequest]:
    """Returns the exchange's transcript, or None if the request is not whole and valid, and the next `last`.

    What the last turn has shown to be valid and settled is neither parsed nor checked again.
    """
    text, key = request.decode("utf-8-sig"), apis.transcript_key(api)
    for known in (last.entries, ()):  # Entries that fail by themselves may pass together with the entries before them.
        body, skipped, marks, fields_mark = shortened(text, key, known)
        body = apis.APIS[api].listed(body)
        if (valid := _valid(body, reply, api, checker)) or not skipped:
            break
    if valid is None:
        return None, last
    view, pairing = valid

    seen = {entry.mark: entry.digest for entry in (last.fields, *last.entries[skipped:]) if entry}
    fields = Entry(fields_mark, seen.get(fields_mark) or digest(_fields(view)), False)
    new = zip(marks, view.items, _settled(view, pairing), strict=False)  # The reply has no marks.
    entries = [*known[:skipped], *(Entry(mark, seen.get(mark) or digest(item), settled) for mark, item, settled in new)]
    digests = [*(entry.digest for entry in entries), *map(digest, view.items[len(marks) :])]

    def whole_view() -> View:
        return apis.read({**view.body, key: [*decode_again(request)[key][:skipped], *view.items]}, api)

    accepted = skipped + len(body.get(key) or ())
    return Transcript(view, whole_view, fields.digest, digests, accepted), LastRequest(fields, entries)


def _valid(body: Json, reply: list[Json], api: Api, checker: Contract) -> tuple[View, Pairing] | None:
    """Reads the request, with the reply if that leaves no call open. An open group waits for the next request."""
    key = apis.transcript_key(api)
    sent = body.get(key) or []
    for candidate in ({**body, key: [*sent, *reply]}, body) if reply else (body,):
        checked = checker.check_document(Document(candidate), api)
        if checked.view is None or checked.view.server_state or checked.pairing is None:
            return None
        # A shell or computer call need not be answered by contract, but its group is open all the same.
        waiting = (call for call in checked.pairing.pending if call.index >= len(sent))
        if checked.report.ok and all(call.raw.get("execution") == "server" or not call.repeatable for call in waiting):
            return checked.view, checked.pairing
    return None


def _settled(view: View, pairing: Pairing) -> list[bool]:
    """Tells, for each entry, whether every call up to it has its result by then."""
    reach = list(range(len(view.items)))
    for call, result in pairing.answers:
        reach[call.index] = max(reach[call.index], result.index)
    # A call without an id of its own gets its number from the calls before it.
    numbered = (call for call in view.calls if not value_at(call.raw, view.api.id_keys(call)))
    for call in (*pairing.pending, *numbered):
        reach[call.index] = len(reach)
    return [index == furthest for index, furthest in enumerate(accumulate(reach, max))]


def common_prefix(old: Sequence[str], new: Sequence[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((position for position, (one, other) in pairs if one != other), min(len(old), len(new)))


def describe_change(old: Sequence[Item], new: Sequence[Item], key: str) -> str:
    """Describes how a request differs from the last accepted one, in roles and ids."""
    same = common_prefix([item.digest for item in old], [item.digest for item in new])
    old, new = old[same:], new[same:]
    tail = common_prefix([item.digest for item in reversed(old)], [item.digest for item in reversed(new)])
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    # A history that lost its start has moved, not changed.
    kept = {item.digest for item in old} & {item.digest for item in new[: len(old)]}
    gone = [item for item in old if item.digest not in kept]
    added = [item for at, item in enumerate(new) if item.digest not in kept or at >= len(old)]
    changes = [f"{verb} {_named(items)}" for verb, items in (("removed", gone), ("added", added)) if items]
    if not changes:
        said = f"the order changed from {key}[{same}] on" if old else "the transcript is unchanged"
        return f"Since this session's last accepted request, {said}."
    return f"Since this session's last accepted request, from {key}[{same}] on: {'; '.join(changes)}."


def _named(items: Sequence[Item]) -> str:
    names = [item.outline for item in items[:_MAX_NAMED]] + ["..."] * (len(items) > _MAX_NAMED)
    return f"{count(len(items), 'message')} [{' | '.join(names)}]"
