"""The work of a repair grows in step with the request. It is counted in function calls, which no other load changes."""

import cProfile

import pytest

from tests.support import native
from tests.support.bodies import request, tool
from turngate.engine.check import Checker
from turngate.engine.repair import Options, repair
from turngate.model.json.decoding import decode, encode


def says(role, content):
    return {"role": role, "content": content}


def strict_tools(size):
    tools = [{**tool("responses", f"f{number}"), "strict": True} for number in range(size)]
    return request("responses", tools=tools)


def allowed_strict_tools(size):
    allowed = [{"type": "function", "name": f"f{number}"} for number in range(0, size, 2)]
    body = strict_tools(size)
    for declared in body["tools"][::2]:
        declared["strict"] = False
    return {**body, "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": allowed}}


def cut_off_server_calls(size):
    calls = [{"type": "server_tool_use", "id": f"s{number}", "name": "web_search"} for number in range(size)]
    turn = says("assistant", [{"type": "text", "text": "Looking."}, *calls])
    return request("messages", messages=[says("user", "Go."), turn, says("user", "Well?")])


def unsigned_thoughts(size):
    body = request("messages", "u " + " ".join(f"c:c{number} r:c{number}" for number in range(size)))
    for message in body["messages"][1::2]:
        message["content"].insert(0, {"type": "thinking", "thinking": "Hm."})
    return {**body, "max_tokens": 4000, "thinking": {"type": "enabled", "budget_tokens": 2000}}


def paired_ids(size):
    ids = [f"c{number // 2}" for number in range(size)]
    return request("chat", f"u c:{','.join(ids)} " + " ".join(f"r:{one}" for one in ids))


def named_results_without_ids(size):
    body = request("chat", f"u c:{',' * (size - 1)} " + "r: " * size)
    for number, (call, result) in enumerate(zip(body["messages"][1]["tool_calls"], body["messages"][2:], strict=True)):
        call["function"]["name"] = result["name"] = f"f{number}"
    return body


def late_responses(size):
    entries = [native.entry("gemini", "user", "Go.")]
    for number in range(size):
        call, result = native.call("gemini", id=f"c{number}"), native.result("gemini", id=f"c{number}")
        turns = (("assistant", call), ("user", "Well?"), ("assistant", "Wait."), ("user", result))
        entries += [native.entry("gemini", *turn) for turn in turns]
    return native.body("gemini", *entries)


def work(body, api, profile):
    checker, document = Checker(profile), decode(encode(body))
    checked = checker.check_document(document, api)
    with cProfile.Profile() as counter:
        repaired = repair(checker, document, checked, Options(lossy=True))
    assert repaired.edits
    return sum(entry.callcount for entry in counter.getstats())


@pytest.mark.parametrize(
    ("make", "api", "profile"),
    [
        (strict_tools, "responses", "openai"),
        (allowed_strict_tools, "responses", "openai"),
        (cut_off_server_calls, "messages", "anthropic"),
        (unsigned_thoughts, "messages", "anthropic"),
        (paired_ids, "chat", "generic"),
        (named_results_without_ids, "chat", "generic"),
        (late_responses, "gemini", "generic"),
    ],
)
def test_four_times_the_faults_take_about_four_times_the_work(make, api, profile):
    assert work(make(400), api, profile) < 4.5 * work(make(100), api, profile)


def test_few_of_the_tools_that_a_choice_misspells_get_a_hint():
    allowed = [{"type": "function", "name": f"weather{number}"} for number in range(20)]
    choice = {"type": "allowed_tools", "mode": "auto", "tools": allowed}
    body = request("responses", tools=[tool("responses")], tool_choice=choice)
    found = Checker().check(body, "responses").report.findings
    assert ["Did you mean" in finding.message for finding in found] == [True] * 5 + [False] * 15
