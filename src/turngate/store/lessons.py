"""Keeps the table through which workers and replicas share what `rescue` has learnt.

The store does not interpret a lesson. Its key and id are hashes, and its text holds nothing that a caller wrote.
"""

from collections.abc import Sequence

from turngate.store.database import Database, placeholders
from turngate.store.pool import Pool
from turngate.store.threads import StoreThreads, Unavailable
from turngate.telemetry.losses import Losses
from turngate.telemetry.record import now

WAIT_SECONDS = 0.5
MAX_PER_KEY = 128
MAX_LESSONS = 100_000
_AT_ONCE = 500  # One statement names at most this many keys or rows.
_LOCK = 0x6C6573736F6E73  # On PostgreSQL this lock lets a lesson be saved while records are being written.


class SharedLessons:
    """Reads and writes lessons off the event loop. A store that fails or stalls is logged, and never raises."""

    def __init__(self, pool: Pool, losses: Losses) -> None:
        # Writers may all be waiting for the store's lock, which readers do not need, so each kind has its own threads.
        self._readers, self._writers = StoreThreads(pool, losses, "store"), StoreThreads(pool, losses, "store")

    async def look_up(self, keys: Sequence[bytes]) -> dict[bytes, list[str]]:
        """Return the unexpired texts under each key, the newest first. A key that has none is left out."""
        if not keys:
            return {}
        distinct = list(set(keys))
        found = await self._readers.ask(lambda database: find(database, distinct), WAIT_SECONDS)
        return {} if isinstance(found, Unavailable) else found

    async def save(self, rows: Sequence[tuple[bytes, bytes, int, str]]) -> None:
        """Save rows of key, id, expiry in milliseconds since the epoch, and text. Each replaces its key and id's."""
        if copied := list(rows):  # The write may go on after this has stopped waiting for it.
            await self._writers.ask(lambda database: insert(database, copied), WAIT_SECONDS)

    def close(self) -> None:
        self._readers.close()
        self._writers.close()


def find(database: Database, keys: Sequence[bytes]) -> dict[bytes, list[str]]:
    found: dict[bytes, list[str]] = {}
    for start in range(0, len(keys), _AT_ONCE):
        some = keys[start : start + _AT_ONCE]
        sql = f"""SELECT key, text FROM turngate_lessons
            WHERE key IN ({placeholders(len(some))}) AND expires > ? ORDER BY seq DESC"""
        for key, text in database.run(sql, *some, now()):
            found.setdefault(bytes(key), []).append(bytes(text).decode(errors="surrogatepass"))
    return found


def insert(database: Database, rows: Sequence[tuple[bytes, bytes, int, str]]) -> None:
    """Each key keeps its newest unexpired rows. A text is stored as bytes, so that any string comes back the same."""
    latest = {(key, id_): (expires, text.encode(errors="surrogatepass")) for key, id_, expires, text in rows}
    with database.transaction(_LOCK):
        database.run_many("DELETE FROM turngate_lessons WHERE key = ? AND id = ?", latest)
        database.run_many(
            "INSERT INTO turngate_lessons (key, id, expires, text) VALUES (?, ?, ?, ?)",
            ((*name, *value) for name, value in latest.items()),
        )
        database.run_many(
            """DELETE FROM turngate_lessons WHERE key = ? AND seq NOT IN
            (SELECT seq FROM turngate_lessons WHERE key = ? AND expires > ? ORDER BY seq DESC LIMIT ?)""",
            ((key, key, now(), MAX_PER_KEY) for key in {key for key, _ in latest}),
        )


def prune(database: Database) -> bool:
    """Delete some expired lessons, or else some of the oldest beyond `MAX_LESSONS`. True if there may be more."""
    chosen = database.run("SELECT seq FROM turngate_lessons WHERE expires <= ? LIMIT ?", now(), _AT_ONCE)
    if len(chosen) < _AT_ONCE:
        sql = "SELECT seq FROM turngate_lessons WHERE expires > ? ORDER BY seq DESC LIMIT ? OFFSET ?"
        chosen += database.run(sql, now(), _AT_ONCE, MAX_LESSONS)
    if chosen:
        with database.transaction(_LOCK):
            database.run_many("DELETE FROM turngate_lessons WHERE seq = ?", chosen)
    return len(chosen) >= _AT_ONCE
