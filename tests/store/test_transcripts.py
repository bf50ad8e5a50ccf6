import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import native
from tests.support.bodies import APIS, request, transcript
from tests.support.strategies import specs
from turngate.store import transcripts
from turngate.store.last_request import Entry, LastRequest, LastRequests, Mark

CONTRACT = transcripts.Contract(200)


def journalled(body, api="chat", last=None, reply=(), **layout):
    data = body if isinstance(body, bytes) else json.dumps(body, **layout).encode()
    return transcripts.of_exchange(data, list(reply), api, CONTRACT, last or LastRequest())


def stored(kept, start=0):
    return kept and (kept.fields, kept.fields_digest, kept.digests, kept.accepted, kept.items(start))


def test_a_digest_is_what_stores_already_hold():
    expected = hashlib.sha256(b'{"content": "\\u00e9", "role": "user"}').hexdigest()[:32]
    assert journalled({"messages": [{"role": "user", "content": "é"}]})[0].digests == [expected]


@given(
    st.sampled_from(APIS),
    st.lists(st.sampled_from(["u", "a", "c:a r:a", "c:b,c r:b r:c", "c:d r:d u:é"]), min_size=1, max_size=5),
    st.integers(0, 5),
    specs(),
    st.sampled_from(["", "a", "c:a", "c:e"]),
    st.sampled_from([None, 1]),
    st.integers(0, 12),
)
@pytest.mark.sweep
def test_the_last_request_changes_nothing_that_is_stored(api, rounds, kept, more, reply, indent, start):
    _, last = journalled(request(api, " ".join(rounds)), api, indent=indent)
    body, said = request(api, " ".join([*rounds[:kept], more]), stream=True), transcript(api, reply)
    afresh, _ = journalled(body, api, None, said, indent=indent)
    assert stored(journalled(body, api, last, said, indent=indent)[0], start) == stored(afresh, start)
    if afresh and not reply:
        assert stored(afresh) == stored(transcripts.transcript_of(body, api))


@pytest.mark.parametrize("api", [*APIS, *native.NATIVE])
def test_only_what_is_new_is_parsed_and_digested(api, monkeypatch):
    written = request if api in APIS else native.request
    _, last = journalled(written(api, "u c:f=1 r:f=1 c:g=2 r:g=2"), api)
    body, digested = written(api, "u c:f=1 r:f=1 c:g=2 r:g=2 c:f=3 r:f=3"), []
    expected, digest = stored(transcripts.transcript_of(body, api)), transcripts.digest
    monkeypatch.setattr(transcripts, "digest", lambda value: digested.append(value) or digest(value))
    kept, _ = journalled(body, api, last)
    assert digested == kept.view.items == body[kept.view.key][5:]
    assert stored(kept) == expected


def test_calls_without_ids_keep_their_numbers():
    turn = [
        native.entry("gemini", "model", native.call("gemini")),
        native.entry("gemini", "user", native.result("gemini")),
    ]
    opening = native.entry("gemini", "user", {"text": "Hi"})
    _, last = journalled(native.body("gemini", opening, *turn), "gemini")
    kept, _ = journalled(native.body("gemini", opening, *turn, *turn), "gemini", last)
    assert [item.outline for item in kept.items(3)] == ["model calls f (f#2)", "user answers f#2"]


def test_what_is_valid_only_with_the_earlier_entries_is_kept():
    body = request("chat", "u a u")
    kept, _ = journalled(body, last=journalled(body)[1])
    assert len(kept.digests) == 3


def test_of_a_repeated_key_the_last_counts_and_a_transcript_may_be_a_string():
    _, last = journalled(request("responses", "u a"), "responses")
    data = b"\xef\xbb\xbf " + json.dumps(request("responses", "u a u")).encode()[:-1] + b' , "input" : "Hi" }'
    kept, _ = journalled(data, "responses", last)
    assert [json.loads(item.data) for item in kept.items()] == [{"role": "user", "content": "Hi"}]


def test_values_that_python_calls_equal_are_told_apart():
    found, last = set(), None
    for value in ["1", "true", "1.0", '"1"', "1.00000000000000000001", "1.00000000000000000002", '"\\ud800"']:
        data = b'{"n": %b, "messages": [{"role": "user", "content": "Hi", "n": %b}]}' % ((value.encode(),) * 2)
        kept, last = journalled(data, last=last)
        found |= {kept.fields_digest, *kept.digests}
    assert len(found) == 14


@pytest.mark.parametrize(
    "number",
    ["7", "-0", "0.50", "0.1234567890123456", "0.12345678901234567891", "1e400", "1e-400", "1E2", "9" * 4100],
    ids=lambda text: text[:24],
)
def test_the_journal_keeps_a_number_as_the_exact_parser_does(number):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi", "n": "N"}]}).replace('"N"', number)
    assert journalled(body.encode())[0].items() == transcripts.of_request(body.encode(), "chat", 200).items()


def test_the_least_recent_session_is_forgotten():
    turns, turn = LastRequests(limit=6), LastRequest(None, [Entry(Mark(1, 1), "digest", True)])
    for session in "abcad":
        turns.keep(session, turn)
    assert [session for session in "abcd" if turns.of(session) == turn] == ["a", "c", "d"]
