"""Looks up a request's session in the store."""

import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from turngate.apis import transcript_key
from turngate.model.findings import Api, History
from turngate.store import sessions, transcripts
from turngate.store.database import Database
from turngate.store.journal import MAX_JOURNALLED_BYTES
from turngate.store.sessions import Key, Pinned
from turngate.store.threads import StoreThreads, Unavailable

T = TypeVar("T")
WAIT_SECONDS = 0.25  # All of one request's lookups together may take this long.


class Claim(NamedTuple):
    """Identifies the session that a request says it belongs to."""

    upstream: str
    credential: bytes | None  # It is None for the shared scope.
    id: str
    api: Api
    history: History

    def key(self, database: Database) -> Key:
        return Key(self.upstream, sessions.owner_of(database, self.credential), sessions.usable_id(self.id))


class SessionLookup:
    """Makes one request's lookups. Once the store has failed or used up the time, each returns None at once."""

    def __init__(self, threads: StoreThreads, claim: Claim) -> None:
        self._threads, self.claim = threads, claim
        self._seconds_left: float | None = WAIT_SECONDS

    async def find(self) -> Pinned | None:
        claim = self.claim
        return await self._ask(lambda database: sessions.get(database, claim.key(database)))

    async def begin(self) -> Pinned | None:
        """Returns the session as it is stored: of two first requests, one wins."""
        claim = self.claim
        return await self._ask(lambda database: sessions.pin(database, claim.key(database), claim.api, claim.history))

    async def change_since(self, session: Pinned, request: bytes, max_depth: int) -> str | None:
        """Describes how `request` differs from the last one that the session accepted."""

        def query(database: Database) -> str | None:
            new = transcripts.of_request(request, session.api, max_depth)
            if new is None:
                return None
            old = sessions.last_accepted(database, session)
            return transcripts.describe_change(old, new.items(), transcript_key(session.api))

        return await self._ask(query) if session.accepted and len(request) <= MAX_JOURNALLED_BYTES else None

    async def _ask(self, query: Callable[[Database], T]) -> T | None:
        if self._seconds_left is None:
            return None
        began = time.monotonic()
        answer = await self._threads.ask(query, self._seconds_left)
        if isinstance(answer, Unavailable):
            self._seconds_left = None
            return None
        self._seconds_left -= time.monotonic() - began
        return answer
