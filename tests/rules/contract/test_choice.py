import pytest

from tests.support.shorthand import (
    chat,
    claude,
    repaired,
)
from tests.support.sites import Site, assert_site
from turngate.apis.chat.examples import choose, tool
from turngate.apis.messages.examples import claude_tool

TOOLS = [tool()]
ON, OFF = {"type": "enabled", "budget_tokens": 2000}, {"type": "disabled"}


def forced(**fields):
    return chat(tools=TOOLS, tool_choice="required", **fields)


def never_forced(kind):
    return claude(model="claude-opus-5-5", tools=[claude_tool()], tool_choice={"type": kind})


SITES = [
    Site(
        "tool_choice_without_tools",
        "chat",
        "generic",
        chat(tool_choice="required"),
        "tool_choice",
        "forces a call, but the request supplies no tools",
        chat(tool_choice="auto"),
    ),
    Site(
        "tool_choice_without_tools",
        "chat",
        "openai",
        chat(tool_choice="auto"),
        "tool_choice",
        'refuses tool_choice "auto" when there are no tools',
        chat(tools=TOOLS, tool_choice="auto"),
        chat(),
    ),
    Site(
        "forced_tool_not_supplied",
        "chat",
        "generic",
        chat(tools=TOOLS, tool_choice=choose("get_wether")),
        "tool_choice.function.name",
        'not among the tools. Did you mean "get_weather"?',
        chat(tools=TOOLS, tool_choice=choose("get_weather")),
    ),
    Site(
        "forced_tool_not_supplied",
        "chat",
        "generic",
        chat(tools=TOOLS, tool_choice=choose("zzz")),
        "tool_choice.function.name",
        "Supplied: get_weather.",
        forced(),
    ),
    Site(
        "tool_choice_malformed",
        "chat",
        "groq",
        chat(tools=TOOLS, tool_choice=None),
        "tool_choice",
        "null",
        forced(),
        chat(tools=TOOLS),
    ),
    Site(
        "forced_tool_choice_with_thinking",
        "chat",
        "deepseek",
        forced(thinking=ON),
        "tool_choice",
        "while thinking is on",
        forced(thinking=OFF),
        forced(thinking=OFF),
    ),
    Site(
        "forced_tool_choice_with_thinking",
        "chat",
        "dashscope",
        forced(enable_thinking=True),
        "tool_choice",
        "while thinking is on",
        forced(),
        forced(enable_thinking=False),
    ),
    Site(
        "forced_tool_choice_with_thinking",
        "messages",
        "anthropic",
        never_forced("any"),
        "tool_choice",
        "always thinks, and refuses a forced call. Let the model choose.",
        never_forced("auto"),
    ),
]


@pytest.mark.parametrize("site", SITES, ids=repr)
def test_site(site):
    assert_site(site)


@pytest.mark.parametrize(
    ("body", "api", "profile"),
    [
        (chat(tool_choice="required"), "chat", "openai"),
        (chat(tools=TOOLS, tool_choice="get_weather"), "chat", "openai"),
        (never_forced("any"), "messages", "anthropic"),
    ],
)
def test_what_the_caller_forces_is_left(body, api, profile):
    outcome = repaired(body, api, profile)
    assert (outcome.body, outcome.report.ok) == (body, False)
