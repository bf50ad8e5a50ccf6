from dataclasses import replace

from tests.support.bodies import SCHEMA, request, tool
from turngate.engine import clean_tools
from turngate.engine.check import Checker
from turngate.rules import shipped


def asking(schema=SCHEMA, name="weather", **fields):
    return request("chat", tools=[tool("chat", name, schema)], **fields)


def rules(checker, body):
    return [finding.rule for finding in checker.check(body, "chat").report.findings]


def test_tools_that_passed_are_not_checked_again_until_they_are_forgotten(monkeypatch):
    monkeypatch.setattr(clean_tools, "_MAX_KEPT", 2)
    seen = []
    spy = replace(shipped().rules["schema_invalid"], check=lambda view, context: seen.append(view.tools[0].name) or ())
    checker = Checker("openai", catalogue=replace(shipped(), rules={**shipped().rules, spy.id: spy}))
    for name in "aababca":
        assert rules(checker, asking(name=name)) == []
    assert "".join(seen) == "abca"


def test_a_fault_is_found_each_time_and_after_tools_that_look_the_same():
    checker = Checker("openai")
    for minimum, expected in ((1, []), (True, ["schema_invalid"]), (True, ["schema_invalid"])):
        assert rules(checker, asking({"type": "object", "properties": {"n": {"minimum": minimum}}})) == expected


def test_tools_have_not_passed_if_the_check_stopped_before_them():
    checker = Checker("openai")
    assert rules(checker, asking(name="a b", messages=7)) == ["invalid_shape"]
    assert rules(checker, asking(name="a b")) == ["tool_name_pattern"]


def test_what_passed_for_one_model_is_checked_for_another():
    checker, schema = Checker("openrouter"), {"type": "object", "properties": {"all": {"type": "array"}}}
    assert rules(checker, asking(schema, model="qwen/qwen3")) == []
    assert "schema_array_missing_items" in rules(checker, asking(schema, model="openai/gpt-4o"))
