"""Connections to the store, opened when a thread needs one and replaced when they break."""

from collections.abc import Callable
from typing import TypeVar

from turngate.records.database import Database, StoreUnavailable
from turngate.records.schema import open_store

T = TypeVar("T")


class Pool:
    def __init__(self, location: str) -> None:
        self.location = location
        self._idle: list[Database] = []

    def use(self, work: Callable[[Database], T]) -> T:
        """Run `work` on a connection. One that died while idle, as in a restart of the server, costs no failure."""
        database = self._take()
        try:
            result = work(database)
        except BaseException:
            database.close()
            raise
        self._idle.append(database)
        return result

    def _take(self) -> Database:
        while True:
            try:
                database = self._idle.pop()
            except IndexError:
                return open_store(self.location)
            try:
                if database.postgres:
                    database.run("SELECT 1")
            except StoreUnavailable:
                database.close()
            else:
                return database

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for database in idle:
            database.close()
