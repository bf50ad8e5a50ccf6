"""What a request's event holds, and when its consumers hear of it."""

import threading

import pytest

from tests.support.bodies import BAD, GOOD, PATHS, request
from tests.support.processes import PATIENCE, eventually
from tests.support.wire import connected, exchange, raw_request, read_until

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


@pytest.mark.parametrize(
    ("values", "valid"),
    [
        ([f"01-{TRACE}-00f067aa0ba902b7-01-later"], True),
        ([f"00-{TRACE}-00f067aa0ba902b7-01-later"], False),
        ([f"00-{TRACE}-0000000000000000-01"], False),
        ([f"ff-{TRACE}-00f067aa0ba902b7-01"], False),
        ([f"00-{TRACE}-00f067aa0ba902b7-01"] * 2, False),
    ],
)
def test_only_a_valid_traceparent_counts(proxy, values, valid):
    reply = proxy.post(BAD, headers=[("traceparent", value) for value in values])
    assert proxy.event("rejected", reply)["trace_id"] == (TRACE if valid else None)


def test_a_growing_or_trimmed_history_keeps_its_fingerprint(proxy):
    specs = ("u c:a", "u c:a u a u", "u a u c:a u r:z", "u c:other")
    prints = [proxy.event("rejected", proxy.post(request("chat", spec)))["fingerprint"] for spec in specs]
    assert prints[0] == prints[1] == prints[2] != prints[3]


def test_metrics_add_up_across_workers_and_hold_no_callers_string(serve, upstream):
    served = serve("--upstream", upstream.url, "--workers", 3)
    for _ in range(20):
        for path, body in ((PATHS["chat"], {**BAD, "model": "MINE"}), (PATHS["chat"], GOOD), ("/MINE", b"")):
            exchange(served, path, body)
    for outcome in ("rejected", "forwarded", "unchecked"):
        assert served.metric("requests_total", outcome=outcome, upstream="default") == 20
    assert served.metric("findings_total", rule="interrupted_tool_group") == 20
    assert served.metric("check_seconds_count") == served.metric("upstream_seconds_bucket", le="+Inf") == 40
    assert "MINE" not in served.http.get(f"{served.admin}/metrics").text
    eventually(lambda: len(served.events("rejected")) == 20)


def test_word_of_a_broken_request_does_not_wait_for_its_reply(serve, upstream, tmp_path):
    served, done = serve("--upstream", upstream.url, "--mode", "observe", "--store", tmp_path / "db"), threading.Event()
    upstream.behave = lambda call: (call.start_stream(), done.wait(2 * PATIENCE), call.hang_up())
    with connected(served, raw_request(body=BAD)) as peer:
        read_until(peer, b"\r\n\r\n")
        eventually(lambda: served.events("would_reject"))
        eventually(lambda: served.http.get(f"{served.admin}/api/summary").json()["total"] == 1)
        done.set()
        eventually(lambda: served.events("stream_cut"))
    assert (len(served.events("would_reject")), served.metric("requests_total")) == (1, 1)
