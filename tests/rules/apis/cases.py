"""A site's case, with its severity and with whether its fix is safe or lossy."""

from typing import NamedTuple

import turngate
from tests.support.sites import Site, assert_site
from turngate.engine.check import Checker
from turngate.engine.decide import Job
from turngate.engine.rescue.search import Search
from turngate.model.json.decoding import encode
from turngate.model.request.route import NO_FACTS

VAGUE = "Bad request"


class Case(NamedTuple):
    """`safe` or `lossy` is the mended body. With neither, no fix of the rule may edit the request.

    The requests are `Example`s. `error` is for a rule that only a refusal shows.
    """

    rule: str
    profile: str
    bad: tuple
    param: str
    says: str
    near: tuple
    safe: tuple | None = None
    lossy: tuple | None = None
    warns: bool = False
    error: str | None = None

    def __repr__(self):
        return f"{self.rule}:{self.param}"


def found(rule, example, profile):
    findings = turngate.check(example.body, example.api, profile=profile).findings
    return [finding for finding in findings if finding.rule == rule]


def blamed(example, profile, error):
    """The finding that a refusal points to."""
    job = Job(Checker(profile), "enforce", example.api, encode(example.body), NO_FACTS)
    return Search(job, 400, error.encode()).run().progress.cause


def _assert_found(case):
    if case.error:
        finding, near = blamed(case.bad, case.profile, case.error), blamed(case.near, case.profile, case.error)
        assert (finding.rule, finding.param) == (case.rule, case.param)
        assert case.says in finding.message
        assert near is None or near.rule != case.rule
        return
    assert_site(Site(case.rule, case.bad.api, case.profile, case.bad.body, case.param, case.says, case.near.body))
    severities = [one.severity for one in found(case.rule, case.bad, case.profile) if one.param == case.param]
    assert severities == ["warn" if case.warns else "reject"]


def assert_case(case):
    _assert_found(case)
    error = case.error or (VAGUE if case.warns else None)
    for lossy, mended in ((False, case.safe), (True, case.safe or case.lossy)):
        repaired = turngate.repair(case.bad.body, case.bad.api, profile=case.profile, lossy=lossy, error=error)
        edits = [edit for edit in repaired.edits if edit.rule == case.rule]
        if mended is None:
            assert edits == []
        else:
            assert (repaired.body, repaired.report.ok) == (mended.body, True)
            assert {edit.lossy for edit in edits} >= {case.safe is None}
