"""Cases for the places where a rule finds a fault: each has its place and message, and a near miss that passes."""

import json
from typing import NamedTuple

from turngate.engine.check import Checker
from turngate.engine.editor import Options
from turngate.engine.rescue.offline import repair_refused
from turngate.model.json.decoding import decode
from turngate.model.request.route import NO_FACTS


class Site(NamedTuple):
    """`error` is the provider's refusal. `mended` is what the lossy repair must make of `bad`, where that matters."""

    rule: str
    api: str
    profile: str
    bad: dict | bytes
    param: str | None
    says: str
    near: dict | bytes
    mended: dict | None = None
    error: str | None = None
    options: tuple = ()  # More of Checker's arguments, as pairs.
    facts: tuple = NO_FACTS

    def __repr__(self):
        return f"{self.rule}:{self.api}:{self.param}"


def _run(site, body, *, lossy):
    checker = Checker(site.profile, **dict(site.options))
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    checked = checker.check(data, site.api, site.facts)
    if checked.view is None:
        return checked.report.findings, None
    document = decode(data, exact=True)
    repaired = repair_refused(checker, document, checked, site.error, Options(lossy=lossy), site.facts)
    return checked.report.findings, repaired


def _own(site, body):
    """The rule's findings. Those that only a refusal shows come out of a repair that may not use a lossy fix."""
    findings, repaired = _run(site, body, lossy=False)
    if site.error and repaired:
        findings = [*findings, *repaired.report.findings]
    return [finding for finding in findings if finding.rule == site.rule]


def assert_site(site):
    said = [finding.message for finding in _own(site, site.bad) if finding.param == site.param]
    assert any(site.says in message for message in said), _own(site, site.bad)
    assert _own(site, site.near) == []
    if site.mended is not None:
        _, repaired = _run(site, site.bad, lossy=True)
        assert (repaired.body, repaired.report.ok) == (site.mended, True)
        assert site.rule in {edit.rule for edit in repaired.edits}
