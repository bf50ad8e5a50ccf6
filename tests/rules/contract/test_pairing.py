import pytest

from tests.support.shorthand import (
    chat,
    claude,
    found,
    mended,
    repaired,
    responses,
)
from tests.support.sites import Site, assert_site
from turngate.apis.chat.examples import calls, result, round_trip
from turngate.apis.messages.examples import claude_round_trip, tool_result
from turngate.apis.responses.examples import OUTPUT, function_call
from turngate.model.edits.fixes import UNKNOWN_OUTCOME
from turngate.model.examples import ASK, say, text
from turngate.model.request.call_ids import new_id

GOOD, HURRY, YES = chat(*round_trip()), say("user", "Hurry."), say("assistant", "Yes.")
SNOW = {**result("call_1"), "content": "snow"}
FRESH = new_id("123456789", "1 0")


def unknown(call_id):
    return {**result(call_id), "content": UNKNOWN_OUTCOME}


def site(rule, bad, param, says, near=GOOD, after=None, api="chat"):
    return Site(rule, api, "generic", bad, param, says, near, after)


SITES = [
    site(
        "duplicated_turn",
        chat(ASK, calls("call_1"), *round_trip()),
        "messages[3].tool_calls[0]",
        "messages[2] to messages[3] repeats messages[0] to messages[1]",
        after=GOOD,
    ),
    site(
        "duplicated_turn",
        chat(ASK, calls("call_1", "call_2"), *round_trip()[1:]),
        "messages[2].tool_calls[0]",
        "messages[2] repeats messages[1]",
        after=chat(ASK, calls("call_2"), unknown("call_2"), *round_trip()[1:]),
    ),
    site(
        "duplicated_turn",
        chat(ASK, calls("call_1", content="Wait."), *round_trip()[1:]),
        "messages[2].tool_calls[0]",
        "appended twice",
        after=chat(ASK, say("assistant", "Wait."), *round_trip()[1:]),
    ),
    site(
        "misplaced_tool_field",
        chat(ASK, calls("call_1"), say("user", "rain", tool_call_id="call_1")),
        "messages[2].tool_call_id",
        'the role "user" has tool_call_id',
    ),
    site(
        "missing_tool_call_id",
        chat(*round_trip("")),
        "messages[1].tool_calls[0].id",
        'the call to "get_weather" has no id',
        after=chat(*round_trip(FRESH)),
    ),
    site(
        "missing_tool_call_id",
        chat(ASK, calls(""), result("call_1")),
        "messages[1].tool_calls[0].id",
        "has no id",
        after=GOOD,
    ),
    site(
        "missing_tool_call_id",
        chat(ASK, calls("call_1"), say("tool", "rain")),
        "messages[2].tool_call_id",
        "this result has no tool_call_id",
        after=GOOD,
    ),
    site(
        "duplicate_tool_call_id",
        chat(ASK, calls("call_1", "call_1"), result("call_1"), SNOW),
        "messages[1].tool_calls[1].id",
        'two open calls have the id "call_1"',
        after=chat(
            ASK,
            calls("call_1", new_id("call_1", "1 1")),
            result("call_1"),
            {**SNOW, "tool_call_id": new_id("call_1", "1 1")},
        ),
    ),
    site(
        "reused_tool_call_id",
        chat(*round_trip(arguments="{"), *round_trip()),
        "messages[4].tool_calls[0].id",
        "already used and answered at messages[1]",
        chat(*round_trip(), *round_trip("call_2")),
        chat(*round_trip(arguments="{"), *round_trip(new_id("call_1", 1))),
    ),
    site(
        "interrupted_tool_group",
        chat(ASK, calls("call_1"), HURRY, result("call_1")),
        "messages[2]",
        'a user message stands between the call "call_1" (messages[1]) and its result (messages[3])',
        chat(*round_trip(), HURRY),
        chat(*round_trip(), HURRY),
    ),
    site(
        "interrupted_tool_group",
        chat(ASK, calls("a"), calls("b"), result("a"), result("b")),
        "messages[2]",
        "an assistant message stands between",
        after=chat(ASK, calls("a", "b"), result("a"), result("b")),
    ),
    site(
        "interrupted_tool_group",
        claude(*claude_round_trip()[:2], say("user", [text("Hi"), tool_result()])),
        "messages[2].content[0]",
        "a text block stands between",
        claude(*claude_round_trip()),
        claude(*claude_round_trip()[:2], say("user", [tool_result(), text("Hi")])),
        "messages",
    ),
    site(
        "unanswered_tool_call",
        chat(ASK, calls("call_1"), HURRY),
        "messages[1].tool_calls[0]",
        'the call "call_1" to "get_weather" has no result. Add a message',
        after=chat(ASK, calls("call_1"), unknown("call_1"), HURRY),
    ),
    site(
        "unanswered_tool_call",
        chat(ASK, calls("a", "b"), result("a")),
        "messages[1].tool_calls[1]",
        "has no result",
        after=chat(ASK, calls("a", "b"), result("a"), unknown("b")),
    ),
    site(
        "unanswered_tool_call",
        responses(ASK, {"type": "apply_patch_call", "call_id": "a"}),
        "input[1]",
        "has no result. Add an output item",
        responses(ASK, function_call(), OUTPUT),
        responses(ASK),
        "responses",
    ),
    site(
        "orphan_tool_result",
        chat(ASK, result("call_1")),
        "messages[1].tool_call_id",
        'the result for "call_1" answers no open call.',
        after=chat(ASK),
    ),
    site(
        "orphan_tool_result",
        chat(*round_trip(), YES, result("call_1")),
        "messages[4].tool_call_id",
        "was answered at messages[2], and its turn is over. Give the late result",
        after=chat(*round_trip(), YES),
    ),
    site(
        "orphan_tool_result",
        chat(ASK, result("call_1"), calls("call_1")),
        "messages[1].tool_call_id",
        "comes before its call (messages[2]). Move it after the call.",
    ),
    site(
        "duplicate_tool_result",
        chat(*round_trip(), result("call_1")),
        "messages[3].tool_call_id",
        "was already answered at messages[2]",
        after=GOOD,
    ),
]


@pytest.mark.parametrize("site", SITES, ids=repr)
def test_site(site):
    assert_site(site)


@pytest.mark.parametrize("body", [chat(*round_trip(), SNOW), chat(ASK, SNOW, *round_trip()[1:])])
def test_a_result_that_differs_from_its_twin_is_not_dropped(body):
    outcome = repaired(body, lossy=False)
    assert (outcome.body, outcome.report.ok) == (body, False)


def test_a_lossy_fix_keeps_two_results_that_differ():
    after = repaired(chat(*round_trip(), SNOW)).body["messages"]
    assert [one["content"] for one in after if one["role"] == "tool"] == ["rain", SNOW["content"]]


def test_a_misplaced_call_is_not_also_reported_for_its_id():
    assert [rule for rule, _, _ in found(chat({**calls(""), "role": "user"}))] == ["misplaced_tool_field"]


def test_an_incomplete_group_can_be_dropped_instead():
    body = chat(*round_trip(), calls("a", "b"), result("a"), HURRY)
    assert mended(body, unanswered="drop") == chat(*round_trip(), HURRY)
