"""The session journal as a worker uses it. A request waits only for the pin, and not for long."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from turngate.core.checking import Checker
from turngate.core.events import StreamEvent
from turngate.core.findings import Api, History
from turngate.core.readers import transcript_key
from turngate.core.replies import reply_items, stream_items
from turngate.records import sessions, transcripts
from turngate.records.background import Background
from turngate.records.database import Database
from turngate.records.pool import Pool
from turngate.records.recorder import Recorder
from turngate.records.sessions import Key, Session

T = TypeVar("T")
PIN_SECONDS = 0.25
MAX_JOURNALLED_BYTES = 16 * 1024 * 1024  # Of a request, and of a reply.
_THREADS = 4
_MAX_QUEUED = 128 * 1024 * 1024


class Claim(NamedTuple):
    """A request's claim on a session."""

    upstream: str
    credential: bytes | None
    id: str
    api: Api
    history: History


class Exchange(NamedTuple):
    session: Session
    started: int
    request: bytes
    reply: bytes | None  # One or the other, if it arrived whole.
    events: list[StreamEvent] | None


class Journal:
    def __init__(self, recorder: Recorder, pool: Pool, max_depth: int) -> None:
        self._recorder, self._pool, self._max_depth = recorder, pool, max_depth
        # A reused id makes no group partial, and an export renames it.
        self._contract = Checker(rules={"reused_tool_call_id": "off"}, max_depth=max_depth)
        self._threads = ThreadPoolExecutor(_THREADS)
        self._free_threads = asyncio.Semaphore(_THREADS)
        self._exchanges: Background[Exchange] = Background(
            self._commit, lambda lost, error: recorder.lost("journal", lost, error), max_bytes=_MAX_QUEUED, max_batch=1
        )

    async def _briefly(self, work: Callable[[Database], T | None]) -> T | None:
        try:
            async with asyncio.timeout(PIN_SECONDS):
                # The wait is here, where giving up frees `work`. The executor's queue would keep it, and its body.
                await self._free_threads.acquire()
                running = asyncio.wrap_future(self._threads.submit(lambda: self._use(work)))
                running.add_done_callback(lambda _: self._free_threads.release())
                return await asyncio.shield(running)
        except TimeoutError:
            self._recorder.lost("journal", 1, None)
            return None

    def _use(self, work: Callable[[Database], T | None]) -> T | None:
        try:
            return self._pool.use(work)
        except Exception as error:  # noqa: BLE001 - whatever is wrong with the store, the request goes on.
            self._recorder.lost("journal", 1, error)
            return None

    async def pin(self, claim: Claim) -> Session | None:
        """The session as it is stored, or None if the store did not say in time."""
        return await self._briefly(lambda database: sessions.pin(database, _key(database, claim), *claim[3:]))

    async def look_up(self, claim: Claim, request: bytes) -> tuple[Session, str | None] | None:
        """For a request that is refused, and so pins nothing: its session, and what changed since the last one."""

        def work(database: Database) -> tuple[Session, str | None] | None:
            session = sessions.get(database, _key(database, claim))
            if session is None:
                return None
            comparable = session.accepted and session.api == claim.api and len(request) <= MAX_JOURNALLED_BYTES
            new = transcripts.of_request(request, claim.api, self._max_depth) if comparable else None
            if new is None:
                return session, None
            old = sessions.last_accepted(database, session)
            return session, transcripts.describe_change(old, new.items, transcript_key(claim.api))

        return await self._briefly(work)

    def add(self, exchange: Exchange) -> None:
        if len(exchange.request) > MAX_JOURNALLED_BYTES:
            self._recorder.metrics.count("lost_records", "journal")
        else:
            reply_bytes = len(exchange.reply or b"") + sum(128 + len(event.data) for event in exchange.events or ())
            self._exchanges.put(exchange, 1024 + len(exchange.request) + reply_bytes)

    def _commit(self, exchanges: list[Exchange]) -> None:
        def work(database: Database) -> None:
            for session, started, request, reply, events in exchanges:
                items = (
                    reply_items(session.api, reply, streamed=False)
                    if reply
                    else stream_items(session.api, events or ())
                )
                transcript = transcripts.of_exchange(request, items, session.api, self._contract)
                sessions.commit(database, session, transcript, started)

        self._pool.use(work)

    def close(self, patient: Callable[[], bool]) -> None:
        self._recorder.left_at_exit("journal", self._exchanges.close(patient))
        self._threads.shutdown(wait=False, cancel_futures=True)


def _key(database: Database, claim: Claim) -> Key:
    return Key(claim.upstream, sessions.owner_of(database, claim.credential), claim.id)
