"""Puts a connection to SQLite or PostgreSQL behind one small interface, and translates the drivers' errors."""

import contextlib
import json
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from platformdirs import user_state_path

from turngate.model.findings import Json
from turngate.model.text import inert

Row = tuple[Any, ...]
_WRITE_LOCK = 0x7475726E67617465  # These bytes spell "turngate".
_BUSY_SECONDS = 15
# As libpq reads a URL, the login ends at the first @, unless a / comes before that. The query may hold a password too.
# A later @ may belong to a password that has a /. Only after a proper host and port is it part of the database name.
_HOST = r"(?:\[[^@/?&\]]*\]|[^@/?&:,\[]*)(?::\d*)?"
_PLACE = rf"[^@/?&]*(?:/[^@?]*)?|{_HOST}(?:,{_HOST})*/[^/?]*"
_URL = re.compile(rf"[^:]*://(?:[^@/]*@)?+(?P<place>{_PLACE})(?:\?(?:[\w%]+=.*)?)?", re.DOTALL)
_INVALID_URL = "store is not a valid postgresql:// URL. In a name or a password, write @ as %40 and / as %2F"


class StoreError(Exception):
    """Something is wrong with the store. The message is one line, and holds no password."""


class StoreUnavailable(StoreError):
    """The store cannot be reached or written now, and may be later."""


def default_location() -> str:
    return str(user_state_path("turngate", appauthor=False) / "turngate.db")


def is_postgres(location: str) -> bool:
    return location.startswith(("postgresql://", "postgres://"))


def shown(location: str) -> str:
    """Returns the location without its login or query."""
    if "://" not in location:
        return location
    url = _URL.fullmatch(location)
    return f"{location.partition('://')[0]}://{url['place'] if url else '...'}"


def storable(text: str | None) -> str:
    """Neither database takes a lone surrogate, and PostgreSQL takes no NUL."""
    if not text or text.isprintable():
        return text or ""
    return text.encode(errors="replace").decode().replace("\0", "")


def placeholders(number: int) -> str:
    return ", ".join(["?"] * number)


def loaded(data: str) -> Json:
    try:
        record: Json = json.loads(data)
    except ValueError:
        raise StoreError("the store is corrupt: a record is not JSON") from None
    return record


class Database:
    """Queries are written with ? for their parameters. A connection belongs to one thread at a time."""

    def __init__(self, location: str) -> None:
        self.location, self.postgres = location, is_postgres(location)
        self._errors: tuple[type[Exception], ...] = (sqlite3.Error, OSError)
        self._connection: Any = None
        self.salt: bytes | None = None  # This caches the store's salt, which never changes.
        if "://" in location and not self.postgres:
            raise StoreError(f'store must be a file, a postgresql:// URL or "none", not {inert(shown(location))}')
        if self.postgres:
            if not _URL.fullmatch(location):  # The driver would take part of the password for the host, and quote it.
                raise StoreError(_INVALID_URL)
            try:
                import psycopg
            except ImportError:
                raise StoreError("a PostgreSQL store needs the postgres extra: pip install '.[postgres]'") from None
            self._errors = (psycopg.Error,)
        with self._translating():
            if self.postgres:
                # Prepared statements would not survive a pooler such as PgBouncer.
                self._connection = psycopg.connect(
                    location, autocommit=True, connect_timeout=3, tcp_user_timeout=10_000, prepare_threshold=None
                )
            else:
                path = location and Path(location).expanduser().absolute()
                self._connection = sqlite3.connect(
                    path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
                )

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
                raise StoreError(f"{self.location} is corrupt, or is no turngate store: {error}") from None
            if self.postgres and self._connection is None and type(error).__name__ == "ProgrammingError":
                raise StoreError(_INVALID_URL) from None  # The driver would quote it.
            text = str(error).partition("\n")[0]
            with contextlib.suppress(ValueError):
                if password := urlsplit(self.location).password:
                    text = text.replace(password, "***")
            raise StoreUnavailable(f"cannot use the store {shown(self.location)}: {inert(text, 300)}") from None

    def _sql(self, sql: str) -> str:
        return sql.replace("?", "%s") if self.postgres else sql

    def run(self, sql: str, *parameters: object) -> list[Row]:
        with self._translating():
            cursor = self._connection.execute(self._sql(sql), parameters or ())
            return list(cursor.fetchall()) if cursor.description else []

    def number(self, sql: str, *parameters: object) -> int:
        """Returns the one value that a query gives. NULL, as in the sum of no rows, becomes 0."""
        return int(self.run(sql, *parameters)[0][0] or 0)

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self._translating(), contextlib.closing(self._connection.cursor()) as cursor:
            cursor.executemany(self._sql(sql), rows)

    @contextlib.contextmanager
    def transaction(self, lock: int = _WRITE_LOCK) -> Iterator[None]:
        """Writers with the same `lock` take turns. In SQLite all writers do."""
        self.run("BEGIN" if self.postgres else "BEGIN IMMEDIATE")
        with self._ending():
            if self.postgres:
                self.run("SELECT pg_advisory_xact_lock(?)", lock)
            yield

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[None]:
        """Makes all the reads in the block see the same state of the store."""
        self.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if self.postgres else "BEGIN")
        with self._ending():
            yield

    @contextlib.contextmanager
    def _ending(self) -> Iterator[None]:
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            with contextlib.suppress(StoreError):
                self.run("ROLLBACK")
            raise

    def copy(self) -> "Database":
        """Copies a SQLite store into a temporary file, which is deleted when the copy is closed."""
        other = Database("")
        with self._translating():
            self._connection.backup(other._connection)
        return other

    def close(self) -> None:
        with contextlib.suppress(*self._errors):
            self._connection.close()
