import hashlib
import json

import pytest

from turngate.model.decoding import decode
from turngate.store import digests, transcripts
from turngate.store.digests import RecentDigests, digest


def test_a_digest_is_what_stores_already_hold():
    expected = hashlib.sha256(b'{"content": "\\u00e9", "role": "user"}').hexdigest()[:32]
    assert RecentDigests().of(1, [{"role": "user", "content": "é"}]) == [expected]


def test_values_that_python_calls_equal_are_told_apart():
    recent = RecentDigests()
    values = decode(b'[1, true, 1.0, "1", 1.00000000000000000001, 1.00000000000000000002, "\\ud800"]', exact=True).value
    found = [recent.of(1, [{"n": value}])[0] for value in values]
    assert found == [digest({"n": value}) for value in values]
    assert len(set(found)) == len(values)


def test_only_what_is_new_is_digested_and_the_least_recent_session_is_forgotten(monkeypatch):
    recent, digested = RecentDigests(limit=5), []
    monkeypatch.setattr(digests, "digest", lambda value: digested.append(value) or value)
    for session, turn in ((1, "ab"), (2, "xy"), (1, "abc"), (3, "p"), (1, "aBc"), (2, "xy")):
        assert recent.of(session, turn) == list(turn)
    assert "".join(digested) == "abxycpBxy"


@pytest.mark.parametrize(
    "number",
    ["7", "-0", "0.50", "0.1234567890123456", "0.12345678901234567891", "1e400", "1e-400", "1E2", "9" * 4100],
    ids=lambda text: text[:24],
)
def test_the_journal_keeps_a_number_as_the_exact_parser_does(number):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi", "n": "N"}]}).replace('"N"', number)
    kept = transcripts.of_exchange(
        body.encode(), [], "chat", transcripts.Contract(200), lambda values: RecentDigests().of(1, values)
    )
    assert kept.items() == transcripts.of_request(body.encode(), "chat", 200).items()
