"""`rescue` mode on the Responses WebSocket."""

import secrets

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.proxy.websocket.test_checked import COMPLETED, CREATED, create, puppet  # noqa: F401 - a fixture.
from tests.support.loops import client_for
from tests.support.processes import Served, eventually
from turngate.testing import StrictProvider

ERROR = {"type": "invalid_request_error", "message": "Unsupported parameter: 'temperature'"}
REFUSAL = {"type": "error", "status": 400, "error": ERROR}
LOST = {**REFUSAL, "error": {"code": "previous_response_not_found", "message": "Previous response not found."}}


def failing(reply_id):
    """OpenAI says twice that a reply has failed."""
    failed = {"id": reply_id, "status": "failed", "error": ERROR}
    return [
        {"type": "response.created", "response": {"id": reply_id}},
        {"type": "error", "sequence_number": 1, "error": ERROR},
        {"type": "response.failed", "response": failed},
    ]


def warm(**fields):
    """The memory knows nothing of this request's model."""
    return create(model=secrets.token_hex(8), temperature=0.5, **fields)


@pytest.fixture(scope="module")
def gate(puppet):  # noqa: F811
    with Served("--upstream", puppet.url, "--mode", "rescue", "--rescue-attempts", 2) as served:
        yield served
        assert served.stop() == 0
        assert served.events("internal_error") + served.events("library_error") == []


@pytest.fixture
def ends(gate, puppet):  # noqa: F811
    with puppet.both_ends(gate) as both:
        yield both


@pytest.mark.parametrize("refusal", [[REFUSAL], failing("resp_0"), failing("resp_0")[::2]])
def test_the_client_sees_only_the_reply_that_worked(ends, refusal):
    (client, upstream), asked = ends, warm()
    client.send(asked)
    assert upstream.take() == asked
    upstream.send(*refusal)
    edited = upstream.take()
    assert {**edited, "temperature": 0.5} == asked != edited
    upstream.send(CREATED, COMPLETED)
    assert [client.take(), client.take()] == [CREATED, COMPLETED]
    client.send(asked)
    assert upstream.take() == edited


def test_the_client_gets_all_of_the_first_reply_if_no_try_works(ends):
    client, upstream = ends
    client.send(warm())
    for reply_id in ("resp_a", "resp_b"):
        upstream.take()
        upstream.send(*failing(reply_id))
    upstream.send({"type": "codex.rate_limits"})
    assert [client.take() for _ in range(4)] == [*failing("resp_a"), {"type": "codex.rate_limits"}]


def test_a_later_try_is_not_overtaken_in_its_lane(ends):
    (client, upstream), second = ends, create("u:second")
    client.send(warm(), second)
    upstream.take()
    upstream.send(REFUSAL)
    assert upstream.take() != second
    upstream.send(CREATED, COMPLETED)
    assert upstream.take() == second
    upstream.send(CREATED, COMPLETED)
    assert [client.take() for _ in range(4)] == [CREATED, COMPLETED] * 2


@pytest.mark.parametrize("store", [False, True])
def test_only_a_history_that_the_client_must_hold_is_asked_for(ends, store):
    client, upstream = ends
    client.send(warm(previous_response_id="resp_1", store=store))
    for answer in (REFUSAL, LOST):
        assert upstream.take()["previous_response_id"] == "resp_1"
        upstream.send(answer)
    error = client.take()["error"]
    assert (error.get("code"), ERROR["message"] in error["message"]) == (None if store else LOST["error"]["code"], True)


def test_a_socket_that_closes_after_a_refusal_gives_an_error_that_is_retried(ends):
    client, upstream = ends
    client.send(warm())
    upstream.take()
    upstream.send(REFUSAL)
    upstream.connection.close()
    failure = client.take()  # A server that always closes would otherwise hide its refusal for good.
    assert (failure["status"], ERROR["message"] in failure["error"]["message"]) == (502, True)


def test_with_the_real_sdk(serve):
    with StrictProvider() as provider:
        provider.script({"until_gone": "temperature", "status": 400, "error": {"error": ERROR}})
        served = serve("--upstream", provider.url, "--mode", "rescue")
        with client_for("responses", served.url) as client, client.responses.connect() as connection:
            connection.send(warm())
            kinds = [connection.recv().type]
            while kinds[-1] not in ("response.completed", "error"):
                kinds.append(connection.recv().type)
        assert (kinds.count("response.created"), kinds[-1]) == (1, "response.completed")
        assert eventually(lambda: served.events("rescued"))[0]["param"] == "temperature"


def test_a_later_tries_429_reaches_the_client_and_the_socket_goes_on(ends):
    client, upstream = ends
    limited = {"type": "error", "status": 429, "error": {"code": "rate_limit_exceeded", "message": "Slow down."}}
    client.send(warm())
    for answers in (failing("resp_a"), [limited]):
        upstream.take()
        upstream.send(*answers)
    assert client.take() == limited
    client.send(create())
    upstream.take()
    upstream.send(CREATED, COMPLETED)
    assert [client.take(), client.take()] == [CREATED, COMPLETED]


def test_a_client_that_leaves_during_a_later_try_leaves_the_refusal_on_record(gate, puppet):  # noqa: F811
    asked = warm()
    with puppet.both_ends(gate) as (client, upstream):
        client.send(asked)
        upstream.take()
        upstream.send(REFUSAL)
        upstream.take()
        upstream.send(CREATED)
    assert eventually(lambda: [one for one in gate.events("upstream_rejected") if one["model"] == asked["model"]])


@pytest.mark.parametrize("refusal", [[REFUSAL], failing("resp_a")])
def test_no_more_is_tried_once_the_server_has_forgotten_the_history(serve, puppet, refusal):  # noqa: F811
    served = serve("--upstream", puppet.url, "--mode", "rescue", "--replies", "enforce")
    with puppet.both_ends(served) as (client, upstream):
        client.send(warm(previous_response_id="resp_1", store=False, top_p=0.5))
        for answers in (refusal, [LOST]):
            upstream.take()
            upstream.send(*answers)
        assert client.take()["error"]["code"] == LOST["error"]["code"]
        client.send(warm(store=False))
        for answers in (refusal, [CREATED, COMPLETED]):
            assert "previous_response_id" not in upstream.take()
            upstream.send(*answers)
        assert [client.take(), client.take()] == [CREATED, COMPLETED]


def test_an_upstream_without_a_socket_has_the_client_use_http(serve, upstream):
    served = serve("--upstream", upstream.url, "--mode", "rescue")
    for path, status, wanted in (("responses", 404, 426), ("responses", 401, 401), ("realtime", 404, 404)):
        upstream.behave = lambda call, status=status: call.reply(b"{}", status)
        with pytest.raises(InvalidStatus) as declined:
            connect(f"ws{served.url.removeprefix('http')}/v1/{path}", proxy=None)
        assert declined.value.response.status_code == wanted
