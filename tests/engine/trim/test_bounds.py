"""The bounds on a trim, shown requests that no stage would make."""

import pytest

import turngate
from tests.support.long_talks import answer, filler, group, loop, media, noise, user
from turngate.engine.bounds.trimmed import breach_of_trim
from turngate.engine.check import Checker
from turngate.engine.trim import cut
from turngate.engine.trim.stages import Cutting
from turngate.model.json.decoding import Document

API = "messages"
OLD = [*user(API, "Go."), *group(API, 0, "an old secret that a tool said", failed=True)]
GIANT, NEW = [*answer(API), *user(API, filler("giant", 5000))], group(API, 1, "the newest result")
BODY = {**loop(API, 0), "messages": [*OLD, *GIANT, *NEW]}


def breach(before, **fields):
    return breach_of_trim(*(Checker().read(Document(one), API) for one in (before, {**before, **fields})))


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        ({"system": "Another."}, "system text is lost"),
        ({"max_tokens": 9000}, "token limit has risen"),
        ({"tools": []}, "no longer declared"),
        ({"messages": [*user(API, "G."), *OLD[1:], *GIANT, *NEW]}, "user's text is lost"),
        ({"messages": [*OLD, *answer(API), *user(API, filler("giant", 5000)[:900]), *NEW]}, "user's text is lost"),
        ({"messages": [*OLD[:2], *GIANT, *NEW]}, "call has lost its result"),
        ({"messages": [OLD[0], OLD[2], *GIANT, *NEW]}, "left its call"),
        ({"messages": [OLD[0], *group(API, 0, "(Left out.)"), *GIANT, *NEW]}, "error flag"),
        ({"messages": [OLD[0], *user(API, "an old secret that a tool said"), *GIANT, *NEW]}, "passes for the words"),
        ({"messages": [*OLD, *GIANT]}, "part of the newest turn"),
        ({"messages": [*OLD, *GIANT, *group(API, 1, "(Left out.)")]}, "result of the newest turn"),
    ],
)
def test_what_a_trim_may_not_do(fields, says):
    assert says in breach(BODY, **fields)


def test_the_newest_image_stays():
    body = {**BODY, "messages": user(API, "See.", media(API, noise(9)))}
    assert "newest turn" in breach(body, messages=user(API, "See."))


def test_what_it_may_do():
    assert breach(BODY, max_tokens=9, messages=[OLD[0], *answer(API), *user(API, filler("giant", 100)), *NEW]) is None


def test_a_stage_that_breaks_a_bound_changes_nothing(monkeypatch):
    faulty = cut.Stage(lambda *_: [Cutting(0, ("system",), "x" * 99_000, "", "dropped it.")])
    monkeypatch.setitem(cut.STAGES, "media", faulty)
    body = {**loop(API, 2), "system": filler("rules", 9000)}
    result = turngate.trim(body, max_bytes=9000)
    assert (result.report.ok, result.body) == (False, body)
