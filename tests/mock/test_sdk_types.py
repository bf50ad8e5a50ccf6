"""The strict provider's replies, as the real SDKs validate them."""

import anthropic
import openai
import pytest

from tests.support.bodies import request, tool
from tests.support.loops import client_for


@pytest.fixture
def client(strict_provider):
    with openai.OpenAI(base_url=strict_provider.base_url, api_key="unused", _strict_response_validation=True) as client:
        yield client


@pytest.mark.turngate(profile="openai")
def test_a_streamed_call_to_a_custom_tool(strict_provider, client):
    strict_provider.script({"calls": [{"name": "shell", "arguments": "ls -l /some/folder"}]})
    body = request(tools=[{"type": "custom", "custom": {"name": "shell"}}])
    with client.chat.completions.stream(**body) as stream:
        message = stream.get_final_completion().choices[0].message
    (call,) = message.tool_calls
    assert (call.function.name, call.function.arguments) == ("shell", "ls -l /some/folder")
    body["messages"] += [message, {"role": "tool", "tool_call_id": call.id, "content": "empty"}]
    assert client.chat.completions.create(**body).choices[0].finish_reason == "stop"


def test_models(strict_provider, client):
    with anthropic.Anthropic(base_url=strict_provider.url, api_key="unused", _strict_response_validation=True) as other:
        for models in (client.models, other.models, other.beta.models):
            assert [model.id for model in models.list()] == ["mock"]
            assert models.retrieve("maker/model").id == "maker/model"


def test_n_gives_as_many_choices(client):
    body = request(tools=[tool("chat")], n=3)
    with client.chat.completions.stream(**body) as stream:
        streamed = stream.get_final_completion()
    for reply in (client.chat.completions.create(**body), streamed):
        assert [(one.index, one.finish_reason) for one in reply.choices] == [(at, "tool_calls") for at in range(3)]
        assert len({one.message.tool_calls[0].id for one in reply.choices}) == 3


def test_a_call_has_its_tools_namespace(strict_provider, client):
    def space(name, field):
        schema = {"type": "object", "properties": {field: {"type": "string"}}}
        return {"type": "namespace", "name": name, "description": "", "tools": [tool("responses", "find", schema)]}

    body = request("responses", tools=[space("crm", "customer"), space("wiki", "page")])
    (call,) = client.responses.create(**body).output
    assert (call.name, call.namespace, call.arguments) == ("find", "crm", '{"customer": "example"}')
    strict_provider.script({"calls": [{"name": "find", "namespace": "wiki"}]})
    with client.responses.stream(**body) as stream:
        (call,) = stream.get_final_response().output
    assert (call.namespace, call.arguments) == ("wiki", '{"page": "example"}')


def test_on_messages_a_namespace_is_the_toolset(strict_provider):
    strict_provider.script({"calls": [{"name": "find", "namespace": "crm"}]})
    with client_for("messages", strict_provider.url, _strict_response_validation=True) as client:
        assert client.messages.create(**request("messages")).content[0].toolset_name == "crm"
