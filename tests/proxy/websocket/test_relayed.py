import json
import threading
from http import HTTPStatus

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve as websocket_server

from tests.support.processes import eventually
from tests.support.wire import connected, raw_request, read_until


@pytest.fixture
def echo():
    seen = []

    def admit(connection, request):
        seen.append(request)
        if "many" in request.path:
            response = connection.respond(HTTPStatus.UNAUTHORIZED, "bad key")
            response.headers.update({f"x-{number}": "y" * 9000 * (number == 0) for number in range(150)})
            return response
        return connection.respond(HTTPStatus.UNAUTHORIZED, "bad key") if "refuse" in request.path else None

    def handle(connection):
        try:
            while (message := connection.recv()) != "leave":
                connection.send(message)
            connection.close(4001, "as asked")
        except ConnectionClosed as closed:
            seen.append(closed.rcvd and closed.rcvd.code)

    options = {"process_request": admit, "select_subprotocol": lambda _, offered: next(iter(offered), None)}
    with websocket_server(handle, "127.0.0.1", 0, max_size=None, **options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.socket.getsockname()[1]}/v1", seen


def address(served, path):
    return served.url.replace("http", "ws") + path


def test_messages_and_closes_cross_both_ways(serve, echo):
    path = "/v1/realtime?model=m"
    served = serve("--upstream", echo[0], "--api-key-env", "KEY", env={"KEY": "sk-own"})
    with connect(address(served, path), subprotocols=["realtime"], max_size=None) as peer:
        assert peer.subprotocol == "realtime"
        assert peer.response.headers["x-turngate-request-id"]
        for message in ("not json \u00e9", b"\x00" * 3_000_000):
            peer.send(message)
            assert peer.recv() == message
        peer.send("leave")
        with pytest.raises(ConnectionClosed) as closed:
            peer.recv()
    assert (closed.value.rcvd.code, closed.value.rcvd.reason) == (4001, "as asked")
    assert (echo[1][0].path, echo[1][0].headers["authorization"]) == (path, "Bearer sk-own")
    assert served.metric("websocket_frames_total") == 5
    assert served.metric("requests_total", api="websocket", outcome="unchecked") == 1
    with connect(address(served, path)) as peer:
        peer.close(4002)
    eventually(lambda: 4002 in echo[1])
    assert served.stop() == 0
    assert served.events("library_error") + served.events("internal_error") == []


def refusal(served, path="/v1/responses"):
    with pytest.raises(InvalidStatus) as error, connect(address(served, path)):
        pass
    return error.value.response


def test_a_failed_handshake_comes_back_as_http(serve, echo, dead_port):
    served = serve("--upstream", echo[0])
    response = refusal(served, "/v1/realtime?refuse")
    assert (response.status_code, response.body) == (401, b"bad key")
    assert refusal(serve("--upstream", f"http://127.0.0.1:{dead_port}")).status_code == 502
    served.stop()
    assert served.events("library_error") == []


def test_a_handshake_may_have_many_headers(serve, echo):
    upgrade = {"connection": "upgrade", "upgrade": "websocket", "sec-websocket-version": 13}
    asked = raw_request("/v1/realtime?many", b"", [*upgrade.items(), ("sec-websocket-key", "A" * 22 + "==")], "GET")
    asked = asked.replace(b"Content-Length: 0\r\n", b"")  # websockets takes that only from release 16 on.
    with connected(serve("--upstream", echo[0]), asked) as peer:
        assert read_until(peer, b"\r\n").startswith(b"HTTP/1.1 401")


@pytest.mark.parametrize(
    ("env", "rule"),
    [
        ({"TURNGATE_POLICY": '{"models": ["m"]}'}, "policy_violation"),
        ({"TURNGATE_HISTORY": "projected"}, "tool_protocol_not_allowed"),
    ],
)
def test_the_upgrade_is_refused_where_it_would_dodge_a_bound(serve, echo, env, rule):
    response = refusal(serve("--upstream", echo[0], "--mode", "observe", env=env), "/v1/realtime")
    assert (response.status_code, json.loads(response.body)["error"]["code"], echo[1]) == (426, rule, [])
