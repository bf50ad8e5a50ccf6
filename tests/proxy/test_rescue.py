"""`rescue` mode through the real server."""

import gzip
import itertools
import json
import secrets

import anthropic
import openai
import pytest

import turngate.testing
from tests.support import cases
from tests.support.bodies import APIS, request
from tests.support.loops import client_for, resource
from tests.support.processes import Served

SIGNATURE = "RXhwaXJlZC1zaWduYXR1cmUtb2YtYW5vdGhlci1hY2NvdW50"
BAD_SIGNATURE = b'{"type":"error","error":{"message":"messages.1.content.0: Invalid `signature` in `thinking` block"}}'
THOUGHT = {"type": "thinking", "thinking": "SECRET-THOUGHT", "signature": SIGNATURE}


@pytest.fixture(scope="module")
def _rescuing(_upstream):
    others = {
        "other": {"url": _upstream.url},
        "strict": {"url": _upstream.url, "mode": "enforce"},
        "pinned": {"url": _upstream.url, "policy": {"pin": {"top_k": 5}}},
        "known": {"url": _upstream.url, "mode": "enforce", "profiles": {"claude-*": "anthropic"}},
    }
    environment = {"TURNGATE_UPSTREAMS": json.dumps(others)}
    with Served("--upstream", _upstream.url, "--mode", "rescue", env=environment) as served:
        yield served


@pytest.fixture
def served(_rescuing, upstream):
    return _rescuing


def thoughtful(turns=1):
    """A conversation that no other test has had."""
    body = request("messages", f"u:{secrets.token_hex(8)}" + " a u" * turns, model="claude-opus-4-6")
    body["messages"][1]["content"] = [THOUGHT, {"type": "text", "text": "SECRET-TEXT"}]
    return body


def grown(body):
    return {**body, "messages": [*body["messages"], *request("messages", "a:more u:more")["messages"]]}


def refusing(*pairs, status=400):
    def behave(call):
        error = next((error for value, error in pairs if value.encode() in call.body), None)
        call.reply(error, status, [("x-first", "yes")]) if error else call.reply()

    return behave


def test_a_refusal_is_answered_and_later_turns_pay_nothing(served, upstream):
    upstream.behave, body = refusing((SIGNATURE, BAD_SIGNATURE)), thoughtful()
    reply = served.post(body, "messages")
    assert (reply.status_code, reply.headers["x-turngate-attempts"], reply.headers["x-turngate-edits"]) == (
        200,
        "2",
        "1",
    )
    assert "x-first" not in reply.headers
    record = served.event("rescued", reply)
    assert (record["upstream_status"], record["param"]) == (400, "messages[1].content[0]")
    assert [edit["lossy"] for edit in record["edits"]] == [True]
    assert "SECRET" not in json.dumps(record)
    assert served.metric("second_tries_total", result="rescued") >= 1

    later = served.post(grown(body), "messages")
    assert (later.status_code, len(upstream.calls), "x-turngate-attempts" in later.headers) == (200, 3, False)
    assert json.loads(upstream.calls[2].body)["messages"][:3] == json.loads(upstream.calls[1].body)["messages"]
    assert served.event("repaired", later)["rule"] == record["rule"]


@pytest.mark.parametrize("other", [{"headers": {"x-api-key": "b"}}, {"path": "/u/other/v1/messages"}], ids=str)
def test_what_is_learnt_stays_with_its_upstream_and_credential(served, upstream, other):
    upstream.behave, body = refusing((SIGNATURE, BAD_SIGNATURE)), thoughtful()
    served.post(body, "messages", headers={"x-api-key": "a"})
    served.post(body, "messages", **{"headers": {"x-api-key": "a"}, **other})
    assert [SIGNATURE.encode() in call.body for call in upstream.calls] == [True, False, True, False]


def test_a_valid_request_goes_byte_for_byte_once(served, upstream):
    data = json.dumps(thoughtful(), indent=3).encode()
    assert "x-turngate-attempts" not in served.post(data, "messages").headers
    assert [call.body for call in upstream.calls] == [data]


def test_the_caller_gets_the_first_refusal_if_every_try_is_refused(served, upstream):
    def behave(call):
        if SIGNATURE.encode() in call.body:
            call.reply(gzip.compress(BAD_SIGNATURE), 400, [("content-encoding", "gzip"), ("x-first", "yes")])
        else:
            call.reply(b"{}", 400)

    upstream.behave, body = behave, thoughtful()
    reply = served.post(body, "messages")
    assert (reply.status_code, reply.content, reply.headers["x-first"]) == (400, BAD_SIGNATURE, "yes")
    calls = len(upstream.calls)
    assert (reply.headers["x-turngate-attempts"], "x-turngate-edits" in reply.headers) == (str(calls), False)
    record = served.event("upstream_rejected", reply)
    assert (record["upstream_status"], record["rescue_would_mend"]) == (400, False)
    assert [(one["strategy"], one["status"], one["rules"]) for one in record["tries"][:2]] == [
        ("first", 400, []),
        ("words", 400, ["reasoning_refused"]),
    ]
    assert (len(record["tries"]), record["tries"][1]["edits"][0]["param"]) == (calls, "messages[1].content[0]")
    upstream.reset()
    served.post(body, "messages")
    assert SIGNATURE.encode() in upstream.calls[0].body  # What did not work is not remembered.


@pytest.mark.parametrize(("second", "status"), [(429, 429), (500, 500), (529, 529), ("hang up", 502)])
def test_the_caller_gets_an_error_that_its_sdk_retries(served, upstream, second, status):
    def behave(call):
        if SIGNATURE.encode() in call.body:
            call.reply(BAD_SIGNATURE, 400)
        else:
            call.hang_up() if second == "hang up" else call.reply(b"{}", second, [("retry-after", "7")])

    upstream.behave = behave
    reply = served.post(thoughtful(), "messages")
    assert (reply.status_code, reply.headers["x-turngate-attempts"]) == (status, "2")
    assert second == "hang up" or reply.headers["retry-after"] == "7"
    tries = served.event("upstream_rejected", reply)["tries"]
    assert [one["status"] for one in tries] == [400, None if second == "hang up" else second]


def test_an_edited_body_has_an_idempotency_key_of_its_own(served, upstream):
    upstream.behave, body = refusing((SIGNATURE, BAD_SIGNATURE)), thoughtful()
    for _ in range(2):
        served.post(body, "messages", headers={"idempotency-key": "callers"})
    first, edited, retried = (dict(call.headers)["idempotency-key"] for call in upstream.calls)
    assert (first, retried) == ("callers", edited)
    assert edited != first


def test_an_arguments_key_stays_out_of_the_log(served, upstream):
    body = request("messages", "u c:a r:a")
    body["messages"][1]["content"][0]["input"] = {"SECRET_KEY": 1}
    said = {"type": "error", "error": {"message": "messages.1.content.0.input.SECRET_KEY: Invalid property name"}}
    upstream.behave = refusing(("SECRET_KEY", json.dumps(said).encode()))
    for path, event in (("/u/strict/v1/messages", "upstream_rejected"), ("/v1/messages", "rescued")):
        record = served.event(event, served.post(body, path=path))
        assert record["upstream_param"] == "messages.1.content.0.input"
        assert "SECRET" not in json.dumps(record)


def test_replicas_make_the_same_edits(serve, upstream, tmp_path):
    """Each turn brings new reasoning, which is good. Only the first turn's is refused."""
    options = ("--upstream", upstream.url, "--mode", "rescue", "--store", str(tmp_path / "shared.db"))
    replicas, body, accepted = [serve(*options), serve(*options)], thoughtful(), []
    upstream.behave = refusing((SIGNATURE, BAD_SIGNATURE))
    for turn in range(4):
        assert replicas[turn % 2].post(body, "messages").status_code == 200
        accepted.append(json.loads(upstream.calls[-1].body)["messages"])
        body = grown(body)
        body["messages"][-2]["content"] = [
            {**THOUGHT, "signature": f"R29vZA{turn}AA"},
            {"type": "text", "text": "Yes."},
        ]
    assert all(later[: len(earlier)] == earlier for earlier, later in itertools.pairwise(accepted))
    assert (json.dumps(accepted[-1]).count("R29vZA"), len(upstream.calls)) == (3, 6)


def unknown(name):
    return f'"{name}"', json.dumps({"error": {"message": f"Unrecognized request argument supplied: {name}"}}).encode()


@pytest.mark.parametrize(("faults", "status"), [(9, 200), (10, 400)])
def test_a_request_makes_at_most_ten_calls(served, upstream, faults, status):
    names = [f"novel_{letter}" for letter in "abcdefghij"[:faults]]
    upstream.behave = refusing(*map(unknown, names))
    body = request("chat", f"u:{secrets.token_hex(8)}", **dict.fromkeys(names, faults))
    reply = served.post(body, headers={"authorization": f"Bearer {faults}"})
    assert (reply.status_code, len(upstream.calls), reply.headers["x-turngate-attempts"]) == (status, 10, "10")
    assert status == 200 or reply.content == unknown("novel_a")[1]


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (401, "Incorrect API key provided"),
        (400, "API key not valid. Please pass a valid API key."),
        (400, "Your credit balance is too low to access the API."),
        (429, "Slow down"),
        (400, "prompt is too long: 210000 tokens > 200000 maximum"),
        (400, "This model's maximum context length is 8192 tokens."),
        (400, "The response was filtered due to the prompt triggering the content management policy."),
        (500, "Internal error"),
        (400, "x" * 70_000),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_that_no_edit_answers_causes_no_second_call(served, upstream, status, message):
    error = json.dumps({"error": {"message": message}}).encode()
    upstream.behave, body = refusing(("", error), status=status), thoughtful()
    body["messages"][1]["content"].append({"type": "text", "text": ""})  # A warning that a vague 400 would confirm.
    reply = served.post(body, "messages")
    assert (reply.status_code, reply.content, len(upstream.calls)) == (status, error, 1)


def test_a_vague_refusal_confirms_a_warning(served, upstream):
    upstream.behave, body = refusing(('"text": ""', b"Bad request")), thoughtful()
    body["messages"][1]["content"].append({"type": "text", "text": ""})
    reply = served.post(body, "messages")
    assert (reply.status_code, served.event("rescued", reply)["rule"]) == (200, "empty_text_block")


def test_a_pinned_field_stays(served, upstream):
    upstream.behave = refusing(unknown("top_k"))
    assert served.post(request(top_k=5), path="/u/pinned/v1/chat/completions").status_code == 400
    assert len(upstream.calls) == 1


def test_other_modes_name_the_fault_and_never_send_twice(served, upstream):
    upstream.behave = refusing((SIGNATURE, BAD_SIGNATURE), ("one", b"It broke."), ("two", b"It is upside down."))
    reply = served.post(thoughtful(), path="/u/strict/v1/messages")
    record = served.event("upstream_rejected", reply)
    assert (reply.content, len(upstream.calls)) == (BAD_SIGNATURE, 1)
    assert (record["rule"], record["param"], record["rescue_would_mend"]) == (
        "reasoning_refused",
        "messages[1].content[0]",
        True,
    )
    replies = [
        served.post(request("messages", f"u:{word}"), path="/u/strict/v1/messages") for word in ("one", "two", "one")
    ]
    one, two, again = (served.event("upstream_rejected", reply) for reply in replies)
    assert (one["rule"], one["rescue_would_mend"]) == (None, False)
    assert one["fingerprint"] == again["fingerprint"] != two["fingerprint"]


def test_profiles_make_a_makers_rule_reject(served, upstream):
    prefill = request("messages", "u a", model="anthropic/claude-opus-4.6")
    assert served.post(prefill, path="/u/strict/v1/messages").status_code == 200
    record = served.event("rejected", served.post(prefill, path="/u/known/v1/messages"))
    assert (record["rule"], record["profile"]) == ("trailing_assistant", "anthropic")


@cases.needs_cases
@pytest.mark.filterwarnings("ignore:The model .* is deprecated")
@pytest.mark.parametrize("stream", [False, True])
def test_real_refusals_through_a_real_sdk(serve, stream):
    chosen = [case for case in cases.field("refusals") if case["api"] in APIS]
    with turngate.testing.StrictProvider() as provider:
        upstreams = {case["id"]: {"url": provider.url, "profile": case["profile"]} for case in chosen}
        served = serve("--mode", "rescue", env={"TURNGATE_UPSTREAMS": json.dumps(upstreams)})
        outcomes = {}
        for case in chosen:
            provider.script({"until_gone": case["poison"], "status": case["status"], "error": case["error"]})
            body = {"model": case["model"], **case["body"], "stream": stream}
            known = {
                key: body.pop(key) for key in ("model", "messages", "input", "max_tokens", "stream") if key in body
            }
            with client_for(case["api"], f"{served.url.partition('/u/')[0]}/u/{case['id']}") as client:
                try:
                    reply = resource(client, case["api"]).create(**known, extra_body=body)
                    outcomes[case["id"]] = bool(list(reply))
                except (openai.APIStatusError, anthropic.APIStatusError) as error:
                    outcomes[case["id"]] = error.response.json() != case["error"]
    assert outcomes == {case["id"]: case["recoverable"] for case in chosen}
