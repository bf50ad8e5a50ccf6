import contextlib
import json
import queue
import signal
import threading

import psutil
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve as websocket_server

from tests.support import cases, faults
from tests.support.bodies import request, tool
from tests.support.loops import client_for
from tests.support.processes import PATIENCE, Served, eventually
from turngate.testing import StrictProvider

CREATED = {"type": "response.created", "response": {"id": "resp_1"}}
SAID = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes."}]}
COMPLETED = {"type": "response.completed", "response": {"id": "resp_1", "status": "completed", "output": [SAID]}}


def create(spec="u", **fields):
    return {"type": "response.create", **request("responses", spec, **fields)}


class Peer:
    def __init__(self, connection):
        self.connection = connection

    def send(self, *messages):
        for message in messages:
            self.connection.send(json.dumps(message) if isinstance(message, dict) else message)

    def raw(self):
        return self.connection.recv(PATIENCE)

    def take(self):
        return json.loads(self.raw())

    def ask(self, message):
        """The last event of the answer."""
        self.send(message)
        while (event := self.take())["type"] not in ("error", "response.completed"):
            pass
        return event

    def close_code(self):
        with pytest.raises(ConnectionClosed) as closed:
            self.raw()
        return closed.value.rcvd.code


@contextlib.contextmanager
def opened(url, path="/v1/responses", **options):
    with connect(url.replace("http", "ws") + path, max_size=None, proxy=None, **options) as connection:
        yield Peer(connection)


class Puppet:
    """An upstream whose end of each socket the test itself holds."""

    def __init__(self):
        self._arrived, self.url = queue.Queue(), None

    def handle(self, connection):
        self._arrived.put(done := (Peer(connection), threading.Event()))
        done[1].wait(PATIENCE)

    @contextlib.contextmanager
    def both_ends(self, served, path="/v1/responses"):
        with opened(served.url, path) as client:
            upstream, done = self._arrived.get(timeout=PATIENCE)
            try:
                yield client, upstream
            finally:
                done.set()


@pytest.fixture(scope="module")
def puppet():
    puppet = Puppet()
    with websocket_server(puppet.handle, "127.0.0.1", 0, max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        puppet.url = f"http://127.0.0.1:{server.socket.getsockname()[1]}/v1"
        yield puppet


@pytest.fixture(scope="module")
def gate(puppet):
    with Served("--upstream", puppet.url, "--rejection-note", "Ask in #agents.") as served:
        yield served
        assert served.stop() == 0
        assert served.events("internal_error") + served.events("library_error") == []


def test_a_broken_request_gets_an_error_event_and_the_socket_goes_on(gate, puppet):
    before = gate.metric("requests_total", api="responses", outcome="forwarded")
    with puppet.both_ends(gate) as (client, upstream):
        refusal = client.ask(create("u c:a u"))
        assert (refusal["status"], refusal["error"]["code"]) == (400, "unanswered_tool_call")
        assert "going back a turn, also gets out of this. Ask in #agents." in refusal["error"]["message"]
        for unreadable in ("not json", b"\xff", "[]"):
            assert client.ask(unreadable)["status"] == 400

        spelt = '{ "input": "caf\\u00e9",\n "model": "m", "type": "response.create" }'
        client.send(spelt)
        assert upstream.raw() == spelt
        said = ['{"type": "codex.rate_limits"}', json.dumps(CREATED, indent=1), b"\x00", json.dumps(COMPLETED)]
        upstream.send(*said)
        assert [client.raw() for _ in said] == said
    (record,) = eventually(lambda: [one for one in gate.events("rejected") if one["rule"] == "unanswered_tool_call"])
    assert record["api"] == "responses"
    assert record["request_id"] in refusal["error"]["message"]
    assert gate.metric("requests_total", api="responses", outcome="forwarded") == before + 1


@pytest.mark.parametrize(
    "spelt",
    [
        lambda body: json.dumps(body).encode(),
        lambda body: json.dumps(dict(reversed(body.items()))),
        lambda body: json.dumps(body).replace("response.create", "response\\u002ecreate"),
        lambda body: json.dumps(body)[:-1].replace("{", '{"a": 1, ', 1) + ', "type": "response.cancel"}',
    ],
)
def test_a_request_is_checked_however_it_is_spelt(gate, puppet, spelt):
    with puppet.both_ends(gate) as (client, _):
        assert client.ask(spelt(create("u c:a u")))["status"] == 400


def test_a_refusal_waits_its_turn_in_its_own_lane_only(gate, puppet):
    with puppet.both_ends(gate) as (client, upstream):
        client.send(create(stream_id="a"), create("u r:x", stream_id="a"), create("u r:x", stream_id="b"))
        assert upstream.take()["stream_id"] == "a"
        assert client.take()["stream_id"] == "b"
        upstream.send({**CREATED, "stream_id": "a"}, {**COMPLETED, "stream_id": "a"})
        events = [client.take() for _ in range(3)]
        assert [event["type"] for event in events] == ["response.created", "response.completed", "error"]
        assert events[2]["stream_id"] == "a"


def test_a_server_may_know_no_lanes(gate, puppet):
    with puppet.both_ends(gate) as (client, upstream):
        client.send(create(stream_id="a"))
        upstream.take()
        upstream.send(COMPLETED)
        assert client.take() == COMPLETED
        assert client.ask(create("r:a", stream_id="a"))["status"] == 400


def test_other_messages_pass_while_a_reply_runs(gate, puppet):
    with puppet.both_ends(gate) as (client, upstream):
        steer = {"type": "response.steer", "previous_response_id": "resp_1", "input": "Be brief."}
        client.send(create("r:a", previous_response_id="resp_0"), steer)
        assert (upstream.take()["type"], upstream.take()) == ("response.create", steer)


def test_the_upstreams_refusal_goes_back_as_it_came_and_is_recorded(gate, puppet):
    with puppet.both_ends(gate) as (client, upstream):
        client.send(create(previous_response_id="resp_0"))
        upstream.take()
        said = {"type": "error", "status": 400, "error": {"code": "previous_response_not_found", "message": "Gone."}}
        upstream.send(said)
        assert client.raw() == json.dumps(said)
    (record,) = eventually(lambda: gate.events("upstream_rejected"))
    assert (record["upstream_status"], record["upstream_code"]) == (400, "previous_response_not_found")


@pytest.mark.parametrize(("began", "code"), [(True, "stream_cut"), (False, "upstream_unreachable")])
def test_a_close_in_the_middle_of_a_reply_is_an_error(gate, puppet, began, code):
    with puppet.both_ends(gate) as (client, upstream):
        client.send(create())
        upstream.take()
        if began:
            upstream.send(CREATED)
            assert client.take() == CREATED
        upstream.connection.close(4001)
        error = client.take()
        assert (error["type"], error["status"], error["error"]["code"]) == ("error", 502, code)
        assert client.close_code() == 4001


def test_a_client_that_leaves_is_no_cut_stream(gate, puppet):
    before = gate.metric("cut_streams_total")
    with puppet.both_ends(gate) as (client, upstream):
        client.send(create())
        upstream.take()
        upstream.send(CREATED)
        client.take()
        client.connection.close(4002)
        assert upstream.close_code() == 4002
    assert gate.metric("cut_streams_total") == before


def test_a_silent_upstream_times_out(serve, puppet):
    with puppet.both_ends(serve("--upstream", puppet.url, "--upstream-timeout", 0.3)) as (client, _):
        assert client.ask(create())["error"]["code"] == "upstream_timeout"
        assert client.close_code() == 1011


def test_a_shutdown_lets_a_reply_finish_and_then_closes(serve, puppet):
    served = serve("--upstream", puppet.url, "--drain-timeout", 600)
    with puppet.both_ends(served) as (client, upstream):
        client.send(create())
        upstream.take()
        served.process.send_signal(signal.SIGTERM)
        eventually(lambda: served.http.get(f"{served.url}/readyz").status_code == 503)
        upstream.send(COMPLETED)
        assert (client.take(), client.close_code()) == (COMPLETED, 1001)
        assert served.process.wait(PATIENCE) == 0


def test_bounds_hold_on_every_message(serve, puppet):
    env = {"TURNGATE_POLICY": '{"models": ["m"]}', "TURNGATE_HISTORY": "public"}
    with puppet.both_ends(serve("--upstream", puppet.url, "--mode", "observe", env=env)) as (client, upstream):
        assert client.ask(create(model="other"))["error"]["code"] == "policy_violation"
        assert client.ask(create("u c:a r:a"))["error"]["code"] == "tool_protocol_not_allowed"
        for kind in ("response.inject", "response.cancel"):
            assert client.ask({**create("r:a"), "type": kind})["error"]["code"] == "policy_violation"
        client.send({"type": "response.cancel"}, create())
        assert [upstream.take(), upstream.take()] == [{"type": "response.cancel"}, create()]


def test_repair_and_extra_body_edit_a_request(serve, puppet):
    served = serve("--upstream", puppet.url, "--mode", "repair", env={"TURNGATE_EXTRA_BODY": '{"responses": {"x": 1}}'})
    with puppet.both_ends(served) as (client, upstream):
        client.send(create("u c:a u"))
        sent = upstream.take()
    assert (sent["type"], sent["x"], sent["input"][2]["type"]) == ("response.create", 1, "function_call_output")
    assert eventually(lambda: served.events("repaired"))


def test_the_upgrade_is_refused_where_a_setting_needs_the_whole_conversation(serve, puppet, tmp_path):
    upstreams = {"p": {"url": puppet.url, "history": "projected"}}
    served = serve(
        *("--upstream", puppet.url, "--sessions", "--store", tmp_path / "store.db"),
        env={"TURNGATE_UPSTREAMS": json.dumps(upstreams)},
    )
    for prefix, headers, cause in (
        ("/u/p", {}, "projected"),
        ("", {"x-turngate-session": "s"}, "session"),
    ):
        with pytest.raises(InvalidStatus) as error, opened(served.url + prefix, additional_headers=headers):
            pass
        assert error.value.response.status_code == 426
        assert cause in json.loads(error.value.response.body)["error"]["message"]
    with puppet.both_ends(served) as (client, _):
        assert client.ask(create("r:a"))["status"] == 400


@pytest.fixture(scope="module")
def enforcing(puppet):
    with Served("--upstream", puppet.url, "--replies", "enforce") as served:
        yield served
        assert served.events("internal_error") == []


STEER = {"type": "response.steer", "previous_response_id": "resp_1", "input": "Be brief."}
CALLED = {"type": "function_call", "call_id": "c", "name": "weather", "arguments": "{}"}
FORCED = {"tools": [tool("responses")], "tool_choice": "required"}
APPEND = {"type": "content_part_buffer.append", "buffer_id": "b", "data": "!"}
STEERED = {"status": "incomplete", "incomplete_details": {"reason": "steered"}, "output": []}


def steering(outcome):
    return {"type": f"response.steer.{outcome}", "steer": {"id": "s", "previous_response_id": "resp_1"}}


def ended(**fields):
    reply = {**COMPLETED["response"], **fields}
    return {"type": f"response.{reply['status']}", "response": reply}


def passes(sender, receiver, *messages):
    for message in messages:
        sender.send(message)
        assert receiver.take() == message


def is_judged_as_forced(client, upstream):
    upstream.send(COMPLETED)
    return client.take().get("error", {}).get("code") == "reply_ignored_tool_choice"


@pytest.mark.parametrize("lane", [{}, {"stream_id": "a"}])
@pytest.mark.parametrize(
    "between",
    [
        [ended(**STEERED), CREATED, COMPLETED],
        [COMPLETED, CREATED, COMPLETED],
        [ended(**STEERED), CREATED, steering("accepted"), ended(**STEERED), CREATED, COMPLETED],
        [ended(**STEERED), steering("failed")],
        [ended(output=[CALLED]), steering("pending")],
        [ended(output=[CALLED])],
    ],
    ids=["cut short", "completed", "twice", "failed", "pending", "call"],
)
def test_a_request_behind_a_steer_is_matched_with_its_own_reply(enforcing, puppet, between, lane):
    with puppet.both_ends(enforcing) as (client, upstream):
        passes(client, upstream, create(tools=[tool("responses")], **lane), STEER, create(**FORCED, **lane))
        passes(upstream, client, *({**one, **lane} for one in (CREATED, steering("accepted"), *between, CREATED)))
        upstream.send({**COMPLETED, **lane})
        assert client.take()["error"]["code"] == "reply_ignored_tool_choice"


def test_what_is_sent_during_a_successor_waits_for_its_end(enforcing, puppet):
    with puppet.both_ends(enforcing) as (client, upstream):
        passes(client, upstream, create(), STEER)
        passes(upstream, client, CREATED, steering("accepted"), ended(**STEERED), CREATED)
        client.send(create("r:a"))
        passes(client, upstream, create(**FORCED))
        passes(upstream, client, COMPLETED)
        assert client.take()["error"]["code"] == "orphan_tool_result"
        assert is_judged_as_forced(client, upstream)


@pytest.mark.parametrize(
    ("command", "error", "begun"),
    [
        (APPEND, {"details": {}}, True),
        (APPEND, {"code": "buffer_not_found"}, False),
        (APPEND, {"param": "data"}, True),
        (STEER, {"param": "input[0].role"}, True),
    ],
)
def test_an_error_about_a_command_leaves_the_turn_open(enforcing, puppet, command, error, begun):
    with puppet.both_ends(enforcing) as (client, upstream):
        passes(client, upstream, create(**FORCED), command)
        passes(upstream, client, *[CREATED] * begun, {"type": "error", "status": 400, "error": error})
        assert is_judged_as_forced(client, upstream)


def test_a_buffer_error_ends_the_request_that_names_the_buffer(enforcing, puppet):
    part = {"type": "content_part_buffer_reference", "buffer_id": "b"}
    with puppet.both_ends(enforcing) as (client, upstream):
        passes(client, upstream, APPEND, {**create(), "input": [{"role": "user", "content": [part]}]}, create(**FORCED))
        gone = {"type": "error", "status": 400, "error": {"details": {"buffer_id": "b"}}}
        passes(upstream, client, gone, gone)
        assert is_judged_as_forced(client, upstream)


@pytest.mark.parametrize("path", ["/v1/responses", "/v1/realtime"])
def test_an_idle_socket_keeps_no_message(serve, puppet, path):
    # The C library then gives large blocks back at once.
    served = serve("--upstream", puppet.url, env={"MALLOC_MMAP_THRESHOLD_": "131072"})
    process, text, sizes = psutil.Process(served.process.pid), "x" * 4_000_000, []
    with contextlib.ExitStack() as sockets:
        for _ in range(8):
            client, upstream = sockets.enter_context(puppet.both_ends(served, path))
            passes(client, upstream, {**create(), "input": text})
            passes(upstream, client, ended(instructions=text))
            served.http.get(f"{served.url}/healthz")
            sizes.append(process.memory_info().rss)
    assert min(sizes[-2:]) - sizes[0] < 3 * len(text)


@pytest.fixture(scope="module")
def provider():
    with StrictProvider(profile="openai") as provider:
        yield provider


@pytest.fixture(scope="module")
def whole_way(provider):
    with Served("--upstream", provider.url, "--profile", "openai", "--replies", "enforce") as served:
        yield served


def test_the_real_sdk_finishes_a_tool_loop(whole_way):
    def answer(**fields):
        connection.response.create(model="m", tools=[tool("responses")], **fields)
        return next(event for event in connection if event.type in ("error", "response.completed"))

    with client_for("responses", whole_way.url) as client, client.responses.connect() as connection:
        first = answer(input="Is it raining?").response
        result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "Yes."}
        assert answer(input=[result]).error.code == "orphan_tool_result"
        assert "good order" in answer(input=[result], previous_response_id=first.id).response.output_text


@pytest.mark.parametrize("rule", faults.REJECTED)
def test_a_bad_reply_is_stopped_before_its_calls_are_whole_and_the_socket_goes_on(whole_way, provider, rule):
    provider.script(faults.REJECTED[rule])
    with opened(whole_way.url) as client:
        client.send({**create(), **faults.asking("responses", rule)})
        events = [client.take()]
        while events[-1]["type"] not in ("error", "response.completed"):
            events.append(client.take())
        assert (events[-1]["status"], events[-1]["error"]["code"]) == (502, rule)
        assert not [one for one in events if one["type"].endswith("item.done") and "call_id" in one["item"]]
        client.send(create())
        assert client.take()["type"] == "response.created"
    assert eventually(lambda: [line for line in whole_way.events("bad_reply") if line["rule"] == rule])


def test_the_strict_provider_alone(provider):
    provider.script({"status": 429}, "Scripted.", {"cut": True})
    with opened(provider.url) as client:
        assert client.ask(create("", generate=False))["response"]["output"] == []
        assert client.ask(create("r:a", stream_id="a"))["stream_id"] == "a"
        assert not provider.requests[-1].report.ok
        assert client.ask({"type": "response.steer"})["error"]["code"] == "unknown_message"
        assert client.ask(create())["status"] == 429
        assert client.ask(create(stream_id="a"))["response"]["output"][0]["content"][0]["text"] == "Scripted."
        with pytest.raises(ConnectionClosed):
            client.ask(create())


@cases.needs_cases
def test_what_codex_sends_gets_its_verdict(whole_way):
    frames = [case for case in cases.field("agents") if "type" in case["body"]]
    with opened(whole_way.url) as client:
        verdicts = [client.ask(case["body"]).get("error", {}).get("code") for case in frames]
    assert verdicts == [case.get("rule") for case in frames]
    assert "reused_tool_call_id" in verdicts
