"""The verdicts of ../shared/cases. `scripts/accuracy` prints the same figures for the manual."""

import re

import pytest

import turngate
from tests.support import cases
from turngate.engine.check import Checker
from turngate.model.request.route import Facts

pytestmark = [cases.needs_cases, pytest.mark.sweep]


def element(param):
    return re.match(r"[^.\[]*(\[\d+\])?", param or "")[0]


def check(case, body=None):
    return turngate.check(body or case["body"], case["api"], profile=case["profile"])


def accepted():
    return [case for case in cases.recorded() if case["status"] == 200]


def test_every_labelled_case_gets_its_verdict():
    def is_right(case):
        report = check(case)
        if case["expect"] == "reject":
            first = report.findings[0]
            return not report.ok and (first.rule, element(first.param)) == (case["rule"], element(case["param"]))
        return report.ok and (case["expect"] == "forward" or case["rule"] in {f.rule for f in report.findings})

    assert cases.labelled()
    assert [case["id"] for case in cases.labelled() if not is_right(case)] == []


def test_no_accepted_request_is_refused():
    assert {case["id"] for case in accepted() if not check(case).ok} == cases.LENIENTLY_ACCEPTED


def test_breaking_real_transcripts_is_caught_and_repaired():
    kinds = set()
    for case in accepted():
        for kind, rule, body in () if case["id"] in cases.LENIENTLY_ACCEPTED else cases.broken(case):
            kinds.add(kind)
            assert check(case, body).findings[0].rule == rule, (case["id"], kind)
            fixed = turngate.repair(body, case["api"], profile=case["profile"])
            nothing_left = [message["role"] for message in body.get("messages", ())] == ["tool"]
            refused = kind == "misspell a forced tool" or nothing_left
            assert fixed.report.ok is not refused, (case["id"], kind)
            assert check(case, fixed.body).ok is not refused
    assert len(kinds) == 6


def test_real_transcripts_project_to_valid_ones():
    for case in accepted():
        assert turngate.check(turngate.project(case["body"], case["api"]), case["api"], history="public").ok, case["id"]


def test_every_case_from_a_spec_gets_its_verdict():
    def is_right(case):
        report = Checker(case["profile"]).check(case["body"], case["api"], Facts(case.get("model"))).report
        if case["expect"] == "forward":
            return report.ok
        here = [found for found in report.findings if element(found.param) == element(case["param"])]
        named = [found.severity for found in here if case["rule"] in (None, found.rule)]
        return case["expect"] in named and report.ok is (case["expect"] == "warn")

    # The body of that one says nothing: it is its route that goes unchecked.
    assert [case["id"] for case in cases.field("specs") if not is_right(case)] == ["perplexity-async-wrapper"]


def test_what_real_agents_send_gets_its_verdict():
    assert [case["id"] for case in cases.field("agents") if check(case).ok is (case["expect"] == "reject")] == []
