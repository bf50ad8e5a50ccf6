"""The forms of `tool_choice` that Responses takes."""

import pytest

from tests.rules.apis.cases import Case, assert_case
from turngate.apis.chat.examples import choose
from turngate.apis.responses.examples import FUNCTION, responses

CASES = [
    Case(
        "tool_choice_malformed",
        "openai",
        responses(tools=[FUNCTION], tool_choice=choose("get_weather")),
        "tool_choice",
        "has no top-level name",
        responses(tools=[FUNCTION], tool_choice={"type": "function", "name": "get_weather"}),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_site(case):
    assert_case(case)
