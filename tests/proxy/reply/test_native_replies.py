"""Reply checks on the APIs whose streams are framed otherwise, with their real clients."""

import contextlib
import json

import anthropic
import boto3
import botocore
import httpx
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from google import genai

from tests.proxy.inbound.test_keys import NOWHERE_ELSE
from tests.support.bodies import SCHEMA, request, tool
from tests.support.faults import CALL, REJECTED
from tests.support.processes import Served
from turngate.testing import StrictProvider

RULES = ("reply_duplicate_call_id", "reply_tool_name_invalid", "reply_arguments_not_json", "reply_call_truncated")
GEMINI_TOOLS = [{"function_declarations": [{"name": "weather", "parameters_json_schema": SCHEMA}]}]


@pytest.fixture(scope="module")
def provider():
    with StrictProvider() as provider:
        yield provider


@pytest.fixture(scope="module")
def served(provider):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {**NOWHERE_ELSE, "AWS_BEARER_TOKEN_BEDROCK": "made-up"}.items():
            patch.setenv(name, value)
        with Served("--upstream", provider.url, "--replies", "enforce") as served:
            yield served


def gemini(url, stream):
    """Each of these yields what an agent would take for a call to run."""
    with genai.Client(api_key="made-up", vertexai=False, http_options={"base_url": url}) as client:
        asked = {"model": "m", "contents": "Hi", "config": {"tools": GEMINI_TOOLS}}
        for reply in (
            client.models.generate_content_stream(**asked) if stream else [client.models.generate_content(**asked)]
        ):
            yield from reply.function_calls or ()


def converse(url, stream):
    session = boto3.Session("made-up", "made-up", region_name="us-east-1")
    config = Config(signature_version=botocore.UNSIGNED, retries={"total_max_attempts": 1})
    tools = [{"toolSpec": {"name": "weather", "inputSchema": {"json": SCHEMA}}}]
    asked = {
        "modelId": "m",
        "messages": [{"role": "user", "content": [{"text": "Hi"}]}],
        "toolConfig": {"tools": tools},
    }
    with contextlib.closing(session.client("bedrock-runtime", endpoint_url=url, config=config)) as client:
        if stream:
            with contextlib.closing(client.converse_stream(**asked)["stream"]) as events:
                yield from (one for one in events if "contentBlockStop" in one)
        else:
            yield from client.converse(**asked)["output"]["message"]["content"]


def claude_on_bedrock(url, stream):
    with anthropic.AnthropicBedrock(api_key="made-up", aws_region="us-east-1", base_url=url, max_retries=0) as client:
        reply = client.messages.create(
            **request("messages", model="anthropic.claude-sonnet-4-6", tools=[tool("messages")]), stream=stream
        )
        yield from (one for one in reply if one.type == "content_block_stop") if stream else reply.content


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("calls", "error"),
    [(gemini, genai.errors.APIError), (converse, ClientError), (claude_on_bedrock, (anthropic.APIError, ValueError))],
    ids=["gemini", "converse", "claude on bedrock"],
)
def test_the_client_gets_a_good_call_and_raises_in_place_of_a_bad_one(served, provider, calls, error, stream):
    provider.script({"calls": [CALL]})
    assert len(list(calls(served.url, stream))) == 1
    for rule in RULES:
        provider.script(REJECTED[rule])
        with pytest.raises(error, match=rule):
            next(calls(served.url, stream))


def test_an_error_closes_geminis_streamed_array(served, provider):
    body = {"contents": [{"parts": [{"text": "Hi"}]}], "tools": GEMINI_TOOLS}
    url = f"{served.url}/v1beta/models/m:streamGenerateContent"
    for text in (None, "Looking."):
        provider.script({**REJECTED["reply_tool_name_invalid"], "text": text})
        parts = []
        with pytest.raises(httpx.RemoteProtocolError), served.http.stream("POST", url, json=body) as reply:
            parts.extend(reply.iter_bytes())
        *before, last = json.loads(b"".join(parts))
        assert ("reply_tool_name_invalid" in last["error"]["message"], "functionCall" in str(before)) == (True, False)
        assert bool(before) is bool(text)
