import pytest

from turngate.apis import APIS
from turngate.engine.check import Checker
from turngate.model.rule import Topic
from turngate.rules import RULES, bounds
from turngate.rules.reference import profile_for

OWN = {rule for api in APIS.values() for rule in api.rules}
SHARED = [rule for rule in RULES.values() if rule not in OWN and rule.topic != Topic.REPLY]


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
