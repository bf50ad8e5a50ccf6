"""Writes the mock provider's replies for the Responses API."""

from collections.abc import Iterator

from turngate.model.findings import Json
from turngate.model.json.decoding import as_list
from turngate.model.reply.events import event
from turngate.model.reply.writer import Answer, Author, Writer, pieces, token_counts
from turngate.model.request.view import View


class ResponsesWriter(Writer):
    def whole(self, view: View, answers: list[Answer], author: Author) -> Json:
        read, written = token_counts(view, answers)
        usage: Json = {"input_tokens": read, "output_tokens": written}
        usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
        usage |= {"output_tokens_details": {"reasoning_tokens": 0}, "total_tokens": read + written}
        head: Json = {
            "model": view.model or "mock",
            "id": author.new_id("resp_"),
            "object": "response",
            "status": "completed",
        }
        if answers[0].truncated:
            head |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        options = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "error": None}
        output = [*_reasoning(view, answers[0], author), *_output(answers[0], author)]
        return {**head, "created_at": author.now, "output": output, **options, "usage": usage}

    def stream(self, view: View, reply: Json) -> list[bytes]:
        return [event({**data, "sequence_number": at}, named=True) for at, data in enumerate(_events(reply))]


def _reasoning(view: View, answer: Answer, author: Author) -> list[Json]:
    if not answer.reasoning:
        return []
    summary = [{"type": "summary_text", "text": answer.reasoning}]
    item: Json = {"type": "reasoning", "id": author.new_id("rs_"), "summary": summary}
    if view.body.get("store") is False or "reasoning.encrypted_content" in as_list(view.body.get("include")):
        item["encrypted_content"] = author.new_signature()
    return [item]


def _output(answer: Answer, author: Author) -> list[Json]:
    items: list[Json] = []
    if answer.text or not answer.calls:
        part = {"type": "output_text", "text": answer.text, "annotations": []}
        items.append({"type": "message", "id": author.new_id("msg_"), "role": "assistant", "content": [part]})
    for call in answer.calls:
        kind, prefix, key = (
            ("custom_tool_call", "ctc_", "input") if call.custom else ("function_call", "fc_", "arguments")
        )
        items.append(
            {"type": kind, "id": author.new_id(prefix), "call_id": call.id, "name": call.name, key: call.arguments}
        )
        if call.namespace:
            items[-1]["namespace"] = call.namespace
    last = {**items[-1], "status": "incomplete" if answer.truncated else "completed"}
    return [*({**item, "status": "completed"} for item in items[:-1]), last]


def _reasoning_events(index: int, item: Json) -> Iterator[Json]:
    (part,), place = item["summary"], {"item_id": item["id"], "output_index": index, "summary_index": 0}
    yield {"type": "response.output_item.added", "output_index": index, "item": {**item, "summary": []}}
    yield {"type": "response.reasoning_summary_part.added", **place, "part": {**part, "text": ""}}
    for piece in pieces(part["text"]):
        yield {"type": "response.reasoning_summary_text.delta", **place, "delta": piece}
    yield {"type": "response.reasoning_summary_text.done", **place, "text": part["text"]}
    yield {"type": "response.reasoning_summary_part.done", **place, "part": part}
    yield {"type": "response.output_item.done", "output_index": index, "item": item}


def _events(reply: Json) -> Iterator[Json]:
    opening: Json = {**reply, "status": "in_progress", "output": [], "usage": None}
    opening.pop("incomplete_details", None)
    yield {"type": "response.created", "response": opening}
    yield {"type": "response.in_progress", "response": opening}
    for index, item in enumerate(reply["output"]):
        if item["type"] == "reasoning":
            yield from _reasoning_events(index, item)
            continue
        key = {"message": "content", "function_call": "arguments", "custom_tool_call": "input"}[item["type"]]
        empty = {**item, key: [] if key == "content" else "", "status": "in_progress"}
        place = {"item_id": item["id"], "output_index": index}
        yield {"type": "response.output_item.added", "output_index": index, "item": empty}
        if key == "content":
            (part,), place = item["content"], {**place, "content_index": 0}
            yield {"type": "response.content_part.added", **place, "part": {**part, "text": ""}}
            for piece in pieces(part["text"]):
                yield {"type": "response.output_text.delta", **place, "delta": piece, "logprobs": []}
            yield {"type": "response.output_text.done", **place, "text": part["text"], "logprobs": []}
            yield {"type": "response.content_part.done", **place, "part": part}
        else:
            for piece in pieces(item[key]):
                yield {"type": f"response.{item['type']}_{key}.delta", **place, "delta": piece}
            yield {"type": f"response.{item['type']}_{key}.done", **place, "name": item["name"], key: item[key]}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{reply['status']}", "response": reply}
