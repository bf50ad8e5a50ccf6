import pytest

import turngate
from tests.support.bodies import APIS, request


def verdict(body, api, **options):
    return [(found.rule, found.severity, found._places[0]) for found in turngate.check(body, api, **options).findings]


def rules(body, api, **options):
    return [rule for rule, _, _ in verdict(body, api, **options)]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("u c:a,b r:b r:a u", []),
        ("u c:a r:a a u c:b r:b", []),
        ("u c:a", ["unanswered_tool_call"]),
        ("u c:a,b r:a u", ["unanswered_tool_call"]),
        ("u r:a", ["orphan_tool_result"]),
        ("u r:a c:a", ["orphan_tool_result"]),
        ("u c:a r:b", ["unanswered_tool_call", "orphan_tool_result"]),
        ("u c:a,a r:a r:a", ["duplicate_tool_call_id"]),
        ("u c:a,a r:a", ["duplicate_tool_call_id"]),
        ("u c:a,a r:a r:b", ["duplicate_tool_call_id"]),
        ("u c:a r:a u c:a r:a", ["reused_tool_call_id"]),
        ("u c:a r:a r:a", ["duplicate_tool_result"]),
        ("u c:a u c:a r:a", ["duplicated_turn"]),
        ("u c:a,b u c:a,b r:a r:b", ["duplicated_turn"]),
        ("u c:a,b r:a u c:a,b r:a r:b", ["duplicated_turn"]),
        ("u c:x r:x u c:a u c:x r:x u c:a r:a", ["duplicated_turn"]),
        ("u c: r:a", ["missing_tool_call_id"]),
        ("u c:a r:", ["missing_tool_call_id"]),
    ],
)
def test_one_fault_gives_one_finding_on_every_api(api, spec, expected):
    assert rules(request(api, spec), api) == expected


@pytest.mark.parametrize("api", ["chat", "messages"])
@pytest.mark.parametrize(("spec", "index"), [("u c:a u r:a", 2), ("u c:a,b r:a u u r:b", 3), ("u c:a s u a r:a", 2)])
def test_an_interruption_points_at_the_first_thing_in_between(api, spec, index):
    assert verdict(request(api, spec), api) == [("interrupted_tool_group", "reject", index)]


def test_responses_allows_distance_except_on_deepseek():
    body = request("responses", "u c:a u r:a")
    assert rules(body, "responses") == []
    assert rules(body, "responses", profile="deepseek") == ["interrupted_tool_group"]


def test_split_calls_merge_in_messages_and_interrupt_in_chat():
    assert rules(request("messages", "u c:a a c:b r:a r:b"), "messages") == []
    assert verdict(request("chat", "u c:a c:b r:a r:b"), "chat") == [("interrupted_tool_group", "reject", 2)]


@pytest.mark.parametrize(
    ("api", "spec", "rule", "severity"),
    [
        ("chat", "u c:a r:a u r:a", "orphan_tool_result", "reject"),
        ("messages", "u c:a r:a u r:a", "duplicate_tool_result", "reject"),
        ("messages", "u c:a r:a a r:a", "orphan_tool_result", "reject"),
        ("responses", "u c:a r:a a r:a", "duplicate_tool_result", "warn"),
    ],
)
def test_a_second_result_depends_on_where_the_turn_ends(api, spec, rule, severity):
    assert verdict(request(api, spec), api) == [(rule, severity, 4)]


def test_numbered_ids_only_warn_and_hide_no_real_reuse():
    spec = "u" + " c:weather:0 r:weather:0" * 80
    assert turngate.check(request("chat", spec)).ok
    assert not turngate.check(request("chat", spec), rules={"reused_tool_call_id": "reject"}).ok
    assert not turngate.check(request("chat", spec + " c:a r:a c:a r:a")).ok


@pytest.mark.parametrize("state", [{"previous_response_id": "resp_1"}, {"conversation": {"id": "conv_1"}}])
def test_state_on_the_server_hides_calls_results_and_tools(state):
    assert turngate.check(request("responses", "r:a c:b", tool_choice="required", **state), "responses").findings == []


@pytest.mark.parametrize(
    "item",
    [
        {"type": "function_call", "call_id": "z", "name": "slow", "arguments": "{}", "async": True},
        {"type": "function_call", "call_id": "z", "name": "declared_async", "arguments": "{}"},
        {"type": "tool_search_call", "call_id": None, "execution": "server"},
        {"type": "function_call_output", "name": "notice", "output": "x"},
        {"type": "teleport_call", "call_id": "z"},
        {"type": "mcp_approval_response", "approval_request_id": "z", "approve": True},
    ],
)
def test_responses_items_that_need_no_partner(item):
    body = request("responses", "u", tools=[{"type": "function", "name": "declared_async", "async": True}])
    body["input"].append(item)
    assert turngate.check(body, "responses").findings == []


def test_a_bare_id_is_a_reference_that_may_hide_a_call():
    body = request("responses", "r:a")
    body["input"].insert(0, {"id": "fc_1"})
    assert turngate.check(body, "responses").ok


def test_a_running_result_may_be_followed_by_a_later_one():
    body = request("messages", "u c:a r:a a R:a")
    assert not turngate.check(body, "messages").ok
    body["messages"][2]["content"][0]["status"] = "running"
    assert turngate.check(body, "messages").ok


def test_text_may_follow_results_in_a_message_but_not_precede_them():
    body = request("messages", "u c:a r:a")
    body["messages"][2]["content"].append({"type": "text", "text": "Go on."})
    assert turngate.check(body, "messages").ok
    body["messages"][2]["content"].reverse()
    assert [found.param for found in turngate.check(body, "messages").findings] == ["messages[2].content[0]"]


@pytest.mark.parametrize("api", ["chat", "messages"])
@pytest.mark.parametrize(("index", "role"), [(1, "user"), (2, "assistant")])
def test_a_wrong_role_is_the_only_finding(api, index, role):
    body = request(api, "u c:a r:a")
    body["messages"][index]["role"] = role
    assert verdict(body, api) == [("misplaced_tool_field", "reject", index)]


def test_a_duplicated_turn_names_both_ranges():
    (found,) = turngate.check(request("chat", "s u:todo u c:a u c:a r:a")).findings
    assert "messages[4] to messages[5] repeats messages[2] to messages[3]" in found.message


def test_findings_are_capped_with_the_earliest_first():
    report = turngate.check(request("chat", "u c:first u " + " ".join(f"r:{n}" for n in range(5000))))
    assert len(report.findings) == 50
    assert report.findings[0].rule == "unanswered_tool_call"
