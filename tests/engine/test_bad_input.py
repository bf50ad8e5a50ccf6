"""Whatever comes in gets findings, never an exception."""

import copy
import json
from unittest import mock

import jiter
import pytest
from hypothesis import given
from hypothesis import strategies as st

import turngate
from tests.support.bodies import APIS
from tests.support.strategies import EXAMPLES, any_json, mutated, places
from turngate.engine.drawing import draw_checked
from turngate.library import checker_for
from turngate.model.json.decoding import decode, encode
from turngate.model.request.view import View
from turngate.rules import shipped
from turngate.rules.reference import profile_for

EVERY_RULE = dict.fromkeys(shipped().rules, "warn")


def on_tools_alone(checker, checked):
    """The rules that are skipped for tools which have passed look at nothing else."""
    view, context, profile = checked.reading
    bare = View(view.api, None, None, None, None, None, None, view.tools)
    for active in (active for active in checker.plan(profile) if active.rule.needs == "tools"):
        assert list(active.check(bare, None)) == list(active.check(view, context))


def exercise(body, api, profile):
    checked = checker_for(profile).check(body, api)
    assert all(line.isprintable() for line in draw_checked(checked).splitlines())
    # With everything a warning, no early finding keeps the later rules from seeing the damage.
    lenient = checker_for(profile, "public", EVERY_RULE)
    report = lenient.check(body, api).report
    assert report.ok
    with mock.patch("turngate.engine.check.lacking", lambda *_, **__: ()):  # No `needs` hides a finding.
        assert lenient.check(body, api).report == report
    if checked.view is not None:
        on_tools_alone(lenient, checked)
    checker_for(profile, "projected").check(body, api)
    fixed = turngate.repair(body, api, profile=profile)
    assert fixed.report.ok or not (fixed.edits or checked.report.ok)


@given(any_json, st.sampled_from([None, *APIS]))
def test_arbitrary_json(value, api):
    exercise(json.dumps(value).encode(), api, "openai")


@given(mutated())
def test_mutated_requests(case):
    api, profile, body = case
    exercise(body, api, profile)


@pytest.mark.sweep
@pytest.mark.parametrize("wrong", [None, 5, "x", [], [[]], {}, {"type": {}}], ids=repr)
def test_a_wrong_type_in_every_place_of_every_example(wrong):
    for rule, example in EXAMPLES[::2]:
        body = copy.deepcopy(example.body)
        for holder, key in list(places(body)):
            right, holder[key] = holder[key], wrong
            exercise(body, example.api, profile_for(rule, example))
            holder[key] = right


def nested(levels, inside=b""):
    return b'{"messages": [], "x": ' + b"[" * (levels - 1) + inside + b"]" * (levels - 1) + b"}"


@pytest.mark.parametrize(
    ("data", "rule", "cause"),
    [
        (b"", "invalid_json", "is empty"),
        (b"{'a': 1}", "invalid_json", "line 1, column 2"),
        (b"[]", "invalid_json", "is a list"),
        (b"{},{}", "invalid_json", "extra data"),
        (b'{"a": -Infinity}', "invalid_json", "-Infinity"),
        (b'{"a": "\xff"}', "invalid_json", "not UTF-8"),
        ('{"messages": []}'.encode("utf-16"), "invalid_json", "not UTF-8"),
        (nested(201), "invalid_json", "200 levels"),
        (nested(100_000), "invalid_json", "200 levels"),
        (b'{"messages": {}}', "invalid_shape", "must be a list, but it is an object"),
        (b'{"messages": [{"content": "x"}]}', "invalid_shape", "must be a string, but it is absent"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_cause_is_named(data, rule, cause):
    (finding,) = turngate.check(data).findings
    assert finding.rule == rule
    assert cause in finding.message


@pytest.mark.parametrize(
    "data",
    [nested(200, b"1"), b'\xef\xbb\xbf{"messages": []}', b'{"messages": [], "a": "\\ud83d", "b": %b}' % (b"9" * 5000)],
    ids=["deep", "bom", "surrogate and huge integer"],
)
def test_odd_but_valid_json_passes(data):
    assert [finding.rule for finding in turngate.check(data).findings] == ["empty_messages"]


def test_python_values_that_json_lacks():
    loop = {}
    loop["messages"] = [loop]
    for body in (loop, {"messages": {1, 2}}, {"messages": [], "temperature": float("nan")}):
        assert [finding.rule for finding in turngate.check(body).findings] == ["invalid_json"]


def test_exact_decoding_keeps_every_value():
    data = '{"z":[1e400,0.12345678901234567890123,1.5,%s],"a":"\\ud83d\u00e9"}' % ("7" * 5000)
    assert encode(decode(data.encode(), exact=True).value) == data.encode()


@pytest.mark.parametrize("ending", [b"]}", b"]"])
def test_no_text_of_a_long_body_stays_in_the_parsers_cache(ending):
    turngate.check(b'{"messages": [' + b",".join([b'{"role": "user", "content": "a secret"}'] * 10_000) + ending)
    assert jiter.cache_usage() == 0
