"""Holds the shorthand that the examples of every API's rules share."""

from typing import Any

from turngate.model.findings import Json

SCHEMA: Json = {"type": "object", "properties": {"city": {"type": "string"}}}
ASK: Json = {"role": "user", "content": "Is it raining in Oslo?"}


def say(role: str, content: Any, **fields: Any) -> Json:
    return {"role": role, "content": content, **fields}


def text(value: str, **fields: Any) -> Json:
    return {"type": "text", "text": value, **fields}
