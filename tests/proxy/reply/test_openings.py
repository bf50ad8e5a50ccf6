"""An error that comes under the status 200, before any output, as the real SDKs see it through the real server."""

import gzip
import json
import secrets
import threading
import time
import zlib

import pytest

from tests.support.bodies import request
from tests.support.processes import PATIENCE, Served, eventually
from tests.support.sdks import SDKS, Sdks
from tests.support.wire import connected, raw_request, read_until
from turngate.apis import aws_frames

QUICK = "import turngate.proxy.reply.holding as holding; holding.KEEP_ALIVE_SECONDS = 0.1"
PAUSE = 0.3
REFUSED = "Unsupported parameter: 'temperature' is not supported with this model."
SSE, JSON = "text/event-stream", "application/json"


def event(data):
    name = b"event: %b\n" % data["type"].encode() if "type" in data else b""
    return b"%bdata: %b\n\n" % (name, json.dumps(data).encode())


def chat(delta, reason=None, id="a"):
    return event({"id": id, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})


def messages(id):
    message = {"id": id, "type": "message", "role": "assistant", "content": [], "usage": {"input_tokens": 1}}
    return [{"type": "message_start", "message": message}], [
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Yes."}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1}},
        {"type": "message_stop"},
    ]


def stream_of(sdk, id="a", said=REFUSED, code="invalid_request_error"):
    """Return the content type, and the frames of the opening, of the output and of the error."""
    error = {"type": code, "code": code, "message": said}
    exception = aws_frames.exception_frame("validationException", json.dumps({"message": said}).encode())
    if sdk == "chat":
        opening = [b": PROCESSING\n\n", chat({"role": "assistant", "content": ""}, id=id)]
        return SSE, opening, [chat({"content": "Yes."}, id=id), chat({}, "stop", id)], [event({"error": error})]
    if sdk == "responses":
        opening = [event({"type": f"response.{name}", "response": {"id": id}}) for name in ("created", "in_progress")]
        output = [{"type": "response.output_text.delta", "delta": "Yes."}, {"type": "response.completed"}]
        failed = {"type": "response.failed", "response": {"id": id, "status": "failed", "output": [], "error": error}}
        return SSE, opening, list(map(event, output)), [event(failed)]
    if sdk == "messages":
        opening, output = (list(map(event, part)) for part in messages(id))
        return SSE, [*opening, event({"type": "ping"})], output, [event({"type": "error", "error": error})]
    if sdk == "claude on bedrock":
        opening, output = ([aws_frames.chunk_frame(json.dumps(one).encode()) for one in part] for part in messages(id))
        return aws_frames.CONTENT_TYPE, opening, output, [exception]
    if sdk == "converse":
        output = {"contentBlockDelta": {"delta": {"text": "Yes."}}, "messageStop": {"stopReason": "end_turn"}}
        opening = [aws_frames.event_frame("messageStart", {"role": "assistant"})]
        return aws_frames.CONTENT_TYPE, opening, [aws_frames.event_frame(*one) for one in output.items()], [exception]
    text = {"content": {"role": "model", "parts": [{"text": "Yes."}]}}
    output = [event({"candidates": [text]}), event({"candidates": [{"finishReason": "STOP"}]})]
    failed = event({"error": {"code": 400, "status": "INVALID_ARGUMENT", "message": said}})
    return SSE, [event({"responseId": id, "usageMetadata": {"promptTokenCount": 1}})], output, [failed]


def play(call, content_type, *steps, packed=False):
    """Each step is a chunk, or a function to call."""
    encoding = b"content-encoding: gzip\r\n" * packed
    head = b"HTTP/1.1 200 OK\r\ncontent-type: %b\r\ntransfer-encoding: chunked\r\n%b\r\n"
    call.socket.sendall(head % (content_type.encode(), encoding))
    packer = zlib.compressobj(wbits=31)
    for step in steps:
        if callable(step):
            step()
        else:
            call.chunk(packer.compress(step) + packer.flush(zlib.Z_SYNC_FLUSH) if packed else step)
    if packed:
        call.chunk(packer.flush())
    call.chunk()


def pause():
    time.sleep(PAUSE)


def refusing(sdk, *, slow=False, packed=False, then=None):
    """It refuses a request that has a temperature. `then` answers any other."""

    def behave(call):
        is_refused = b"temperature" in call.body
        if then and not is_refused:
            return then(call)
        content_type, opening, output, error = stream_of(sdk, "refused" if is_refused else "a")
        waits = [pause] * (slow and is_refused)
        return play(call, content_type, *opening, *waits, *(error if is_refused else output), packed=packed)

    return behave


def stranger():
    """The memory knows nothing of this caller."""
    key = secrets.token_hex(8)
    return {"api-key": key}


@pytest.fixture(scope="module")
def _served(_upstream):
    others = {
        "strict": {"url": _upstream.url, "mode": "enforce"},
        "judged": {"url": _upstream.url, "replies": "enforce"},
        "unread": {"url": _upstream.url, "replies": "off"},
    }
    options = {"env": {"TURNGATE_UPSTREAMS": json.dumps(others)}, "prelude": QUICK}
    with Served("--upstream", _upstream.url, "--mode", "rescue", **options) as served:
        yield served
        assert served.events("internal_error") + served.events("library_error") == []


@pytest.fixture
def served(_served, upstream):
    return _served


@pytest.fixture(scope="module")
def sdks():
    with Sdks() as sdks:
        yield sdks


def direct(sdks, sdk, upstream, *, refused=False):
    content_type, opening, output, error = stream_of(sdk, "refused" if refused else "a")
    upstream.behave = lambda call: play(call, content_type, *opening, *(error if refused else output))
    seen = sdks.ask(sdk, upstream.url, True)
    upstream.reset()
    return seen


@pytest.mark.parametrize(("slow", "packed"), [(False, False), (False, True), (True, True)])
@pytest.mark.parametrize("sdk", SDKS)
def test_the_caller_sees_only_the_stream_that_worked(served, upstream, sdks, sdk, slow, packed):
    wanted = direct(sdks, sdk, upstream)
    packed &= slow or sdk != "converse"  # boto3 cannot inflate a stream, and a slow one reaches it inflated.
    upstream.behave = refusing(sdk, slow=slow, packed=packed)
    assert (wanted.error, "Yes." in str(wanted.parts)) == (None, True)
    assert sdks.ask(sdk, served.url, True, headers=stranger()) == wanted
    assert len(upstream.calls) == 2


def test_replies_are_still_enforced_once_the_headers_are_out(served, upstream, sdks):
    wanted = direct(sdks, "chat", upstream)
    upstream.behave = refusing("chat", slow=True, packed=True)
    assert sdks.ask("chat", f"{served.url}/u/judged", True, headers=stranger()) == wanted


@pytest.mark.parametrize("sdk", SDKS)
def test_the_caller_gets_the_first_stream_if_no_try_works(served, upstream, sdks, sdk):
    wanted = direct(sdks, sdk, upstream, refused=True)
    upstream.behave = refusing(sdk, slow=True, then=lambda call: call.reply(b'{"message": "Bad request"}', 400))
    assert sdks.ask(sdk, served.url, True, headers=stranger()) == wanted
    assert len(upstream.calls) > 1


@pytest.mark.parametrize(
    ("sdk", "sign"),
    [
        *(("chat", "APIError"), ("responses", "APIError"), ("messages", "rate_limit_error")),
        *(("gemini", "ClientError: 429"), ("converse", "throttlingException"), ("claude on bedrock", "throttling")),
    ],
)
def test_a_later_tries_error_is_raised_by_the_sdk_after_the_headers_are_out(served, upstream, sdks, sdk, sign):
    upstream.behave = refusing(sdk, slow=True, then=lambda call: call.reply(b'{"message": "Slow down"}', 429))
    seen = sdks.ask(sdk, served.url, True, headers=stranger())
    assert (seen.parts, sign in seen.error, "Slow down" in seen.error) == ([], True, True), seen.error


def test_a_later_try_that_fails_to_connect_is_an_event_after_the_headers_are_out(served, upstream, sdks):
    upstream.behave = refusing("messages", slow=True, then=lambda call: call.hang_up())
    assert "upstream_unreachable" in sdks.ask("messages", served.url, True, headers=stranger()).error


def ask(served, api="chat", path=None, headers=None, **fields):
    body = request(api, temperature=0.5, **{"stream": True, **fields})
    return served.post(body, api, path, headers=headers or stranger())


def test_a_later_tries_error_keeps_its_status_until_then(served, upstream):
    upstream.behave = refusing("chat", then=lambda call: call.reply(b"{}", 429, [("retry-after", "7")]))
    reply = ask(served)
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "7")


def test_a_rescue_is_recorded_and_remembered(served, upstream):
    upstream.behave, caller = refusing("responses"), stranger()
    reply = ask(served, "responses", headers=caller)
    record = served.event("rescued", reply)
    assert (reply.headers["x-turngate-attempts"], record["upstream_status"], record["param"]) == (
        "2",
        200,
        "temperature",
    )
    assert (ask(served, "responses", headers=caller).content, len(upstream.calls)) == (reply.content, 3)


@pytest.mark.parametrize("ending", ["error", "cut"])
def test_a_try_that_gave_no_output_is_not_remembered(served, upstream, sdks, ending):
    content_type, opening, _, error = stream_of("messages", said="Overloaded", code="overloaded_error")
    steps, caller = opening + error * (ending == "error"), stranger()
    upstream.behave = refusing("messages", then=lambda call: play(call, content_type, *steps))
    for _ in range(2):
        seen = sdks.ask("messages", served.url, True, headers=caller)
        assert ("overloaded_error" if ending == "error" else "stream_cut") in seen.error
    assert [b"temperature" in call.body for call in upstream.calls] == [True, False, True, False]


@pytest.mark.parametrize("sdk", SDKS)
def test_an_error_after_output_is_never_retried(served, upstream, sdks, sdk):
    content_type, opening, output, error = stream_of(sdk)
    upstream.behave = lambda call: play(call, content_type, b"".join((*opening, *output[:-1][:2], *error)))
    seen = sdks.ask(sdk, served.url, True, headers=stranger())
    assert ("Yes." in str(seen.parts), "temperature" in str(seen), len(upstream.calls)) == (True, True, 1)


def test_a_filters_refusal_is_recorded_and_never_retried(served, upstream):
    content_type, opening, _, error = stream_of("responses", said="Your prompt was blocked.", code="invalid_prompt")
    upstream.behave = lambda call: play(call, content_type, *opening, *error)
    reply = ask(served, "responses")
    assert (reply.content, len(upstream.calls)) == (b"".join(opening + error), 1)
    assert served.event("upstream_rejected", reply)["upstream_kind"] == "policy"


def test_the_first_token_of_reasoning_is_not_held(served, upstream):
    seen, (_, opening, output, _) = threading.Event(), stream_of("chat")
    thought = chat({"reasoning_content": "Hm."})
    upstream.behave = lambda call: play(call, SSE, *opening, thought, lambda: seen.wait(2 * PATIENCE), *output)
    with connected(served, raw_request(body=request(stream=True))) as peer:
        read_until(peer, b"Hm.")
        seen.set()
        assert b"Yes." in read_until(peer, b"0\r\n\r\n")


def test_a_silent_stream_is_kept_alive(served, upstream):
    upstream.behave = lambda call: play(call, SSE, *stream_of("chat")[1], call.wait_for_hang_up)
    with connected(served, raw_request(body=request(stream=True))) as peer:
        seen = b"".join(read_until(peer, b": waiting") for _ in range(3))
    assert (seen[:12], b"assistant" in seen) == (b"HTTP/1.1 200", False)


def test_the_opening_goes_on_when_time_runs_out_and_the_outcome_still_counts(serve, upstream):
    served = serve("--upstream", upstream.url, "--mode", "rescue", prelude=f"{QUICK}; holding.MAX_HOLD_SECONDS = 0.15")
    content_type, opening, output, _ = stream_of("chat")
    upstream.behave = refusing("chat", slow=True)
    reply = ask(served)
    assert (REFUSED in reply.text, len(upstream.calls)) == (True, 1)
    assert served.event("upstream_rejected", reply)["param"] == "temperature"

    upstream.behave = refusing("chat", then=lambda call: play(call, content_type, *opening, pause, *output))
    reply = ask(served)
    assert reply.content.replace(b": waiting\n\n", b"") == b"".join(opening + output)
    assert served.event("rescued", reply)["param"] == "temperature"


def test_geminis_json_list(served, upstream):
    good = [{"candidates": [{"content": {"parts": [{"text": "Yes."}]}, "finishReason": "STOP"}]}]
    bad = [{"usageMetadata": {}}, {"error": {"code": 400, "message": REFUSED}}]

    def behave(call):
        data = json.dumps(bad if b"temperature" in call.body else good).encode()
        play(call, JSON, data[:9], pause, data[9:])

    upstream.behave = behave
    body = {"contents": [{"role": "user", "parts": [{"text": "Hi."}]}], "generationConfig": {"temperature": 0.5}}
    reply = served.post(body, path="/v1beta/models/m:streamGenerateContent", headers=stranger())
    assert (reply.json(), len(upstream.calls)) == (good, 2)


@pytest.mark.parametrize(("stream", "slow"), [(False, False), (False, True), (True, False)])
def test_a_body_that_is_all_error(served, upstream, stream, slow):
    """OpenRouter sends white space while it waits."""
    error, good = json.dumps({"error": {"code": 400, "message": REFUSED}}).encode(), {"choices": []}

    def behave(call):
        data = error if b"temperature" in call.body else json.dumps(good).encode()
        play(call, JSON, b" \n", *[pause] * slow, data, packed=True)

    upstream.behave = behave
    assert (ask(served, stream=stream).json(), len(upstream.calls)) == (good, 2)
    reply = ask(served, path="/u/strict/v1/chat/completions", stream=stream)
    assert (reply.content, served.event("upstream_rejected", reply)["param"]) == (b" \n" + error, "temperature")


@pytest.mark.parametrize("sdk", SDKS)
def test_other_modes_pass_the_error_on_and_record_its_cause(served, upstream, sdks, sdk):
    wanted, name = direct(sdks, sdk, upstream, refused=True), secrets.token_hex(8)
    upstream.behave = refusing(sdk, packed=sdk != "converse")
    seen = sdks.ask(sdk, f"{served.url}/u/strict", True, headers={"x-turngate-client": name})
    assert str(seen).replace("/u/strict", "") == str(wanted)
    (record,) = eventually(lambda: [one for one in served.events("upstream_rejected") if one["client"] == name])
    assert (record["param"].rpartition(".")[2], record["upstream_status"]) == ("temperature", 200)
    assert (record["rescue_would_mend"], len(upstream.calls)) == (True, 1)


@pytest.mark.parametrize(
    ("message", "status", "calls"),
    [("Jinja Exception: System message must be at the beginning.", 200, 2), ("Something went wrong.", 500, 1)],
)
def test_a_500_is_retried_only_if_it_is_about_the_request(served, upstream, message, status, calls):
    error = json.dumps({"error": {"code": 500, "type": "server_error", "message": message}}).encode()

    def behave(call):
        is_late = "system" in [entry["role"] for entry in json.loads(call.body)["messages"][1:]]
        call.reply(gzip.compress(error), 500, [("content-encoding", "gzip")]) if is_late else call.reply()

    upstream.behave, body = behave, request("chat", "u a u")
    body["messages"].insert(2, {"role": "system", "content": "Be brief."})
    reply = served.post(body, headers=stranger())
    assert (reply.status_code, len(upstream.calls), b"Be brief." in upstream.calls[-1].body) == (status, calls, True)
    assert status == 200 or reply.content == error


@pytest.mark.parametrize("slow", [False, True])
def test_geminis_error_outside_an_event(served, upstream, sdks, slow):
    """Google writes an error as bare JSON, also after events."""
    _, opening, output, _ = stream_of("gemini")
    bare = json.dumps({"error": {"code": 400, "status": "INVALID_ARGUMENT", "message": REFUSED}}, indent=2).encode()
    failing = [*opening, *[pause] * slow, bare[:20], bare[20:] + b"\n"]
    upstream.behave = lambda call: play(call, SSE, *(failing if b"temperature" in call.body else output))
    seen = sdks.ask("gemini", served.url, True, headers=stranger())
    assert (seen.error, "Yes." in str(seen.parts), len(upstream.calls)) == (None, True, 2)

    upstream.behave = lambda call: play(call, SSE, output[0], *failing)
    assert sdks.ask("gemini", served.url, True, headers=stranger()) == sdks.ask("gemini", upstream.url, True)


@pytest.mark.parametrize("sdk", ["chat", "responses", "messages"])
def test_an_error_outside_an_event_reaches_an_sdk_that_would_skip_it(served, upstream, sdks, sdk):
    upstream.behave = lambda call: play(call, SSE, b'{"error": {"code": 402, "message": "No credit is left."}}')
    assert "No credit is left." in sdks.ask(sdk, served.url, True, headers=stranger()).error


def test_a_slow_error_in_one_piece_is_followed_by_the_stream_that_was_asked_for(served, upstream, sdks):
    wanted, (_, opening, output, _) = direct(sdks, "chat", upstream), stream_of("chat")
    error = json.dumps({"error": {"code": 400, "message": REFUSED}}).encode()
    upstream.behave = lambda call: (
        play(call, JSON, b"\n", pause, error) if b"temperature" in call.body else play(call, SSE, *opening, *output)
    )
    assert sdks.ask("chat", served.url, True, headers=stranger()) == wanted


@pytest.mark.parametrize("slow", [False, True])
def test_a_caller_that_hangs_up_ends_the_later_try_and_leaves_the_refusal_on_record(served, upstream, slow):
    name, ended = secrets.token_hex(8), threading.Event()
    silent = lambda call: play(call, SSE, *stream_of("chat")[1], call.wait_for_hang_up, ended.set)  # noqa: E731
    upstream.behave = refusing("chat", slow=slow, then=silent)
    body, sent = request(stream=True, temperature=0.5), [*stranger().items(), ("x-turngate-client", name)]
    with connected(served, raw_request("/v1/chat/completions", body, sent)):
        eventually(lambda: len(upstream.calls) == 2)
    assert ended.wait(PATIENCE)
    (record,) = eventually(lambda: [one for one in served.events("upstream_rejected") if one["client"] == name])
    assert record["param"] == "temperature"


@pytest.mark.parametrize("replies", ["judged", "unread"])
@pytest.mark.parametrize("sdk", SDKS)
def test_every_value_of_replies_with_events_in_pieces(served, upstream, sdks, sdk, replies):
    def behave(call):
        is_refused = b"temperature" in call.body
        content_type, opening, output, error = stream_of(sdk, "refused" if is_refused else "a")
        data = b"".join(opening + (error if is_refused else output))
        play(call, content_type, *(data[at : at + 7] for at in range(0, len(data), 7)), packed=sdk != "converse")

    wanted = direct(sdks, sdk, upstream)
    upstream.behave = behave
    assert sdks.ask(sdk, f"{served.url}/u/{replies}", True, headers=stranger()) == wanted
