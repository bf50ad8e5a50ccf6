import contextlib
import json
import random
import signal
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import pytest

from tests.support.bodies import BAD, GOOD, request
from tests.support.processes import eventually, run
from tests.support.wire import exchange
from turngate.store import problems, record_table, retention, schema, sessions
from turngate.store.database import StoreError
from turngate.store.filters import Filter, Page
from turngate.store.record_table import Entry
from turngate.telemetry.record import Record, now, timestamp

START = 1_800_000_000_000


def record(number, **fields):
    known = {"event": "rejected", "rule": "orphan_tool_result", "fingerprint": "one", "client": "a", "model": "m"}
    return Record(request_id=f"tg_{number}", timestamp=timestamp(START + number * 1000), **{**known, **fields})


def test_problems_filters_and_totals(database):
    other = record(500, fingerprint="two", event="warned", client="b' OR 1=1 --?%s", model=None)
    record_table.insert(database, map(Entry, [*map(record, range(500)), other]))
    newest, oldest = problems.problems(database, Filter(), Page())
    assert (newest["count"], newest["record"]) == (1, other.as_json())
    assert (oldest["count"], oldest["first"], oldest["last"]) == (500, record(0).timestamp, record(499).timestamp)
    for where, count in [
        (Filter(client=other.client), 1),
        (Filter(model=""), 1),
        (Filter(rule="orphan_tool_result", event="rejected"), 500),
        (Filter(since=START + 490_000, until=START + 495_000), 5),
        (Filter(upstream="\0\ud83d"), 0),
    ]:
        assert (
            record_table.summary(database, where)["total"] == len(list(record_table.records(database, where))) == count
        )
        assert sum(problem["in_range"] for problem in problems.problems(database, where, Page())) == count
    spans = record_table.timeline(database, Filter(), START, 300_000, 2)
    assert [(span["refused"], span["passed"]) for span in spans] == [(300, 0), (200, 1)]


def test_problems_come_by_their_last_time_however_many_there_are(database):
    rng = random.Random(1)
    made = [record(rng.randrange(400), fingerprint=f"{rng.choice([0, rng.randrange(1500)])}") for _ in range(5000)]
    record_table.insert(database, map(Entry, made))
    times = {}
    for one in made:
        times.setdefault(one.fingerprint, []).append(one.timestamp)
    expected = sorted(((max(own), key, min(own), len(own)) for key, own in times.items()), reverse=True)
    for limit in (20, 5000):
        found = problems.problems(database, Filter(), Page(limit))
        assert [(p["last"], p["record"]["fingerprint"], p["first"], p["count"]) for p in found] == expected[:limit]


def test_retention_by_age_and_count_takes_captures_along(database):
    record_table.insert(database, [Entry(record(number), b"\x00body") for number in range(300)])
    assert [record_table.capture(database, f"tg_{n}") for n in (0, 100, 101)] == [b"\x00body", None, b"\x00body"]
    retention.prune(database, START + 150_000, 1000)
    assert (record_table.summary(database, Filter())["total"], record_table.capture(database, "tg_149")) == (150, None)
    retention.prune(database, 0, 2)
    assert [found["request_id"] for found in record_table.records(database, Filter())] == ["tg_150", "tg_299"]
    for name in "abc":
        sessions.put(database, sessions.Key("default", "shared", name), GOOD, None, None)
    sessions.prune(database, 0, 2)
    assert len(sessions.find(database)) == 2
    sessions.prune(database, now() + 1, 2)
    assert database.run("SELECT count(*) FROM turngate_session_items") == [(0,)]


OPENER = """
import sys
from turngate.store import schema
if sys.argv[2] == "older":
    schema.MIGRATIONS = (*schema.MIGRATIONS, ("ALTER TABLE turngate_records ADD COLUMN later TEXT",))
if sys.argv[1].startswith("postgresql"):
    import psycopg
print(flush=True)
input()
database = schema.open_store(sys.argv[1])
print(schema.meta(database, "version"), schema.meta(database, "salt"))
"""


@pytest.mark.parametrize("age", ["new", "older"])
@pytest.mark.sweep
def test_16_processes_open_one_store_at_once(location, age):
    if age == "older":
        schema.open_store(location).close()
    command, pipe = [sys.executable, "-c", OPENER, location, age], subprocess.PIPE
    openers = [subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) for _ in range(16)]
    for opener in openers:
        opener.stdout.readline()
    for opener in openers:
        opener.stdin.write(b"\n")
    (seen,) = {opener.communicate()[0] for opener in openers}
    assert int(seen.split()[0]) == len(schema.MIGRATIONS) + (age == "older")


def test_a_newer_store_is_refused(database, location):
    database.run("UPDATE turngate_meta SET value = '99' WHERE name = 'version'")
    with pytest.raises(StoreError, match="newer turngate"):
        schema.open_store(location)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_released_store_opens_whole(tmp_path, version):
    """Each dump is what its release wrote. It is never regenerated."""
    with contextlib.closing(sqlite3.connect(tmp_path / "db")) as old:
        old.executescript(Path(__file__).with_name(f"store_v{version}.sql").read_text())
    with contextlib.closing(schema.open_store(str(tmp_path / "db"))) as database:
        (problem,) = problems.problems(database, Filter(), Page())
        assert problem["record"]["rule"] == "interrupted_tool_group"
        assert json.loads(record_table.capture(database, problem["record"]["request_id"])) == BAD
        assert sessions.export(database, sessions.one(database, "s", None, None))[0]["messages"][:3] == GOOD["messages"]


def _foreign(path):
    with contextlib.closing(sqlite3.connect(path)) as other:
        other.execute("CREATE TABLE theirs (x)")


def _newer(path):
    with contextlib.closing(schema.open_store(str(path))) as database:
        database.run("UPDATE turngate_meta SET value = '99' WHERE name = 'version'")


def _truncated(path):
    schema.open_store(str(path)).close()
    path.write_bytes(path.read_bytes()[:5000])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (_foreign, "another program's"),
        (_newer, "newer turngate"),
        (_truncated, "corrupt"),
        (lambda path: path.write_text("notes\n" * 500), "no turngate store"),
        (lambda path: path.write_text("x"), "no turngate store"),
    ],
)
@pytest.mark.sweep
def test_an_unusable_file_gets_a_clear_error_and_is_left_untouched(tmp_path, make, cause):
    make(path := tmp_path / "db")
    before = path.read_bytes()
    for command in (("serve", "--upstream", "mock", "--port", 0), ("logs",)):
        done = run(*command, "--store", path)
        assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
        assert cause in done.stderr
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


@pytest.mark.skipif(sys.platform != "linux", reason="it sets XDG_STATE_HOME")
def test_the_default_store_needs_no_set_up_and_is_not_needed(serve, tmp_path):
    env = {"TURNGATE_STORE": "", "XDG_STATE_HOME": str(tmp_path)}
    serve("--upstream", "mock", env=env).post(BAD)
    eventually(lambda: "interrupted_tool_group" in run("logs", env=env).stdout)
    assert (tmp_path / "turngate" / "turngate.db").stat().st_mode & 0o077 == 0
    (tmp_path / "file").touch()
    served = serve("--upstream", "mock", env={**env, "XDG_STATE_HOME": str(tmp_path / "file")})
    assert "Running without a store" in served.stderr
    assert served.post(BAD).status_code == 400


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("pattern", ["db", "db*"])
@pytest.mark.sweep
def test_a_deleted_file_is_reported_and_made_anew(serve, tmp_path, pattern, workers):
    served = serve("--upstream", "mock", "--store", tmp_path / "db", "--workers", workers)

    def stored():
        return run("logs", "--store", tmp_path / "db", "--format", "json").stdout

    before = served.post(BAD).headers["x-turngate-request-id"]
    eventually(lambda: before in stored())
    for path in tmp_path.glob(pattern):
        path.unlink()
    after = [exchange(served, body=BAD).headers["x-turngate-request-id"] for _ in range(10)]
    assert "deleted" in eventually(lambda: served.events("store_error"))[0]["error"]
    served.stop()
    assert sorted(json.loads(line)["request_id"] for line in stored().splitlines()) == sorted(after)


def test_the_proxy_keeps_retention(serve, location):
    served = serve("--upstream", "mock", "--store", location, "--max-records", 3)
    last = [served.post(request("chat", f"u r:{number}")) for number in range(10)][-1]
    eventually(
        lambda: served.http.get(f"{served.admin}/api/records/{last.headers['x-turngate-request-id']}").is_success
    )
    eventually(lambda: served.http.get(f"{served.admin}/api/summary").json()["total"] == 3)


def test_kill_9_under_load_leaves_a_store_that_opens(serve, location):
    served = serve("--upstream", "mock", "--store", location, "--capture")

    def load():
        with contextlib.suppress(httpx.TransportError):
            for _ in range(20_000):
                served.post(BAD)

    threads = [threading.Thread(target=load) for _ in range(4)]
    for thread in threads:
        thread.start()
    eventually(lambda: served.http.get(f"{served.admin}/api/summary").json()["total"] > 200)
    served.stop(signal.SIGKILL)
    for thread in threads:
        thread.join()
    with contextlib.closing(schema.open_store(location)) as database:
        assert problems.problems(database, Filter(), Page())[0]["count"] > 200
        assert database.postgres or database.run("PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize(
    ("form", "said"),
    [
        ("me:SEC?RET@{}/db", "cannot use the store postgresql://{}/db:"),
        ("{}/db?user=me@corp&password=SECRET", "cannot use the store postgresql://{}/db:"),
        ("{}/db?password=my@SECRET", "cannot use the store postgresql://{}/db:"),
        ("me:SECRET@{}/my@db", "cannot use the store postgresql://{}/my@db:"),
        ("me:SECRET@{0},{0}/my@db", "cannot use the store postgresql://{0},{0}/my@db:"),
        ("me:SECRET@{}/db?%73slmode=disable", "cannot use the store postgresql://{}/db:"),
        ("me:SECRET@[::1]:{1}/my@db", "cannot use the store postgresql://[::1]:{1}/my@db:"),
        ("127.0.0.1:SEC/RET@{}/db", "write @ as %40 and / as %2F"),
        ("me:my@%2FSECRET@{}/db", "write @ as %40 and / as %2F"),
    ],
)
def test_no_part_of_a_password_is_shown(dead_port, form, said):
    host = f"127.0.0.1:{dead_port}"
    with pytest.raises(StoreError) as error:
        schema.open_store(f"postgresql://{form.format(host, dead_port)}")
    assert said.format(host, dead_port) in str(error.value)
    assert "SEC" not in str(error.value)
