"""Pools connections to the store. It opens one when a thread needs it, and replaces one that breaks."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from turngate.store.database import Database, StoreError, StoreUnavailable
from turngate.store.schema import SIDE_FILES, folder_lock, open_store

T = TypeVar("T")


class _Connection(NamedTuple):
    database: Database
    # These are the inodes that SQLite's files had when it was opened, the main file first.
    inodes: dict[str, int | None]


class Pool:
    """`on_replaced` is called when the SQLite file was deleted or moved, and the one now at its path is used."""

    def __init__(self, location: str, on_replaced: Callable[[], None] = lambda: None) -> None:
        self.location, self._on_replaced = location, on_replaced
        self._idle: list[_Connection] = []

    def use(self, work: Callable[[Database], T]) -> T:
        """Run `work` on a connection. One that died while idle, as in a restart of the server, costs no failure."""
        connection = self._take()
        try:
            result = work(connection.database)
        except BaseException:
            connection.database.close()
            raise
        self._idle.append(connection)
        return result

    def _take(self) -> _Connection:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return self._open()
            if self._is_usable(connection):
                return connection
            connection.database.close()

    def _open(self) -> _Connection:
        database = open_store(self.location)
        if database.postgres:
            return _Connection(database, {})
        database.run("SELECT 1 FROM turngate_meta")  # The first read makes the other two files.
        paths = (os.path.expanduser(self.location) + suffix for suffix in ("", *SIDE_FILES))
        return _Connection(database, {path: _inode(path) for path in paths})

    def _is_usable(self, connection: _Connection) -> bool:
        database, inodes = connection
        if database.postgres:
            try:
                database.run("SELECT 1")
            except StoreUnavailable:
                return False
            return True
        main, *others = inodes
        # SQLite itself would go on writing to a file that has no name.
        if inodes[main] is not None and _inode(main) == inodes[main]:
            return True
        with contextlib.suppress(StoreError):
            database.run("PRAGMA wal_checkpoint")  # A file that was moved gets what was still in its log.
        with folder_lock(Path(main)):
            for path in others:
                if _inode(path) == inodes[path]:  # They belong to the old file, and would corrupt one put in its place.
                    with contextlib.suppress(OSError):
                        os.unlink(path)
        self._on_replaced()
        return False

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.database.close()


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None
