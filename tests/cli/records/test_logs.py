import json
import subprocess

import pytest

from tests.support.bodies import BAD, GOOD, request, transcript
from tests.support.processes import COMMAND, Served


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A poisoned history that grows through 500 tries, and one other fault: the store, and the lines on stdout."""
    store = tmp_path_factory.mktemp("logs") / "db"
    with Served("--upstream", "mock", "--store", store, "--capture") as served:
        for number in range(500):
            served.post(request("chat", "u c:a" + " u" * (number // 10)), headers={"x-turngate-client": "planner"})
        last = served.post({**BAD, "model": "other"}).headers["x-turngate-request-id"]
        served.stop()
    return store, served.out, last


@pytest.fixture(params=["store", "lines"])
def source(request, history, tmp_path):
    if request.param == "store":
        return "--store", history[0]
    prefixes = ["", "gate-1  | ", "[pod/a{1}/gate] 2026-12-25T10:00:00Z ", "\x1b[36mgate |\x1b[0m "]
    lines = [prefixes[number % 4] + line + 'agent | {"event": "mine"}\n' for number, line in enumerate(history[1][:-1])]
    (tmp_path / "log").write_text("".join([*lines, json.dumps({"log": history[1][-1]})]))
    return "--from", tmp_path / "log"


def test_one_poisoned_history_is_one_problem(cli, source):
    shown = cli("logs", *source).stdout
    assert "unanswered_tool_call at messages[1].tool_calls[0], seen 500 times, from" in shown
    assert "2 problems." in shown


@pytest.mark.parametrize(
    ("where", "count"),
    [
        ((), 501),
        (("--client", "planner", "--since", "1h"), 500),
        (("--model", "other"), 1),
        (("--until", "2020-01-01"), 0),
    ],
)
def test_filters(cli, source, where, count):
    assert len(cli("logs", *source, *where, "--format=json").stdout.splitlines()) == count
    assert cli("logs", *source, *where, "--summary").stdout.startswith(f"{count} record")


def test_one_request_is_drawn(cli, source, history):
    assert "^^^^ interrupted_tool_group" in cli("logs", history[2], *source).stdout
    assert cli("logs", "tg_unknown", *source).exit_code == 2


def test_a_captured_body_can_be_checked(cli, history):
    assert json.loads(cli("logs", history[2], "--body", "--store", history[0]).stdout) == {**BAD, "model": "other"}
    assert "SECRET" not in cli("logs", "--store", history[0], "--format=json").stdout + "".join(history[1])


def test_a_damaged_record_is_reported(cli, history):
    first, second, *_ = (line for line in history[1] if "request_id" in line)
    done = cli("logs", "--from", "-", input=first[:200] + "\n" + second)
    assert "<stdin>:1" in done.stderr
    assert "seen once" in done.stdout


def test_no_record_of_a_saved_log_is_dropped_in_silence(cli, history):
    first, second, *_ = (json.loads(line) for line in history[1] if "request_id" in line)
    lines = ([first, second], {"collector": first}, {**first, "event": "from_a_later_release"})
    done = cli("logs", "--from", "-", "--format=json", input="\n".join(map(json.dumps, lines)))
    assert list(map(json.loads, done.stdout.splitlines())) == [first, second, first]
    assert "<stdin>:3: skipped a record" in done.stderr


def test_reading_makes_no_store(cli, tmp_path):
    assert cli("logs", "--store", tmp_path / "db").exit_code == 2
    assert list(tmp_path.iterdir()) == []


def test_a_store_in_an_unknown_home_is_a_clear_error(cli):
    done = cli("logs", "--store", "~no-such-user/db")
    assert (done.exit_code, "that home folder is not known" in done.stderr) == (2, True)


def test_follow(serve, location):
    served = serve("--upstream", "mock", "--store", location)
    with subprocess.Popen(
        [*COMMAND, "logs", "-f", "--store", location, "--format=json"], stdout=subprocess.PIPE
    ) as follower:
        try:
            for _ in range(3):
                sent = served.post(BAD).headers["x-turngate-request-id"]
                assert json.loads(follower.stdout.readline())["request_id"] == sent
        finally:
            follower.kill()


def test_sessions_commands(cli, write, location):
    def sessions(*arguments, **options):
        return cli("sessions", *arguments, "--store", location, **options)

    done = sessions("import", "s", write("theirs.json", transcript("chat", "u r:z c:a r:a c:b,c r:b")))
    assert [line.split()[0] for line in done.stderr.splitlines()[:2]] == ["orphan_tool_result", "unanswered_tool_call"]
    assert json.loads(sessions("export", "s").stdout) == {"messages": GOOD["messages"]}
    assert json.loads(sessions("list", "--format=json").stdout)["history"] == "direct"
    assert "calls weather (a)" in sessions("show", "s").stdout
    assert sessions("import", "s", write("bad.json", request("chat", "u c:a,a r:a R:a r:a"))).exit_code == 1

    sessions("import", "s", write("mine.json", request("responses")), "--key-env", "KEY", env={"KEY": "k"})
    done = sessions("export", "s")
    assert (done.exit_code, done.stderr.count("--upstream default")) == (2, 2)
    assert sessions("delete", "s", "--owner", "shared").exit_code == 0
    assert json.loads(sessions("export", "s").stdout) == request("responses")
    assert sessions("show", "other").exit_code == 2


@pytest.mark.parametrize("command", ["logs", "report"])
def test_text_that_is_no_log_is_not_called_clean(cli, history, command):
    done = cli(command, "--from", "-", input="12:00:01 rejected orphan_tool_result request_id=tg_1\n")
    assert (done.exit_code, done.stdout) == (2, "")
    assert "no line of turngate's JSON log" in done.stderr
    for quiet in ("", history[1][0]):
        assert cli(command, "--from", "-", input=quiet).exit_code == 0
