"""The faults that the reader of Chat Completions finds itself."""

import pytest

from tests.rules.apis.cases import Case, assert_case
from turngate.apis.chat.examples import calls, chat, round_trip
from turngate.model.examples import ASK, say

LEGACY = {"name": "f", "arguments": "{}"}

CASES = [
    Case(
        "misplaced_tool_field",
        "generic",
        chat(ASK, calls("call_1"), say("user", "rain", tool_call_id="call_1")),
        "messages[2].tool_call_id",
        'the role "user" has tool_call_id. Give it the role "tool"',
        chat(*round_trip()),
    ),
    Case(
        "misplaced_tool_field",
        "generic",
        chat(*round_trip(role="user", content="Hi")),
        "messages[1].tool_calls",
        'the role "user" has tool_calls',
        chat(*round_trip()),
    ),
    Case(
        "misplaced_tool_field",
        "generic",
        chat(say("user", "Hi", function_call=LEGACY)),
        "messages[0].function_call",
        'the role "user" has function_call',
        chat(ASK, say("assistant", "Hi", function_call=LEGACY)),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_site(case):
    assert_case(case)
