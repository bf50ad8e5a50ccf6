import copy

import pytest

from tests.judges.losses import losses
from tests.judges.selection import tool_loop

CHAT = tool_loop("call_1", "call_2") | {"store": False, "max_tokens": 50, "temperature": 1, "region": "eu"}
CHAT["messages"][1]["tool_calls"][1]["function"]["arguments"] = '{"tank": "B"}'
CHAT["messages"].insert(0, {"role": "system", "content": "Be brief."})
CHAT["tools"].append({"type": "function", "function": {"name": "clean"}})
CHAT |= {"tool_choice": "required", "parallel_tool_calls": False, "response_format": {"type": "json_object"}}
MESSAGES = {
    "messages": [
        {"role": "user", "content": "Feed the fish."},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "feed", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "No.", "is_error": True}]},
    ]
}
FEED = {"type": "function", "name": "feed"}
RESPONSES = {
    "input": [
        {"type": "additional_tools", "role": "developer", "tools": [{"type": "namespace", "tools": [FEED]}]},
        {"role": "user", "content": "Feed the fish."},
        {"type": "custom_tool_call", "id": "item", "call_id": "a", "name": "feed", "input": "flakes"},
        {"type": "custom_tool_call_output", "call_id": "a", "output": [{"type": "input_text", "text": "Fed."}]},
    ]
}


def kinds(before, edit, errors=()):
    edit(after := copy.deepcopy(before))
    return sorted({loss.partition(":")[0] for loss in losses(before, after, errors)})


def swap_results(body):
    first, second = body["messages"][3:]
    first["tool_call_id"], second["tool_call_id"] = second["tool_call_id"], first["tool_call_id"]


@pytest.mark.parametrize(
    ("before", "edit", "lost"),
    [
        (CHAT, lambda body: body["messages"].pop(0), ["text"]),
        (CHAT, lambda body: body["messages"][1].update(role="assistant"), ["text"]),
        (CHAT, lambda body: body["messages"].pop(), ["result"]),
        (CHAT, swap_results, ["result"]),
        (CHAT, lambda body: body["messages"][4].update(role="user"), ["result", "result made user or system text"]),
        (CHAT, lambda body: body["tools"].pop(), ["tool"]),
        (CHAT, lambda body: body.update(max_tokens=51), ["restriction"]),
        (CHAT, lambda body: body["messages"].append({"role": "user", "content": ""}), ["ends on an empty turn"]),
        (MESSAGES, lambda body: body["messages"][2]["content"][0].pop("is_error"), ["result"]),
        (RESPONSES, lambda body: body["input"].pop(0), ["every tool"]),
        (RESPONSES, lambda body: body["input"].pop(2), ["result"]),
    ],
)
def test_a_loss_is_found(before, edit, lost):
    assert kinds(before, edit) == lost


@pytest.mark.parametrize(
    "key", ["model", "store", "max_tokens", "region", "tool_choice", "parallel_tool_calls", "response_format"]
)
def test_a_lifted_restriction_is_found(key):
    assert kinds(CHAT, lambda body: body.pop(key)) == ["restriction"]


def test_an_error_excuses_only_what_it_names():
    before = CHAT | {"tool_choice": "auto"}
    assert kinds(before, lambda body: body.pop("region"), ["Unknown field: region"]) == []
    assert kinds(before, lambda body: body.pop("store"), ["Unknown field: store"]) == ["restriction"]
    assert kinds(before, lambda body: body["tools"].pop(), ["tools[1] is invalid"]) == []
    assert kinds(before, lambda body: body["tools"].pop(), ["tools[0] is invalid"]) == ["tool"]
    assert "every tool" in kinds(before, lambda body: body.pop("tools"), ["feed and clean are invalid"])


def test_a_plainer_request_has_lost_nothing():
    def plainer(body):
        _, _, turn, *results = body["messages"]
        body["messages"] = [{"role": "user", "content": [{"type": "text", "text": "Be brief.\n\nFeed the fish."}]}]
        for id, call, result in zip("xy", turn["tool_calls"], results, strict=True):
            body["messages"] += [turn | {"tool_calls": [call | {"id": id}]}, result | {"tool_call_id": id}]
        body["max_completion_tokens"] = body.pop("max_tokens")
        del body["temperature"]

    assert kinds(CHAT, plainer) == []
    call = {"type": "function_call", "call_id": "b", "name": "feed", "arguments": '{"input": "flakes"}'}
    result = {"type": "function_call_output", "call_id": "b", "output": "Fed."}
    assert losses(RESPONSES, {"tools": [FEED], "input": [RESPONSES["input"][1], call, result]}) == []


@pytest.mark.parametrize(
    ("edit", "lost"), [("clear_thinking_20251015", []), ("clear_tool_uses_20250919", ["restriction"])]
)
def test_only_the_clearing_of_thinking_may_go_with_thinking(edit, lost):
    before = MESSAGES | {"thinking": {"type": "adaptive"}, "context_management": {"edits": [{"type": edit}]}}
    assert kinds(before, lambda body: body.update(thinking=None, context_management={"edits": []})) == lost
