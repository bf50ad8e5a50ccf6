"""Stores the mode of each client's latest request at each upstream, so that the report knows what is enforced."""

from collections.abc import Mapping

from turngate.store.database import Database

MAX_MODES = 10_000

Modes = Mapping[tuple[str, str], tuple[int, str]]  # A client's name and an upstream lead to a time and a mode.


def note(database: Database, modes: Modes) -> None:
    """The caller holds the transaction."""
    database.run_many(
        """INSERT INTO turngate_modes AS old (name, upstream, last_at, mode) VALUES (?, ?, ?, ?)
        ON CONFLICT (name, upstream) DO UPDATE SET last_at = excluded.last_at, mode = excluded.mode
        WHERE excluded.last_at >= old.last_at""",
        ((*key, *value) for key, value in modes.items()),
    )


def latest(database: Database) -> dict[tuple[str, str], str]:
    rows = database.run("SELECT name, upstream, mode FROM turngate_modes")
    return {(name, upstream): mode for name, upstream, mode in rows}
