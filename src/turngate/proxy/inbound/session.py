"""Looks up a request's session before the decision, and begins it or compares with it afterwards."""

from turngate.engine.decide import Job, Pin
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.inbound.request import Request
from turngate.store.journal import Journal
from turngate.store.session_lookup import Claim, SessionLookup
from turngate.store.sessions import Pinned
from turngate.store.threads import StoreThreads
from turngate.telemetry.event import Event


class Visit:
    """Represents one request in a session. A broken request begins no session, and is not journalled."""

    def __init__(self, lookup: SessionLookup, journal: Journal, session: Pinned | None) -> None:
        self._lookup, self._journal, self._session = lookup, journal, session
        self.journalled = False
        self.change: str | None = None  # This says how a broken request differs from the last accepted one.

    @property
    def pin(self) -> Pin | None:
        return self._session and Pin(self._lookup.claim.id, self._session.api, self._session.history)

    def _fits(self, session: Pinned) -> bool:
        return (session.api, session.history) == (self._lookup.claim.api, self._lookup.claim.history)

    async def loses_race_to_begin(self) -> bool:
        """Begin the session if there was none. True if a request on other terms has begun it meanwhile."""
        if self._session is not None:
            return False
        self._session = await self._lookup.begin()
        return self._session is not None and not self._fits(self._session)

    async def conclude(self, event: Event, job: Job, *, broken: bool) -> None:
        if self._session is None or not self._fits(self._session):
            return
        if broken:
            self.change = await self._lookup.change_since(self._session, job.data, job.checker.max_depth)
        else:
            self._journal.follow(event, self._session)
            self.journalled = True

    async def explain_refusal(self, event: Event, max_depth: int) -> None:
        """If the upstream refused the request, add to that record how it differs from the last accepted one."""
        for record in event.later:
            if record.event == "upstream_rejected" and self._session is not None and event.body is not None:
                record.session_change = await self._lookup.change_since(self._session, event.body, max_depth)


class Sessions:
    """With `shared`, a session belongs to every caller, and otherwise to one credential."""

    def __init__(self, threads: StoreThreads, journal: Journal, *, shared: bool) -> None:
        self._threads, self._journal, self._shared = threads, journal, shared

    async def look_up(self, exchange: Exchange, request: Request) -> Visit | None:
        """Adds the session to the request's job. Returns None if the request names no session."""
        session_id = exchange.text(b"x-turngate-session")
        if session_id is None:
            return None
        job, credential = request.job, None if self._shared else exchange.credential
        claim = Claim(exchange.event.upstream, credential, session_id, job.api, job.checker.history)
        lookup = SessionLookup(self._threads, claim)
        visit = Visit(lookup, self._journal, await lookup.find())
        request.job = job._replace(session=visit.pin)
        return visit
