"""The digest by which the store knows a message, and a memory that spares working it out again on every turn."""

import hashlib
import json
import marshal
from collections.abc import Hashable, Sequence
from typing import Any

_MAX_REMEMBERED = 100_000  # Messages, of all sessions together: about 17 MB.


def digest(value: object) -> str:
    """Stores hold these, so the form is fixed. The order of an object's keys does not count."""
    canonical = json.dumps(value, sort_keys=True, default=repr)
    return hashlib.sha256(canonical.encode()).hexdigest()[:32]


def _mark(value: Any) -> bytes:
    """Equal marks mean equal digests, and a mark costs far less. It holds only within this process."""
    try:
        return hashlib.sha256(marshal.dumps(value, 2)).digest()  # Later versions also record what is shared.
    except ValueError:  # It holds an ExactNumber.
        return digest(value).encode()


class RecentDigests:
    """Those of each session's last turn, for the sessions that were used last. It holds hashes, and never text."""

    def __init__(self, limit: int = _MAX_REMEMBERED) -> None:
        self._room = limit
        self._by_session: dict[Hashable, dict[bytes, str]] = {}

    def of(self, session: Hashable, values: Sequence[object]) -> list[str]:
        known = self._by_session.get(session, {})
        marks = list(map(_mark, values))
        digests = [known.get(mark) or digest(value) for mark, value in zip(marks, values, strict=True)]
        self._room += len(self._by_session.pop(session, ()))
        self._by_session[session] = dict(zip(marks, digests, strict=True))
        self._room -= len(self._by_session[session])
        while self._room < 0:
            self._room += len(self._by_session.pop(next(iter(self._by_session))))
        return digests
