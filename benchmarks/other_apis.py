"""A Chat conversation of the benchmark, written for each of the other APIs."""

import json
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]


def _steps(chat: Json) -> Iterator[tuple[str, str, str, Json]]:
    """The kind of each message after the system's, its text, and the id and function of the latest call."""
    call: Json = {"id": "", "function": {}}
    for message in chat["messages"][1:]:
        call = message.get("tool_calls", [call])[0]
        yield "call" if "tool_calls" in message else message["role"], message["content"], call["id"], call["function"]


def _functions(chat: Json) -> list[Json]:
    return [tool["function"] for tool in chat["tools"]]


def responses(chat: Json) -> Json:
    items = [
        {"type": "function_call", "call_id": id_, **function}
        if kind == "call"
        else {"type": "function_call_output", "call_id": id_, "output": text}
        if kind == "tool"
        else {"role": kind, "content": text}
        for kind, text, id_, function in _steps(chat)
    ]
    tools = [{"type": "function", **one} for one in _functions(chat)]
    return {"model": "gpt-4o", "instructions": chat["messages"][0]["content"], "input": items, "tools": tools}


def _turns(chat: Json, key: str, assistant: str, part: Any) -> list[Json]:
    """`part` makes one from a step's kind, text and id, and the call's name and arguments."""
    return [
        {
            "role": assistant if kind in ("assistant", "call") else "user",
            key: [part(kind, text, id_, function.get("name"), json.loads(function.get("arguments", "{}")))],
        }
        for kind, text, id_, function in _steps(chat)
    ]


def messages(chat: Json) -> Json:
    def block(kind: str, text: str, id_: str, name: str, arguments: Json) -> Json:
        if kind == "call":
            return {"type": "tool_use", "id": id_, "name": name, "input": arguments}
        return (
            {"type": "tool_result", "tool_use_id": id_, "content": text}
            if kind == "tool"
            else {"type": "text", "text": text}
        )

    tools = [
        {"name": one["name"], "description": one["description"], "input_schema": one["parameters"]}
        for one in _functions(chat)
    ]
    head = {"model": "claude-opus-4-6", "max_tokens": 1024, "system": chat["messages"][0]["content"]}
    return {**head, "messages": _turns(chat, "content", "assistant", block), "tools": tools}


def gemini(chat: Json) -> Json:
    def part(kind: str, text: str, id_: str, name: str, arguments: Json) -> Json:
        if kind == "call":
            return {"functionCall": {"name": name, "args": arguments}}
        return {"functionResponse": {"name": name, "response": {"output": text}}} if kind == "tool" else {"text": text}

    return {
        "systemInstruction": {"parts": [{"text": chat["messages"][0]["content"]}]},
        "contents": _turns(chat, "parts", "model", part),
        "tools": [{"functionDeclarations": _functions(chat)}],
    }


def converse(chat: Json) -> Json:
    def block(kind: str, text: str, id_: str, name: str, arguments: Json) -> Json:
        if kind == "call":
            return {"toolUse": {"toolUseId": id_, "name": name, "input": arguments}}
        return {"toolResult": {"toolUseId": id_, "content": [{"text": text}]}} if kind == "tool" else {"text": text}

    tools = [
        {
            "toolSpec": {
                "name": one["name"],
                "description": one["description"],
                "inputSchema": {"json": one["parameters"]},
            }
        }
        for one in _functions(chat)
    ]
    system = [{"text": chat["messages"][0]["content"]}]
    return {"system": system, "messages": _turns(chat, "content", "assistant", block), "toolConfig": {"tools": tools}}
