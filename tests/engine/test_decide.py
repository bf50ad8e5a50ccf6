"""`decide` by itself, with no server."""

import json

import pytest

from tests.support.bodies import BAD, GOOD
from turngate.engine import decide as decision
from turngate.engine.check import Checker
from turngate.engine.decide import Job, Pin, decide
from turngate.model.request.route import NO_FACTS

MISMATCH, FAULT = "session_mismatch", "interrupted_tool_group"


def job(body, mode, rules=None, session=None):
    return Job(Checker(rules=rules), mode, "chat", json.dumps(body).encode(), NO_FACTS, session=session)


@pytest.mark.parametrize(
    ("body", "mode", "level", "event", "rules"),
    [
        (GOOD, "enforce", "reject", "rejected", [MISMATCH]),
        (GOOD, "observe", "reject", "would_reject", [MISMATCH]),
        (BAD, "repair", "reject", "rejected", [MISMATCH, FAULT]),
        (GOOD, "enforce", "warn", "warned", [MISMATCH]),
        (BAD, "enforce", "warn", "rejected", [FAULT, MISMATCH]),
        (BAD, "repair", "warn", "repaired", [FAULT, MISMATCH]),
        (GOOD, "enforce", "off", None, []),
    ],
)
def test_the_session_is_part_of_the_one_verdict(body, mode, level, event, rules):
    made = decide(job(body, mode, {MISMATCH: level}, Pin("s", "responses", "direct")))
    assert (made.event, [finding.rule for finding in made.report.findings]) == (event, rules)
    assert bool(made.edits) is (made.body is not None) is (event == "repaired")


@pytest.mark.parametrize(
    ("body", "top_p", "mode", "parses"),
    [(GOOD, 1 / 3, "repair", 1), (BAD, 1 / 3, "enforce", 1), (BAD, 0.3, "repair", 1), (BAD, 1 / 3, "repair", 2)],
)
def test_only_a_rewritten_body_with_a_long_number_is_parsed_again(monkeypatch, body, top_p, mode, parses):
    body, calls = {**body, "top_p": top_p}, []
    for parser in (decision.decode, decision.decode_again):
        monkeypatch.setattr(decision, parser.__name__, lambda *given, parse=parser: calls.append(1) or parse(*given))
    decide(job(body, mode, session=Pin("s", "chat", "direct")))
    assert len(calls) == parses
