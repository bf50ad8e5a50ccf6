"""Writes a session's transcript and reply to the store when one of its requests has finished."""

from collections.abc import Callable
from typing import NamedTuple

from turngate.apis import APIS
from turngate.model.reply.framing import StreamEvent
from turngate.store import sessions, transcripts
from turngate.store.last_request import LastRequests
from turngate.store.pool import Pool
from turngate.store.sessions import Pinned
from turngate.telemetry.background import Background
from turngate.telemetry.event import Event
from turngate.telemetry.losses import Losses

MAX_JOURNALLED_BYTES = 16 * 1024 * 1024  # This limits a request and a reply separately.
_MAX_QUEUED = 128 * 1024 * 1024


class _Exchange(NamedTuple):
    session: Pinned
    started: int
    request: bytes
    reply: bytes | list[StreamEvent]  # It is empty if the reply did not arrive whole.

    @property
    def size(self) -> int:
        reply = self.reply
        reply_bytes = len(reply) if isinstance(reply, bytes) else sum(128 + len(event.data) for event in reply)
        return 1024 + len(self.request) + reply_bytes


class Journal:
    def __init__(self, pool: Pool, losses: Losses, max_depth: int) -> None:
        self._pool, self._losses = pool, losses
        self._contract, self._last_requests = transcripts.Contract(max_depth), LastRequests()
        self._followed: dict[str, Pinned] = {}  # The key is the request id.
        self._queue: Background[_Exchange] = Background(
            self._commit, lambda lost, error: losses.report("journal", lost, error), max_bytes=_MAX_QUEUED, max_batch=1
        )

    def follow(self, event: Event, session: Pinned) -> None:
        """Journal this request in `session`, if the upstream accepts it."""
        self._followed[event.request_id] = session

    def decided(self, event: Event) -> None:
        """Only the upstream's answer makes a request part of its session."""

    def finished(self, event: Event) -> None:
        session = self._followed.pop(event.request_id, None)
        if session is None or event.body is None:
            return
        if event.upstream_status is None or event.upstream_status >= 300 or event.reply_is_error:
            return
        if len(event.body) > MAX_JOURNALLED_BYTES:
            self._losses.count("journal", 1)
        else:
            exchange = _Exchange(session, event.started, event.body, event.reply or [])
            self._queue.put(exchange, exchange.size)

    def _commit(self, exchanges: list[_Exchange]) -> None:
        ((session, started, request, reply),) = exchanges
        api = session.api
        replies = APIS[api].replies
        items = (
            replies.entries_of_bytes(reply, streamed=False)
            if isinstance(reply, bytes)
            else replies.entries_of_stream(reply)
        )
        last = self._last_requests.of((session.seq, api))
        transcript, last = transcripts.of_exchange(request, items, api, self._contract, last)
        self._last_requests.keep((session.seq, api), last)
        self._pool.use(lambda database: sessions.commit(database, session, transcript, started))

    def close(self, patient: Callable[[], bool]) -> None:
        self._losses.left_at_exit("journal", self._queue.close(patient))
