"""Turns a provider's reply into the entries that continue the transcript, the same whether it was streamed or not."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from turngate.core.decoding import Unreadable, as_list, as_object, as_text, decode, wire_bytes
from turngate.core.events import StreamEvent, events_in
from turngate.core.findings import Api, Json

_CHAT_TEXT_FIELDS = ("content", "refusal", "reasoning_content", "reasoning")
_CALL_TEXT_FIELDS = {"function": ("name", "arguments"), "custom": ("name", "input")}
_BLOCK_DELTAS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


def reply_items(api: Api, data: bytes, *, streamed: bool) -> list[Json]:
    """Empty if the reply is unreadable, or ends in an error."""
    if streamed:
        return stream_items(api, events_in(data))
    try:
        return _items(api, as_object(decode(data).value))
    except Unreadable:
        return []


def stream_items(api: Api, events: Iterable[StreamEvent]) -> list[Json]:
    """The same, for a stream that has been split already."""
    payloads = [payload for event in events if (payload := event.payload())]
    if any(payload.get("error") or payload.get("type") == "error" for payload in payloads):
        return []
    join = {"chat": _join_chat, "responses": _join_responses, "messages": _join_messages}[api]
    try:
        return _items(api, join(payloads))
    except Unreadable:
        return []


def _items(api: Api, reply: Json) -> list[Json]:
    if api == "responses":
        done = reply.get("status") in (None, "completed", "incomplete")
        return [item for item in as_list(reply.get("output")) if type(item) is dict] if done else []
    if api == "messages":
        blocks = [_without_blanks(block) for block in map(as_object, as_list(reply.get("content")))]
        return [{"role": "assistant", "content": blocks}] if blocks else []
    message = as_object(as_object((as_list(reply.get("choices")) or [None])[0]).get("message"))
    kept = {key: message[key] for key in (*_CHAT_TEXT_FIELDS, "tool_calls", "function_call") if message.get(key)}
    if audio_id := as_object(message.get("audio")).get("id"):
        kept["audio"] = {"id": audio_id}  # A request takes back nothing else of it.
    return [{"role": "assistant", **kept}] if kept.keys() - {"reasoning", "reasoning_content"} else []


def _without_blanks(block: Json) -> Json:
    return {key: value for key, value in block.items() if value is not None and (key != "citations" or value)}


def _join_chat(events: Iterable[Json]) -> Json:
    choices = (as_object(choice) for event in events for choice in as_list(event.get("choices")))
    deltas = [as_object(choice.get("delta")) for choice in choices if not choice.get("index")]
    message: Json = {key: _join_text([delta.get(key) for delta in deltas]) for key in _CHAT_TEXT_FIELDS}
    calls: dict[str, Json] = {}
    legacy: Json = {}
    for delta in deltas:
        if audio_id := as_object(delta.get("audio")).get("id"):
            message["audio"] = {"id": audio_id}
        _extend(legacy, as_object(delta.get("function_call")), _CALL_TEXT_FIELDS["function"])
        for piece in map(as_object, as_list(delta.get("tool_calls"))):
            call = calls.setdefault(str(piece.get("index", piece.get("id"))), {})
            for key, value in piece.items():
                if key in _CALL_TEXT_FIELDS and value is not None:
                    _extend(call.setdefault(key, {}), as_object(value), _CALL_TEXT_FIELDS[key])
                elif value and key != "index":
                    call[key] = value
    return {"choices": [{"message": {**message, "tool_calls": list(calls.values()), "function_call": legacy}}]}


def _join_text(pieces: Sequence[object]) -> str | list[Json]:
    """Mistral's reasoning models send lists of parts, and may change to plain strings midway."""
    if not any(as_list(piece) for piece in pieces):
        return "".join(map(as_text, pieces))
    parts: list[Json] = []
    for piece in pieces:
        parts += [{"type": "text", "text": piece}] if as_text(piece) else map(as_object, as_list(piece))
    joined: list[Json] = []
    for kind, group in groupby(filter(None, parts), lambda part: part.get("type")):
        run = list(group)
        if kind in ("text", "thinking"):  # Each keeps its content under its own name.
            fields = {key: value for part in run for key, value in part.items()}
            if content := _join_text([part.get(kind) for part in run]):
                joined.append({**fields, kind: content})
        else:
            joined += run
    return joined


def _extend(called: Json, piece: Json, keys: Iterable[str]) -> None:
    for key in keys:
        if piece.get(key) is not None:
            called[key] = called.get(key, "") + as_text(piece[key])


def _join_responses(events: list[Json]) -> Json:
    final = next((as_object(event["response"]) for event in reversed(events) if "response" in event), {})
    done = [event.get("item") for event in events if event.get("type") == "response.output_item.done"]
    return {**final, "output": final.get("output") or done}


def _join_messages(events: Iterable[Json]) -> Json:
    blocks: dict[str, Json] = {}
    pieces: dict[tuple[str, str], list[str]] = {}
    for event in events:
        index, delta = str(event.get("index")), as_object(event.get("delta"))
        kind = as_text(delta.get("type"))
        if event.get("type") == "content_block_start":
            blocks[index] = dict(as_object(event.get("content_block")))
        elif index not in blocks:
            continue
        elif kind in _BLOCK_DELTAS:
            pieces.setdefault((index, _BLOCK_DELTAS[kind]), []).append(as_text(delta.get(_BLOCK_DELTAS[kind])))
        elif kind == "input_json_delta":
            pieces.setdefault((index, "input"), []).append(as_text(delta.get("partial_json")))
        elif kind == "citations_delta":
            blocks[index]["citations"] = [*as_list(blocks[index].get("citations")), delta.get("citation")]
        else:
            blocks[index].update({key: value for key, value in delta.items() if key != "type"})
    for (index, key), parts in pieces.items():
        text = "".join(parts)
        if key != "input":
            blocks[index][key] = as_text(blocks[index].get(key)) + text
        elif text:
            blocks[index][key] = decode(wire_bytes(text)).value
    return {"content": list(blocks.values())}
