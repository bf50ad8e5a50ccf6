"""No schema holds up whoever checks a reply, and a call that was not checked is not called clean."""

import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import turngate
from tests.support.bodies import request, tool
from tests.support.processes import eventually, run
from turngate.testing import StrictProvider

RULE = "reply_arguments_violate_schema"
WORDS, TITLE = r"^(\w+\s?)*$", "Quarterly results for the Northern region, final"
FORKS = {f"d{depth}": {"anyOf": [{"$ref": f"#/$defs/d{depth + 1}"}] * 2} for depth in range(40)}
SLOW = {
    "pattern": ({"properties": {"title": {"pattern": WORDS}}}, {"title": TITLE}),
    "patternProperties": ({"patternProperties": {WORDS: {}}}, {TITLE: 1}),
    "unevaluatedProperties": ({"unevaluatedProperties": False, "patternProperties": {WORDS: {}}}, {TITLE: 1}),
    "anyOf": ({"$ref": "#/$defs/d0", "$defs": {**FORKS, "d40": False}}, {}),
    "uniqueItems": ({"properties": {"a": {"uniqueItems": True}}}, {"a": [{"n": n} for n in range(20_000)]}),
}


def reply_with(*arguments):
    calls = [
        {"id": f"c{at}", "function": {"name": "weather", "arguments": json.dumps(one)}}
        for at, one in enumerate(arguments)
    ]
    return {"choices": [{"message": {"tool_calls": calls}, "finish_reason": "tool_calls"}]}


def findings(schema, *arguments):
    asked = request("chat", tools=[tool("chat", schema=schema)])
    return turngate.check_reply(asked, reply_with(*arguments), "chat", rules={RULE: "reject"}).findings


@pytest.mark.parametrize("keyword", SLOW)
def test_a_slow_schema_is_given_up_also_outside_the_main_thread(keyword):
    with ThreadPoolExecutor(1) as thread:
        (found,) = thread.submit(findings, *SLOW[keyword]).result()
    assert (found.rule, "takes too long" in found.message) == ("unreadable_reply", True)


def test_the_calls_of_a_reply_share_one_limit_and_a_slow_one_does_not_hide_the_next():
    schema, slow = SLOW["pattern"]
    assert [one.rule for one in findings(schema, slow, {"title": "!"})] == [RULE, "unreadable_reply"]
    assert {one.rule for one in findings(schema, *[slow] * 5000, {"title": "!"})} == {"unreadable_reply"}
    assert findings(schema, {"title": "Results"}) == []


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_child_that_died_is_replaced():
    assert findings({}, {}) == []
    running = (one for one in psutil.Process().children() if not has_ended(one))
    (child,) = (one for one in running if "turngate.schema_process" in " ".join(one.cmdline()))
    child.kill()
    eventually(lambda: findings({}, {}) == [])


def test_the_proxy_forwards_the_reply_as_unchecked_and_still_stops(serve):
    schema, arguments = SLOW["pattern"]
    with StrictProvider() as provider:
        provider.script({"calls": [{"name": "weather", "arguments": arguments}]})
        env = {"TURNGATE_RULES": json.dumps({RULE: "reject"})}
        served = serve("--upstream", provider.url, "--replies", "enforce", env=env)
        answer = served.post(request("chat", tools=[tool("chat", schema=schema)]))
    assert (answer.status_code, TITLE in answer.text) == (200, True)
    assert eventually(lambda: served.metric("replies_total", verdict="unchecked")) == 1
    children = psutil.Process(served.process.pid).children()
    assert served.stop() == 0
    eventually(lambda: all(map(has_ended, children)))


@pytest.mark.parametrize("replies", ["observe", "enforce"])
@pytest.mark.parametrize("stream", [False, True])
def test_the_proxy_serves_others_while_a_schema_runs(serve, replies, stream):
    """The child is suspended, so its answer takes for as long as the test likes."""
    asked = request("chat", tools=[tool("chat", schema={"required": ["city"]})], stream=stream)
    with StrictProvider() as provider, ThreadPoolExecutor(1) as thread:
        provider.script(*[{"calls": [{"name": "weather", "arguments": {}}]}] * 2)
        env = {"TURNGATE_RULES": json.dumps({RULE: "warn"})}
        served = serve("--upstream", provider.url, "--replies", replies, env=env)
        served.post(asked)
        eventually(lambda: served.metric("replies_total", verdict="warned") == 1)
        family = psutil.Process(served.process.pid).children(recursive=True)
        (child,) = (one for one in family if "turngate.schema_process" in " ".join(one.cmdline()))
        child.suspend()
        try:
            waiting = thread.submit(served.post, asked)
            eventually(lambda: len(provider.requests) == 2)
            assert [served.post(request("chat")).status_code for _ in range(3)] == [200] * 3
        finally:
            child.resume()
        assert waiting.result().status_code == 200
    eventually(lambda: served.metric("replies_total", verdict="warned") == 2)


def test_a_saved_reply_has_the_same_limit(tmp_path):
    schema, arguments = SLOW["pattern"]
    asked = json.dumps(request("chat", tools=[tool("chat", schema=schema)]))
    exchange = {
        "request": {"method": "POST", "url": "http://host/v1/chat/completions", "postData": {"text": asked}},
        "response": {"status": 200, "content": {"text": json.dumps(reply_with(arguments))}},
    }
    (path := tmp_path / "slow.har").write_text(json.dumps({"log": {"entries": [exchange]}}))
    assert "takes too long" in run("check", path, "--rule", f"{RULE}=reject").stdout
