"""Turns a provider's reply into the entries that continue the transcript, the same whether it was streamed or not."""

from collections.abc import Iterable

from turngate.core.decoding import Unreadable, as_list, as_object, as_text, decode, wire_bytes
from turngate.core.events import payloads
from turngate.core.findings import Api, Json

_CHAT_TEXT_FIELDS = ("content", "refusal", "reasoning_content", "reasoning")
_BLOCK_DELTAS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


def reply_items(api: Api, data: bytes, *, streamed: bool) -> list[Json]:
    """Empty if the reply is unreadable, or ends in an error."""
    try:
        if not streamed:
            reply = as_object(decode(data).value)
        else:
            events = list(payloads(data))
            if any(event.get("error") or event.get("type") == "error" for event in events):
                return []
            reply = {"chat": _join_chat, "responses": _join_responses, "messages": _join_messages}[api](events)
    except Unreadable:
        return []
    if api == "responses":
        done = reply.get("status") in (None, "completed", "incomplete")
        return [item for item in as_list(reply.get("output")) if type(item) is dict] if done else []
    if api == "messages":
        blocks = [_without_blanks(block) for block in map(as_object, as_list(reply.get("content")))]
        return [{"role": "assistant", "content": blocks}] if blocks else []
    message = as_object(as_object((as_list(reply.get("choices")) or [None])[0]).get("message"))
    kept = {key: message[key] for key in (*_CHAT_TEXT_FIELDS, "tool_calls", "function_call") if message.get(key)}
    return [{"role": "assistant", **kept}] if kept.keys() - {"reasoning", "reasoning_content"} else []


def _without_blanks(block: Json) -> Json:
    return {key: value for key, value in block.items() if value is not None and (key != "citations" or value)}


def _join_chat(events: Iterable[Json]) -> Json:
    texts: dict[str, list[str]] = {key: [] for key in _CHAT_TEXT_FIELDS}
    calls: dict[str, Json] = {}
    legacy: Json = {}
    for choice in (as_object(choice) for event in events for choice in as_list(event.get("choices"))):
        if choice.get("index"):
            continue
        delta = as_object(choice.get("delta"))
        for key, pieces in texts.items():
            pieces.append(as_text(delta.get(key)))
        _extend(legacy, as_object(delta.get("function_call")))
        for piece in map(as_object, as_list(delta.get("tool_calls"))):
            call = calls.setdefault(str(piece.get("index", piece.get("id"))), {})
            call.update({key: value for key, value in piece.items() if value and key not in ("index", "function")})
            if piece.get("function") is not None:
                _extend(call.setdefault("function", {}), as_object(piece["function"]))
    message = {key: "".join(pieces) for key, pieces in texts.items()}
    return {"choices": [{"message": {**message, "tool_calls": list(calls.values()), "function_call": legacy}}]}


def _extend(function: Json, piece: Json) -> None:
    for key in ("name", "arguments"):
        if piece.get(key) is not None:
            function[key] = function.get(key, "") + as_text(piece[key])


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
