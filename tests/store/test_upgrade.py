"""From store formats 1 and 2. `test_store.py` has the dumps that releases wrote, and the start of many at once."""

import contextlib
import json
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.history import TRACE, body_of, record_of
from turngate.store import conversations, ledger, lessons, problems, record_table, schema
from turngate.store.database import StoreError
from turngate.store.filters import Filter, Page
from turngate.store.report import report
from turngate.telemetry.record import milliseconds, now

START = now() - 60_000
RECORDS = [
    record_of(body_of(f"u c:{number % 7} u"), START + number, "bot/1.0", trace_id=TRACE if number == 3 else None)
    for number in range(50)
]


def write_as_format_1(database, records):
    columns = ("request_id", "fingerprint", "event", "rule", "model", "client", "upstream")
    database.run_many(
        f"INSERT INTO turngate_records (at, {', '.join(columns)}, data) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [(milliseconds(r.timestamp), *(getattr(r, c) for c in columns), json.dumps(r.as_json())) for r in records],
    )


@pytest.fixture
def old(location, monkeypatch):
    """A connection of the older release's, to a store of its own."""
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:1])
        patch.setattr(ledger, "backlog", lambda database: 0)
        database = schema.open_store(location)
    with contextlib.closing(database):
        write_as_format_1(database, RECORDS)
        yield database


def assert_whole(database, records=RECORDS):
    assert list(record_table.records(database, Filter())) == [one.as_json() for one in records]
    (cause,) = problems.causes(database, Filter(), Page())["items"]
    assert (cause["count"], cause["conversations"], cause["first"]) == (len(records), 7, RECORDS[0].timestamp)
    assert [one["request_id"] for one in record_table.records(database, Filter(trace=TRACE))] == [RECORDS[3].request_id]
    (client,) = report(database, Filter())["clients"]
    assert (client["requests"], client["share"], client["readiness"]) == (len(records), None, "not_ready")


def test_format_2_keeps_every_row_and_gains_the_new_tables(location, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:2])
        old = schema.open_store(location)
    with contextlib.closing(old), contextlib.closing(sqlite3.connect(":memory:")) as dump:
        dump.executescript(Path(__file__).with_name("store_v2.sql").read_text())
        dump.execute("UPDATE turngate_request_counts SET event = 'would_reject', answer = 'refused' WHERE rule <> ''")
        names = "records captures problems causes record_counts request_counts tags sessions session_items"
        tables = {name: dump.execute(f"SELECT * FROM turngate_{name}").fetchall() for name in names.split()}
        for name, rows in tables.items():
            old.run_many(f"INSERT INTO turngate_{name} VALUES ({', '.join('?' * len(rows[0]))})", rows)
        old.run("UPDATE turngate_meta SET value = '1' WHERE name = 'entered'")
    with contextlib.closing(schema.open_store(location)) as database:
        for name, rows in tables.items():
            assert set(database.run(f"SELECT * FROM turngate_{name}")) == set(rows)
        (cause,) = problems.causes(database, Filter(), Page())["items"]
        (listed,) = conversations.of_cause(database, Filter(model="m"), Page(), cause["id"])["items"]
        assert listed["record"] == cause["record"]
        assert database.run("SELECT number FROM turngate_refusal_counts") == [(1,), (1,)]
        lessons.insert(database, [(b"key", b"id", now() + 60_000, "text")])
        assert lessons.find(database, [b"key"]) == {b"key": ["text"]}


DYING = """
import os, sys
from turngate.store import database, ledger, schema
ledger._BATCH, run, turns = 10, database.Database.run, int(sys.argv[2])
def dying(self, sql, *values):
    global turns
    if sql == "COMMIT" and (turns := turns - 1) == 0:
        os.kill(os.getpid(), 9)
    return run(self, sql, *values)
database.Database.run = dying
schema.open_store(sys.argv[1])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGKILL")
@pytest.mark.sweep
def test_kill_9_in_the_new_tables_and_then_among_the_records(old, location):
    for commit, version, entered in ((1, "1", ""), (4, "3", "20")):
        assert subprocess.run([sys.executable, "-c", DYING, location, str(commit)]).returncode == -signal.SIGKILL
        assert (schema.meta(old, "version"), schema.meta(old, "entered")) == (version, entered)
    with contextlib.closing(schema.open_store(location)) as database:
        assert_whole(database)


def test_what_an_older_replica_still_writes_is_taken_in(old, location):
    more = [RECORDS[0].model_copy(update={"request_id": f"tg_{name}"}) for name in "AB"]
    with contextlib.closing(schema.open_store(location)) as database:
        write_as_format_1(old, more[:1])
        record_table.insert(database, [record_table.Entry(more[1])])
        assert_whole(database, RECORDS + more)


def test_a_request_whose_records_fall_into_two_batches_counts_once(old, location, monkeypatch):
    monkeypatch.setattr(ledger, "_BATCH", 3)
    warned = RECORDS[0].model_copy(update={"request_id": "tg_A", "event": "warned", "client": "other"})
    write_as_format_1(old, [warned, warned.model_copy(update={"event": "upstream_rejected", "upstream_status": 400})])
    with contextlib.closing(schema.open_store(location)) as database:
        found = report(database, Filter(client="other"))
    assert (found["requests"], found["broken"], found["rules"][0]["provider_refused"]) == (1, 1, 1)


def test_a_damaged_record_does_not_stop_the_upgrade(old, location):
    old.run("UPDATE turngate_records SET data = '{' WHERE seq = 1")
    with contextlib.closing(schema.open_store(location)) as database:
        assert problems.total(database, Filter()) == 7


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
def test_a_store_that_we_may_only_read_is_read_from_a_copy(old, location, monkeypatch):
    def read_only(path, **options):  # Permissions would not hold for root.
        return connect(f"file:{path}?mode=ro" if path else "", uri=True, **options)

    connect, said = sqlite3.connect, []
    monkeypatch.setattr(sqlite3, "connect", read_only)
    with contextlib.closing(schema.open_store(location, create=False, tell=said.append)) as database:
        assert_whole(database)
        with pytest.raises(StoreError, match="readonly"):
            database.run("DELETE FROM turngate_sessions")
    assert ("a copy" in said[0], schema.meta(old, "version")) == (True, "1")
