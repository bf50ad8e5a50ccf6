"""Writes the mock provider's replies for the Messages API."""

import json
from collections.abc import Iterator

from turngate.model.findings import Json
from turngate.model.json.decoding import Unreadable, decode, wire_bytes
from turngate.model.reply.events import event
from turngate.model.reply.writer import Answer, Author, MadeCall, Writer, pieces, token_counts
from turngate.model.request.view import Tool, View


class MessagesWriter(Writer):
    call_id_prefix = "toolu_"

    def takes_free_text(self, tool: Tool) -> bool:
        return False  # Here "custom" is the type of an ordinary tool.

    def whole(self, view: View, answers: list[Answer], author: Author) -> Json:
        answer, (read, written) = answers[0], token_counts(view, answers)
        content: list[Json] = [{"type": "text", "text": answer.text}] if answer.text else []
        if answer.reasoning:
            content.insert(0, {"type": "thinking", "thinking": answer.reasoning, "signature": author.new_signature()})
        for call in answer.calls:
            toolset = {"toolset_name": call.namespace} if call.namespace else {}
            given = {} if answer.truncated and call is answer.calls[-1] else _input(call)
            content.append({"type": "tool_use", "id": call.id, "name": call.name, "input": given, **toolset})
        head = {"model": view.model or "mock", "id": author.new_id("msg_"), "type": "message", "role": "assistant"}
        reason = "max_tokens" if answer.truncated else "tool_use" if answer.calls else "end_turn"
        ending = {"stop_reason": reason, "stop_sequence": None}
        return {**head, "content": content, **ending, "usage": {"input_tokens": read, "output_tokens": written}}

    def stream(self, view: View, reply: Json) -> list[bytes]:
        return [event(data, named=True) for data in _events(reply)]


def _input(call: MadeCall) -> object:
    """What does not parse stays text, as it does from servers that only look like Anthropic's."""
    try:
        return decode(wire_bytes(call.arguments)).value if call.arguments else {}
    except Unreadable:
        return call.arguments


def _events(reply: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": {**reply, "content": [], "stop_reason": None}}
    for index, block in enumerate(reply["content"]):
        if block["type"] == "text":
            empty = {**block, "text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
        elif block["type"] == "thinking":
            empty = {**block, "thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        else:
            empty = {**block, "input": {}}
            text = block["input"] if type(block["input"]) is str else json.dumps(block["input"])
            deltas = [{"type": "input_json_delta", "partial_json": one} for one in pieces(text)]
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": reply["usage"]["output_tokens"]}}
    yield {"type": "message_stop"}
