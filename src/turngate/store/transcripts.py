"""What the journal keeps of an exchange, and how two transcripts differ. Nothing here touches the store."""

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple

from turngate import apis
from turngate.engine import outline
from turngate.engine.check import Checker
from turngate.model.decoding import Document, Unreadable, as_object, decode, encode
from turngate.model.findings import Api, Json
from turngate.model.text import count, inert

_NOT_KEPT = ("stream", "stream_options")  # How a reply travels is no part of the conversation.
_MAX_NAMED = 4


class Item(NamedTuple):
    digest: str
    outline: str
    data: bytes


class Transcript(NamedTuple):
    fields: Item  # The request, with an empty transcript.
    items: list[Item]
    accepted: int  # How many of the items were in the request. The rest are the reply.


def _item(value: Json, words: str) -> Item:
    canonical = json.dumps(value, sort_keys=True, default=repr)
    return Item(hashlib.sha256(canonical.encode()).hexdigest()[:32], words, encode(value))


def transcript_of(body: Json, api: Api, accepted: int | None = None) -> Transcript:
    view = apis.read(apis.APIS[api].listed(body), api)
    entries = outline.entries(view, range(len(view.items)))
    words = (inert(f"{entry['role']} {outline.activity(entry)}".strip(), 120) for entry in entries)
    fields: Json = {key: value for key, value in view.body.items() if key not in _NOT_KEPT}
    items = list(map(_item, view.items, words))
    return Transcript(_item({**fields, view.key: []}, ""), items, len(items) if accepted is None else accepted)


def of_request(request: bytes, api: Api, max_depth: int) -> Transcript | None:
    try:
        return transcript_of(as_object(decode(request, max_depth, exact=True).value), api)
    except Unreadable:
        return None


def of_exchange(request: bytes, reply: list[Json], api: Api, checker: Checker) -> Transcript | None:
    """The request, with the reply if that leaves no call open. An open group waits for the request that completes it.

    None if the request is not whole and valid by itself. `checker` has the contract rules.
    """
    body = apis.APIS[api].listed(as_object(decode(request, checker.max_depth, exact=True).value))
    key = apis.transcript_key(api)
    sent = body.get(key) or []
    for candidate in ({**body, key: [*sent, *reply]}, body) if reply else (body,):
        checked = checker.check_document(Document(candidate), api)
        if checked.view is None or checked.view.server_state or checked.pairing is None:
            return None
        # A shell or computer call need not be answered by contract, but its group is open all the same.
        waiting = (call for call in checked.pairing.pending if call.index >= len(sent))
        if checked.report.ok and all(call.raw.get("execution") == "server" or not call.repeatable for call in waiting):
            return transcript_of(candidate, api, len(sent))
    return None


def common_prefix(old: Sequence[str], new: Sequence[Item]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((position for position, (digest, item) in pairs if digest != item.digest), min(len(old), len(new)))


def describe_change(old: Sequence[Item], new: Sequence[Item], key: str) -> str:
    """How a request differs from the last accepted one, in roles and ids."""
    same = common_prefix([item.digest for item in old], new)
    old, new = old[same:], new[same:]
    tail = common_prefix([item.digest for item in reversed(old)], new[::-1])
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
