"""Each of these requests was refused by a real server, whatever its chat template."""

import pytest

import turngate
from tests.support.bodies import request, tool
from turngate.engine.check import Checker


def responses(*items):
    return {"model": "m", "input": [{"role": "user", "content": "Hi"}, *items]}


def calling_with(arguments):
    body = request("chat", "u c:a r:a")
    body["messages"][1]["tool_calls"][0]["function"]["arguments"] = arguments
    return body


def showing(part):
    return {"model": "m", "input": [{"role": "user", "content": [part]}]}


SEARCHED = responses({"type": "web_search_call", "id": "ws_1", "status": "completed"})
SEALED = responses({"type": "reasoning", "summary": [], "encrypted_content": "c2VhbGVk"})
LINKED = showing({"type": "input_image", "image_url": "https://a.example/b.png"})
BUILT_IN = request("messages", tools=[tool("messages"), {"type": "web_search_20250305", "name": "web_search"}])


@pytest.mark.parametrize(
    ("profile", "api", "body", "found"),
    [
        ("llamacpp", "chat", calling_with('{"a": '), ("arguments_not_json", "warn")),
        ("llamacpp", "chat", calling_with(""), ("arguments_not_json", "warn")),
        ("llamacpp", "responses", {"model": "m", "input": "\ud83d"}, ("lone_surrogate", "reject")),
        ("llamacpp", "responses", SEARCHED, ("item_type_unsupported", "warn")),
        ("llamacpp", "responses", responses() | {"previous_response_id": "resp_1"}, ("parameter_unsupported", "warn")),
        ("ollama", "responses", SEARCHED, ("item_type_unsupported", "warn")),
        ("ollama", "responses", LINKED, ("content_part_unsupported", "warn")),
        ("ollama", "responses", showing({"type": "input_file", "file_id": "f"}), ("content_part_unsupported", "warn")),
        ("vllm", "responses", SEARCHED, ("item_type_unsupported", "warn")),
        ("vllm", "responses", SEALED, ("value_refused", "warn")),
        ("vllm", "messages", BUILT_IN, ("value_refused", "warn")),
    ],
)
def test_the_profile_knows_the_refusal(profile, api, body, found):
    assert [(one.rule, one.severity) for one in turngate.check(body, api, profile=profile).findings] == [found]


def test_an_opaque_error_never_costs_the_stored_conversation_or_a_built_in_tool():
    chained = responses() | {"previous_response_id": "resp_1"}
    assert turngate.repair(chained, "responses", profile="llamacpp", lossy=True, error="Bad request").edits == []
    assert turngate.repair(BUILT_IN, "messages", profile="vllm", lossy=True, error="Bad request").edits == []


def test_only_mistrals_own_host_is_known_to_refuse_reasoning_content():
    body = request("chat", "u a u")
    body["messages"][1]["reasoning_content"] = "Hm."
    assert not Checker("mistral").check(body).report.ok
    assert Checker("vllm", profiles={"*": "mistral"}).check(body).report.ok


def test_xai_warns_of_more_than_200_tools():
    def rules(count):
        body = request("chat", tools=[tool("chat", f"t{number}") for number in range(count)])
        return [(one.rule, one.severity) for one in turngate.check(body, profile="xai").findings]

    assert (rules(200), rules(201)) == ([], [("too_many_tools", "warn")])
