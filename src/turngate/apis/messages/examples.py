"""Holds the shorthand for the Messages requests that serve as the rules' examples."""

from typing import Any

from turngate.model.examples import ASK, SCHEMA, say
from turngate.model.findings import Json
from turngate.model.rule import Example


def claude(*messages: Json, **fields: Any) -> Example:
    return Example({"model": "my-model", "max_tokens": 4096, "messages": list(messages or [ASK]), **fields}, "messages")


def tool_use(**fields: Any) -> Json:
    return {"type": "tool_use", "id": "toolu_1", "name": "get_weather", "input": {}, **fields}


def tool_result(**fields: Any) -> Json:
    return {"type": "tool_result", "tool_use_id": "toolu_1", "content": "rain", **fields}


def claude_round_trip(**result_fields: Any) -> list[Json]:
    return [ASK, say("assistant", [tool_use()]), say("user", [tool_result(**result_fields)])]


def claude_tool(name: str = "get_weather", **fields: Any) -> Json:
    return {"name": name, "input_schema": SCHEMA, **fields}
