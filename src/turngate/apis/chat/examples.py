"""Holds the shorthand for the Chat Completions requests that serve as the rules' examples."""

from typing import Any

from turngate.model.examples import ASK, SCHEMA
from turngate.model.findings import Json
from turngate.model.rule import Example


def chat(*messages: Json, **fields: Any) -> Example:
    return Example({"model": "my-model", "messages": list(messages or [ASK]), **fields}, "chat")


def calls(*ids: str, name: str = "get_weather", arguments: Any = "{}", **fields: Any) -> Json:
    made = [{"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}} for id_ in ids]
    return {"role": "assistant", "tool_calls": made, **fields}


def result(call_id: str) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": "rain"}


def round_trip(call_id: str = "call_1", **call: Any) -> list[Json]:
    return [ASK, calls(call_id, **call), result(call_id)]


def tool(name: str = "get_weather", parameters: Any = SCHEMA, **fields: Any) -> Json:
    return {"type": "function", "function": {"name": name, "parameters": parameters, **fields}}


def choose(name: str) -> Json:
    return {"type": "function", "function": {"name": name}}
