"""Holds the shorthand for the Converse requests that serve as the rules' examples."""

from typing import Any

from turngate.model.examples import SCHEMA
from turngate.model.findings import Json
from turngate.model.rule import Example


def says(role: str, *blocks: Json | str) -> Json:
    return {"role": role, "content": [{"text": block} if isinstance(block, str) else block for block in blocks]}


QUESTION = says("user", "Is it raining in Oslo?")


def tool_config(**fields: Any) -> Json:
    return {"tools": [{"toolSpec": {"name": "get_weather", "inputSchema": {"json": SCHEMA}, **fields}}]}


def converse(*messages: Json, **fields: Any) -> Example:
    return Example({"messages": list(messages or [QUESTION]), "toolConfig": tool_config(), **fields}, "converse")


def use_block(use_id: str = "tooluse_1", **fields: Any) -> Json:
    return {"toolUse": {"toolUseId": use_id, "name": "get_weather", "input": {}, **fields}}


def result_block(use_id: str = "tooluse_1", **fields: Any) -> Json:
    return {"toolResult": {"toolUseId": use_id, "content": [{"text": "rain"}], **fields}}


def converse_round_trip(**result_fields: Any) -> list[Json]:
    return [QUESTION, says("assistant", use_block()), says("user", result_block(**result_fields))]
