"""Short spellings for the requests that stand beside each rule as its examples."""

from typing import Any

from turngate.core.findings import Json
from turngate.core.rules.registry import Example

SCHEMA: Json = {"type": "object", "properties": {"city": {"type": "string"}}}
ASK: Json = {"role": "user", "content": "Is it raining in Oslo?"}


def say(role: str, content: Any, **fields: Any) -> Json:
    return {"role": role, "content": content, **fields}


def text(value: str, **fields: Any) -> Json:
    return {"type": "text", "text": value, **fields}


def chat(*messages: Json, **fields: Any) -> Example:
    return Example({"model": "my-model", "messages": list(messages or [ASK]), **fields})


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


def responses(*items: Json, **fields: Any) -> Example:
    return Example({"model": "my-model", "input": list(items or [ASK]), **fields}, "responses")


def function_call(**fields: Any) -> Json:
    return {"type": "function_call", "call_id": "call_1", "name": "get_weather", "arguments": "{}", **fields}


OUTPUT: Json = {"type": "function_call_output", "call_id": "call_1", "output": "rain"}
FUNCTION: Json = {"type": "function", "name": "get_weather", "parameters": SCHEMA}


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
