"""Runs the manual's lines on a real LangGraph thread. The arguments are the provider's URL and those lines."""

import copy
import json
import sys

from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.load import dumps, loads
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_from_dict, messages_to_dict
from langgraph.checkpoint.memory import InMemorySaver

import turngate

manual = {}
exec(sys.argv[2], manual)
model = ChatAnthropic(model="claude-sonnet-4-6", base_url=sys.argv[1], max_retries=0)


def weather(city: str) -> str:
    """Gives the weather."""
    return "Rain"


def history():
    calls = [{"name": "weather", "args": {"city": one}, "id": f"toolu_{one}"} for one in ("a", "b")]
    blocks = [{"type": "tool_use", "id": one["id"], "name": "weather", "input": one["args"]} for one in calls]
    return [
        HumanMessage([{"type": "text", "text": "Rain?", "cache_control": {"type": "ephemeral"}}], id="1"),
        AIMessage([{"type": "thinking", "thinking": "Hm", "signature": "SIGNED"}, *blocks], tool_calls=calls, id="2"),
        ToolMessage("Down. " * 2000, tool_call_id="toolu_a", status="error", artifact={"code": 7}, id="3"),
        HumanMessage("Hello?", id="4"),
    ]


for middleware in ([], [manual["mend"]]):
    graph = create_agent(model, [weather], middleware=middleware, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    graph.update_state(config, {"messages": history()}, as_node="model")
    if not middleware:
        manual["mend_thread"](graph, config)
    graph.invoke({"messages": [HumanMessage("Go on.")]}, config)
    saved = graph.get_state(config).values["messages"]
    assert [*saved[:3], saved[4]] == history()
    assert (type(saved[3]), saved[3].tool_call_id, saved[3].status) == (ToolMessage, "toolu_b", "error")

# This thread was interrupted in its calls, and has no later message.
config = {"configurable": {"thread_id": "2"}}
graph = create_agent(model, [weather], checkpointer=InMemorySaver())
graph.update_state(config, {"messages": history()[:3]}, as_node="model")
manual["mend_thread"](graph, config)
graph.invoke({"messages": [("user", "Go on.")]}, config)

short_forms = ["Rain?", history()[1], ("human", "Hello?")]
fixed = turngate.repair(short_forms).messages
assert [type(one) for one in fixed] == [str, AIMessage, ToolMessage, ToolMessage, tuple]

own = history()
before = copy.deepcopy(own)
short = turngate.trim(own, max_tokens=600).messages
assert own == before
assert [short[at] is own[was] for at, was in ((0, 0), (1, 1), (2, 2), (4, 3))] == [True, True, False, True]
assert short[2] == own[2].model_copy(update={"content": short[2].content})
assert len(short[2].content) < 3000

# The framework loads a trimmed dump again.
assert messages_from_dict(turngate.trim(messages_to_dict(own), max_tokens=600).messages) == short
assert loads(json.dumps(turngate.trim(json.loads(dumps(own)), max_tokens=600).messages)) == short
