"""Promises 10 to 12: streams, cuts and hang-ups."""

import http.client
import json
import socket
import threading
import zlib

import anthropic
import openai
import pytest

from tests.support.bodies import APIS, GOOD, PATHS, request
from tests.support.loops import client_for, resource
from tests.support.processes import PATIENCE, eventually
from tests.support.wire import Call, connected, exchange, raw_request, read_until

OPENING = {
    "chat": b'data: {"choices": [{"index": 0, "delta": {"content": "Pa"}, "finish_reason": null}]}\n\n',
    "responses": b'event: response.output_text.delta\ndata: {"type": "response.output_text.delta", "delta": "Pa"}\n\n',
    "messages": b'event: ping\ndata: {"type": "ping"}\n\n',
}
ENDING = {
    "chat": b"data: [DONE]\n\n",
    "responses": b'event: response.completed\ndata: {"type": "response.completed"}\n\n',
    "messages": b'event: message_stop\ndata: {"type": "message_stop"}\n\n',
}


def streaming(*chunks, end=Call.chunk, headers=b""):
    def behave(call):
        call.start_stream(headers)
        for chunk in chunks:
            call.chunk(chunk)
        end(call)

    return behave


def aborted_body(proxy, api):
    with pytest.raises(http.client.IncompleteRead) as error:
        exchange(proxy, PATHS[api], request(api))
    return error.value.partial


def test_promise_10_each_event_goes_out_as_it_arrives(proxy, upstream):
    done = threading.Event()
    upstream.behave = lambda call: done.wait(PATIENCE)
    with connected(proxy, raw_request(body=GOOD)) as peer:
        (call,) = eventually(lambda: upstream.calls)
        call.start_stream()
        read_until(peer, b"\r\n\r\n")
        for chunk in (b"data: {}\n\n", b": ping\n", b"data: 1\r\n\r\n", ENDING["chat"]):
            call.chunk(chunk)
            read_until(peer, chunk)
        call.chunk()
        done.set()
        read_until(peer, b"0\r\n\r\n")


def test_promise_10_a_slow_reader_slows_the_upstream(proxy, upstream):
    sent, stalled = [], threading.Event()

    def behave(call):
        call.start_stream()
        call.socket.settimeout(1)
        try:
            while len(sent) < 4000:
                sent.append(call.chunk(b"data: %b\n\n" % (b"x" * 65536)))
        except TimeoutError:
            stalled.set()
        call.hang_up()

    upstream.behave = behave
    with connected(proxy, raw_request(body=GOOD)):
        assert stalled.wait(PATIENCE)
    assert len(sent) < 1000  # What the kernel's buffers take, of the 256 MB on offer.


@pytest.mark.parametrize("api", APIS)
def test_promise_11_a_complete_stream_is_left_alone(proxy, upstream, api):
    upstream.behave = streaming(OPENING[api], ENDING[api][:9], ENDING[api][9:])
    assert exchange(proxy, PATHS[api], request(api)).body == OPENING[api] + ENDING[api]


@pytest.mark.parametrize("end", [Call.chunk, Call.hang_up], ids=["clean", "abrupt"])
@pytest.mark.parametrize("half", [b"", b'data: {"cho', b"event: x\n"])
@pytest.mark.parametrize("api", APIS)
def test_promise_11_a_cut_stream_gets_an_error_event_and_an_abort(proxy, upstream, api, half, end):
    upstream.behave = streaming(OPENING[api] + half, end=end)
    body = aborted_body(proxy, api)
    before, _, ours = body.removesuffix(b"\n\n").rpartition(b"\n\n")
    assert before == OPENING[api].rstrip()
    assert ours.startswith(b"data: " if api == "chat" else b"event: error\ndata: ")
    error = json.loads(ours.partition(b"data: ")[2])["error"]
    assert (error["code"], error["type"]) == ("stream_cut", "api_error" if api == "messages" else "server_error")


@pytest.mark.parametrize("api", APIS)
def test_promise_11_the_sdks_raise(proxy, upstream, api):
    cuts = proxy.metric("cut_streams_total", api=api)
    cut = OPENING[api] + OPENING[api][:-9]
    upstream.behave = lambda call: call.reply(cut, headers=[("content-type", "text/event-stream")])
    with client_for(api, proxy.url) as client, pytest.raises((openai.APIError, anthropic.APIError), match="stream_cut"):
        list(resource(client, api).create(**request(api), stream=True))
    assert proxy.metric("cut_streams_total", api=api) == cuts + 1


@pytest.mark.parametrize("api", APIS)
def test_promise_11_a_last_event_without_its_blank_line_is_passed_on(proxy, upstream, api):
    upstream.behave = streaming(OPENING[api], ENDING[api].rstrip())
    assert exchange(proxy, PATHS[api], request(api)).body == OPENING[api] + ENDING[api].rstrip()


def test_promise_11_nothing_is_added_to_half_of_an_event_that_was_too_long_to_hold(proxy, upstream):
    half = b'data: {"image": "' + b"A" * 17 * 1024 * 1024
    upstream.behave = streaming(half)
    assert aborted_body(proxy, "responses") == half


def test_promise_11_every_choice_has_to_finish(proxy, upstream):
    first, second = (b'data: {"choices": [{"index": %d, "finish_reason": "stop"}]}\n\n' % index for index in (0, 1))
    upstream.behave = streaming(first, second)
    assert exchange(proxy, body=request(n=2)).body == first + second
    upstream.behave = streaming(first)
    with pytest.raises(http.client.IncompleteRead) as error:
        exchange(proxy, body=request(n=2))
    assert b"stream_cut" in error.value.partial


@pytest.mark.parametrize("target", [PATHS["chat"], "/v1/audio/speech"])
def test_promise_11_bad_chunk_framing_is_a_cut(proxy, upstream, target):
    seen = threading.Event()
    upstream.behave = streaming(
        OPENING["chat"], end=lambda call: seen.wait(PATIENCE) and call.socket.sendall(b"zz\r\n")
    )
    with connected(proxy, raw_request(target, GOOD)) as peer, peer.makefile("rb") as file:
        read_until(peer, OPENING["chat"] + b"\r\n")
        seen.set()
        rest = file.read()
    assert not rest.endswith(b"0\r\n\r\n")
    assert (b"stream_cut" in rest) is (target == PATHS["chat"])


def test_promise_11_a_slow_reader_gets_all_that_came_before_a_cut(proxy, upstream):
    event = b"data: %b\n\n" % (b"1" * 1000)
    upstream.behave = streaming(*[event * 50] * 200, end=Call.hang_up)
    assert aborted_body(proxy, "chat").count(event) == 10_000


def test_http_1_0_gets_no_chunks_and_a_reset_for_a_cut(proxy, upstream):
    old = raw_request(body=GOOD).replace(b"HTTP/1.1", b"HTTP/1.0")
    upstream.behave = streaming(OPENING["chat"], ENDING["chat"])
    with connected(proxy, old) as peer, peer.makefile("rb") as file:
        head, _, body = file.read().partition(b"\r\n\r\n")
    assert (b"transfer-encoding" in head, body) == (False, OPENING["chat"] + ENDING["chat"])
    upstream.behave = streaming(OPENING["chat"])
    with connected(proxy, old) as peer, peer.makefile("rb") as file, pytest.raises(ConnectionResetError):
        file.read()


def test_promise_11_a_compressed_stream_is_scanned_and_only_aborted(proxy, upstream):
    packer = zlib.compressobj(wbits=31)
    opening = packer.compress(OPENING["chat"]) + packer.flush(zlib.Z_SYNC_FLUSH)
    ending = packer.compress(ENDING["chat"]) + packer.flush()
    upstream.behave = streaming(opening, ending, headers=b"content-encoding: gzip\r\n")
    assert exchange(proxy, body=GOOD).body == opening + ending
    upstream.behave = streaming(opening, headers=b"content-encoding: gzip\r\n")
    assert aborted_body(proxy, "chat") == opening


def test_streams_that_we_cannot_judge_are_left_alone(proxy, upstream):
    upstream.behave = streaming(b"data: 1\n\n")
    assert exchange(proxy, "/v1/audio/speech").body == b"data: 1\n\n"
    upstream.behave = streaming(b"opaque", headers=b"content-encoding: br\r\n")
    assert exchange(proxy, body=GOOD).body == b"opaque"


def test_a_cut_plain_reply_is_not_passed_off_as_whole(proxy, upstream):
    def behave(call):
        call.socket.sendall(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\n{\r\n")
        call.hang_up()

    upstream.behave = behave
    assert aborted_body(proxy, "chat") == b"{"


@pytest.mark.sweep
def test_promise_12_hang_ups_cancel_the_upstream_call_and_leak_nothing(serve, upstream):
    served = serve(
        "--upstream", upstream.url, "--max-requests", 8, "--max-body-bytes", 10**6, "--max-buffered-bytes", 10**6
    )
    arrived, cancelled = threading.Semaphore(0), threading.Semaphore(0)

    def behave(call):
        if call.target.endswith("?stream"):
            streaming(OPENING["chat"], end=lambda call: None)(call)
        arrived.release()
        call.wait_for_hang_up()
        cancelled.release()

    upstream.behave = behave
    for number in range(2000):
        target = ("/v1/chat/completions", "/v1/files")[number % 3 == 0] + "?stream" * (number % 2)
        body = {**GOOD, "pad": "x" * 200_000 * (number < 12)}
        with connected(served, raw_request(target, body)) as peer:
            assert arrived.acquire(timeout=PATIENCE)
            if number % 2:
                read_until(peer, b"Pa")
            peer.shutdown(socket.SHUT_RDWR)
        assert cancelled.acquire(timeout=PATIENCE)
    upstream.behave = Call.reply
    assert served.post(GOOD).status_code == 200
    assert served.stop() == 0
    assert [line for line in served.out if '"error"' in line] == []
