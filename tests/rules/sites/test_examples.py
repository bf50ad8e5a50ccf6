import pytest

from turngate.engine.check import Checker
from turngate.model.rule import Topic, rules_in
from turngate.rules import (
    body,
    bounds,
    choice,
    content,
    images,
    options,
    order,
    pairing,
    pointed,
    quirks,
    reasoning,
    schemas,
    strict,
    tools,
)
from turngate.rules import calls as call_rules
from turngate.rules.reference import profile_for

SHARED = rules_in(
    body,
    bounds,
    call_rules,
    choice,
    content,
    images,
    options,
    order,
    pairing,
    pointed,
    quirks,
    reasoning,
    schemas,
    strict,
    tools,
)


def sets_off(rule, example):
    checker = Checker(profile_for(rule, example), example.history, policy=example.policy)
    return rule.id in {finding.rule for finding in checker.check(example.body, example.api).report.findings}


# The rest need a refusal or a session.
@pytest.mark.parametrize(
    "rule",
    [rule for rule in SHARED if rule.topic != Topic.REFUSAL and rule is not bounds.session_mismatch],
    ids=lambda rule: rule.id,
)
def test_only_the_bad_example_sets_a_rule_off(rule):
    assert (sets_off(rule, rule.bad), sets_off(rule, rule.good)) == (True, False)
