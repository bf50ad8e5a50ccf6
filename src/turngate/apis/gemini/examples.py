"""Holds the shorthand for the Gemini requests that serve as the rules' examples."""

from typing import Any

from turngate.model.examples import SCHEMA
from turngate.model.findings import Json
from turngate.model.rule import Example


def turn(role: str, *parts: Json | str) -> Json:
    return {"role": role, "parts": [{"text": part} if isinstance(part, str) else part for part in parts]}


QUESTION = turn("user", "Is it raining in Oslo?")


def gemini(*contents: Json, **fields: Any) -> Example:
    return Example({"contents": list(contents or [QUESTION]), **fields}, "gemini")


def function_call(name: str = "get_weather", **fields: Any) -> Json:
    return {"functionCall": {"name": name, "args": {}, **fields}}


def function_response(name: str = "get_weather", **fields: Any) -> Json:
    return {"functionResponse": {"name": name, "response": {"output": "rain"}, **fields}}


def gemini_round_trip(**response_fields: Any) -> list[Json]:
    return [QUESTION, turn("model", function_call()), turn("user", function_response(**response_fields))]


def declaring(parameters: Any = SCHEMA, **fields: Any) -> Example:
    return gemini(tools=[{"functionDeclarations": [{"name": "get_weather", "parameters": parameters, **fields}]}])
