"""Promises 13, 15, 17 and 19: the upstream's failures and our own, the caps, and who may spend the key."""

import http.client
import sqlite3
import ssl
import threading

import psutil
import pytest
import trustme

from tests.support.bodies import APIS, BAD, GOOD, request
from tests.support.processes import PATIENCE, eventually, held_check
from tests.support.wire import Call, Upstream, connected, exchange, raw_request, read_reply

BUGGY_RULE = "import turngate.engine.check as checking; checking.pair = lambda view, **_: view.body['SECRET-TEXT']"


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
        kind = "server_error"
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
