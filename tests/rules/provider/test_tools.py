import pytest

from tests.support.shorthand import (
    VAGUE,
    chat,
    claude,
    mended,
)
from tests.support.sites import Site, assert_site
from turngate.apis.chat.examples import choose, round_trip, tool
from turngate.apis.messages.examples import claude_tool

NAME = "tools[0].function.name"
MANY = [tool(f"tool_{number}") for number in range(129)]
CLAUDE = {"model": "claude-sonnet-4-5"}
PAST = tool(parameters={"type": "object", "properties": {}}, description="No longer available. Do not call it.")


def named(*names, **fields):
    return chat(tools=list(map(tool, names)), **fields)


SITES = [
    Site(
        "tool_name_pattern",
        "chat",
        "openai",
        named("a b", "c"),
        NAME,
        'refuses the tool name "a b"',
        named("a-b"),
        named("c"),
    ),
    Site(
        "tool_name_pattern",
        "messages",
        "anthropic",
        claude(tools=[claude_tool("a" * 129), claude_tool("b")]),
        "tools[0].name",
        "over 128 characters long. Shorten it.",
        claude(tools=[claude_tool("a" * 128)]),
        claude(tools=[claude_tool("b")]),
    ),
    Site(
        "tool_name_too_long",
        "chat",
        "openai",
        named("a" * 129, "b"),
        NAME,
        "has 129 characters",
        named("a" * 64),
        named("b"),
    ),
    Site(
        "too_many_tools",
        "chat",
        "openai",
        chat(*round_trip(name="tool_128"), tools=MANY),
        "tools",
        "there are 129 tools, and this provider takes 128",
        chat(tools=MANY[:128]),
        chat(*round_trip(name="tool_128"), tools=[*MANY[:127], MANY[128]]),
    ),
    Site(
        "duplicate_tool_name",
        "chat",
        "deepseek",
        chat(tools=[tool(), tool(description="Other.")]),
        "tools[1].function.name",
        'an earlier tool is also called "get_weather"',
        chat(tools=[tool(), {"google_search": {}}, {"url_context": {}}]),
        chat(tools=[tool()]),
    ),
    Site(
        "tool_history_without_tools",
        "chat",
        "generic",
        chat(*round_trip(), **CLAUDE),
        "tools",
        "no tool is declared",
        chat(*round_trip(), tools=[tool()], **CLAUDE),
        chat(*round_trip(), tools=[PAST], **CLAUDE),
        VAGUE,
    ),
]


@pytest.mark.parametrize("site", SITES, ids=repr)
def test_site(site):
    assert_site(site)


def test_only_an_exact_copy_goes_without_a_lossy_fix():
    assert mended(named("a", "a"), "chat", "deepseek", lossy=False) == named("a")
    assert mended(chat(tools=[tool(), tool(description="Other.")]), "chat", "deepseek", lossy=False) is None


@pytest.mark.parametrize("choice", ["required", choose("a b")])
def test_a_tool_that_a_forced_choice_needs_is_left(choice):
    assert mended(named("a b", tool_choice=choice), "chat", "openai") is None
