"""Reply checks in the proxy, in front of the strict provider and of a bare upstream."""

import gzip
import http.client
import json
import threading
import zlib

import anthropic
import openai
import pytest

from tests.support.bodies import APIS, PATHS, request, tool
from tests.support.faults import CALL, FAULTS, REJECTED, WARNED, asking
from tests.support.loops import FINISHED, client_for, resource, tool_loop
from tests.support.processes import PATIENCE, Served, eventually
from tests.support.wire import Call, connected, exchange, raw_request, read_until
from turngate.testing import StrictProvider

SDK_ERRORS = (openai.APIError, anthropic.APIError)
# What an agent takes as the sign to run a call, or to save the reply.
ENDS = (b'"tool_calls":[', b"[DONE]", b"arguments.done", b"response.completed", b"response.incomplete", b"message_stop")
JSON = [("content-type", "application/json")]


def chunk(reason=None, **delta):
    return b"data: %b\n\n" % json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}).encode()


def made_call(arguments):
    return {"index": 0, "id": "call_1", "type": "function", "function": {"name": "weather", "arguments": arguments}}


def whole(arguments):
    return json.dumps(
        {"choices": [{"message": {"tool_calls": [made_call(arguments)]}, "finish_reason": "stop"}]}
    ).encode()


TEXT, END = chunk(content="Pa"), chunk("tool_calls") + b"data: [DONE]\n\n"
GOOD_CALL, BAD_CALL = chunk(tool_calls=[made_call("{}")]), chunk(tool_calls=[made_call("[]")])
ASKING = asking("chat", stream=True)


@pytest.fixture(scope="module")
def provider():
    with StrictProvider() as provider:
        yield provider


@pytest.fixture(scope="module")
def _served(provider, _upstream, tmp_path_factory):
    config = tmp_path_factory.mktemp("replies") / "turngate.toml"
    named = {"observe": provider.url, "enforce": provider.url, "off": provider.url}
    config.write_text(
        "".join(f'[upstreams.{mode}]\nurl = "{url}"\nreplies = "{mode}"\n' for mode, url in named.items())
        + f'[upstreams.bare]\nurl = "{_upstream.url}"\nreplies = "enforce"\n'
        + f'[upstreams.rescue]\nurl = "{provider.url}"\nreplies = "enforce"\nmode = "rescue"\n'
    )
    prelude = "import turngate.proxy.reply.gate as gate\ngate._IDLE_SECONDS = 0.5"
    with Served("--config", config, "--upstream", _upstream.url, prelude=prelude) as served:
        yield served


@pytest.fixture
def served(_served, upstream):
    return _served


def send(served, name, api, body, **options):
    """The reply with its body, and whether that reached its end."""
    with connected(served, raw_request(f"/u/{name}{PATHS[api]}", body, **options)) as peer:
        with http.client.HTTPResponse(peer) as reply:
            reply.begin()
            try:
                reply.body, reply.ended = reply.read(), True
            except http.client.IncompleteRead as error:
                reply.body, reply.ended = error.partial, False
        return reply


def streaming(*chunks, headers=b""):
    def behave(call):
        call.start_stream(headers)
        for one in (*chunks, b""):
            call.chunk(one)

    return behave


def counts_one(served, act, **labels):
    before = served.metric("replies_total", **labels)
    result = act()
    eventually(lambda: served.metric("replies_total", **labels) == before + 1)
    return result


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_observe_passes_each_fault_on_and_records_it(served, provider, api, stream):
    for rule, script in FAULTS.items():
        provider.script(script)
        reply = send(served, "observe", api, asking(api, rule, stream=stream))
        record = served.event("bad_reply", reply)
        assert (reply.status, reply.ended) == (200, True)
        assert [(one["rule"], one["severity"]) for one in record["findings"]] == [
            (rule, "reject" if rule in REJECTED else "warn")
        ]
        assert (record["api"], record["model"], record["reply_withheld"]) == (api, "m", False)
        assert [call["name"] for call in record["reply_calls"]] == [one["name"] for one in script.get("calls", [])[:1]]
        assert "SECRET" not in json.dumps(record)


@pytest.mark.parametrize("api", APIS)
def test_enforce_gives_a_502_for_a_reply_in_one_piece(served, provider, api):
    for rule, script in REJECTED.items():
        provider.script(script)
        reply = send(served, "enforce", api, asking(api, rule))
        error = json.loads(reply.body)["error"]
        assert (reply.status, error["code"], error["type"]) == (502, rule, "server_error")
        assert (reply.headers["x-turngate-rule"], b"SECRET" in reply.body) == (rule, False)
        assert served.event("bad_reply", reply)["reply_withheld"]


@pytest.mark.parametrize("api", APIS)
def test_enforce_lets_nothing_of_a_stream_look_finished(served, provider, api):
    for rule, script in REJECTED.items():
        provider.script({"text": "Paris", **script})
        reply = send(served, "enforce", api, asking(api, rule, stream=True))
        *before, last = reply.body.strip().split(b"\n\n")
        assert json.loads(last.partition(b"data: ")[2])["error"]["code"] == rule
        assert (b"Paris" in reply.body or b"SECRET-T" in reply.body, reply.ended) == (True, False)
        assert [end for end in ENDS if end in reply.body] == []
        # Only the text's own block or item is closed.
        assert sum(b"content_block_stop" in one or b"output_item.done" in one for one in before) == (api != "chat")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_enforce_passes_warnings_and_good_replies(served, provider, api, stream):
    for rule, script in WARNED.items():
        provider.script(script)
        reply = send(served, "enforce", api, asking(api, stream=stream))
        assert (reply.status, reply.ended, served.event("bad_reply", reply)["rule"]) == (200, True, rule)
    with client_for(api, f"{served.url}/u/enforce") as client:
        assert tool_loop(client, api, stream) == FINISHED


@pytest.mark.parametrize("api", APIS)
def test_the_sdks_retry_a_bad_reply_and_raise_on_a_bad_stream(served, provider, api):
    provider.script(REJECTED["reply_duplicate_call_id"], "Second try.", REJECTED["reply_duplicate_call_id"])
    with client_for(api, f"{served.url}/u/enforce", max_retries=1) as client:
        assert "Second try." in resource(client, api).create(**asking(api)).model_dump_json()
        seen = []
        with (
            pytest.raises(SDK_ERRORS, match="reply_duplicate_call_id"),
            resource(client, api).stream(**asking(api)) as events,
        ):
            seen.extend(event.type for event in events)
    assert [kind for kind in seen if kind.endswith(("done", "stop", "completed"))] == []


def test_off_checks_nothing(served, provider):
    provider.script(REJECTED["reply_duplicate_call_id"])
    assert send(served, "off", "chat", asking("chat")).status == 200
    provider.script(REJECTED["reply_duplicate_call_id"])
    served.event("bad_reply", send(served, "observe", "chat", asking("chat")))
    assert served.metric("replies_total", upstream="off") == 0
    assert [line for line in served.events("bad_reply") if line["upstream"] == "off"] == []


def test_the_reply_of_a_second_try_is_checked(served, provider):
    refusal = {"status": 400, "error": "Unsupported parameter: 'temperature' is not supported with this model."}
    provider.script(refusal, REJECTED["reply_duplicate_call_id"])
    reply = send(served, "rescue", "chat", asking("chat", temperature=0.5))
    assert (reply.status, reply.headers["x-turngate-attempts"]) == (502, "2")
    assert served.event("rescued", reply)["request_id"] == served.event("bad_reply", reply)["request_id"]


def test_metrics_count_verdicts_and_findings(served, provider):
    found = served.metric("findings_total", rule="reply_call_truncated")
    cases = [({"calls": [CALL]}, "observe", "clean"), (WARNED["reply_empty"], "enforce", "warned")]
    cases += [
        (REJECTED["reply_call_truncated"], *one) for one in (("observe", "would_withhold"), ("enforce", "withheld"))
    ]
    for script, name, verdict in cases:
        provider.script(script)
        counts_one(served, lambda name=name: send(served, name, "chat", asking("chat")), upstream=name, verdict=verdict)
    assert served.metric("findings_total", rule="reply_call_truncated") == found + 2


@pytest.mark.parametrize("path", ["", "/u/bare"], ids=["observe", "enforce"])
def test_text_flows_at_once_and_only_enforce_holds_a_call(served, upstream, path):
    done = threading.Event()
    upstream.behave = lambda call: done.wait(PATIENCE)
    with connected(served, raw_request(path + PATHS["chat"], ASKING)) as peer:
        (call,) = eventually(lambda: upstream.calls)
        call.start_stream()
        call.chunk(TEXT)
        read_until(peer, TEXT)
        call.chunk(GOOD_CALL)
        if path:
            peer.settimeout(0.6)
            with pytest.raises(TimeoutError):
                peer.recv(1)
            peer.settimeout(PATIENCE)
            call.chunk(chunk(tool_calls=[{"index": 0, "function": {"arguments": " "}}]))
            assert b"tool_calls" not in read_until(peer, b": waiting\n\n")
            call.chunk(END)
        read_until(peer, GOOD_CALL)
        done.set()


@pytest.mark.parametrize("end", [END, END.rstrip(), chunk("tool_calls")], ids=["done", "no blank line", "no done"])
def test_a_good_stream_arrives_byte_for_byte_however_it_ends(served, upstream, end):
    upstream.behave = streaming(TEXT, GOOD_CALL, b": ping\n\n", end)
    assert send(served, "bare", "chat", ASKING).body == TEXT + GOOD_CALL + b": ping\n\n" + end
    upstream.behave = streaming(TEXT + BAD_CALL + end)
    reply = send(served, "bare", "chat", ASKING)
    assert json.loads(reply.body.removeprefix(TEXT + b"data: "))["error"]["code"] == "reply_arguments_not_json"


def test_a_call_that_got_no_verdict_does_not_go_on(served, upstream):
    failure = b'data: {"error": {"message": "Overloaded."}}\n\n'
    upstream.behave = streaming(TEXT, GOOD_CALL, failure)
    assert counts_one(served, lambda: send(served, "bare", "chat", ASKING), verdict="unchecked").body == TEXT + failure
    upstream.behave = streaming(TEXT, GOOD_CALL)
    reply = counts_one(served, lambda: send(served, "bare", "chat", ASKING), verdict="unchecked")
    assert json.loads(reply.body.removeprefix(TEXT + b"data: "))["error"]["code"] == "stream_cut"


def test_compressed_replies_are_read(served, upstream):
    packed = {arguments: gzip.compress(whole(arguments)) for arguments in ("{}", "[]")}
    for arguments, status in (("{}", 200), ("[]", 502)):
        upstream.behave = lambda call, data=packed[arguments]: call.reply(
            data, 200, [*JSON, ("content-encoding", "gzip")]
        )
        reply = send(served, "bare", "chat", asking("chat"))
        assert (reply.status, reply.body == packed[arguments]) == (status, status == 200)
    observed = exchange(served, body=asking("chat"))
    assert (observed.body, served.event("bad_reply", observed)["rule"]) == (packed["[]"], "reply_arguments_not_json")


def test_enforce_inflates_a_compressed_stream_to_hold_its_calls(served, upstream):
    for made, passes in ((GOOD_CALL, True), (BAD_CALL, False)):
        packer = zlib.compressobj(wbits=31)
        parts = [packer.compress(part) + packer.flush(zlib.Z_SYNC_FLUSH) for part in (TEXT, made, END)]
        upstream.behave = streaming(*parts, packer.flush(), headers=b"content-encoding: gzip\r\n")
        reply = send(served, "bare", "chat", ASKING)
        assert (reply.headers["content-encoding"], reply.body.startswith(TEXT)) == (None, True)
        assert (made in reply.body, reply.ended) == (passes, passes)
    observed = exchange(served, body=ASKING)
    assert gzip.decompress(observed.body) == TEXT + BAD_CALL + END
    assert served.event("bad_reply", observed)["rule"] == "reply_arguments_not_json"


@pytest.mark.parametrize(
    ("offered", "sent"),
    [
        ("GZip;q=0.5, br;q=0.9, zstd, dcb", "GZip;q=0.5, zstd"),
        ("br", "identity"),
        ("*", "identity"),
        ("br, identity;q=0", "identity"),
        ("gzip,deflate,identity", "gzip,deflate,identity"),
    ],
)
def test_a_checked_route_offers_only_encodings_that_can_be_read(served, upstream, offered, sent):
    send(served, "bare", "chat", request(), headers=[("accept-encoding", offered)])
    exchange(served, body=request(), headers=[("accept-encoding", offered)])
    exchange(served, "/v1/models", headers=[("accept-encoding", offered)], method="GET")
    assert [call.values("accept-encoding") for call in upstream.calls] == [[sent], [sent], [offered]]


@pytest.mark.parametrize(
    ("data", "headers"),
    [
        (b"opaque", [*JSON, ("content-encoding", "br")]),
        (b'{"answer": 42}', JSON),
        (b"<html>", []),
        (whole("[]")[:-1] + b', "pad": "%b"}' % (b"x" * 17 * 1024 * 1024), JSON),
        (chunk(tool_calls=[made_call("[" * 1024 * 1024)]) * 17 + END, [("content-type", "text/event-stream")]),
    ],
    ids=["encoding", "form", "no JSON", "long", "long stream"],
)
def test_what_cannot_be_read_passes_and_is_counted(served, upstream, data, headers):
    upstream.behave = lambda call: call.reply(data, 200, headers)
    reply = counts_one(served, lambda: send(served, "bare", "chat", asking("chat")), verdict="unchecked")
    assert (reply.status, reply.ended, reply.body == data) == (200, True, True)


def test_a_cut_reply_in_one_piece_stays_cut(served, upstream):
    def behave(call):
        call.socket.sendall(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\n{\r\n")
        call.hang_up()

    upstream.behave = behave
    assert not send(served, "bare", "chat", request()).ended


def test_a_bug_in_a_reply_rule_costs_no_reply(serve, upstream):
    prelude = "import turngate.proxy.reply.check as check\ncheck.judge = None"
    served = serve("--upstream", upstream.url, "--replies", "enforce", prelude=prelude)
    upstream.behave = lambda call: Call.reply(call, whole("[]"))
    reply = served.post(request(tools=[tool("chat")]))
    assert (reply.content, served.event("internal_error", reply)["error"]) == (whole("[]"), "TypeError")
