import json

import pytest

from tests.support.bodies import BAD, GOOD, request
from tests.support.processes import Served, eventually
from turngate.admin.access import AdminAccess
from turngate.settings import Settings


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    store = tmp_path_factory.mktemp("admin") / "db"
    with Served(
        "--upstream", "mock", "--store", store, "--capture", "--max-capture-bytes", 1000, "--sessions"
    ) as served:
        yield served


def call(served, path, method="GET", **options):
    return served.http.request(method, served.admin + path, **options)


def test_promise_19_host_cross_site_writes_and_csp(served):
    assert "default-src 'self'" in call(served, "/").headers["content-security-policy"]
    foreign = {"host": "rebound.example"}
    for path, status in [("/", 403), ("/api/problems", 403), ("/metrics", 200), ("/readyz", 200)]:
        assert call(served, path, headers=foreign).status_code == status
    assert call(served, "/api/problems", headers={"host": "localhost/metrics?"}).text.startswith("[")
    for headers, status in [
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"origin": served.admin, "sec-fetch-site": "same-origin"}, 404),
    ]:
        assert call(served, "/api/sessions/absent", "DELETE", headers=headers).status_code == status


def test_promise_19_a_token(serve):
    served = serve("--upstream", "mock", "--admin-token", "door")
    assert [call(served, path).status_code for path in ("/", "/api/status", "/metrics")] == [401, 401, 200]
    assert call(served, "/", auth=("anyone", "dour")).status_code == 401
    assert call(served, "/", auth=("anyone", "door")).status_code == 200
    assert call(served, "/api/status", headers={"authorization": "Bearer door"}).status_code == 200


def test_promise_19_off_loopback_only_metrics_without_a_token(serve):
    # The listener stays on loopback, and is only told that it is not.
    exposed = "import turngate.admin.access as access; access.is_loopback = lambda host: False"
    served = serve("--upstream", "mock", prelude=exposed)
    assert [call(served, path).status_code for path in ("/", "/api/status", "/metrics")] == [403, 403, 200]
    assert [AdminAccess(None, Settings(admin_host=host))._exposed for host in ("0.0.0.0", "::", "::1")] == [
        True,
        True,
        False,
    ]


def test_capture_is_bounded(served):
    for body, status in ((BAD, 200), ({**BAD, "pad": "x" * 1000}, 404)):
        path = f"/api/records/{served.post(body).headers['x-turngate-request-id']}"
        eventually(lambda path=path: call(served, path).is_success)
        assert "SECRET" not in call(served, path).text
        reply = call(served, f"{path}/body")
        assert reply.status_code == status
        assert status == 404 or reply.json() == body


def test_sessions(served):
    reply = call(served, "/api/sessions/a/b", "PUT", json=request("chat", "u c:a r:a c:b", odd="x"))
    assert (reply.json()["history"], [edit["rule"] for edit in reply.json()["edits"]]) == (
        "direct",
        ["unanswered_tool_call"],
    )
    assert call(served, "/api/sessions/a/b?view=export").json() == {**GOOD, "odd": "x"}
    assert [row["kind"] for row in call(served, "/api/sessions/a/b").json()["rows"]] == ["message", "call", "result"]
    call(served, "/api/sessions/a/b?owner=other", "PUT", json=GOOD)
    assert call(served, "/api/sessions/a/b", "DELETE").status_code == 409
    assert call(served, "/api/sessions/a/b?owner=other", "DELETE").status_code == 204
    assert [session["owner"] for session in call(served, "/api/sessions").json()] == ["shared"]


@pytest.mark.parametrize(
    "body", [b"", b"5", b"[5]", b'{"messages": 1}', b'{"input": [{"call_id": "\\ud83d"}]}', b"[" * 9999]
)
def test_bad_bodies_get_a_cause(served, body):
    assert call(served, "/api/sessions/x", "PUT", content=body).status_code == 400
    assert json.loads(call(served, "/api/check", "POST", content=body).content)["ok"] is False


def test_another_form_is_neither_passed_nor_imported(served):
    assert call(served, "/api/sessions/dump", "PUT", json=[{"type": "human", "content": "Hi."}]).json()["length"] == 1
    assert call(served, "/api/sessions/dump", "DELETE").status_code == 204
    dump = {"conversations": [{"from": "human", "value": "Hi."}]}
    verdict = call(served, "/api/check", "POST", json=dump).json()
    assert (verdict["ok"], "ShareGPT" in verdict["unread"]) == (False, True)
    assert "ShareGPT" in call(served, "/api/sessions/x", "PUT", json=dump).json()["detail"]
    mixed = GOOD["messages"] + request("messages", "c:b u")["messages"]
    verdict = call(served, "/api/check", "POST", json=mixed).json()
    assert (verdict["ok"], "in Messages form were not checked" in verdict["unread"]) == (False, True)


def test_a_client_that_took_the_wrong_port_is_told(served):
    reply = call(served, "/v1/chat/completions", "POST", json={})
    assert (reply.status_code, "Use the proxy's" in reply.text) == (404, True)
