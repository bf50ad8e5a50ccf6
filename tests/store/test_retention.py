from collections import Counter

import pytest

from tests.support.history import write
from turngate.store import counts, problems, record_table, retention
from turngate.store.clients import OTHERS
from turngate.store.counts import DAY, HOUR
from turngate.store.filters import Filter, Page
from turngate.store.record_table import Entry
from turngate.store.report import report
from turngate.telemetry.record import Record, now, timestamp

START = now() // HOUR * HOUR - HOUR


def record(number, client, problem, **fields):
    known = {"event": "rejected", "rule": "orphan_tool_result", "client": client, "fingerprint": f"{client} {problem}"}
    return Record(request_id=f"tg_{number}", timestamp=timestamp(START + number), **known, **fields)


def kept(database):
    return [int(one["request_id"][3:]) for one in record_table.records(database, Filter())]


@pytest.mark.parametrize(
    "stormy",
    [lambda n: ("loop", 0), lambda n: ("loop", n), lambda n: (f"loop/{n}", n)],
    ids=["one problem", "new ids", "new versions"],
)
def test_a_storm_pushes_out_no_other_clients_records_or_bodies(database, stormy):
    quiet = [record(number, f"quiet-{number % 2}", number % 4) for number in range(10)]
    write(database, [Entry(one, b"{}") for one in quiet])
    write(database, [Entry(record(number, *stormy(number)), b"{}") for number in range(10, 410)])
    assert database.number("SELECT count(*) FROM turngate_captures") == retention.MAX_CAPTURES
    retention.prune(database, 0, 30)
    assert (len(kept(database)), kept(database)[:10], kept(database)[-1]) == (30, list(range(10)), 409)
    assert {record_table.capture_state(database, one.request_id)["state"] for one in quiet} == {"kept"}

    (cause,) = problems.causes(database, Filter(client="loop"), Page())["items"]
    assert (cause["count"], cause["first"], cause["last"]) == (400, timestamp(START + 10), timestamp(START + 409))
    assert counts.top(database, Filter(), "client", Page(1))["items"] == [{"name": "loop", "count": 400}]
    assert {key: record_table.summary(database, Filter())[key] for key in ("total", "seen")} == {
        "total": 30,
        "seen": 410,
    }


def test_a_problem_keeps_its_count_its_first_record_and_its_clients_other_problems(database):
    write(database, [record(0, "bot", "rare"), *(record(number, "bot", "loop") for number in range(1, 101))])
    retention.prune(database, 0, 4)
    assert kept(database) == [0, 1, 99, 100]
    loop, _ = problems.problems(database, Filter(), Page())
    assert (loop["count"], loop["kept"], loop["first"]) == (100, 3, timestamp(START + 1))


def test_nothing_outlives_its_age(database):
    write(database, [Entry(record(0, "bot", 0, trace_id="1" * 32), b"{}")], [(START, "bot", "m", 5)])
    tables = ("records", "captures", "tags", "problems", "causes", "record_counts", "request_counts")
    assert all(database.run(f"SELECT 1 FROM turngate_{table}") for table in tables)
    retention.prune(database, START + DAY, 100)
    assert not any(database.run(f"SELECT 1 FROM turngate_{table}") for table in tables)


def test_invented_names_take_bounded_room_and_leave_the_totals_true(database, monkeypatch):
    monkeypatch.setattr(counts, "MAX_ROWS", 40)
    monkeypatch.setattr(counts, "MAX_CLIENTS", 5)
    monkeypatch.setattr(retention, "MAX_BARE_CAUSES", 10)
    write(database, [], [(START, "real", "m", 3)])
    for start in range(0, 300, 50):
        numbers = range(start + 1, start + 51)
        write(
            database, [record(n, f"made-up-{n}", n) for n in numbers], [(START + n, "shy", f"m{n}", 1) for n in numbers]
        )
    retention.prune(database, 0, 5)
    rows = Counter(database.run("SELECT span, at FROM turngate_request_counts"))
    assert max(rows.values()) <= 40
    assert database.number("SELECT count(*) FROM turngate_causes") == 15
    found = report(database, Filter())
    requests = {client["client"]: client["requests"] for client in found["clients"]}
    assert (found["requests"], found["broken"], requests["real"], requests["shy"]) == (603, 300, 3, 300)
    assert requests[OTHERS] > 250
