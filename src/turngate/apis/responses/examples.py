"""Holds the shorthand for the Responses requests that serve as the rules' examples."""

from typing import Any

from turngate.model.examples import ASK, SCHEMA
from turngate.model.findings import Json
from turngate.model.rule import Example


def responses(*items: Json, **fields: Any) -> Example:
    return Example({"model": "my-model", "input": list(items or [ASK]), **fields}, "responses")


def function_call(**fields: Any) -> Json:
    return {"type": "function_call", "call_id": "call_1", "name": "get_weather", "arguments": "{}", **fields}


OUTPUT: Json = {"type": "function_call_output", "call_id": "call_1", "output": "rain"}
FUNCTION: Json = {"type": "function", "name": "get_weather", "parameters": SCHEMA}
