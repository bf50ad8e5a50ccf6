"""An answer in each API's form. A stream is cut from the whole reply, so the two cannot differ."""

import json
import secrets
import time
from collections.abc import Iterator

from turngate.core.decoding import Unreadable, as_object, decode, wire_bytes
from turngate.core.envelope import event
from turngate.core.findings import Json
from turngate.core.view import View
from turngate.mock.answers import Answer, MadeCall

_PIECE = 8  # Characters in one delta.


def _pieces(text: str) -> list[str]:
    return [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]


def _new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def whole(view: View, answers: list[Answer], profile: str) -> Json:
    answer = answers[0]
    head = {"model": view.model or "mock"}
    read, written = len(view.items) or 1, sum(len(_pieces(one.text)) + len(one.calls) for one in answers)
    usage: Json = {"input_tokens": read, "output_tokens": written}
    if view.api == "chat":
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        head |= {"id": _new_id("chatcmpl-"), "object": "chat.completion"}
        choices = [{"index": index, **_choice(view, one, profile)} for index, one in enumerate(answers)]
        return {**head, "created": int(time.time()), "choices": choices, "usage": usage}
    if view.api == "responses":
        usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
        usage |= {"output_tokens_details": {"reasoning_tokens": 0}, "total_tokens": read + written}
        head |= {"id": _new_id("resp_"), "object": "response", "status": "completed"}
        options = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "error": None}
        return {**head, "created_at": int(time.time()), "output": _output(answer), **options, "usage": usage}
    content: list[Json] = [{"type": "text", "text": answer.text}] if answer.text else []
    for call in answer.calls:
        toolset = {"toolset_name": call.namespace} if call.namespace else {}
        content.append({"type": "tool_use", "id": call.id, "name": call.name, "input": _input(call), **toolset})
    head |= {"id": _new_id("msg_"), "type": "message", "role": "assistant"}
    ending = {"stop_reason": "tool_use" if answer.calls else "end_turn", "stop_sequence": None}
    return {**head, "content": content, **ending, "usage": usage}


def _input(call: MadeCall) -> Json:
    try:
        return as_object(decode(wire_bytes(call.arguments)).value)
    except Unreadable:
        return {}


def _choice(view: View, answer: Answer, profile: str) -> Json:
    message: Json = {"role": "assistant", "content": answer.text or (None if answer.calls else "")}
    calls: list[Json] = [
        {"id": call.id, "type": "custom", "custom": {"name": call.name, "input": call.arguments}}
        if call.custom
        else {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in answer.calls
    ]
    reason = "stop"
    if calls and view.body.get("functions") and not view.body.get("tools"):
        message["function_call"], reason = calls[0]["function"], "function_call"
    elif calls:
        message["tool_calls"], reason = calls, "tool_calls"
        # What these providers send, and then want back.
        if profile == "gemini":
            calls[0]["extra_content"] = {"google": {"thought_signature": "bW9jaw=="}}
        elif profile in ("deepseek", "moonshot"):
            message["reasoning_content"] = "A tool can answer this."
    return {"message": message, "finish_reason": reason, "logprobs": None}


def _output(answer: Answer) -> list[Json]:
    items: list[Json] = []
    if answer.text or not answer.calls:
        part = {"type": "output_text", "text": answer.text, "annotations": []}
        items.append({"type": "message", "id": _new_id("msg_"), "role": "assistant", "content": [part]})
    for call in answer.calls:
        kind, prefix, key = (
            ("custom_tool_call", "ctc_", "input") if call.custom else ("function_call", "fc_", "arguments")
        )
        items.append({"type": kind, "id": _new_id(prefix), "call_id": call.id, "name": call.name, key: call.arguments})
        if call.namespace:
            items[-1]["namespace"] = call.namespace
    return [{**item, "status": "completed"} for item in items]


def stream(view: View, reply: Json) -> list[bytes]:
    if view.api == "chat":
        wants_usage = as_object(view.body.get("stream_options")).get("include_usage") is True
        return [*(event(chunk, named=False) for chunk in _chat_chunks(reply, wants_usage)), b"data: [DONE]\n\n"]
    if view.api == "responses":
        return [event({**data, "sequence_number": at}, named=True) for at, data in enumerate(_responses_events(reply))]
    return [event(data, named=True) for data in _messages_events(reply)]


def _chat_chunks(reply: Json, wants_usage: bool) -> Iterator[Json]:
    head = {"id": reply["id"], "object": "chat.completion.chunk", "created": reply["created"], "model": reply["model"]}
    choices = reply["choices"]
    for deltas in zip(*(_deltas(choice["message"]) for choice in choices), strict=True):  # Choices take turns.
        for index, delta in enumerate(deltas):
            yield {**head, "choices": [{"index": index, "delta": delta, "finish_reason": None}]}
    for index, choice in enumerate(choices):
        yield {**head, "choices": [{"index": index, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if wants_usage:
        yield {**head, "choices": [], "usage": reply["usage"]}


def _deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant", "content": None if message["content"] is None else ""}
    yield from ({key: piece} for key in ("reasoning_content", "content") for piece in _pieces(message.get(key) or ""))
    if "function_call" in message:
        yield {"function_call": message["function_call"]}
    for index, call in enumerate(message.get("tool_calls", ())):
        # The SDK's chunk type has only function calls, and its stream helper crashes on a call of the type "custom".
        function = call.get("function") or {"name": call["custom"]["name"], "arguments": call["custom"]["input"]}
        opening = {key: value for key, value in call.items() if key != "custom"}
        yield {
            "tool_calls": [{"index": index, **opening, "type": "function", "function": {**function, "arguments": ""}}]
        }
        for piece in _pieces(function["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _responses_events(reply: Json) -> Iterator[Json]:
    opening: Json = {**reply, "status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": opening}
    yield {"type": "response.in_progress", "response": opening}
    for index, item in enumerate(reply["output"]):
        key = {"message": "content", "function_call": "arguments", "custom_tool_call": "input"}[item["type"]]
        empty = {**item, key: [] if key == "content" else "", "status": "in_progress"}
        place = {"item_id": item["id"], "output_index": index}
        yield {"type": "response.output_item.added", "output_index": index, "item": empty}
        if key == "content":
            (part,), place = item["content"], {**place, "content_index": 0}
            yield {"type": "response.content_part.added", **place, "part": {**part, "text": ""}}
            for piece in _pieces(part["text"]):
                yield {"type": "response.output_text.delta", **place, "delta": piece, "logprobs": []}
            yield {"type": "response.output_text.done", **place, "text": part["text"], "logprobs": []}
            yield {"type": "response.content_part.done", **place, "part": part}
        else:
            for piece in _pieces(item[key]):
                yield {"type": f"response.{item['type']}_{key}.delta", **place, "delta": piece}
            yield {"type": f"response.{item['type']}_{key}.done", **place, "name": item["name"], key: item[key]}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": reply}


def _messages_events(reply: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": {**reply, "content": [], "stop_reason": None}}
    for index, block in enumerate(reply["content"]):
        if block["type"] == "text":
            empty = {**block, "text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
        else:
            empty = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": one} for one in _pieces(json.dumps(block["input"]))]
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": reply["usage"]["output_tokens"]}}
    yield {"type": "message_stop"}
