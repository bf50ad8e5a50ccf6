"""The real SDKs through the real server."""

import anthropic
import openai
import pytest

from tests.support.bodies import APIS, forcing, request, tool
from tests.support.loops import FINISHED, async_tool_loop, client_for, resource, tool_loop
from tests.support.processes import Served


@pytest.fixture(scope="module")
def mocked():
    with Served("--upstream", "mock", "--profile", "openai") as served:
        yield served


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
async def test_two_rounds_of_a_tool_loop(mocked, api, stream):
    with client_for(api, mocked.url) as client:
        assert tool_loop(client, api, stream) == FINISHED
    async with client_for(api, mocked.url, sync=False) as client:
        assert await async_tool_loop(client, api, stream) == FINISHED
    assert mocked.metric("findings_total") == 0


def test_azure_paths(mocked):
    with openai.AzureOpenAI(azure_endpoint=mocked.url, api_key="k", api_version="2026-01-01") as client:
        assert tool_loop(client, "chat", False) == tool_loop(client, "responses", True) == FINISHED
    assert mocked.metric("requests_total", outcome="unchecked") == 0


BROKEN = [
    (request("chat", "u c:a u"), "unanswered_tool_call", "messages[1].tool_calls[0]"),
    (request("chat", "u r:a"), "orphan_tool_result", "messages[1].tool_call_id"),
    (request("chat", "u c:a u r:a"), "interrupted_tool_group", "messages[2]"),
    (request("chat", "u c:a u c:a r:a"), "duplicated_turn", "messages[3].tool_calls[0]"),
    (request("chat", "u c:a,a r:a r:a"), "duplicate_tool_call_id", "messages[1].tool_calls[1].id"),
    (request("chat", "u c:a r:a c:a r:a"), "reused_tool_call_id", "messages[3].tool_calls[0].id"),
    (request("chat", "u c:a r:a r:a"), "duplicate_tool_result", "messages[3].tool_call_id"),
    (request("chat", "u c:a r:"), "missing_tool_call_id", "messages[2].tool_call_id"),
    (request(tool_choice="required"), "tool_choice_without_tools", "tool_choice"),
    (
        request(tools=[tool("chat")], tool_choice=forcing("chat", "x")),
        "forced_tool_not_supplied",
        "tool_choice.function.name",
    ),
    (request(extra_body={"extra_body": {"model": "x"}}), "reserved_field_override", "extra_body.model"),
    (request("responses", "u c:a"), "unanswered_tool_call", "input[1]"),
]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("body", "code", "param"), BROKEN)
async def test_promise_1_a_rejection_opens_no_connection(proxy, upstream, body, code, param, stream):
    api = "responses" if "input" in body else "chat"
    with client_for(api, proxy.url) as client, pytest.raises(openai.BadRequestError) as sync_error:
        resource(client, api).create(**body, stream=stream)
    async with client_for(api, proxy.url, sync=False) as client:
        with pytest.raises(openai.BadRequestError) as async_error:
            await resource(client, api).create(**body, stream=stream)
    assert {(error.value.code, error.value.param) for error in (sync_error, async_error)} == {(code, param)}
    assert (upstream.connections, upstream.calls) == (0, [])


def test_anthropic_gets_its_own_envelope(proxy, upstream):
    with client_for("messages", proxy.url) as client, pytest.raises(anthropic.BadRequestError) as error:
        client.messages.create(**request("messages", "u r:a"))
    assert (error.value.body["type"], error.value.body["error"]["code"]) == ("error", "orphan_tool_result")
    assert upstream.connections == 0
