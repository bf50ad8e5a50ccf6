import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import turngate
from tests.support.bodies import APIS, forcing, key, request, tool, transcript
from tests.support.strategies import specs
from turngate.rules.contract.pairing import UNKNOWN_OUTCOME

apis = st.sampled_from(APIS)
modes = st.sampled_from(["answer", "drop"])
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}


def repaired(api, spec, **options):
    return turngate.repair(request(api, spec), api, **options)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("spec", "expected", "rule"),
    [
        ("u:1 u:2 c:a u:2 c:a r:a", "u:1 u:2 c:a r:a", "duplicated_turn"),
        ("u c:a,b r:a u c:a,b r:a r:b", "u c:a,b r:a r:b", "duplicated_turn"),
        ("u c:x r:x u:2 c:a u c:x r:x u:2 c:a r:a", "u c:x r:x u:2 c:a r:a", "duplicated_turn"),
        ("u:1 c:a u:2 c:a r:a", "u:1 u:2 c:a r:a", "duplicated_turn"),
        ("r:z u c:a r:a", "u c:a r:a", "orphan_tool_result"),
    ],
)
def test_edits(api, spec, expected, rule):
    fixed = repaired(api, spec)
    assert fixed.body == request(api, expected)
    assert [edit.rule for edit in fixed.edits] == [rule]


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_edits_where_results_must_adjoin(api):
    assert repaired(api, "u c:a u:stop r:a").body == request(api, "u c:a r:a u:stop")
    assert repaired(api, "u c:a r:a r:a").body == request(api, "u c:a r:a")
    assert not repaired(api, "u c:a r:a R:a").report.ok


def test_results_move_to_the_front_of_their_own_message():
    body, text = request("messages", "u c:a r:a"), {"type": "text", "text": "Hurry."}
    (result,) = body["messages"][2]["content"]
    body["messages"][2]["content"].insert(0, text)
    assert turngate.repair(body).body["messages"][2:] == [{"role": "user", "content": [result, text]}]


@pytest.mark.parametrize("api", APIS)
def test_an_unanswered_call_is_answered_or_its_group_dropped(api):
    text = json.dumps(repaired(api, "u c:a,b r:a u").body)
    assert (text.count(UNKNOWN_OUTCOME), text.count("SECRET-RESULT")) == (1, 1)
    assert repaired(api, "u:1 c:a,b r:a u:2", repair_unanswered="drop").body == request(api, "u:1 u:2")


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("old", ["a1B2c3D4e", "c" * 40])
def test_a_renamed_id_fits_where_the_old_one_did(api, old):
    fixed = repaired(api, f"u c:{old} r:{old} c:{old} R:{old}")
    new = fixed.edits[0].message.split('"')[3]
    assert (len(new), new.isalnum()) == (len(old), len(old) == 9)
    assert fixed.body == request(api, f"u c:{old} r:{old} c:{new} R:{new}")


def test_only_a_rejecting_finding_causes_an_edit():
    body = request("chat", "u a u c:f:0 r:f:0 c:f:0 r:f:0")
    body["messages"][1]["tool_calls"] = []
    assert turngate.repair(body).edits == []
    assert [edit.rule for edit in turngate.repair(body, profile="openai").edits] == ["empty_tool_calls"]
    fixed = repaired("chat", "r:z u c:a u r:a", rules={"orphan_tool_result": "warn"})
    assert fixed.body == request("chat", "r:z u c:a r:a u")


@pytest.mark.parametrize("api", APIS)
def test_what_needs_a_guess_is_refused_with_the_obstacle_first(api):
    for body, rule in [
        (request(api, "u r:z c:a,a r:a R:a r:a"), "duplicate_tool_call_id"),
        (request(api, "u r:a c:a"), "orphan_tool_result"),
        (request(api, "r:a"), "orphan_tool_result"),
        (request(api, "u c:a", extra_body={"model": "x"}), "reserved_field_override"),
        (request(api, "u c:a", tools=[tool(api)], tool_choice=forcing(api, "wether")), "forced_tool_not_supplied"),
    ]:
        fixed = turngate.repair(body, api)
        assert (fixed.body, fixed.edits, fixed.report.ok, fixed.report.findings[0].rule) == (body, [], False, rule)


def test_signed_thinking_survives():
    body = request("messages", "u c:a u c:a")
    for index in (1, 3):
        body["messages"][index]["content"].insert(0, THINKING)
    assert turngate.repair(body, profile="anthropic").body["messages"][:2] == body["messages"][:2]


def test_the_rest_of_a_broken_turn_goes_where_it_would_be_a_refused_prefill():
    body = request("messages", "u a r:a", model="claude-opus-4-6")
    assert turngate.repair(body, "messages", profile="anthropic").body["messages"] == transcript("messages", "u")
    assert turngate.repair(body, "messages").body["messages"] == transcript("messages", "u a")


def test_unknown_fields_big_integers_and_lone_surrogates_survive():
    odd = {"z": 10**40, "a": "\ud83d"}
    body = {**odd, **request("chat", "u c:a u r:a")}
    body["messages"][3].update(odd)
    fixed = turngate.repair(json.dumps(body).encode())
    assert list(fixed.body) == list(body)
    assert fixed.body["messages"][2] == body["messages"][3]


@given(apis, specs(), modes)
def test_the_result_is_valid_final_and_always_the_same(api, spec, mode):
    body = request(api, f"u:0 {spec}")
    fixed = turngate.repair(body, api, repair_unanswered=mode)
    assert fixed == turngate.repair(body, api, repair_unanswered=mode)
    assert turngate.check(fixed.body, api).ok == fixed.report.ok
    if turngate.check(body, api).ok or not fixed.report.ok:
        assert (fixed.body, fixed.edits) == (body, [])
    again = turngate.repair(fixed.body, api, repair_unanswered=mode)
    assert (again.body, again.edits) == (fixed.body, [])


@given(apis, specs(), modes)
def test_a_users_text_is_kept_in_order(api, spec, mode):
    def said(body):
        return [
            item["content"] for item in body[key(api)] if item.get("role") == "user" and type(item["content"]) is str
        ]

    body = request(api, f"u:0 {spec}")
    fixed = turngate.repair(body, api, repair_unanswered=mode)
    assert set(said(fixed.body)) == set(said(body))
    if "duplicated_turn" not in {edit.rule for edit in fixed.edits}:
        assert said(fixed.body) == said(body)


@given(apis, specs(), specs("xyz", min_size=1), modes)
def test_a_growing_conversation_keeps_its_repaired_prefix(api, spec, more, mode):
    # A user message opens the new turns: results for an open turn, or calls that join it, would refer to it.
    short = repaired(api, f"u:0 {spec}", repair_unanswered=mode)
    long = repaired(api, f"u:0 {spec} u:next a:on {more}", repair_unanswered=mode)
    assume(short.report.ok and long.report.ok)
    assert long.body[key(api)][: len(short.body[key(api)])] == short.body[key(api)]


@pytest.mark.parametrize("api", ["chat", "messages"])
@pytest.mark.parametrize("before", ["u c:a r:a a", "u c:a u a", "u c:a r:a u c:b r:b", "u c:a,b r:b a"])
def test_a_late_result_stays_where_it_came(api, before):
    prefix = repaired(api, before).body["messages"]
    fixed = repaired(api, f"{before} R:a u:next")
    assert fixed.report.ok
    call, result, last = fixed.body["messages"][len(prefix) :]
    assert fixed.body["messages"][: len(prefix)] == prefix
    assert "it was not run again" in json.dumps(call)
    assert ("SECRET-RESULT R" in json.dumps(result), last["content"]) == (True, "next")


def test_calls_that_were_stored_apart_are_joined():
    assert repaired("chat", "u c:a c:b c:c r:a r:b r:c").body == request("chat", "u c:a,b,c r:a r:b r:c")


@given(apis, specs())
def test_no_result_of_a_call_is_lost(api, spec):
    words = f"u:0 {spec}".split()
    called = {id_ for word in words if word[0] == "c" for id_ in word[2:].split(",")}
    fixed = repaired(api, " ".join(words))
    for word in words:
        if word[0] in "rR" and word[2:] in called:
            assert f"SECRET-RESULT {word[0]}" in json.dumps(fixed.body)


def test_a_made_up_result_repeats_the_toolset():
    body = request("messages", "u c:a")
    body["messages"][1]["content"][0]["toolset_name"] = "computer"
    assert turngate.repair(body, profile="anthropic").body["messages"][2]["content"][0]["toolset_name"] == "computer"


@pytest.mark.parametrize(("after", "kept"), [("c:a r:a", True), ("a u", True), ("u", False), ("", False)])
def test_reasoning_stays_while_an_item_needs_it(after, kept):
    thought, patch = {"type": "reasoning", "id": "rs_1", "summary": []}, {"type": "apply_patch_call", "call_id": "p"}
    body = request("responses", f"u {after}")
    body["input"][1:1] = [thought, patch]
    expected = request("responses", f"u {after}")
    expected["input"][1:1] = [thought] * kept
    assert turngate.repair(body).body == expected


@pytest.mark.parametrize("profile", ["mistral", "gemini"])
def test_dropping_a_leading_orphan_leaves_no_call_first(profile):
    fixed = repaired("chat", "s r:z c:a1B2c3D4e r:a1B2c3D4e", profile=profile)
    assert [message["role"] for message in fixed.body["messages"]] == ["system", "user", "assistant", "tool"]
    assert fixed.report.findings == []


def test_a_system_message_that_cannot_move_keeps_a_user_turn_before_it():
    body = request("messages", "u a r:a", model="claude-opus-4-8")
    body["messages"].append({"role": "system", "content": [{"type": "tool_addition", "tool": {"name": "weather"}}]})
    fixed = turngate.repair(body, "messages", profile="anthropic")
    assert fixed.body["messages"] == [body["messages"][0], body["messages"][3]]
