"""The routes that could be a way around `history` or a policy."""

import json

import pytest

from tests.support.wire import exchange

DOORS = (
    *("/v1/conversations", "/v1/conversations/c/items", "/v1/responses/compact", "/v1/batches", "/v1/messages/batches"),
    *("/v1/threads/runs", "/v1/threads/t/messages", "/v1/realtime/calls", "/v1/completions", "/api/chat"),
    *("/v1/models/m:batchGenerateContent", "/v1/agents/sessions/s/events", "/v1/invented/tomorrow"),
    *("/v1/conversations/audio/items", "/v1/conversations/embeddings", "/v1/audio/../batches", "/v1/files%3f/x"),
)
HARMLESS = (
    *("/v1/embeddings", "/v1/moderations", "/v1/audio/speech", "/v1/images/generations", "/v1/files"),
    *("/v1/messages/count_tokens", "/v1/responses/input_tokens", "/v1/responses/resp_1/cancel"),
    "/openai/deployments/d/embeddings?api-version=1",
)
KEY = {"KEY": "sk-own", "TURNGATE_API_KEY_ENV": "KEY"}


@pytest.mark.parametrize(
    ("history", "url", "env"),
    [
        ("public", "http://{}", KEY),
        ("projected", "http://{}", KEY),
        ("public", "http://me:secret@{}", {}),
        ("public", "http://{}?api-version=1&subscription-key=secret", {}),
    ],
)
def test_only_routes_that_bring_no_transcript_pass(serve, upstream, history, url, env):
    served = serve("--upstream", url.format(upstream.url[7:]), "--history", history, "--mode", "observe", env=env)
    for method, path in [*(("POST", path) for path in DOORS), ("PUT", DOORS[0]), ("GET", DOORS[0])]:
        reply = exchange(served, path, b"{}", method=method)
        assert (reply.status, reply.headers["x-turngate-rule"]) == (400, "tool_protocol_not_allowed"), path
        assert b"allow_routes" in reply.body
    assert upstream.connections == 0
    assert {exchange(served, path, b"{}").status for path in HARMLESS} == {200}
    assert {exchange(served, "/v1/conversations/c", method=name).status for name in ("GET", "DELETE", "OPTIONS")} == {
        200
    }


def test_allow_routes_opens_one(serve, upstream):
    env = {**KEY, "TURNGATE_POLICY": json.dumps({"allow_routes": ["/v1/batches"]})}
    served = serve("--upstream", upstream.url, "--history", "public", env=env)
    assert [exchange(served, path, b"{}").status for path in ("/v1/batches", "/v1/conversations")] == [200, 400]


def test_a_policy_also_guards_a_key_in_the_url(serve, upstream):
    served = serve("--upstream", f"{upstream.url}?key=secret", env={"TURNGATE_POLICY": '{"models": ["m"]}'})
    assert exchange(served, "/v1/batches", b"{}").headers["x-turngate-rule"] == "policy_violation"


def test_callers_with_keys_of_their_own_keep_every_route(serve, upstream):
    served = serve("--upstream", f"{upstream.url}?api-version=1", "--history", "public")
    assert exchange(served, "/v1/conversations", b"{}").status == 200
