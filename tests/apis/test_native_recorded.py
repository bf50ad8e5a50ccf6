"""Real Gemini and Bedrock traffic, and the reports about both, from ../shared/cases."""

import json
import re

import pytest

import turngate
from tests.support import cases, native
from turngate import apis
from turngate.engine.check import Checker
from turngate.testing import StrictProvider

pytestmark = [cases.needs_cases, pytest.mark.sweep]


def accepted():
    return [case for case in native.recorded() if case["status"] == 200]


def options(case):
    return {"api": case["api"], "profile": case["profile"], "model": case["model"]}


def test_no_accepted_request_is_refused_and_few_draw_a_warning():
    reports = {case["id"]: turngate.check(case["body"], **options(case)) for case in accepted()}
    assert [name for name, report in reports.items() if not report.ok] == []
    assert sum(bool(report.findings) for report in reports.values()) < len(reports) / 100


def test_the_path_and_the_body_each_give_the_api_away():
    for case in accepted():
        assert apis.detect(case["body"]) == case["api"], case["id"]
        if "claude-v2" not in case["path"] or case["api"] == "converse":  # It also takes a bare prompt.
            route = apis.route(case["path"])
            assert (route.api.name, route.model) == (case["api"], case["model"])


def test_broken_transcripts_are_caught_and_repaired():
    tried = in_doubt = 0
    for case in (case for case in accepted() if case["api"] in native.NATIVE):
        for name, rule, body in native.broken(case):
            tried += 1
            assert rule in [one.rule for one in turngate.check(body, **options(case)).findings], (case["id"], name)
            # Only a signature that was lost with its call takes a lossy fix.
            repaired = turngate.repair(body, **options(case), lossy=True)
            if not repaired.report.ok:  # Of several responses to one function, without ids, the spare one is unknown.
                names = [call.name for call in Checker().check(case["body"]).view.calls]
                assert (case["api"], name, len(set(names)) < len(names)) == ("gemini", "drop a call", True), case["id"]
                in_doubt += 1
            assert {edit.rule for edit in repaired.edits if edit.lossy} <= {"thought_signature_missing"}
    assert (tried, in_doubt) == (1358, 6)


def element(param):
    return re.match(r"\w*(\[\d+\])?", param or "")[0]


def test_reported_faults_are_named_and_come_back():
    reports = [case for case in cases.field("reports") if case["api"] in native.NATIVE]
    unnamed, lost = [], []
    for case in reports:
        report = turngate.check(case["body"], **options(case))
        if case["expect"] == "forward":
            assert report.ok, case["id"]
            assert turngate.repair(case["body"], **options(case), lossy=True).edits == []
            continue
        if element(case["param"]) not in [element(finding.param) for finding in report.findings]:
            unnamed.append(case["id"])
        repaired = turngate.repair(case["body"], **options(case), lossy=True, error=case.get("error") or "Bad request")
        if case["repairable"] and (not repaired.edits or repaired.report.findings):
            lost.append(case["id"])
    # Vertex takes ids in the recordings, so only its own words blame them. The second is named at the interruption.
    assert unnamed == ["vertex-id-on-function-call", "converse-more-results-than-calls"]
    # No fix drops the last tool.
    assert lost == ["gemini-function-name", "vertex-id-on-function-call"]


def test_refusals_end_in_a_reply(serve):
    refusals = [case for case in cases.field("refusals") if case["api"] in native.NATIVE]
    assert refusals
    with StrictProvider(profile="gemini") as provider:
        proxy = serve("--upstream", provider.url, "--mode", "rescue")
        for case in refusals:
            provider.script({"status": case["status"], "error": case["error"], "until_gone": case["poison"]})
            reply = proxy.post(case["body"], path=apis.APIS[case["api"]].path_for(case["model"]))
            assert (reply.status_code, reply.headers["x-turngate-attempts"]) == (200, "2")
            assert case["poison"] not in json.dumps(provider.requests[-1].body)
