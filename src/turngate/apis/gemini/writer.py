"""Writes the mock provider's replies for Gemini."""

from collections.abc import Iterator
from urllib.parse import parse_qs, unquote

from turngate.model.findings import Json
from turngate.model.json.decoding import encode
from turngate.model.reply.events import event
from turngate.model.reply.outputs import parsed_arguments
from turngate.model.reply.writer import Answer, Author, MadeCall, Stream, Writer, pieces, token_counts
from turngate.model.request.view import Tool, View


class GeminiWriter(Writer):
    def takes_free_text(self, tool: Tool) -> bool:
        return False

    def whole(self, view: View, answers: list[Answer], author: Author) -> Json:
        read, written = token_counts(view, answers)
        return {
            "candidates": [{**_candidate(answer, author), "index": index} for index, answer in enumerate(answers)],
            "usageMetadata": {
                "promptTokenCount": read,
                "candidatesTokenCount": written,
                "totalTokenCount": read + written,
            },
            "modelVersion": view.model or "mock",
            "responseId": author.new_id(""),
        }

    def stream(self, view: View, reply: Json) -> list[bytes]:
        return [event(chunk, named=False) for chunk in _chunks(reply)]

    def streamed(self, view: View, reply: Json, target: str) -> Stream | None:
        path, _, query = target.partition("?")
        if ":streamgeneratecontent" not in unquote(path).casefold():
            return None
        if parse_qs(query).get("alt") == ["sse"]:
            return Stream(self.stream_type, self.stream(view, reply))
        frames = [(b",\r\n" if at else b"[") + encode(chunk) for at, chunk in enumerate(_chunks(reply))]
        return Stream(b"application/json", [*frames[:-1], frames[-1] + b"\n]"])


def _candidate(answer: Answer, author: Author) -> Json:
    """Gemini never sends arguments that are not an object. It leaves the call out, and gives that as its reason."""
    calls = [_call(call, cut=answer.truncated and call is answer.calls[-1]) for call in answer.calls]
    parts: list[Json] = [{"functionCall": call} for call in calls if call]
    reason = "MAX_TOKENS" if answer.truncated else "STOP" if all(calls) else "MALFORMED_FUNCTION_CALL"
    if parts:
        parts[0]["thoughtSignature"] = author.new_signature()
    parts = [{"text": answer.text}, *parts] if answer.text else parts
    parts = [{"text": answer.reasoning, "thought": True}, *parts] if answer.reasoning else parts
    return {"content": {"role": "model", **({"parts": parts} if parts else {})}, "finishReason": reason}


def _call(call: MadeCall, *, cut: bool) -> Json | None:
    named = {**({"id": call.id} if call.id else {}), "name": call.name}
    arguments = parsed_arguments(call.arguments)
    if cut:
        return {**named, "willContinue": True}
    return {**named, "args": arguments or {}} if arguments is None or type(arguments) is dict else None


def _chunks(reply: Json) -> Iterator[Json]:
    head = {key: reply[key] for key in ("modelVersion", "responseId")}
    for candidate in reply["candidates"]:
        parts = candidate["content"].get("parts", [])
        groups = [[{**part, "text": piece}] for part in parts if "text" in part for piece in pieces(part["text"])]
        for group in filter(None, (*groups, [part for part in parts if "text" not in part])):
            yield {"candidates": [{"content": {"role": "model", "parts": group}, "index": candidate["index"]}], **head}
    ends = [{**one, "content": {"role": "model", "parts": [{"text": ""}]}} for one in reply["candidates"]]
    yield {**reply, "candidates": ends}
