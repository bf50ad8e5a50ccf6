"""The real google-genai, boto3, AnthropicVertex and AnthropicBedrock clients, through the real proxy."""

import contextlib
import json
import os

import anthropic
import boto3
import botocore.config
import botocore.exceptions
import httpx
import pytest
from google import genai
from google.genai import errors as genai_errors

from tests.support import native
from tests.support.bodies import request
from tests.support.processes import Served, eventually
from tests.support.tls import behind_tls
from turngate.testing import StrictProvider

CLAUDE = native.MODELS["converse"]
ANSWERED = "The tool results arrived in good order."
both_ways = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture(scope="module", autouse=True)
def _made_up_keys():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "GEMINI_", "CLOUD_ML_"))]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("AWS_BEARER_TOKEN_BEDROCK", "made-up")
        yield


@pytest.fixture(scope="module")
def provider():
    with StrictProvider(profile="vertex") as provider:  # A platform, so the rules of each model's maker hold.
        yield provider


@pytest.fixture(scope="module")
def gate(provider, tmp_path_factory):
    store = tmp_path_factory.mktemp("native") / "db"
    options = ("--profile", "bedrock", "--sessions", "--store", store)
    env = {"TURNGATE_REPLIES": "enforce"}
    with Served("--upstream", provider.url, *options, env=env) as served, behind_tls(served.address) as served.secure:
        yield served
        assert served.metric("requests_total", outcome="unchecked") == 0


class Google:
    bad_request, failure = genai_errors.ClientError, genai_errors.ServerError
    broken = native.request("gemini", "u c:f u")["contents"]

    def __init__(self, gate, **options):
        self.client = genai.Client(api_key="made-up", http_options={"base_url": gate.url}, **options)

    def send(self, contents, stream):
        asked = {"model": "gemini-3-flash-preview", "contents": contents, "config": self.config}
        models = self.client.models
        replies = list(models.generate_content_stream(**asked)) if stream else [models.generate_content(**asked)]
        return [reply.candidates[0].content for reply in replies]

    @property
    def config(self):
        schema = {"type": "OBJECT", "properties": {"days": {"type": "INTEGER"}}}
        return {"tools": [{"function_declarations": [{"name": "f", "parameters": schema}]}]}

    def ask(self, stream):
        return self.send(["Hi"], stream)

    def loop(self, stream):
        history = [native.entry("gemini", "user", "Hi")]
        history += self.send(history, stream)
        (call,) = [part.function_call for one in history[1:] for part in one.parts if part.function_call]
        assert type(call.args["days"]) is int
        history.append(native.entry("gemini", "user", native.result("gemini", call.name)))
        return "".join(part.text for one in self.send(history, stream) for part in one.parts) == ANSWERED


class GoogleOnVertex(Google):
    def __init__(self, gate):
        super().__init__(gate, vertexai=True)


class Boto:
    failure = botocore.exceptions.ClientError
    broken = native.request("converse", "u c:f u")["messages"]

    def __init__(self, gate):
        url, trusted = gate.secure  # botocore sends a bearer key only over TLS.
        once = botocore.config.Config(retries={"total_max_attempts": 1})
        self.client = boto3.Session().client(
            "bedrock-runtime", "us-east-1", endpoint_url=url, verify=trusted, config=once
        )
        self.bad_request = self.client.exceptions.ValidationException

    def send(self, messages, stream):
        asked = {"modelId": CLAUDE, "messages": messages, **native.tools("converse", "f")}
        if not stream:
            return self.client.converse(**asked)["output"]["message"]["content"]
        with contextlib.closing(self.client.converse_stream(**asked)["stream"]) as frames:
            events = list(frames)
        deltas = [one["contentBlockDelta"]["delta"] for one in events if "contentBlockDelta" in one]
        for start in (one["contentBlockStart"]["start"]["toolUse"] for one in events if "contentBlockStart" in one):
            return [{"toolUse": {**start, "input": json.loads("".join(one["toolUse"]["input"] for one in deltas))}}]
        return [{"text": "".join(one["text"] for one in deltas)}]

    def ask(self, stream):
        return self.send([native.entry("converse", "user", "Hi")], stream)

    def loop(self, stream):
        (block,) = self.ask(stream)
        assert list(block["toolUse"]["input"]) == ["city"]
        answer = native.result("converse", id=block["toolUse"]["toolUseId"])
        turns = (("user", "Hi"), ("assistant", block), ("user", answer))
        return self.send([native.entry("converse", *turn) for turn in turns], stream) == [{"text": ANSWERED}]


class ClaudeOnVertex:
    bad_request, failure = anthropic.BadRequestError, anthropic.APIStatusError
    broken = request("messages", "u c:a u")["messages"]

    def __init__(self, gate):
        where = {"region": "global", "project_id": "made-up", "base_url": f"{gate.url}/v1"}
        self.client = anthropic.AnthropicVertex(access_token="made-up", max_retries=0, **where)

    def send(self, messages, stream):
        tools = [{"name": "f", "input_schema": native.SCHEMA}]
        asked = {"model": "claude-sonnet-4-5", "max_tokens": 99, "messages": messages, "tools": tools}
        if not stream:
            return self.client.messages.create(**asked).content
        with self.client.messages.stream(**asked) as events:
            return events.get_final_message().content

    def ask(self, stream):
        return self.send([{"role": "user", "content": "Hi"}], stream)

    def loop(self, stream):
        (use,) = self.ask(stream)
        answer = {"type": "tool_result", "tool_use_id": use.id, "content": "rain"}
        turns = (("user", "Hi"), ("assistant", [use]), ("user", [answer]))
        return self.send([{"role": role, "content": said} for role, said in turns], stream)[0].text == ANSWERED


class ClaudeOnBedrock(ClaudeOnVertex):
    def __init__(self, gate):
        self.client = anthropic.AnthropicBedrock(
            api_key="made-up", aws_region="us-east-1", base_url=gate.url, max_retries=0
        )


@pytest.fixture(scope="module", params=[Google, GoogleOnVertex, Boto, ClaudeOnVertex, ClaudeOnBedrock])
def sdk(request, gate):
    made = request.param(gate)
    with contextlib.closing(made.client):
        yield made


@both_ways
def test_a_tool_loop_finishes(sdk, stream):
    assert sdk.loop(stream)


@both_ways
def test_a_broken_history_raises_the_sdks_own_error(sdk, provider, stream):
    provider.requests.clear()
    with pytest.raises(sdk.bad_request, match=r"turngate: unanswered_tool_call at (contents|messages)\[1\]"):
        sdk.send(sdk.broken, stream)
    assert provider.requests == []


def test_a_cut_stream_raises(sdk, provider):
    provider.script({"text": "A long answer, of which half is lost.", "cut": True})
    with pytest.raises(sdk.failure, match="stream_cut"):
        sdk.ask(True)


@both_ways
def test_a_bad_reply_raises(sdk, provider, stream):
    provider.script({"calls": [{"name": "f", "id": "same"}] * 2})
    with pytest.raises(sdk.failure, match="reply_duplicate_call_id"):
        sdk.ask(stream)


def test_boto3_reads_a_rejection_of_claudes_own_body(gate):
    sdk = Boto(gate)
    with contextlib.closing(sdk.client), pytest.raises(sdk.bad_request, match="unanswered_tool_call"):
        sdk.client.invoke_model(modelId=CLAUDE, body=json.dumps({"messages": ClaudeOnVertex.broken}))


def test_a_stream_that_is_a_json_list_stays_one_when_it_is_cut(gate, provider):
    provider.script({"text": "A long answer, of which half is lost.", "cut": True})
    url, data = f"{gate.url}/v1beta/models/m:streamGenerateContent", bytearray()
    with gate.http.stream("POST", url, json=native.request("gemini")) as reply, pytest.raises(httpx.TransportError):
        for chunk in reply.iter_bytes():
            data += chunk
    *said, last = json.loads(data)
    assert (len(said), last["error"]["details"][0]["reason"]) == (2, "stream_cut")


@pytest.mark.parametrize(
    ("api", "path"),
    [("gemini", "/v1beta/models/m:streamGenerateContent?alt=sse"), ("converse", "/model/m/converse-stream")],
)
def test_a_session_keeps_the_reply(gate, provider, api, path):
    provider.script("It rains in Oslo.")
    gate.post(native.request(api), path=path, headers={"x-turngate-session": api}).raise_for_status()

    def journal():
        listed = gate.http.get(f"{gate.admin}/api/sessions").json()
        return [one for one in listed if one["api"] == api]

    (session,) = eventually(journal)
    eventually(lambda: "It rains in Oslo." in gate.http.get(f"{gate.admin}/api/sessions/{session['id']}").text)
