"""/responses/compact, and Mistral's route on Vertex: both carry a transcript."""

import json

import openai
import pytest

import turngate
from tests.support.bodies import BAD, request
from tests.support.processes import eventually

COMPACT = "/v1/responses/compact"
BROKEN, WHOLE = request("responses", "u c:a u"), request("responses", "u c:a r:a a")
COMPACTED = {"object": "response.compaction", "output": [*WHOLE["input"][:3] * 2, {"type": "compaction"}]}


def test_a_broken_history_is_rejected(proxy, upstream):
    assert proxy.post(BROKEN, path=COMPACT).headers["x-turngate-rule"] == "unanswered_tool_call"
    mistral = "/v1/projects/p/locations/l/publishers/mistralai/models/mistral-medium-3:rawPredict"
    assert proxy.post(BAD, path=mistral).headers["x-turngate-rule"] == "interrupted_tool_group"
    assert upstream.calls == []


def test_a_history_is_repaired_as_it_is_for_a_turn_and_the_sdk_reads_the_mocks_reply(serve, strict_provider):
    served = serve("--upstream", strict_provider.url, "--mode", "repair")
    with openai.OpenAI(base_url=f"{served.url}/v1", api_key="k") as client:
        client.responses.create(**BROKEN)
        compacted = client.responses.compact(**BROKEN)
    turn, compaction = strict_provider.requests
    assert (compaction.path, compaction.body) == (COMPACT, turn.body)
    assert [item.type for item in compacted.output] == ["message", "message", "compaction"]


def test_a_refused_compaction_is_rescued(serve, upstream):
    def behave(call):
        if "prompt_cache_retention" in json.loads(call.body):
            error = {"message": "Unknown parameter: 'prompt_cache_retention'.", "param": "prompt_cache_retention"}
            call.reply(json.dumps({"error": error}).encode(), 400)
        else:
            call.reply(json.dumps(COMPACTED).encode())

    upstream.behave = behave
    served = serve("--upstream", upstream.url, "--mode", "rescue")
    assert served.post({**WHOLE, "prompt_cache_retention": "24h"}, path=COMPACT).json() == COMPACTED
    assert [call.target for call in upstream.calls] == [COMPACT] * 2
    assert json.loads(upstream.calls[1].body) == WHOLE


def test_it_is_no_turn(serve, upstream, tmp_path):
    """It gets no extra_body, and its reply is neither judged nor stored."""
    options = ("--replies", "enforce", "--sessions", "--store", tmp_path / "db")
    served = serve("--upstream", upstream.url, *options, env={"TURNGATE_EXTRA_BODY": '{"responses": {"store": false}}'})
    upstream.behave = lambda call: call.reply(json.dumps(COMPACTED).encode())
    reply = served.post(WHOLE, path=COMPACT, headers={"x-turngate-session": "compacted"})
    assert (reply.json(), json.loads(upstream.calls[0].body)) == (COMPACTED, WHOLE)
    served.post(request("responses", "u"), "responses", headers={"x-turngate-session": "later"})
    eventually(lambda: served.http.get(f"{served.admin}/api/sessions/later").is_success)
    assert served.http.get(f"{served.admin}/api/sessions/compacted").status_code == 404


def test_a_saved_compaction_is_not_judged_as_a_turn():
    assert "reply_duplicate_call_id" not in [
        finding.rule for finding in turngate.check_reply(WHOLE, COMPACTED).findings
    ]


@pytest.mark.parametrize(
    ("more", "status"),
    [({}, 400), ({"allow_routes": [COMPACT]}, 200), ({"allow_routes": [COMPACT], "models": ["another"]}, 400)],
)
def test_a_policy_must_allow_the_route_and_then_asks_for_no_token_limit(serve, upstream, more, status):
    policy = json.dumps({"max_output_tokens": 9, "pin": {"temperature": 0}, **more})
    served = serve(
        "--upstream", upstream.url, env={"KEY": "k", "TURNGATE_API_KEY_ENV": "KEY", "TURNGATE_POLICY": policy}
    )
    assert served.post(WHOLE, path=COMPACT).status_code == status
