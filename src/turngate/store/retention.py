"""Deletes old records, and chooses which to delete when the store is full.

One client's retry loop must not push out the records of the others. So the client with the most records loses some
first: the repeats of its most repeated problem, down to a sample (the first record and the newest ones), and then its
oldest records. Captured bodies are chosen in the same way.
"""

import time

from turngate.store import counts, modes
from turngate.store.database import Database

MAX_CAPTURES = 200
MAX_SAMPLE = 20  # Each problem keeps this many records while its client has other repeats to delete.
MAX_BARE_CAUSES = 2000  # This many causes are kept although all their records are gone.
MIN_CONVERSATIONS = 10_000  # This many rows of conversations are kept, or `max_records` if that is more.
_AT_ONCE = 2000  # A transaction deletes at most this many records, so it never holds the write lock for long.
_PAUSE_SECONDS = 0.01  # This pause between transactions lets other writers get the lock.


def _least_needed(database: Database, source: str, sample: int, number: int) -> list[int]:
    """Returns the `seq` of the `number` rows to delete first. `source` selects seq, at, fingerprint and client.

    `worth` ranks the rows of each problem: the newest, the first, and then the rest from new to old. `shares` ranks
    those of each client: the samples from new to old, and then the repeats. The highest ranks are deleted.
    """
    sql = f"""
        WITH repeats AS (
            SELECT seq, at, client, count(*) OVER whole AS size, row_number() OVER whole AS nth
            FROM ({source}) AS source WINDOW whole AS (PARTITION BY fingerprint ORDER BY at DESC, seq DESC
            ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
        ), worth AS (
            SELECT seq, at, client, CASE WHEN nth = 1 THEN 1 WHEN nth = size THEN 2 ELSE nth + 1 END AS nth FROM repeats
        ), shares AS (
            SELECT seq, at, row_number() OVER
            (PARTITION BY name ORDER BY CASE WHEN nth <= ? THEN 0 ELSE nth END, at DESC, seq DESC) AS place
            FROM worth LEFT JOIN (SELECT DISTINCT client, name FROM turngate_causes) AS names USING (client)
        )
        SELECT seq FROM shares ORDER BY place DESC, at, seq LIMIT ?"""
    return [seq for (seq,) in database.run(sql, sample, number)]


def trim_captures(database: Database) -> None:
    """The caller holds the transaction."""
    excess = database.number("SELECT count(*) FROM turngate_captures") - MAX_CAPTURES
    if excess > 0:
        source = """SELECT seq, at, fingerprint, client FROM turngate_records WHERE seq IN (
            SELECT (SELECT min(seq) FROM turngate_records WHERE request_id = bodies.request_id)
            FROM turngate_captures AS bodies)"""
        database.run_many(
            "DELETE FROM turngate_captures WHERE request_id = (SELECT request_id FROM turngate_records WHERE seq = ?)",
            zip(_least_needed(database, source, 1, excess)),
        )


def prune(database: Database, before: int, keep: int) -> bool:
    """Delete some of what is older than `before`, and then all beyond `keep` records. True if there may be more."""
    with database.transaction():
        old = database.run(f"SELECT seq FROM turngate_records WHERE at < ? LIMIT {_AT_ONCE}", before)
        _delete(database, [seq for (seq,) in old])
        if len(old) == _AT_ONCE:
            return True
        counts.prune(database, before)
        database.run("DELETE FROM turngate_problems WHERE last_at < ?", before)
        _trim(database, "turngate_modes", before, modes.MAX_MODES)
        _trim(database, "turngate_conversations", before, max(keep, MIN_CONVERSATIONS))
        ended = "SELECT cause FROM turngate_causes GROUP BY cause HAVING max(last_at) < ?"
        if database.run("SELECT 1 FROM turngate_causes WHERE last_at < ? LIMIT 1", before):
            database.run(f"DELETE FROM turngate_causes WHERE cause IN ({ended})", before)
    _thin(database, keep)
    return False


def _trim(database: Database, table: str, before: int, keep: int) -> None:
    """Delete the rows that were last seen before `before`, and the oldest beyond `keep`."""
    beyond = database.run(f"SELECT last_at + 1 FROM {table} ORDER BY last_at DESC LIMIT 1 OFFSET ?", keep)
    database.run(f"DELETE FROM {table} WHERE last_at < ?", max([before, *(at for (at,) in beyond)]))


def _thin(database: Database, keep: int) -> None:
    width = "SELECT (SELECT max(seq) FROM turngate_records) - (SELECT min(seq) FROM turngate_records) + 1"
    if database.number(width) <= keep:
        return
    with database.snapshot():
        excess, batches = database.number("SELECT count(*) FROM turngate_records") - keep, _batches_thinned(database)
        if excess <= 0:
            return
        # Choosing reads every record, so a large store deletes 1% extra, to do it less often.
        room = keep // 100 if keep >= 10_000 else 0
        source = "SELECT seq, at, fingerprint, client FROM turngate_records"
        chosen = _least_needed(database, source, max(1, min(MAX_SAMPLE, keep // 1000)), excess + room)
    for start in range(0, len(chosen), _AT_ONCE):
        with database.transaction():
            if _batches_thinned(database) != batches:  # Another worker is deleting too, so this choice is stale.
                return
            batches += 1
            database.run("UPDATE turngate_meta SET value = ? WHERE name = 'thinned'", str(batches))
            _delete(database, chosen[start : start + _AT_ONCE])
            if start + _AT_ONCE >= len(chosen):
                _forget_bare_causes(database)
        time.sleep(_PAUSE_SECONDS)


def _batches_thinned(database: Database) -> int:
    """Returns how many batches have ever been deleted for lack of room."""
    return database.number("SELECT CAST(value AS BIGINT) FROM turngate_meta WHERE name = 'thinned'")


def has_thinned(database: Database) -> bool:
    """Tells whether records have ever been deleted for lack of room."""
    return _batches_thinned(database) > 0


def _delete(database: Database, chosen: list[int]) -> None:
    """Deletes these records, and the bodies, tags and problems that have no record left."""
    if not chosen:
        return
    listed = ", ".join(map(str, chosen))
    gone = database.run(f"DELETE FROM turngate_records WHERE seq IN ({listed}) RETURNING request_id, fingerprint")
    requests, problems = ({(row[column],) * 2 for row in gone} for column in (0, 1))
    for table, column, keys in (
        ("turngate_captures", "request_id", requests),
        ("turngate_tags", "request_id", requests),
        ("turngate_problems", "fingerprint", problems),
    ):
        left = f"SELECT 1 FROM turngate_records WHERE {column} = ?"
        database.run_many(f"DELETE FROM {table} WHERE {column} = ? AND NOT EXISTS ({left})", keys)


def _forget_bare_causes(database: Database) -> None:
    bare = database.run(
        """SELECT cause, client FROM turngate_causes AS own WHERE NOT EXISTS
        (SELECT 1 FROM turngate_problems WHERE cause = own.cause AND client = own.client)
        ORDER BY number DESC, first_at LIMIT ? OFFSET ?""",
        *(2**31, MAX_BARE_CAUSES),
    )
    database.run_many("DELETE FROM turngate_causes WHERE cause = ? AND client = ?", bare)
