"""Promise 16: signals, the drain, and the supervisor."""

import http.client
import os
import signal
import threading
from pathlib import Path

import pytest

from tests.support.bodies import BAD, GOOD
from tests.support.processes import PATIENCE, eventually, run
from tests.support.wire import connected, exchange, raw_request, read_reply, read_until


@pytest.mark.parametrize(
    ("workers", "send", "numbers"),
    [
        (2, os.kill, [signal.SIGTERM]),
        (1, os.kill, [signal.SIGTERM, signal.SIGHUP]),
        (2, os.killpg, [signal.SIGTERM, signal.SIGHUP]),
    ],
)
def test_promise_16_a_signal_drains_flushes_and_exits_0(serve, upstream, tmp_path, workers, send, numbers):
    served, go = serve("--upstream", upstream.url, "--store", tmp_path / "db", "--workers", workers), threading.Event()

    def behave(call):
        call.start_stream()
        go.wait(PATIENCE)
        call.chunk(b"data: [DONE]\n\n")
        call.chunk()

    def readiness():
        try:
            return exchange(served, "/readyz", method="GET").status
        except ConnectionError:  # It reached a worker that had nothing to finish.
            return None

    upstream.behave = behave
    with connected(served, raw_request(body=GOOD)) as peer:
        read_until(peer, b"\r\n\r\n")
        served.post(BAD)
        for number in numbers:
            send(served.process.pid, number)
            eventually(lambda: readiness() == 503)
        go.set()
        assert b"[DONE]" in read_until(peer, b"0\r\n\r\n")
    assert served.process.wait(PATIENCE) == 0
    assert len(run("logs", "--store", tmp_path / "db", "--format", "json").stdout.splitlines()) == 1


@pytest.mark.parametrize("workers", [1, 2])
def test_promise_16_a_second_signal_ends_the_wait(serve, upstream, workers):
    served = serve("--upstream", upstream.url, "--drain-timeout", 600, "--workers", workers)
    upstream.behave = lambda call: call.start_stream()
    with connected(served, raw_request(body=GOOD)):
        eventually(lambda: upstream.calls)
        served.process.terminate()
        assert served.stop(signal.SIGINT) == 0
    assert len(served.events("drain_cut_short")) == 1


def test_promise_16_the_wait_is_bounded(serve, upstream):
    served = serve("--upstream", upstream.url, "--drain-timeout", 0.2)
    upstream.behave = lambda call: call.start_stream()
    with connected(served, raw_request(body=GOOD)) as peer:
        eventually(lambda: upstream.calls)
        assert served.stop() == 0
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):
            read_reply(peer)


@pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="it finds the workers in /proc")
def test_a_dead_worker_is_replaced_and_none_outlives_the_supervisor(serve, upstream):
    served = serve("--upstream", upstream.url, "--workers", 2)

    def children():
        pids = []
        for path in Path("/proc").glob("[0-9]*/stat"):
            try:
                parent = int(path.read_text().rpartition(")")[2].split()[1])
            except OSError:
                continue
            pids += [int(path.parent.name)] * (parent == served.process.pid)
        return pids

    victim = children()[0]
    os.kill(victim, signal.SIGKILL)
    eventually(lambda: len(children()) == 2 and victim not in children())
    assert exchange(served, body=GOOD).status == 200
    served.stop(signal.SIGKILL)  # It returns when the last worker has closed stdout.
    with pytest.raises(ConnectionError):
        exchange(served, body=GOOD)
