"""The replies of the Messages API, whole and streamed."""

from turngate.model.decoding import as_list, as_object, as_text, decode, wire_bytes
from turngate.model.events import Ending
from turngate.model.findings import Json
from turngate.model.replies import Replies

_BLOCK_DELTAS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


class _Ending(Ending):
    final_types = ("message_stop", "error")
    hints = (b"error", b"message_stop")
    ends_at_done = False


class MessagesReplies(Replies):
    def ending(self, choices: int) -> Ending:
        return _Ending()

    def joined(self, payloads: list[Json]) -> Json:
        blocks: dict[str, Json] = {}
        pieces: dict[tuple[str, str], list[str]] = {}
        for event in payloads:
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

    def entries(self, reply: Json) -> list[Json]:
        blocks = [_without_blanks(block) for block in map(as_object, as_list(reply.get("content")))]
        return [{"role": "assistant", "content": blocks}] if blocks else []

    def error_body(self, error: Json, request_id: str) -> Json:
        return {"type": "error", "error": error, "request_id": request_id}

    def error_event(self, body: Json) -> bytes:
        """A stream has no status left to go by, so the type must be one of Anthropic's."""
        return super().error_event({**body, "error": {**body["error"], "type": "api_error"}})


def _without_blanks(block: Json) -> Json:
    return {key: value for key, value in block.items() if value is not None and (key != "citations" or value)}
