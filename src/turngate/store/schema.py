"""Opens a store, and creates or upgrades its schema. The tables themselves are in `migrations`."""

import contextlib
import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from turngate.model.text import inert
from turngate.store import ledger
from turngate.store.database import Database, StoreError, StoreUnavailable, shown
from turngate.store.migrations import MIGRATIONS, POSTGRES_TYPES, SQLITE_TYPES

_APPLICATION_ID = 0x54474154  # This is "TGAT", in bytes 68 to 71 of a SQLite file.
SIDE_FILES = ("-wal", "-shm")  # SQLite keeps these files beside an open database.
_SLOW_UPGRADE = 20_000  # An upgrade of more records than this is announced.
_PAUSE_SECONDS = 0.01  # This pause between the batches of an upgrade lets other writers get the lock.


def open_store(location: str, *, create: bool = True, tell: Callable[[str], None] = lambda text: None) -> Database:
    """Opens a store at the current version. A store that cannot be used is not written to.

    `tell` gets notices for the user, such as that an upgrade will take a while.
    """
    if "://" not in location:
        _prepare_file(_expanded(location), create)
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
    """Opens an empty store that spills to a temporary file as it grows, and is deleted when it is closed."""
    database = Database("")
    _migrate(database)
    return database


def _expanded(location: str) -> Path:
    try:
        return Path(location).expanduser()
    except RuntimeError:
        raise StoreUnavailable(f"cannot use the store {location}: that home folder is not known") from None


def _prepare_file(path: Path, create: bool) -> None:
    """An existing file is never opened here: closing a descriptor of our own would drop SQLite's locks on it."""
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
            # The side files of a deleted store may still be in use, and would corrupt this one.
            for suffix in SIDE_FILES:
                Path(f"{path}{suffix}").unlink(missing_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))  # It may come to hold message text.


@contextlib.contextmanager
def folder_lock(path: Path) -> Iterator[None]:
    """Lets one process at a time create or remove a store's files, if the file system has locks."""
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
    """Count the records that an older release wrote. Each batch commits, so a killed process loses only one."""
    left = ledger.backlog(database)
    if left > _SLOW_UPGRADE:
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
        except StoreUnavailable:  # Another process may have migrated, and now hold the lock to count the records.
            if _version(database) == len(MIGRATIONS):
                return
            raise
        version = _version(database)  # It is read again under the lock, since another process may have migrated first.
        if version == 0:
            if not database.postgres:
                database.run(f"PRAGMA application_id = {_APPLICATION_ID}")
            database.run("CREATE TABLE turngate_meta (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
            database.run("INSERT INTO turngate_meta VALUES ('version', '0'), ('salt', ?)", secrets.token_hex(16))
        for migration in MIGRATIONS[version:]:
            for statement in migration:
                database.run(statement.format_map(POSTGRES_TYPES if database.postgres else SQLITE_TYPES))
        database.run("UPDATE turngate_meta SET value = ? WHERE name = 'version'", str(len(MIGRATIONS)))


def _tune(database: Database) -> None:
    for attempts_left in reversed(range(200)):
        try:
            database.run("PRAGMA journal_mode = WAL")
            break
        except StoreUnavailable as error:  # This one statement does not wait for a lock by itself.
            if "locked" not in str(error):
                break  # The store is read-only for us.
            if not attempts_left:
                raise
            time.sleep(0.025)
    # This is safe against a crash, though a power cut may lose the last writes.
    database.run("PRAGMA synchronous = NORMAL")
    database.run("PRAGMA foreign_keys = ON")
    database.run("PRAGMA secure_delete = FAST")
