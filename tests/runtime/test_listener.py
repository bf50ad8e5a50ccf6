"""Promise 14: no client can make the listener wait for ever."""

import threading

import pytest

from tests.support.bodies import GOOD
from tests.support.processes import PATIENCE
from tests.support.wire import connected, raw_request, read_reply
from turngate.settings import Settings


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
