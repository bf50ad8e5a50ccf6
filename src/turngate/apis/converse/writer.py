"""Writes the mock provider's replies for Converse."""

import json
from collections.abc import Iterator

from turngate.apis import aws_frames
from turngate.model.findings import Json
from turngate.model.reply.outputs import UNJUDGED, NotJson, parsed_arguments
from turngate.model.reply.writer import Answer, Author, MadeCall, Stream, Writer, pieces, token_counts
from turngate.model.request.view import Tool, View


class ConverseWriter(Writer):
    call_id_prefix = "tooluse_"
    stream_type = aws_frames.CONTENT_TYPE.encode()

    def takes_free_text(self, tool: Tool) -> bool:
        return False

    def whole(self, view: View, answers: list[Answer], author: Author) -> Json:
        answer, (read, written) = answers[0], token_counts(view, answers)
        content = [*([{"text": answer.text}] if answer.text else []), *map(_use, answer.calls)]
        if answer.reasoning:
            thought = {"text": answer.reasoning, "signature": author.new_signature()}
            content.insert(0, {"reasoningContent": {"reasoningText": thought}})
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "max_tokens" if answer.truncated else "tool_use" if answer.calls else "end_turn",
            "usage": {"inputTokens": read, "outputTokens": written, "totalTokens": read + written},
            "metrics": {"latencyMs": 1},
        }

    def stream(self, view: View, reply: Json) -> list[bytes]:
        return [aws_frames.event_frame(name, payload) for name, payload in _events(reply)]

    def streamed(self, view: View, reply: Json, target: str) -> Stream | None:
        streams = "/converse-stream" in target.partition("?")[0].casefold()
        return Stream(self.stream_type, self.stream(view, reply)) if streams else None


def _use(call: MadeCall) -> Json:
    """Arguments that do not parse stay the text that they are."""
    parsed = parsed_arguments(call.arguments)
    arguments = call.arguments if type(parsed) is NotJson or parsed is UNJUDGED else parsed
    return {"toolUse": {"toolUseId": call.id, "name": call.name, "input": arguments}}


def _events(reply: Json) -> Iterator[tuple[str, Json]]:
    yield "messageStart", {"role": "assistant"}
    for index, block in enumerate(reply["output"]["message"]["content"]):
        at = {"contentBlockIndex": index}
        if use := block.get("toolUse"):
            yield (
                "contentBlockStart",
                {**at, "start": {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}},
            )
            text = use["input"] if type(use["input"]) is str else json.dumps(use["input"])
            deltas: list[Json] = [{"toolUse": {"input": piece}} for piece in pieces(text)]
        elif "reasoningContent" in block:
            thought = block["reasoningContent"]["reasoningText"]
            deltas = [{"reasoningContent": {"text": piece}} for piece in pieces(thought["text"])]
            deltas.append({"reasoningContent": {"signature": thought["signature"]}})
        else:
            deltas = [{"text": piece} for piece in pieces(block["text"])]
        yield from (("contentBlockDelta", {**at, "delta": delta}) for delta in deltas)
        yield "contentBlockStop", at
    yield "messageStop", {"stopReason": reply["stopReason"]}
    yield "metadata", {key: reply[key] for key in ("usage", "metrics")}
