import json
import re
import subprocess

import httpx
import openai
import pytest

from tests.support.bodies import APIS, BAD, GOOD, PATHS, forcing, request, tool
from tests.support.loops import FINISHED, client_for, resource, tool_loop
from tests.support.processes import COMMAND, run
from turngate import apis
from turngate.rules import shipped
from turngate.testing import StrictProvider, assert_valid


@pytest.fixture
def ask(strict_provider):
    def ask(api, body):
        reply = client.post(strict_provider.url + PATHS[api], json=body)
        items = apis.named(api).replies.entries_of_bytes(reply.content, streamed=body.get("stream", False))
        return re.sub(r'"(msg|fc)_\w+"', '"ID"', json.dumps(items, sort_keys=True))

    with httpx.Client() as client:
        yield ask


@pytest.mark.parametrize("api", APIS)
def test_streamed_and_unstreamed_replies_are_the_same(strict_provider, ask, api):
    calls = [
        {"name": "weather", "id": "one", "arguments": {"city": 'Troms\u00f8 "N"'}},
        {"name": "weather", "id": "two"},
    ]
    strict_provider.script(*[{"text": "Let me look that up.", "calls": calls}] * 2)
    whole, streamed = (ask(api, request(api, tools=[tool(api)], stream=stream)) for stream in (False, True))
    assert whole == streamed
    assert all(part in whole for part in ("Let me look that up.", '"one"', '"two"', "example"))
    assert [(received.api, received.body["stream"]) for received in strict_provider.requests] == [
        (api, False),
        (api, True),
    ]


@pytest.mark.parametrize("api", APIS)
def test_the_sdks_own_models_accept_the_replies(strict_provider, api):
    strict_provider.script({"text": "Hm.", "calls": [{"name": "weather"}]})
    with client_for(api, strict_provider.url, _strict_response_validation=True) as client:
        assert resource(client, api).create(**request(api)).id
        assert len(list(resource(client, api).create(**request(api, tools=[tool(api)]), stream=True))) > 3


@pytest.mark.parametrize("api", APIS)
def test_unscripted_it_honours_tool_choice(ask, api):
    tools = [tool(api), tool(api, "clock")]
    assert '"clock"' in ask(api, request(api, "u c:a r:a", tools=tools, tool_choice=forcing(api, "clock")))
    assert '"weather"' not in ask(
        api, request(api, tools=tools, tool_choice={"type": "none"} if api == "messages" else "none")
    )


@pytest.mark.parametrize("profile", shipped().providers)
@pytest.mark.sweep
def test_its_own_replies_are_valid_under_every_profile(profile):
    with StrictProvider(profile=profile) as provider, client_for("chat", provider.url) as client:
        assert tool_loop(client, "chat", False) == FINISHED
    assert [found for received in provider.requests for found in received.report.findings] == []


def test_scripted_errors_and_cuts(strict_provider):
    strict_provider.script(
        {"status": 429, "error": "Slow down."}, {"text": "Paris is the capital.", "cut": True}, {"cut": True}
    )
    with client_for("chat", strict_provider.url) as client:
        with pytest.raises(openai.RateLimitError, match="Slow down"):
            client.chat.completions.create(**GOOD)
        assert {chunk.choices[0].finish_reason for chunk in client.chat.completions.create(**GOOD, stream=True)} == {
            None
        }
        with pytest.raises(openai.APIConnectionError):
            client.chat.completions.create(**GOOD)
    with pytest.raises(ValueError, match="reply 2: txt"):
        strict_provider.script("fine", {"txt": "x"})


def test_assert_valid_reads_a_body_as_check_does():
    mixed = request("chat", "u c:a r:a")
    mixed["messages"] += request("messages", "u c:b u")["messages"]
    with pytest.raises(AssertionError, match="holds calls or results in Messages form"):
        assert_valid(mixed)
    assert_valid([{"type": "human", "content": "A LangChain message"}])


def test_a_repeated_header_keeps_all_its_values(strict_provider):
    betas = [("anthropic-beta", "one"), ("Anthropic-Beta", "two")]
    httpx.post(strict_provider.url + PATHS["messages"], json=request("messages"), headers=betas)
    assert strict_provider.requests[0].headers["anthropic-beta"] == "one,two"


def test_assert_valid():
    assert_valid(GOOD)
    assert_valid(BAD, rules={"interrupted_tool_group": "warn"})
    with pytest.raises(AssertionError, match=r"\^\^\^\^ interrupted_tool_group"):
        assert_valid(BAD)


def test_the_mock_command(tmp_path):
    (tmp_path / "script").write_text('["First.", {"status": 503}]')
    options = [
        "--port",
        "0",
        "--profile",
        "openai",
        "--script",
        tmp_path / "script",
        "--record",
        tmp_path / "seen.jsonl",
    ]
    with subprocess.Popen(
        [*COMMAND, "mock", *options], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as mock:
        url = re.search(r"http\S+/v1", mock.stderr.readline())[0]
        replies = [
            httpx.post(f"{url}/chat/completions", json=body) for body in (request(temperature=9), GOOD, GOOD, BAD)
        ]
        mock.terminate()
    assert ([reply.status_code for reply in replies], mock.returncode) == ([400, 200, 503, 400], 0)
    assert "First." in replies[1].text
    assert "Checked 4 requests: 1 would be rejected." in run("check", tmp_path / "seen.jsonl").stdout
    (tmp_path / "script").write_text("[5]")
    assert run("mock", *options).returncode == 2
