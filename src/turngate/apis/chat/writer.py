"""Writes the mock provider's replies for Chat Completions."""

from collections.abc import Iterator

from turngate.model.findings import Json
from turngate.model.json.decoding import as_object
from turngate.model.reply.events import event
from turngate.model.reply.writer import Answer, Author, Writer, pieces, token_counts
from turngate.model.request.view import View


class ChatWriter(Writer):
    reasoning_habit = "reasoning_content"

    def whole(self, view: View, answers: list[Answer], author: Author) -> Json:
        read, written = token_counts(view, answers)
        return {
            "model": view.model or "mock",
            "id": author.new_id("chatcmpl-"),
            "object": "chat.completion",
            "created": author.now,
            "choices": [{"index": index, **_choice(view, one, author)} for index, one in enumerate(answers)],
            "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
        }

    def stream(self, view: View, reply: Json) -> list[bytes]:
        wants_usage = as_object(view.body.get("stream_options")).get("include_usage") is True
        return [*(event(chunk, named=False) for chunk in _chunks(reply, wants_usage)), b"data: [DONE]\n\n"]


def _choice(view: View, answer: Answer, author: Author) -> Json:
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
        # Some providers send these, and then want them back.
        if author.habits.get("thought_signature"):
            calls[0]["extra_content"] = {"google": {"thought_signature": "bW9jaw=="}}
        elif author.habits.get("reasoning_content"):
            message["reasoning_content"] = "A tool can answer this."
    if answer.reasoning:
        message["reasoning_content"] = answer.reasoning
    return {"message": message, "finish_reason": "length" if answer.truncated else reason, "logprobs": None}


def _chunks(reply: Json, wants_usage: bool) -> Iterator[Json]:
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
    yield from ({key: piece} for key in ("reasoning_content", "content") for piece in pieces(message.get(key) or ""))
    if "function_call" in message:
        yield {"function_call": message["function_call"]}
    for index, call in enumerate(message.get("tool_calls", ())):
        # The SDK's chunk type has only function calls, and its stream helper crashes on a call of the type "custom".
        function = call.get("function") or {"name": call["custom"]["name"], "arguments": call["custom"]["input"]}
        opening = {key: value for key, value in call.items() if key != "custom"}
        yield {
            "tool_calls": [{"index": index, **opening, "type": "function", "function": {**function, "arguments": ""}}]
        }
        for piece in pieces(function["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
