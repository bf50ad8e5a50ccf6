"""Promises 13 to 19: failures, limits, shutdown, and what must never leak."""

import http.client
import json
import os
import signal
import sqlite3
import ssl
import threading
from pathlib import Path

import psutil
import pytest
import trustme

from tests.support.bodies import APIS, BAD, GOOD, request
from tests.support.processes import PATIENCE, eventually, held_check, run
from tests.support.wire import Call, Upstream, connected, exchange, raw_request, read_reply, read_until
from turngate.settings import Settings

BUGGY_RULE = "import turngate.core.checking as checking; checking.pair = lambda view, **_: view.body['SECRET-TEXT']"


def test_promise_13_a_post_is_never_sent_twice(proxy, upstream):
    assert proxy.post(GOOD).status_code == 200  # So that the next one goes on a kept connection.
    upstream.behave = Call.hang_up
    assert proxy.post(GOOD).status_code == 502
    assert len(upstream.calls) == 2


@pytest.mark.parametrize("secure", [False, True])
def test_promise_13_a_connection_that_closed_during_the_check_is_not_used(serve, tmp_path, secure):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(str(tmp_path / "ca.pem"))
    with Upstream(context if secure else None) as upstream:
        served = serve("--upstream", upstream.url, "--ca-file", tmp_path / "ca.pem", prelude=held_check(tmp_path))
        assert served.post(GOOD).status_code == 200
        with connected(served, raw_request(body=request(hold=True))) as peer:
            eventually((tmp_path / "began").exists)
            upstream.calls[0].hang_up()
            (tmp_path / "go").touch()
            assert read_reply(peer).status == 200
        assert (len(upstream.calls), upstream.connections) == (2, 2)


def test_running_out_of_descriptors_is_not_blamed_on_the_upstream(serve, upstream):
    served = serve("--upstream", upstream.url)
    process = psutil.Process(served.process.pid)
    limits = process.rlimit(psutil.RLIMIT_NOFILE)
    process.rlimit(psutil.RLIMIT_NOFILE, (3, limits[1]))
    replies = [served.post(body) for body in (GOOD, request("chat", "u " * 100_000))]  # On a kept connection.
    process.rlimit(psutil.RLIMIT_NOFILE, limits)
    for reply in replies:
        assert (reply.status_code, reply.json()["error"]["code"]) == (503, "overloaded")
        assert "file descriptors" in reply.text
    assert served.metric("upstream_errors_total") == 0
    assert served.post(GOOD).status_code == 200


@pytest.mark.parametrize("reply", [b"SSH-2.0\r\n\r\n", b"HTTP/1.1 999 X\r\ncontent-length: 0\r\n\r\n"])
def test_promise_13_an_upstream_that_talks_nonsense_gives_502(proxy, upstream, reply):
    upstream.behave = lambda call: call.socket.sendall(reply)
    assert proxy.post(GOOD).status_code == 502


def test_promise_13_unreachable_gives_502_in_the_apis_envelope(serve, dead_port):
    served = serve("--upstream", f"http://127.0.0.1:{dead_port}")
    for api in APIS:
        reply = served.post(request(api), api)
        kind = "api_error" if api == "messages" else "server_error"
        assert (reply.status_code, reply.json()["error"]["type"]) == (502, kind)
        assert (reply.json().get("type") == "error") is (api == "messages")
    assert served.metric("upstream_errors_total", kind="unreachable") == 3


def test_promise_13_silence_gives_504_or_ends_the_stream(serve, upstream):
    served = serve("--upstream", upstream.url, "--upstream-timeout", 0.3, "--connect-timeout", 1)
    upstream.behave = Call.wait_for_hang_up
    reply = served.post(GOOD)
    assert (reply.status_code, reply.json()["error"]["type"], len(upstream.calls)) == (504, "server_error", 1)
    upstream.behave = lambda call: call.start_stream()
    with pytest.raises(http.client.IncompleteRead) as error:
        exchange(served, body=GOOD)
    assert b"stream_cut" in error.value.partial
    done = threading.Event()
    upstream.reads_body, upstream.behave = False, lambda call: done.wait(PATIENCE) and call.hang_up()
    assert served.post({**GOOD, "pad": "x" * 20_000_000}).status_code == 504
    done.set()


def test_promise_14_defaults():
    defaults = Settings()
    assert (defaults.connect_timeout, defaults.upstream_timeout, defaults.keep_alive_timeout) == (5, 900, 75)


def test_promise_14_stalled_clients_time_out(serve, upstream):
    served = serve("--upstream", upstream.url, "--client-timeout", 0.3, "--keep-alive-timeout", 0.3)
    with connected(served) as peer:
        assert peer.recv(1) == b""
    for data in (
        b"POST /v1/chat/completions HTTP/1.1\r\nHos",
        raw_request(body=GOOD)[:-5],
        raw_request("/v1/files", b"12")[:-1],
    ):
        with connected(served, data) as peer:
            assert read_reply(peer).status == 408
    with connected(served, raw_request(body=GOOD)) as peer:
        assert (read_reply(peer).status, peer.recv(1)) == (200, b"")


def test_promise_14_a_client_that_stops_reading_is_dropped(serve, upstream):
    served, dropped = serve("--upstream", upstream.url, "--upstream-timeout", 0.5), threading.Event()

    def behave(call):
        try:
            call.reply(b"x" * 100_000_000)
        except OSError:
            dropped.set()

    upstream.behave = behave
    with connected(served, raw_request(body=GOOD)):
        assert dropped.wait(PATIENCE)


def test_endless_headers_are_refused(proxy):
    with connected(proxy, b"GET / HTTP/1.1\r\n") as peer, pytest.raises(ConnectionError):
        for _ in range(100_000):
            peer.sendall(b"x: %b\r\n" % (b"y" * 1000))


@pytest.mark.parametrize("limit", [("--max-requests", 1), ("--max-buffered-bytes", 1000, "--max-body-bytes", 1000)])
def test_promise_15_past_a_cap_comes_a_prompt_503(serve, upstream, limit):
    served, go = serve("--upstream", upstream.url, *limit), threading.Event()
    upstream.behave = lambda call: go.wait(PATIENCE) and call.reply()
    body = request(pad="x" * 600)
    with connected(served, raw_request(body=body)) as first:
        eventually(lambda: upstream.calls)
        reply = served.post(body)
        assert (reply.status_code, reply.headers["retry-after"], reply.json()["error"]["type"]) == (
            503,
            "1",
            "server_error",
        )
        assert served.http.get(f"{served.url}/healthz").status_code == 200
        go.set()
        assert read_reply(first).status == 200
    assert served.post(body).status_code == 200


@pytest.mark.parametrize(
    ("workers", "send", "numbers"),
    [
        (1, os.kill, [signal.SIGTERM]),
        (2, os.kill, [signal.SIGTERM]),
        (2, os.killpg, [signal.SIGTERM]),
        (1, os.kill, [signal.SIGHUP, signal.SIGHUP]),
        (2, os.killpg, [signal.SIGHUP, signal.SIGHUP]),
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


@pytest.mark.parametrize(
    ("mode", "policy", "status"),
    [("enforce", "{}", 500), ("repair", "{}", 500), ("observe", "{}", 200), ("observe", '{"models": ["m"]}', 500)],
)
def test_promise_17_a_bug_in_a_rule(serve, upstream, mode, policy, status):
    served = serve("--upstream", upstream.url, "--mode", mode, prelude=BUGGY_RULE, env={"TURNGATE_POLICY": policy})
    reply = served.post(GOOD)
    assert (reply.status_code, len(upstream.calls)) == (status, int(status == 200))
    assert status == 200 or reply.headers["x-turngate-request-id"] in reply.json()["error"]["message"]
    line = served.event("internal_error", reply)
    assert line["error"] == "KeyError"
    assert "SECRET" not in str(line)


def test_promise_17_a_blocked_stdout_stalls_nothing(serve, upstream):
    reading, writing = os.pipe()
    small_queue = "import turngate.records.log as log; log._MAX_QUEUED = 50_000"
    served = serve("--upstream", upstream.url, stdout=writing, prelude=small_queue)
    assert {served.post(BAD).status_code for _ in range(400)} == {400}
    assert served.metric("lost_records_total", sink="log") > 0
    assert served.stop() == 0
    os.close(reading)
    os.close(writing)


def test_promise_17_a_locked_or_broken_store_fails_no_request(serve, upstream, tmp_path):
    served = serve("--upstream", upstream.url, "--store", tmp_path / "db", "--sessions")
    other = sqlite3.connect(tmp_path / "db", isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    assert served.post(GOOD, headers={"x-turngate-session": "s"}).status_code == 200
    assert served.metric("lost_records_total", sink="journal") == 1
    other.execute("DROP TABLE turngate_records")
    other.execute("COMMIT")
    other.close()
    assert served.post(BAD).status_code == 400
    eventually(lambda: served.metric("lost_records_total", sink="store") == 1 and served.events("store_error"))


def test_promise_18_keys_and_prompts_appear_nowhere(serve, dead_port, upstream, tmp_path):
    dead = {"dead": {"url": f"http://me:SECRET-PASSWORD@127.0.0.1:{dead_port}/v1?key=SECRET-KEY"}}
    served = serve(
        *("--upstream", f"{upstream.url}?key=SECRET-KEY", "--store", tmp_path / "db", "--mode", "repair"),
        env={"TURNGATE_UPSTREAMS": json.dumps(dead)},
    )
    upstream.behave = lambda call: call.reply(b'{"error": {"message": "SECRET-TEXT"}}', 400)
    options = {"headers": {"authorization": "Bearer SECRET-KEY"}, "params": {"key": "SECRET-KEY"}}
    for api in APIS:
        served.post(request(api, "u c:a u c:a r:a r:z c:b"), api, **options)
    own = [served.post(request(api, "u c:a,a r:a"), api, **options) for api in APIS]
    own.append(served.post(b'{"messages": "SECRET-TEXT" x', **options))
    own.append(served.post(GOOD, path="/u/dead/v1/chat/completions", **options))
    eventually(lambda: served.http.get(f"{served.admin}/api/summary").json()["total"] == 10)
    own += [served.http.get(served.admin + path) for path in ("/metrics", "/api/status", "/api/problems")]
    served.stop()
    assert "SECRET" not in "".join([*served.out, served.stderr, *(reply.text for reply in own)])
    assert all(b"SECRET" not in path.read_bytes() for path in tmp_path.iterdir())


def test_promise_18_callers_strings_are_cut_and_inert(serve, upstream, tmp_path):
    served = serve("--upstream", upstream.url, "--store", tmp_path / "db")
    nasty = "\x1b]0;x\x07\u202e\x00\ud83d\x9b" + "A" * 100_000
    reply = served.post(request("chat", f"u c:{nasty}", model=nasty), headers={"user-agent": "B" * 5000})
    served.stop()
    shown = run("logs", reply.headers["x-turngate-request-id"], "--store", tmp_path / "db").stdout
    assert "\\x1b" in shown
    for text in (shown, reply.json()["error"]["message"], served.out[-1]):
        assert len(text) < 2000
        assert text.replace("\n", "").isprintable()


def test_promise_19_a_proxy_with_a_key_refuses_foreign_hosts_and_origins(serve, upstream, proxy):
    served = serve("--upstream", upstream.url, "--api-key-env", "KEY", "--allowed-hosts", "gate", env={"KEY": "k"})
    for host, origin, status in [
        ("rebound.example", None, 403),
        ("localhost", "https://page.example", 403),
        ("localhost", "null", 403),
        ("localhost:8484", None, 200),
        ("GATE:8484", "http://gate", 200),
    ]:
        assert exchange(served, body=GOOD, host=host, headers=[("origin", origin)] * bool(origin)).status == status
    assert exchange(served, "/readyz", method="GET", host="rebound.example").status == 200
    assert exchange(proxy, body=GOOD, host="rebound.example").status == 200  # Without a key there is nothing to steal.
