"""The request bodies. Consecutive ones differ, as those of a growing conversation do."""

import base64
import json
import random
import struct
from collections.abc import Callable
from typing import Any

_WORDS = "the of file test error value return import class result build check line data path user model tool".split()  # noqa: SIM905
_MARK = "@@number@@"


def _text(rng: random.Random, size: int) -> str:
    return " ".join(rng.choices(_WORDS, k=size // 5)) + '.\n"Done", it said.'


def _tool(rng: random.Random, number: int) -> dict[str, Any]:
    properties = {
        "path": {"type": "string", "description": _text(rng, 40)},
        "limit": {"type": "integer", "minimum": 1},
        "mode": {"type": "string", "enum": ["fast", "exact"]},
        "tags": {"type": "array", "items": {"type": "string"}},
    }
    parameters = {"type": "object", "properties": properties, "required": ["path"]}
    return {
        "type": "function",
        "function": {"name": f"tool_{number}", "description": _text(rng, 120), "parameters": parameters},
    }


def conversation(messages: int, tools: int, *, faulty: bool = False, **fields: Any) -> dict[str, Any]:
    """Rounds of a question, a call, its result and an answer. In a faulty one no result matches its call."""
    rng = random.Random(1)
    history: list[dict[str, Any]] = [{"role": "system", "content": _text(rng, 600)}]
    for number in range((messages - 1) // 4):
        call_id = f"call_{rng.getrandbits(96):024x}"
        function = {
            "name": f"tool_{number % 20}",
            "arguments": json.dumps({"path": f"src/module_{number}.py", "limit": 5}),
        }
        history += [
            {"role": "user", "content": _text(rng, 180)},
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": call_id, "type": "function", "function": function}],
            },
            {
                "role": "tool",
                "tool_call_id": call_id + "x" * faulty,
                "content": _text(rng, 780 if messages < 1000 else 1000),
            },
            {"role": "assistant", "content": _text(rng, 280)},
        ]
    history += [{"role": "user", "content": _text(rng, 250)} for _ in range(messages - len(history))]
    history[-1]["content"] += _MARK
    rng.seed(2)  # An agent's tools stay the same as its conversation grows.
    declared = {"tools": [_tool(rng, number) for number in range(tools)]} if tools else {}
    return {"model": "gpt-4o", **fields, "messages": history, **declared}


def series(
    messages: int, tools: int = 0, *, faulty: bool = False, written: Callable[[Any], Any] = dict, **fields: Any
) -> Callable[[int], bytes]:
    """The nth request. A long conversation grows by a round from one to the next, and each has its own last message."""
    lengths = [messages + 4 * step for step in (-2, -1, 0, 1, 2)] if messages > 10 else [messages]
    texts = (
        json.dumps(written(conversation(length, tools, faulty=faulty, **fields)), separators=(",", ":"))
        for length in lengths
    )
    halves = [text.encode().split(_MARK.encode()) for text in texts]
    return lambda number: (b" %d" % number).join(halves[number % len(halves)])


def with_images(chat: dict[str, Any]) -> dict[str, Any]:
    """Five images of 4 MB each, as base64."""
    start = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII", 13, b"IHDR", 1024, 1024)
    data = base64.b64encode(start + random.Random(1).randbytes(3_000_000)).decode()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
    return {**chat, "messages": [{"role": "user", "content": [image] * 5}, *chat["messages"][1:]]}


def with_a_lost_result(chat: dict[str, Any]) -> dict[str, Any]:
    return {**chat, "messages": [message for index, message in enumerate(chat["messages"]) if index != 3]}
