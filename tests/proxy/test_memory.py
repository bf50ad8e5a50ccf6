"""Promise 15: however a request ends, its body is freed at once, with no help from the garbage collector."""

import contextlib
import gzip
import http.client
import json
import signal
import socket
import threading

import psycopg
import pytest

from tests.support.bodies import BAD, GOOD
from tests.support.processes import PATIENCE, Served, eventually
from tests.support.wire import Call, connected, exchange, raw_request, read_reply, read_until

SIZE = 6_000_000  # More than the kernel's buffers take.
PAD = {"pad": "x" * SIZE}
CHAT = "/v1/chat/completions"
# The collector stays off. On SIGUSR2 the server prints how many large blocks it holds. It leaves out those that an
# import made, such as the table of Python's IDNA codec, which is loaded at the first connection and stays.
WATCHED = """
import gc, signal, sys, tracemalloc
import turngate.engine.check as checking
gc.enable, pair = gc.disable, checking.pair
checking.pair = lambda view, **options: view.body["bug"][0] if "bug" in view.body else pair(view, **options)
def report(*_):
    large = (trace.traceback for trace in tracemalloc.take_snapshot().traces if trace.size > 30_000)
    print("blocks", sum(all("importlib" not in at.filename for at in stack) for stack in large), file=sys.stderr)
def start(*_):
    tracemalloc.start(2)
    signal.signal(signal.SIGUSR2, report)
    report()
signal.signal(signal.SIGUSR2, start)
"""


def blocks(served):
    before = len(served.err)
    served.process.send_signal(signal.SIGUSR2)
    return int(eventually(lambda: [line for line in served.err[before:] if line.startswith("blocks")])[0].split()[1])


@contextlib.contextmanager
def nothing_kept(served):
    before = blocks(served)
    yield
    eventually(lambda: blocks(served) <= before)


@pytest.fixture(scope="module")
def watched(_upstream):
    named = {"dead": {"url": "http://127.0.0.1:%d"}, "loose": {"url": _upstream.url, "mode": "observe"}}
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        named["dead"]["url"] %= refusing.getsockname()[1]
        limits = ("--max-body-bytes", 7_000_000, "--max-buffered-bytes", 7_000_000)
        waits = ("--client-timeout", 1, "--upstream-timeout", 1, "--connect-timeout", 0.5)
        env = {"TURNGATE_UPSTREAMS": json.dumps(named)}
        with Served("--upstream", _upstream.url, *limits, *waits, prelude=WATCHED, env=env) as served:
            yield served


def status_of(served, data):
    with connected(served, data) as peer:
        return read_reply(peer).status


def chunked(size):
    return raw_request(CHAT, b"%x\r\n%b" % (size + 1, b" " * size), [("transfer-encoding", "chunked")])


def refuse(call):
    call.reply(b"{}", 400)


@pytest.mark.parametrize(
    ("status", "behave", "make"),
    [
        (200, Call.reply, lambda: raw_request(CHAT, GOOD | PAD)),
        (200, Call.reply, lambda: raw_request("/u/loose" + CHAT, GOOD | PAD | {"bug": 1})),
        (400, Call.reply, lambda: raw_request(CHAT, BAD | PAD)),
        (400, Call.reply, lambda: raw_request(CHAT, b"[" + b" " * SIZE)),
        (400, Call.reply, lambda: raw_request(CHAT, b"x" * SIZE, [("content-encoding", "gzip")])),
        (400, refuse, lambda: raw_request(CHAT, GOOD | PAD)),
        (408, Call.reply, lambda: chunked(SIZE)),
        (413, Call.reply, lambda: chunked(2 * SIZE)),
        (413, Call.reply, lambda: raw_request(CHAT, gzip.compress(b" " * 2 * SIZE), [("content-encoding", "gzip")])),
        (500, Call.reply, lambda: raw_request(CHAT, GOOD | PAD | {"bug": 1})),
        (502, Call.reply, lambda: raw_request("/u/dead" + CHAT, GOOD | PAD)),
        (502, Call.hang_up, lambda: raw_request(CHAT, GOOD | PAD)),
        (502, Call.hang_up, lambda: raw_request("/v1/files", PAD)),
        (502, lambda call: call.socket.sendall(b"nonsense\r\n\r\n"), lambda: raw_request(CHAT, GOOD | PAD)),
        (504, Call.wait_for_hang_up, lambda: raw_request(CHAT, GOOD | PAD)),
    ],
)
def test_after_a_reply(watched, upstream, status, behave, make):
    upstream.behave = behave
    with nothing_kept(watched):
        assert status_of(watched, make()) == status


def test_after_503(watched, upstream):
    upstream.behave = Call.wait_for_hang_up
    with nothing_kept(watched), connected(watched, raw_request(CHAT, GOOD | PAD)):
        eventually(lambda: upstream.calls)
        assert status_of(watched, chunked(SIZE)) == 503


def test_after_an_upstream_that_never_reads(watched, upstream):
    done = threading.Event()
    upstream.reads_body, upstream.behave = False, lambda call: done.wait(2 * PATIENCE) and call.hang_up()
    with nothing_kept(watched):
        assert exchange(watched, CHAT, GOOD | PAD).status == 504
    done.set()


@pytest.mark.parametrize("when", ["sending", "waiting", "streaming"])
def test_after_a_hang_up(watched, upstream, when):
    upstream.behave = Call.start_stream if when == "streaming" else Call.wait_for_hang_up
    data = raw_request(CHAT, GOOD | PAD)
    with nothing_kept(watched), connected(watched, data[:-1] if when == "sending" else data) as peer:
        if when == "streaming":
            read_until(peer, b"\r\n\r\n")
        eventually(lambda: upstream.calls or when == "sending")


@pytest.mark.parametrize("end", [Call.hang_up, Call.chunk, Call.wait_for_hang_up])
def test_after_a_cut_stream(watched, upstream, end):
    upstream.behave = lambda call: (call.start_stream(), call.chunk(b"data: " + b"x" * SIZE), end(call))
    with nothing_kept(watched), pytest.raises(http.client.IncompleteRead):
        exchange(watched, CHAT, GOOD | PAD)


def test_behind_a_frozen_database(serve, upstream, postgres_server):
    location = postgres_server.new_database()
    served = serve("--upstream", upstream.url, "--store", location, "--sessions", prelude=WATCHED)
    session = {"x-turngate-session": "s"}
    with psycopg.connect(location) as other:
        other.execute("LOCK TABLE turngate_sessions")  # Until the block ends, every query on it hangs.
        before = blocks(served)
        for _ in range(10):
            assert served.post(BAD | PAD, headers=session).status_code == 400
        eventually(lambda: blocks(served) <= before + 4)  # One for each thread that is stuck.
