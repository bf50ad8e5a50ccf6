"""The rules on the results, server tools and deferred tools of a Messages request."""

import pytest

from tests.rules.apis.cases import Case, assert_case
from turngate.apis.messages.examples import claude, claude_round_trip, claude_tool, tool_result, tool_use
from turngate.model.examples import ASK, say, text

SEARCH = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {}}
HITS = {
    "type": "web_search_tool_result",
    "tool_use_id": "srv_1",
    "content": [{"title": "Rain", "encrypted_content": "x"}],
}
IN_WORDS = text('(An earlier web_search_tool_result step: {"content":[{"title":"Rain"}]})')
FROM_CODE = tool_use(caller={"type": "code_execution_20260120", "tool_id": "srv_1"})
IMAGE = {"type": "image", "source": {"type": "url", "url": "https://example.com/sky.png"}}
WAIT, CACHED = {"type": "wait_20261101", "name": "wait"}, {"cache_control": {"type": "ephemeral"}}


def returned(**fields):
    return claude(*claude_round_trip(**fields))


def answered(*blocks):
    return claude(ASK, say("assistant", [*blocks, text("Yes.")]), ASK)


def to_code(*blocks, container="c_1"):
    return claude(ASK, say("assistant", [FROM_CODE]), say("user", list(blocks)), container=container)


def deferring(**fields):
    return claude(tools=[claude_tool("find"), claude_tool(defer_loading=True, **fields)])


def referring(part):
    return claude(*claude_round_trip(content=[part]), tools=[claude_tool()])


def of_toolset(**fields):
    return claude(ASK, say("assistant", [tool_use(toolset_name="computer")]), say("user", [tool_result(**fields)]))


def tools(number, strict=True):
    return claude(tools=[claude_tool(f"f{at}", strict=strict) for at in range(number)])


def parameters(number, kind, strict=True):
    names = [f"p{at}" for at in range(number)]
    schema = {
        "type": "object",
        "properties": {name: {"type": kind} for name in names},
        "required": names if isinstance(kind, list) else [],
    }
    return claude(tools=[claude_tool(strict=strict, input_schema=schema)])


UNION = ["string", "null"]

CASES = [
    Case(
        "async_result_without_wait_tool",
        "anthropic",
        returned(status="running"),
        "messages[2].content[0].status",
        "needs the wait tool",
        claude(*claude_round_trip(status="running"), tools=[WAIT]),
    ),
    Case(
        "result_status_with_is_error",
        "anthropic",
        returned(status="failed", is_error=True),
        "messages[2].content[0].status",
        "both status and is_error",
        returned(status="failed"),
        safe=returned(status="failed"),
        warns=True,
    ),
    Case(
        "result_status_with_is_error",
        "anthropic",
        returned(status="completed", is_error=True),
        "messages[2].content[0].status",
        "both status and is_error",
        returned(is_error=True),
        warns=True,
    ),
    Case(
        "error_result_empty",
        "anthropic",
        returned(is_error=True, content=[]),
        "messages[2].content[0].content",
        'the error result for "toolu_1" is empty',
        returned(is_error=False, content=""),
        safe=returned(is_error=True, content="The tool failed, and gave no message."),
    ),
    Case(
        "server_tool_use_without_result",
        "anthropic",
        answered(SEARCH),
        "messages[1].content[0]",
        '"srv_1" has no result',
        answered(SEARCH, HITS),
        safe=answered(),
    ),
    Case(
        "server_tool_use_without_result",
        "anthropic",
        claude(ASK, say("assistant", [SEARCH, FROM_CODE]), say("user", [tool_result()]), ASK),
        "messages[1].content[0]",
        '"srv_1" has no result',
        claude(ASK, say("assistant", [SEARCH, FROM_CODE]), say("user", [tool_result()])),
    ),
    Case(
        "server_result_without_use",
        "anthropic",
        answered(HITS),
        "messages[1].content[0]",
        '"srv_1" has no call',
        answered(SEARCH, HITS),
        lossy=answered(IN_WORDS),
    ),
    Case(
        "server_result_without_use",
        "anthropic",
        claude(say("user", [HITS])),
        "messages[0].content[0]",
        '"srv_1" has no call',
        claude(say("user", [HITS]), thread={"type": "continue"}),
    ),
    Case(
        "programmatic_result_constraints",
        "anthropic",
        to_code(tool_result(), text("Go on.")),
        "messages[2].content",
        "this turn holds more than results",
        to_code(tool_result()),
        warns=True,
    ),
    Case(
        "programmatic_result_constraints",
        "anthropic",
        to_code(tool_result(content=[IMAGE])),
        "messages[2].content[0].content",
        "holds more than text",
        to_code(tool_result(content=[text("rain")])),
        warns=True,
    ),
    Case(
        "programmatic_result_constraints",
        "anthropic",
        to_code(tool_result(), container=None),
        "container",
        "names no container",
        returned(),
        warns=True,
    ),
    Case(
        "deferred_tool_constraints",
        "anthropic",
        claude(tools=[claude_tool(defer_loading=True)]),
        "tools",
        "every tool is deferred",
        claude(tools=[claude_tool(defer_loading=True)], mcp_servers=[{"name": "a"}]),
        safe=claude(tools=[claude_tool()]),
        warns=True,
    ),
    Case(
        "deferred_tool_constraints",
        "anthropic",
        deferring(**CACHED),
        "tools[1].cache_control",
        "a deferred tool cannot be cached",
        deferring(),
        safe=deferring(),
        warns=True,
    ),
    Case(
        "deferred_tool_constraints",
        "anthropic",
        referring({"type": "tool_reference", "tool_name": "gone"}),
        "messages[2].content[0].content",
        'the undeclared tool "gone"',
        referring({"type": "tool_reference", "tool_name": "get_weather"}),
        safe=referring(text('(The tool "gone" is no longer available.)')),
        warns=True,
    ),
    Case(
        "toolset_name_mismatch",
        "anthropic",
        of_toolset(),
        "messages[2].content[0].toolset_name",
        'belongs to the toolset "computer"',
        of_toolset(toolset_name="computer"),
        safe=of_toolset(toolset_name="computer"),
    ),
    Case(
        "strict_tool_limits",
        "anthropic",
        tools(21),
        "tools",
        "21 strict tools, and the limit is 20",
        tools(20),
        lossy=tools(21, False),
        warns=True,
    ),
    Case(
        "strict_tool_limits",
        "anthropic",
        parameters(25, "string"),
        "tools",
        "25 optional parameters in strict tools, and the limit is 24",
        parameters(24, "string"),
        lossy=parameters(25, "string", False),
        warns=True,
    ),
    Case(
        "strict_tool_limits",
        "anthropic",
        parameters(17, UNION),
        "tools",
        "17 union parameters in strict tools, and the limit is 16",
        parameters(16, UNION),
        lossy=parameters(17, UNION, False),
        warns=True,
    ),
]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_site(case):
    assert_case(case)
