"""Rejections, their log lines, and what each mode and setting makes of a finding."""

import gzip
import json

import pytest
from hypothesis import given, settings

from tests.support.bodies import BAD, GOOD, PATHS, request, tool
from tests.support.strategies import any_json, mutated
from tests.support.wire import exchange

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def table(name, value):
    return {f"TURNGATE_{name.upper()}": json.dumps(value)}


def code(reply):
    return reply.json()["error"]["code"]


def test_a_rejection_and_its_log_line(proxy):
    reply = proxy.post(BAD, headers={"x-turngate-client": "planner", "traceparent": f"00-{TRACE}-00f067aa0ba902b7-01"})
    message = (
        'a user message stands between the call "a" (messages[1]) and its result (messages[3]). '
        "Move it after the result."
    )
    finding = {"rule": "interrupted_tool_group", "severity": "reject", "param": "messages[2]", "message": message}
    assert reply.status_code == 400
    request_id = reply.headers["x-turngate-request-id"]
    way_out = "Starting a new conversation, or going back a turn, also gets out of this."
    assert reply.json()["error"] == {
        "message": f"turngate: interrupted_tool_group at messages[2]: {message} {way_out} [{request_id}]",
        "type": "invalid_request_error",
        "code": "interrupted_tool_group",
        "param": "messages[2]",
        "findings": [finding],
    }
    assert (reply.headers["x-turngate-rule"], reply.headers["x-should-retry"]) == ("interrupted_tool_group", "false")
    line = proxy.event("rejected", reply)
    assert line.pop("timestamp").endswith("Z")
    assert line.pop("fingerprint") and line.pop("request_id")
    assert line == {
        "event": "rejected",
        "level": "warning",
        "api": "chat",
        "upstream": "default",
        "profile": "generic",
        "model": "m",
        "client": "planner",
        "trace_id": TRACE,
        "rule": finding["rule"],
        "param": "messages[2]",
        "findings": [finding],
        "transcript_length": 4,
        "shape": [
            {"index": 0, "role": "user"},
            {"index": 1, "role": "assistant", "calls": [{"id": "a", "name": "weather"}]},
            {"index": 2, "role": "user"},
            {"index": 3, "role": "tool", "results": ["a"]},
        ],
    }


def test_a_page_can_read_our_errors_only_past_the_upstreams_preflight(proxy, upstream):
    page = {"origin": "https://page.example"}
    reply = proxy.post(BAD, headers={**page, "content-type": "application/json"})
    assert reply.headers["access-control-allow-origin"] == page["origin"]
    assert "x-turngate-rule" in reply.headers["access-control-expose-headers"]
    assert upstream.connections == 0
    unasked = proxy.post(BAD, headers={**page, "content-type": "Text/Plain; charset=utf-8"})
    preflight = proxy.http.options(proxy.url + PATHS["chat"], headers={**page, "access-control-request-method": "POST"})
    relayed = proxy.post(GOOD, headers={**page, "content-type": "application/json"})
    assert all("access-control-allow-origin" not in one.headers for one in (unasked, preflight, relayed))
    assert [call.method for call in upstream.calls] == ["OPTIONS", "POST"]


def test_bad_input_never_gets_a_500(proxy):
    @settings(max_examples=150)
    @given(mutated() | any_json.map(lambda value: ("chat", "", value)))
    def send(case):
        reply = proxy.post(case[2], case[0])
        assert reply.status_code == 200 or (
            reply.status_code == 400 and f"turngate: {reply.headers['x-turngate-rule']}" in reply.text
        )

    send()


def test_observe_forwards_and_logs(serve, upstream):
    served = serve("--upstream", upstream.url, "--mode", "observe", "--rule", "orphan_tool_result=warn")
    assert served.event("would_reject", served.post(BAD))["rule"] == "interrupted_tool_group"
    assert served.event("would_reject", served.post(b"{"))["rule"] == "invalid_json"
    assert served.event("warned", served.post(request("chat", "u r:a")))["rule"] == "orphan_tool_result"
    assert [call.body for call in upstream.calls[:2]] == [json.dumps(BAD).encode(), b"{"]
    assert served.post(b"[" * 500 + b"]" * 500).status_code == 400


@pytest.mark.parametrize("mode", ["enforce", "observe", "repair"])
def test_a_policy_holds_in_every_mode(serve, upstream, mode):
    env = table("policy", {"models": ["m"]}) | table("rules", {"invalid_json": "off", "ambiguous_key": "warn"})
    served = serve("--upstream", upstream.url, "--mode", mode, env=env)
    assert code(served.post({**BAD, "model": "big"})) == "policy_violation"
    assert code(served.post(GOOD, path="/openai/deployments/big/chat/completions")) == "policy_violation"
    assert code(served.post(b'{"model": "big", "model": "m", "messages": []}')) == "ambiguous_key"
    assert code(served.post(b'{"model": "big",}')) == "invalid_json"
    assert upstream.connections == 0
    assert served.post(GOOD).status_code == served.post(b"x", path="/v1/embeddings").status_code == 200


def test_public_history_holds_in_observe(serve, upstream):
    served = serve("--upstream", upstream.url, "--mode", "observe", "--history", "public")
    assert code(served.post(GOOD)) == "tool_protocol_not_allowed"
    assert code(served.post(request("messages", "u c:a r:a"))) == "tool_protocol_not_allowed"
    assert code(served.post(request(extra_body={"messages": GOOD["messages"]}))) == "reserved_field_override"
    assert served.post(request("chat", "u a u")).status_code == 200


def test_projected_history(serve, upstream):
    served = serve("--upstream", upstream.url, "--history", "projected", "--profile", "mistral")
    assert served.post(request("chat", "u:1 c:a u:2 r:z", tools=[tool("chat")])).status_code == 200
    assert json.loads(upstream.calls[0].body) == request("chat", "u:1 u:2")
    plain = b'{ "messages": [{"role": "user", "content": "x"}] }'
    served.post(plain)
    assert upstream.calls[1].body == plain
    assert code(served.post(request("chat", "c:a r:a"))) == "projection_not_possible"
    assert code(served.post(request("responses", conversation="c"), "responses")) == "projection_not_possible"
    assert code(served.post(request("chat", "u a c:a r:a"))) == "trailing_assistant"


def test_repair_mode(serve, upstream):
    served = serve("--upstream", upstream.url, "--mode", "repair")
    odd = b'{"z":[1e400,0.1000000000000000000001,123456789012345678901234567890],"s":"\\ud83d",'
    reply = served.post(gzip.compress(odd + json.dumps(BAD).encode()[1:]), headers={"content-encoding": "gzip"})
    assert reply.headers["x-turngate-edits"] == "1"
    assert upstream.calls[0].body.startswith(odd)
    assert upstream.calls[0].values("content-encoding") == []
    assert json.loads(upstream.calls[0].body)["messages"] == request("chat", "u c:a r:a u")["messages"]
    assert [edit["rule"] for edit in served.event("repaired", reply)["edits"]] == ["interrupted_tool_group"]
    valid = json.dumps(GOOD, indent=3).encode()
    assert "x-turngate-edits" not in served.post(valid).headers
    assert upstream.calls[1].body == valid
    assert code(served.post(request("chat", "u c:a,a r:a R:a r:a"))) == "duplicate_tool_call_id"


def test_the_operators_extra_body(serve, upstream):
    served = serve("--upstream", upstream.url, env=table("extra_body", {"chat": {"top_k": 20}}))
    for body in (
        b'{"messages": [], "x": 1.50} \n',
        b'{"top_k": 1, "messages": []}',
        b'{"top_k": null, "messages": []}',
    ):
        served.post(body)
    served.post(b'{"input": "x"}', "responses")
    assert [call.body for call in upstream.calls] == [
        b'{"messages": [], "x": 1.50,"top_k":20}',
        b'{"top_k": 1, "messages": []}',
        b'{"top_k":20,"messages":[]}',
        b'{"input": "x"}',
    ]


def test_named_upstreams_inherit_the_mode_and_not_the_key(serve, upstream):
    named = {"loose": {"url": f"{upstream.url}/loose"}, "tight": {"url": upstream.url, "mode": "enforce"}}
    env = {"KEY": "sk-own", **table("upstreams", named)}
    served = serve("--upstream", upstream.url, "--mode", "observe", "--api-key-env", "KEY", env=env)
    reply = served.post(BAD, path="/u/loose/v1/chat/completions", headers={"authorization": "Bearer callers"})
    assert served.event("would_reject", reply)["upstream"] == "loose"
    (call,) = upstream.calls
    assert (call.target, call.values("authorization")) == ("/loose/chat/completions", ["Bearer callers"])
    assert served.post(BAD, path="/u/tight/v1/chat/completions").status_code == 400
    assert code(served.post(GOOD, path="/u/other/v1/chat/completions")) == "unknown_upstream"


def test_the_proxy_supplies_the_key_to_callers_with_the_token(serve, upstream):
    env = {"KEY": "sk-own", **table("policy", {"allow_routes": ["/v1/models*"]})}
    served = serve("--upstream", upstream.url, "--api-key-env", "KEY", "--client-token", "door", env=env)
    assert served.post(GOOD).status_code == served.post(GOOD, headers={"x-api-key": "dour"}).status_code == 401
    token = {"authorization": "Bearer door"}
    served.post(GOOD, headers=token)
    served.post(request("messages"), "messages", headers={"x-api-key": "door"})
    assert upstream.calls[0].values("authorization") == ["Bearer sk-own"]
    assert upstream.calls[1].values("x-api-key") == ["sk-own"]
    assert "door" not in str(upstream.calls)
    assert exchange(served, "/v1/models", headers=token.items(), method="GET").status == 200
    for path in ("/v1/batches", "/v1/models/../batches", "/v1/models/%2e%2e/batches"):
        assert exchange(served, path, headers=token.items()).headers["x-turngate-rule"] == "policy_violation"


@pytest.mark.parametrize(
    ("status", "error", "expected"),
    [
        (
            400,
            {"error": {"message": "SECRET", "code": "bad_value", "param": "messages.[1].x"}},
            ("bad_value", "messages.[1].x"),
        ),
        (
            400,
            {"type": "error", "error": {"type": "invalid", "message": "messages.1.content: SECRET"}},
            ("invalid", "messages.1.content"),
        ),
        (400, [{"error": {"code": 400}}], ("400", None)),
        (422, {"code": "a SECRET sentence"}, (None, None)),
    ],
)
def test_a_refusal_by_the_upstream_is_logged_with_its_shape(proxy, upstream, status, error, expected):
    body = json.dumps(error).encode()
    upstream.behave = lambda call: call.reply(gzip.compress(body), status, [("content-encoding", "gzip")])
    reply = proxy.post(GOOD, headers={"connection": "close"})
    assert (reply.status_code, reply.content) == (status, body)
    line = proxy.event("upstream_rejected", reply)
    assert (line.get("upstream_code"), line.get("upstream_param")) == expected
    assert [entry["role"] for entry in line["shape"]] == ["user", "assistant", "tool"]
    assert "SECRET" not in str(line)
