"""SIGHUP: a reload, or the end of a terminal."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.bodies import BAD, GOOD
from tests.support.processes import COMMAND, PATIENCE, eventually, run
from tests.support.wire import Upstream, connected, exchange, raw_request, read_until
from turngate.settings import Settings
from turngate.settings.changes import RELOADABLE, changes


@pytest.fixture
def file(tmp_path):
    return tmp_path / "turngate.toml"


def reloaded(served, file, text, event="reloaded", workers=1, send=os.kill):
    """The last worker's line, once each has written one."""
    before = len(served.events(event))
    file.write_text(text)
    send(served.process.pid, signal.SIGHUP)
    eventually(lambda: len(served.events(event)) == before + workers)
    return served.events(event)[-1]


@pytest.mark.parametrize(("workers", "send"), [(1, os.kill), (2, os.killpg)])
def test_every_worker_reloads_and_no_request_is_lost(serve, upstream, file, workers, send):
    file.write_text(f'upstream = "{upstream.url}"\nmode = "observe"')
    served, go, done = serve("--config", file, "--workers", workers), threading.Event(), threading.Event()

    def behave(call):
        if not call.values("x-slow"):
            return call.reply()
        call.start_stream()
        go.wait(PATIENCE)
        call.chunk(b"data: [DONE]\n\n")
        return call.chunk()

    def hammer():
        statuses = set()
        while not done.is_set():
            statuses.add(exchange(served, body=GOOD).status)
        return statuses

    upstream.behave = behave
    slow = raw_request(body=GOOD, headers=[("x-slow", "1")])
    with Upstream() as other, connected(served, slow) as peer, ThreadPoolExecutor(1) as pool:
        read_until(peer, b"\r\n\r\n")
        assert served.post(BAD).status_code == 200
        load = pool.submit(hammer)
        try:
            for url in (other.url, upstream.url, other.url):
                line = reloaded(served, file, f'upstream = "{url}"', workers=workers, send=send)
        finally:
            done.set()
        assert load.result() == {200}
        assert (line["changed"], line["needs_restart"]) == (["upstream"], [])
        assert served.post(BAD).status_code == 400  # On the connection that was open before.
        assert {exchange(served, body=BAD).status for _ in range(10)} == {400}
        before = len(other.calls)
        assert {exchange(served, body=GOOD).status for _ in range(10)} == {200}
        assert len(other.calls) == before + 10
        assert served.http.get(f"{served.admin}/api/status").json()["upstreams"][0]["mode"] == "enforce"
        go.set()
        assert b"[DONE]" in read_until(peer, b"0\r\n\r\n")
    assert served.stop() == 0
    assert not served.events("library_error")


def test_a_bad_file_leaves_the_old_settings_and_a_restart_is_named(serve, file):
    file.write_text('upstream = "mock"\nmode = "observe"')
    served = serve("--config", file)
    for text, cause in [
        ("mode = ", "is not valid TOML"),
        ('upstream = "mock"\nmode = "enforc"', "mode (from"),
        ("", "no upstream is set"),
        ('upstream = "https://127.0.0.1:1"\nca_file = "absent.pem"', "cannot use ca_file"),
        (f'upstream = "{served.url}"', "this proxy itself"),
        ('[upstreams.new]\nurl = "mock"', "a restart is needed to change upstreams.new, and until then no upstream"),
    ]:
        assert cause in reloaded(served, file, text, "reload_failed")["error"]
        eventually(lambda: cause in served.stderr)  # noqa: B023
        assert "x-turngate-rule" not in served.post(BAD).headers

    line = reloaded(served, file, 'upstream = "mock"\nworkers = 3\n[upstreams.new]\nurl = "mock"')
    assert (line["changed"], line["needs_restart"]) == (["mode"], ["workers", "upstreams.new"])
    eventually(lambda: "a restart is needed to change workers, upstreams.new\n" in served.stderr)
    assert "x-turngate-rule" in served.post(BAD).headers
    assert served.post(GOOD).status_code == 200

    file.unlink()
    os.mkfifo(file)
    served.process.send_signal(signal.SIGHUP)
    eventually(lambda: "not a regular file" in served.stderr)


def test_without_a_file_the_server_says_so_and_goes_on(serve, upstream):
    served = serve("--upstream", upstream.url)
    served.process.send_signal(signal.SIGHUP)
    assert "--config" in eventually(lambda: served.events("reload_failed"))[0]["error"]
    assert served.post(GOOD).status_code == 200


@pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="it finds the workers in /proc")
def test_a_worker_that_is_started_later_has_the_reloaded_settings(serve, upstream, file):
    file.write_text('mode = "observe"')
    served = serve("--config", file, "--upstream", upstream.url, "--workers", 2)
    reloaded(served, file, 'mode = "enforce"', workers=2)
    reloaded(served, file, "mode = ", "reload_failed", workers=2)
    for pid in Path(f"/proc/{served.process.pid}/task/{served.process.pid}/children").read_text().split():
        os.kill(int(pid), signal.SIGKILL)
    eventually(lambda: "starting another" in served.stderr)
    assert exchange(served, body=BAD).status == 400


@pytest.mark.parametrize(("workers", "nohup"), [(1, False), (2, False), (1, True)])
@pytest.mark.sweep
def test_a_terminal_that_closes_ends_the_server_with_its_records_written(upstream, file, tmp_path, workers, nohup):
    file.write_text(f'upstream = "{upstream.url}"\nport = 0\nworkers = {workers}')
    ours, theirs = pty.openpty()
    login = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"
    ignoring = "import signal; signal.signal(signal.SIGHUP, signal.SIG_IGN); " * nohup
    command = [sys.executable, "-c", ignoring + login, *COMMAND, "serve", "--config", file, "--store", tmp_path / "db"]
    with subprocess.Popen(command, stdin=theirs) as process:
        try:
            os.close(theirs)
            with open(ours, "rb", buffering=0) as terminal:

                def shown(marker):
                    text = b""
                    while marker not in text:
                        text += terminal.read(4096)
                    return text

                process.address = ("127.0.0.1", int(re.search(rb":(\d+)/v1", shown(b"  store "))[1]))
                process.send_signal(signal.SIGHUP)
                shown(b"nothing changed")
                assert exchange(process, body=BAD).status == 400
            if nohup:
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.5)
                assert exchange(process, body=GOOD).status == 200
                process.terminate()
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
    (line,) = run("logs", "--store", tmp_path / "db", "--format", "json").stdout.splitlines()
    assert json.loads(line)["event"] == "rejected"


def test_what_counts_as_a_change():
    first, second = (Settings(clients={name: {} for name in names}) for names in ("ab", "ba"))
    assert changes(first, second, first).changed == ("clients",)
    assert changes(first, first, first) == (first, (), ())
    assert changes(first, first.model_copy(update={"upstream": "mock"}), first) == (first, (), ("upstream",))
    mocked = Settings(upstream="mock")
    assert changes(Settings(), mocked, mocked).changed == ("upstream",)  # It was there at the start.


def test_the_manual_lists_what_a_reload_changes():
    manual = (Path(__file__).parents[2] / "docs/deployment.md").read_text()
    row = next(line for line in manual.splitlines() if line.startswith("| A reload |"))
    assert set(re.findall(r"`\[?(\w+)\]?`", row)) == RELOADABLE <= set(Settings.model_fields)
