"""The rules on the tools of a Responses request."""

import pytest

from tests.rules.apis.cases import Case, assert_case
from turngate.apis.chat.examples import tool
from turngate.apis.responses.examples import FUNCTION, responses

MCP, SEARCH = {"type": "mcp", "server_label": "docs"}, {"type": "web_search"}
LISTED = {"type": "function", "name": "get_weather"}


def allowing(entry, *tools):
    return responses(tools=list(tools), tool_choice={"type": "allowed_tools", "mode": "auto", "tools": [entry]})


def deferred(declared):
    return {**declared, "defer_loading": True}


CASES = [
    Case(
        "chat_shaped_tool",
        "openai",
        responses(tools=[tool()]),
        "tools[0].name",
        "has no top-level name",
        responses(tools=[FUNCTION, SEARCH]),
        safe=responses(tools=[FUNCTION]),
    ),
    Case(
        "chat_shaped_tool",
        "openai",
        responses(tools=[{"type": "function"}]),
        "tools[0].name",
        "has no top-level name",
        responses(tools=[LISTED]),
    ),
    Case(
        "allowed_tools_entry_invalid",
        "openai",
        allowing({"type": "mcp"}, MCP),
        "tool_choice.tools[0]",
        "has no server_label",
        allowing(MCP, MCP),
        warns=True,
    ),
    Case(
        "allowed_tools_entry_invalid",
        "openai",
        allowing(LISTED, deferred(FUNCTION)),
        "tool_choice.tools[0]",
        "cannot be listed here",
        allowing(LISTED, FUNCTION),
        warns=True,
    ),
    Case(
        "allowed_tools_entry_invalid",
        "openai",
        allowing(MCP, deferred(MCP), SEARCH),
        "tool_choice.tools[0]",
        "cannot be listed here",
        allowing(SEARCH, deferred(MCP), SEARCH),
        warns=True,
    ),
]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_site(case):
    assert_case(case)
