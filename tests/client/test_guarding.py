import base64
import collections
import io
import subprocess
import sys

import anthropic
import openai
import pydantic
import pytest
from PIL import Image

import turngate
from tests.support.bodies import APIS, request, tool
from tests.support.loops import FINISHED, async_tool_loop, client_for, resource, tool_loop


class Weather(pydantic.BaseModel):
    rain: bool


def rule_of(error):
    return error.value.report.findings[0].rule


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
async def test_valid_loops_pass_and_the_type_stays(strict_provider, api, stream):
    with client_for(api, strict_provider.url) as client:
        assert type(turngate.guard(client)) is type(client)
        assert tool_loop(turngate.guard(client), api, stream) == FINISHED
    async with turngate.guard(client_for(api, strict_provider.url, sync=False)) as client:
        assert await async_tool_loop(client, api, stream) == FINISHED


WAYS = {
    "create": lambda client, api, body: resource(client, api).create(**body),
    "with_options": lambda client, api, body: resource(client.with_options(timeout=9).copy(), api).create(**body),
    "parse": lambda client, api, body: resource(client, api).parse(**body),
    "raw": lambda client, api, body: resource(client.with_raw_response, api).create(**body),
    "streaming response": lambda client, api, body: resource(client, api).with_streaming_response.create(**body),
    "stream": lambda client, api, body: resource(client, api).stream(**body),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("api", APIS)
async def test_every_way_to_send_is_guarded(upstream, api, way):
    for body, rule in [
        (request(api, "u r:a"), "orphan_tool_result"),
        (request(api, extra_body={"tool_choice": None, "model": "other"}), "reserved_field_override"),
    ]:
        with turngate.guard(client_for(api, upstream.url)) as client, pytest.raises(turngate.RequestRejected) as error:
            WAYS[way](client, api, body).__enter__()
        assert rule_of(error) == rule
        async with turngate.guard(client_for(api, upstream.url, sync=False)) as client:
            with pytest.raises(turngate.RequestRejected) as error:
                pending = WAYS[way](client, api, body)
                await (pending.__aenter__() if "stream" in way else pending)
        assert rule_of(error) == rule
    assert upstream.connections == 0


async def test_azure(strict_provider):
    options = {"azure_endpoint": strict_provider.url, "api_key": "k", "api_version": "2026-01-01"}
    with turngate.guard(openai.AzureOpenAI(**options, azure_deployment="gpt-5"), profile="azure") as client:
        assert tool_loop(client, "chat", True) == FINISHED
        with pytest.raises(turngate.RequestRejected, match="max_tokens_unsupported"):
            client.with_options(timeout=5).chat.completions.create(**request(max_tokens=5))
    async with turngate.guard(openai.AsyncAzureOpenAI(**options)) as client:
        with pytest.raises(turngate.RequestRejected):
            await client.responses.create(**request("responses", "u c:a"))


def test_the_merged_request_is_checked_and_vendor_options_pass(strict_provider):
    with client_for("chat", strict_provider.url) as plain:
        client = turngate.guard(plain, profile="gemini")
        client.chat.completions.parse(**request(), response_format=Weather, extra_body={"top_k": 3})
        assert strict_provider.requests[0].body["top_k"] == 3
        for extra in ({"google": {}}, {"tools": None}, {"tools": openai.omit}):
            with pytest.raises(turngate.RequestRejected):
                client.chat.completions.create(**request(tools=[tool("chat")]), extra_body=extra)
        plain.chat.completions.create(**request(), extra_body={"model": "other"})
        assert [model.id for model in client.models.list()] == ["mock"]


def test_generators_and_files_are_not_used_up(strict_provider, tmp_path):
    (tmp_path / "sky.png").write_bytes(b"png")
    with (
        turngate.guard(client_for("messages", strict_provider.url)) as client,
        (tmp_path / "sky.png").open("rb") as file,
    ):
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": file}}
        client.messages.create(model="m", max_tokens=9, messages=iter([{"role": "user", "content": iter([image])}]))
    assert strict_provider.requests[0].body["messages"][0]["content"][0]["source"]["data"] == "cG5n"


@pytest.mark.parametrize("holder", [collections.deque, lambda messages: dict(enumerate(messages)).values()])
def test_a_generator_in_any_sequence_is_not_used_up(strict_provider, holder):
    parts = [{"type": "text", "text": "Hi"}]
    with turngate.guard(client_for("messages", strict_provider.url)) as client:
        client.messages.create(model="m", max_tokens=9, messages=holder([{"role": "user", "content": iter(parts)}]))
    assert strict_provider.requests[0].body["messages"][0]["content"] == parts


def test_an_image_in_a_file_is_judged_by_its_bytes(strict_provider):
    def send(file):
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": file}}
        client.messages.create(model="m", max_tokens=9, messages=[{"role": "user", "content": [image]}])

    Image.new("RGB", (8, 8)).save(png := io.BytesIO(), "PNG")
    options = {"profile": "anthropic", "rules": {"image_unreadable": "reject"}}
    with turngate.guard(client_for("messages", strict_provider.url), **options) as client:
        send(io.BytesIO(png.getvalue()))
        with pytest.raises(turngate.RequestRejected, match="image_unreadable"):
            send(io.BytesIO(b"This is no image."))
    (received,) = strict_provider.requests
    assert base64.b64decode(received.body["messages"][0]["content"][0]["source"]["data"]) == png.getvalue()


def test_an_extra_body_that_is_no_mapping_is_named(upstream):
    with turngate.guard(client_for("chat", upstream.url)) as client, pytest.raises(TypeError, match="not str"):
        client.chat.completions.create(**request(), extra_body='{"top_k": 3}')


def test_the_guard_imports_no_server():
    code = "import sys, turngate; turngate.guard; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "turngate.client.sending" in loaded
    assert not {"aiohttp", "fastapi", "starlette", "structlog", "uvicorn", "turngate.proxy"} & set(loaded)


@pytest.mark.parametrize("api", APIS)
def test_the_sdks_still_show_post_the_body_and_extra_body_apart(upstream, api):
    seen = {}
    with client_for(api, upstream.url) as client:
        client.post = lambda path, **arguments: seen.update(arguments)
        resource(client, api).create(**request(api), extra_body={"model": "other"})
    assert (seen["body"]["model"], seen["options"]["extra_json"]) == ("m", {"model": "other"})


def test_an_sdk_that_merges_earlier_is_refused_loudly(upstream, monkeypatch):
    def create(self, *, extra_body, **body):
        return self._post("/v1/messages", body={**body, **extra_body}, options={}, cast_to=object)

    monkeypatch.setattr(anthropic.resources.Messages, "create", create)
    with (
        client_for("messages", upstream.url) as client,
        pytest.raises(RuntimeError, match="cannot protect this version"),
    ):
        turngate.guard(client)
    with pytest.raises(TypeError, match="openai or anthropic client"):
        turngate.guard(object())
    with pytest.raises(TypeError, match=r"write OpenAI\(\)"):
        turngate.guard(openai.OpenAI)
    assert upstream.connections == 0


def test_a_frameworks_model_is_told_how_to_guard_its_client():
    langchains = type("ChatOpenAI", (), {"__module__": "langchain_openai.chat_models.base"})
    with pytest.raises(TypeError, match=r"not Mine\. .*\n +model.root_client = turngate.guard\(model.root_client\)"):
        turngate.guard(type("Mine", (langchains,), {})())
    with pytest.raises(TypeError, match=r"give the framework turngate.guard\(client\)"):
        turngate.guard(object())


def test_a_beta_header_counts_in_any_case(strict_provider):
    body = request("messages", "u a u", model="claude-opus-4-6")
    body["messages"][1]["content"] = [{"type": "fallback", "to": {"model": "m"}}, {"type": "text", "text": "Yes."}]
    rules = {"fallback_block_replayed": "reject"}
    with turngate.guard(client_for("messages", strict_provider.url), rules=rules) as client:
        with pytest.raises(turngate.RequestRejected, match="fallback_block_replayed"):
            client.messages.create(**body)
        client.messages.create(**body, extra_headers={"Anthropic-Beta": "fallback"})
    assert len(strict_provider.requests) == 1
