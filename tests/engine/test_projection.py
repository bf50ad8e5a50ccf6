import pytest
from hypothesis import given
from hypothesis import strategies as st

import turngate
from tests.support.bodies import APIS, forcing, request, tool
from tests.support.strategies import specs


@given(st.sampled_from(APIS), specs())
def test_only_visible_content_stays_in_order(api, spec):
    tools = {"tools": [tool(api)], "tool_choice": forcing(api, "weather"), "parallel_tool_calls": True}
    projected = turngate.project(request(api, spec, novel=1, **tools), api)
    assert projected == request(api, " ".join(word for word in spec.split() if word[0] in "ua"), novel=1)
    assert turngate.check(projected, api, history="public").ok


def test_thinking_and_server_tools_go_from_messages():
    cited = {"type": "text", "text": "Yes.", "citations": [{"type": "web_search_result_location"}]}
    kinds = ("thinking", "redacted_thinking", "server_tool_use", "web_search_tool_result", "mcp_tool_use")
    body = {"messages": [{"role": "assistant", "content": [*({"type": kind} for kind in kinds), cited]}]}
    assert turngate.project(body, "messages")["messages"][0]["content"] == [{"type": "text", "text": "Yes."}]


def test_reasoning_and_the_ids_that_need_it_go_from_responses():
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes."}]}
    items = [{"type": "reasoning", "id": "rs_1"}, {"type": "web_search_call", "id": "ws_1"}, {**said, "id": "msg_1"}]
    assert turngate.project({"input": items}) == {"input": [said]}


def test_text_beside_calls_stays_in_chat():
    body = request("chat", "u c:a", functions=[], function_call="auto")
    body["messages"][1].update(content="Let me look.", reasoning_content="Hm.")
    assert turngate.project(body) == {
        "model": "m",
        "messages": [body["messages"][0], {"role": "assistant", "content": "Let me look."}],
    }


def test_an_unreadable_body_raises():
    with pytest.raises(turngate.RequestRejected, match="invalid_shape at messages"):
        turngate.project({"messages": 5})


def test_a_repeated_key_is_refused_since_one_value_would_be_lost():
    with pytest.raises(turngate.RequestRejected, match="ambiguous_key"):
        turngate.project(b'{"model":"m","messages":[{"role":"user","content":"one","content":"two"}]}')
