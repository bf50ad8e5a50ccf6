"""What the journal keeps of an exchange, and how two transcripts differ. Nothing here touches the store."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from turngate import apis
from turngate.engine import outline
from turngate.engine.check import Active, Checker
from turngate.model.decoding import Document, Unreadable, as_object, decode, decode_again, encode, without
from turngate.model.findings import Api, Json
from turngate.model.rule import Need
from turngate.model.text import count, inert
from turngate.model.view import View
from turngate.providers import Profile
from turngate.store.digests import digest

_NOT_KEPT = ("stream", "stream_options")  # How a reply travels is no part of the conversation.
_MAX_NAMED = 4

Digester = Callable[[Sequence[object]], list[str]]


class Item(NamedTuple):
    digest: str
    outline: str
    data: bytes


class Transcript(NamedTuple):
    """An entry is outlined and encoded only when it is asked for, since most are in the store already."""

    view: View
    fields: Json  # The request, with an empty transcript.
    fields_digest: str
    digests: list[str]
    accepted: int  # How many of the entries were in the request. The rest are the reply.

    def items(self, start: int = 0) -> list[Item]:
        made = []
        for entry in outline.entries(self.view, range(start, len(self.digests))):
            words = inert(f"{entry['role']} {outline.activity(entry)}".strip(), 120)
            made.append(Item(self.digests[entry["index"]], words, encode(self.view.items[entry["index"]])))
        return made


class Contract(Checker):
    """Says only whether a transcript is valid, and so runs no rule that could at most warn."""

    def __init__(self, max_depth: int) -> None:
        # A reused id makes no group partial, and an export renames it.
        super().__init__(rules={"reused_tool_call_id": "off"}, max_depth=max_depth)

    def plan(self, profile: Profile, absent: tuple[Need | None, ...] = ()) -> list[Active]:
        return [active for active in super().plan(profile, absent) if active.level == "reject"]


def _afresh(values: Sequence[object]) -> list[str]:
    return list(map(digest, values))


def _of_view(view: View, accepted: int, digester: Digester) -> Transcript:
    fields: Json = {**without(view.body, *_NOT_KEPT), view.key: []}
    fields_digest, *digests = digester([fields, *view.items])
    return Transcript(view, fields, fields_digest, digests, accepted)


def transcript_of(body: Json, api: Api) -> Transcript:
    view = apis.read(apis.APIS[api].listed(body), api)
    return _of_view(view, len(view.items), _afresh)


def of_request(request: bytes, api: Api, max_depth: int) -> Transcript | None:
    try:
        return transcript_of(as_object(decode(request, max_depth, exact=True).value), api)
    except Unreadable:
        return None


def of_exchange(
    request: bytes, reply: list[Json], api: Api, checker: Contract, digester: Digester
) -> Transcript | None:
    """The request, with the reply if that leaves no call open. An open group waits for the request that completes it.

    None if the request is not whole and valid by itself.
    """
    body = apis.APIS[api].listed(as_object(decode_again(request)))
    key = apis.transcript_key(api)
    sent = body.get(key) or []
    for candidate in ({**body, key: [*sent, *reply]}, body) if reply else (body,):
        checked = checker.check_document(Document(candidate), api)
        if checked.view is None or checked.view.server_state or checked.pairing is None:
            return None
        # A shell or computer call need not be answered by contract, but its group is open all the same.
        waiting = (call for call in checked.pairing.pending if call.index >= len(sent))
        if checked.report.ok and all(call.raw.get("execution") == "server" or not call.repeatable for call in waiting):
            return _of_view(checked.view, len(sent), digester)
    return None


def common_prefix(old: Sequence[str], new: Sequence[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((position for position, (one, other) in pairs if one != other), min(len(old), len(new)))


def describe_change(old: Sequence[Item], new: Sequence[Item], key: str) -> str:
    """How a request differs from the last accepted one, in roles and ids."""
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
