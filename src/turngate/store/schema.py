"""The store's tables, and opening a store: recognising it, creating it, and bringing an older one up to date.

To change the schema, append a migration. A released one is never edited: stores made with it must go on opening.
"""

import contextlib
import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from turngate.model.text import inert
from turngate.store import ledger
from turngate.store.database import Database, StoreError, StoreUnavailable, shown

_APPLICATION_ID = 0x54474154  # "TGAT", in bytes 68 to 71 of a SQLite file.
SIDE_FILES = ("-wal", "-shm")  # What SQLite keeps beside an open file.

MIGRATIONS: Sequence[Sequence[str]] = (
    (
        """CREATE TABLE turngate_records (
            seq {serial}, at BIGINT NOT NULL, request_id TEXT NOT NULL, fingerprint {name}, event {name},
            rule {name}, model {name}, client {name}, upstream {name}, data TEXT NOT NULL)""",
        "CREATE INDEX turngate_records_by_request ON turngate_records (request_id)",
        # Each listing reads one of these three in its own order, and never the wide rows.
        """CREATE INDEX turngate_records_by_time
            ON turngate_records (at, fingerprint, event, rule, model, client, upstream)""",
        """CREATE INDEX turngate_records_by_problem
            ON turngate_records (fingerprint, at, event, rule, model, client, upstream)""",
        "CREATE INDEX turngate_records_by_kind ON turngate_records (event, rule, model, client, upstream, at)",
        "CREATE TABLE turngate_captures (request_id TEXT PRIMARY KEY, at BIGINT NOT NULL, body {blob} NOT NULL)",
        "CREATE INDEX turngate_captures_by_time ON turngate_captures (at)",
        """CREATE TABLE turngate_sessions (
            seq {serial}, upstream TEXT NOT NULL, owner TEXT NOT NULL, id TEXT NOT NULL, api TEXT NOT NULL,
            history TEXT, created BIGINT NOT NULL, updated BIGINT NOT NULL, written BIGINT NOT NULL DEFAULT 0,
            length INTEGER NOT NULL DEFAULT 0, accepted INTEGER NOT NULL DEFAULT 0, UNIQUE (id, upstream, owner))""",
        "CREATE INDEX turngate_sessions_by_time ON turngate_sessions (updated)",
        # Position -1 holds the request's other fields: the model, the tools, the system text.
        """CREATE TABLE turngate_session_items (
            session BIGINT NOT NULL REFERENCES turngate_sessions (seq) ON DELETE CASCADE, position INTEGER NOT NULL,
            digest TEXT NOT NULL, outline TEXT NOT NULL, data {blob} NOT NULL, PRIMARY KEY (session, position))""",
    ),
    # This only adds, so a replica of the older release can go on writing until its turn to restart comes.
    # `ledger` fills the new tables from the records, a batch at a time.
    (
        "INSERT INTO turngate_meta VALUES ('entered', '0'), ('thinned', '0')",
        "ALTER TABLE turngate_records ADD COLUMN capture TEXT",
        """CREATE TABLE turngate_problems (
            fingerprint {name}, cause {name}, name {name}, client {name}, upstream {name}, event {name}, rule {name},
            {seen}, PRIMARY KEY (fingerprint, cause)) {by_key}""",
        "CREATE INDEX turngate_problems_by_time ON turngate_problems (last_at, fingerprint)",
        "CREATE INDEX turngate_problems_by_cause ON turngate_problems (cause, last_at)",
        # A cause has a row for each version of its client.
        """CREATE TABLE turngate_causes (
            cause {name}, client {name}, version {name}, name {name}, stage {name}, rule {name}, tool {name},
            place {name}, shape {name}, conversations BIGINT NOT NULL, {seen}, PRIMARY KEY (cause, client)) {by_key}""",
        """CREATE TABLE turngate_record_counts (
            span INTEGER NOT NULL, at BIGINT NOT NULL, name {name}, client {name}, model {name}, upstream {name},
            event {name}, rule {name}, cause {name}, {seen},
            PRIMARY KEY (span, at, name, client, model, upstream, event, rule, cause)) {by_key}""",
        """CREATE TABLE turngate_request_counts (
            span INTEGER NOT NULL, at BIGINT NOT NULL, name {name}, client {name}, model {name}, upstream {name},
            event {name}, rule {name}, flagged {name}, answer {name}, refusal {name}, reply_rule {name},
            measured INTEGER NOT NULL, {seen}, PRIMARY KEY (
            span, at, name, client, model, upstream, event, rule, flagged, answer, refusal, reply_rule, measured))
            {by_key}""",
        # What else a request is found by: its trace, and the calls at fault.
        """CREATE TABLE turngate_tags (
            request_id TEXT NOT NULL, tag {name}, at BIGINT NOT NULL, PRIMARY KEY (request_id, tag)) {by_key}""",
        "CREATE INDEX turngate_tags_by_tag ON turngate_tags (tag, at)",
    ),
)
_SEEN = "number BIGINT NOT NULL, first_at BIGINT NOT NULL, last_at BIGINT NOT NULL"
_SQLITE_TYPES = {"serial": "INTEGER PRIMARY KEY AUTOINCREMENT", "blob": "BLOB", "name": "TEXT NOT NULL"}
_SQLITE_TYPES |= {"seen": _SEEN, "by_key": "WITHOUT ROWID"}
_POSTGRES_TYPES = {"serial": "BIGSERIAL PRIMARY KEY", "blob": "BYTEA", "name": 'TEXT COLLATE "C" NOT NULL'}
_POSTGRES_TYPES |= {"seen": _SEEN, "by_key": ""}
_WORTH_A_WORD = 20_000  # Records, whose upgrade takes more than a moment.
_PAUSE_SECONDS = 0.01  # Between two batches of an upgrade, for other writers.


def open_store(location: str, *, create: bool = True, tell: Callable[[str], None] = lambda text: None) -> Database:
    """A connection to a store of the current version. A store that cannot be used is not written to.

    `tell` hears of an upgrade that will take a while.
    """
    if "://" not in location:
        _prepare_file(Path(location).expanduser(), create)
    database = Database(location)
    try:
        if _version(database) < len(MIGRATIONS):
            _migrate(database)
        if not database.postgres:
            _tune(database)
        _enter_records(database, tell)
    except StoreUnavailable as error:
        with contextlib.closing(database):
            if create or database.postgres or "readonly" not in str(error) or not _version(database):
                raise
            tell(f"{location} needs an upgrade and cannot be written, so this reads a copy of it as it is now.")
            return _upgraded_copy(database)
    except BaseException:
        database.close()
        raise
    return database


def _upgraded_copy(original: Database) -> Database:
    database = original.copy()
    _migrate(database)
    _enter_records(database, lambda text: None)
    database.run("PRAGMA query_only = ON")
    return database


def scratch_store() -> Database:
    """An empty store that spills to a temporary file as it grows, and is gone when it is closed."""
    database = Database("")
    _migrate(database)
    return database


def _prepare_file(path: Path, create: bool) -> None:
    """Only `stat` looks at the file: closing a descriptor of our own would drop SQLite's locks on it."""
    try:
        if path.is_dir():
            raise StoreError(f"the store {path} is a folder: name a file in it")
        if not path.exists():
            if not create:
                raise StoreUnavailable(f"there is no store at {path} yet. `turngate serve` makes it; --store names one")
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _create_file(path)
        elif 0 < path.stat().st_size < 512:  # SQLite would take a file of one byte for an empty database.
            raise StoreError(f"{path} is corrupt, or is no turngate store: it is too short")
    except FileExistsError:
        if not path.exists():
            raise StoreUnavailable(f"cannot use the store {path}: its folder is a file") from None
    except OSError as error:
        raise StoreUnavailable(f"cannot use the store {path}: {error.strerror}") from None


def _create_file(path: Path) -> None:
    with folder_lock(path):
        if not path.exists():  # Another process may have been first.
            for suffix in SIDE_FILES:  # Those of a deleted file may still be in use, and would corrupt this one.
                Path(f"{path}{suffix}").unlink(missing_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))  # It may come to hold message text.


@contextlib.contextmanager
def folder_lock(path: Path) -> Iterator[None]:
    """Processes take turns at making a store's files and at removing them, where the file system has locks."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):
                folder = os.open(path.parent, os.O_RDONLY)
                stack.callback(os.close, folder)
                fcntl.flock(folder, fcntl.LOCK_EX)
        yield


def _version(database: Database) -> int:
    where = shown(database.location)
    if database.postgres:
        found = database.run(
            "SELECT 1 FROM pg_tables WHERE tablename = 'turngate_meta' AND schemaname = current_schema"
        )
    else:
        ((owner, tables),) = database.run("SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id")
        if owner != _APPLICATION_ID and (owner or tables):
            raise StoreError(f"{where} is another program's database, not a turngate store")
        found = [(1,)] if tables else []
    if not found:
        return 0
    version = meta(database, "version")
    if not version.isdecimal():
        raise StoreError(f"{where} is corrupt: it has no version")
    if int(version) > len(MIGRATIONS):
        raise StoreError(
            f"{where} was written by a newer turngate (store version {inert(version)}; this release reads up to "
            f"{len(MIGRATIONS)}): upgrade turngate, or name another store"
        )
    return int(version)


def meta(database: Database, name: str) -> str:
    rows = database.run("SELECT value FROM turngate_meta WHERE name = ?", name)
    return str(rows[0][0]) if rows else ""


def _enter_records(database: Database, tell: Callable[[str], None]) -> None:
    """Each batch is a transaction of its own, so processes share the work, and one that is killed loses little."""
    left = ledger.backlog(database)
    if left > _WORTH_A_WORD:
        tell(f"upgrading the store {shown(database.location)}, with up to {left:,} records to go.")
    while left:
        try:
            with database.transaction():
                if not ledger.catch_up(database):
                    return
        except StoreUnavailable as error:  # SQLite has no queue for its lock, so others may have had it all this time.
            if "locked" not in str(error) or ledger.backlog(database) == left:
                raise
        time.sleep(_PAUSE_SECONDS)
        left = ledger.backlog(database)


def _migrate(database: Database) -> None:
    with contextlib.ExitStack() as writing:
        try:
            writing.enter_context(database.transaction())
        except StoreUnavailable:  # The process that was first may be busy with the records.
            if _version(database) == len(MIGRATIONS):
                return
            raise
        version = _version(database)  # Again, under the lock: another process may have been first.
        if version == 0:
            if not database.postgres:
                database.run(f"PRAGMA application_id = {_APPLICATION_ID}")
            database.run("CREATE TABLE turngate_meta (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
            database.run("INSERT INTO turngate_meta VALUES ('version', '0'), ('salt', ?)", secrets.token_hex(16))
        for migration in MIGRATIONS[version:]:
            for statement in migration:
                database.run(statement.format_map(_POSTGRES_TYPES if database.postgres else _SQLITE_TYPES))
        database.run("UPDATE turngate_meta SET value = ? WHERE name = 'version'", str(len(MIGRATIONS)))


def _tune(database: Database) -> None:
    for attempts_left in reversed(range(200)):
        try:
            database.run("PRAGMA journal_mode = WAL")
            break
        except StoreUnavailable as error:  # This one statement does not wait for a lock by itself.
            if "locked" not in str(error):
                break  # A store that we may only read.
            if not attempts_left:
                raise
            time.sleep(0.025)
    database.run("PRAGMA synchronous = NORMAL")  # Safe against a crash; a power cut may lose the last writes.
    database.run("PRAGMA foreign_keys = ON")
    database.run("PRAGMA secure_delete = FAST")
