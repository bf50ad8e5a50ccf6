"""Chunks that go on from the socket's own callback: the connection has to come out of that as it went in."""

import time

from tests.proxy.reply.test_streams import ENDING, OPENING
from tests.support.bodies import GOOD
from tests.support.tls import behind_tls


def paced(call):
    """With pauses, so that each chunk finds the proxy waiting for it."""
    call.start_stream()
    for chunk in (*[OPENING["chat"]] * 5, ENDING["chat"]):
        time.sleep(0.02)
        call.chunk(chunk)
    call.chunk()


def test_streams_follow_one_another_over_tls(serve, upstream):
    upstream.behave = paced
    host, _, port = upstream.url.split("/")[2].partition(":")
    with behind_tls((host, int(port))) as (url, trusted):
        served = serve("--upstream", f"{url}/v1", "--ca-file", trusted)
        replies = [served.post({**GOOD, "stream": True}).content for _ in range(3)]
        assert served.stop() == 0
    assert replies == [OPENING["chat"] * 5 + ENDING["chat"]] * 3


def test_a_stream_may_outlast_the_timeout_if_it_is_never_silent_for_that_long(serve, upstream):
    def behave(call):
        call.start_stream()
        for chunk in (*[OPENING["chat"]] * 14, ENDING["chat"]):
            call.chunk(chunk)
            time.sleep(0.1)
        call.chunk()

    upstream.behave = behave
    served = serve("--upstream", upstream.url, "--upstream-timeout", "1")
    assert served.post({**GOOD, "stream": True}).content == OPENING["chat"] * 14 + ENDING["chat"]
