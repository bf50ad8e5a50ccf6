"""Two replicas on one real PostgreSQL."""

import signal

from tests.store.test_journal import PATIENT, exported, send
from tests.support.bodies import BAD, GOOD, request
from tests.support.postgres import Postgres
from tests.support.processes import eventually


def total(served):
    return served.http.get(f"{served.admin}/api/summary").json().get("total")


def test_one_log_and_moving_sessions_and_a_replica_that_dies(serve, postgres_server):
    options = ("--upstream", "mock", "--store", postgres_server.new_database(), "--sessions")
    first, second = serve(*options, prelude=PATIENT), serve(*options, prelude=PATIENT)
    first.post(BAD)
    second.post(BAD)
    eventually(lambda: total(first) == total(second) == 2)
    assert [problem["count"] for problem in first.http.get(f"{first.admin}/api/problems").json()] == [2]
    send(first, request())
    exported(second, 2)
    assert send(second, request("responses"), "responses").headers["x-turngate-rule"] == "session_mismatch"
    first.stop(signal.SIGKILL)
    assert send(second, GOOD).status_code == 200
    assert exported(second, 4)["messages"][:3] == GOOD["messages"]


def test_no_request_fails_while_the_database_restarts(serve, postgres_server):
    with Postgres() as server:
        options = (
            "--upstream",
            "mock",
            "--store",
            server.new_database().replace("test@", "test:SECRET@"),
            "--sessions",
        )
        early = serve(*options)
        early.post(BAD)
        eventually(lambda: total(early) == 1)
        server.stop()
        late = serve(*options)
        assert "Records are lost until it answers" in late.stderr
        for served in (early, late):
            assert (send(served, GOOD).status_code, send(served, BAD).status_code) == (200, 400)
            eventually(lambda served=served: served.metric("lost_records_total", sink="store") == 1)
        server.start()
        for served in (early, late):
            assert (send(served, GOOD).status_code, send(served, BAD).status_code) == (200, 400)
        eventually(lambda: total(early) == total(late) == 3)
        assert "SECRET" not in "".join([*early.out, *late.out, late.stderr])
