"""What counts as an opening event, as output, and as an error before any output."""

import json

import pytest

from turngate import apis
from turngate.model.reply.opening import MAX_OPENING_BYTES, Opening

ERROR = {"message": "No."}
CALL = {"index": 0, "function": {"name": "f"}}


def opening_of(api, content_type="text/event-stream"):
    replies = apis.named(api).replies
    return Opening(replies, replies.framing(content_type, streamed=False))


def state(opening):
    return "error" if opening.error else "output" if opening.is_over else "opening"


@pytest.mark.parametrize(
    ("api", "payload", "wanted"),
    [
        ("chat", {"choices": [], "prompt_filter_results": [{}]}, "opening"),
        ("chat", {"choices": [{"delta": {"role": "assistant", "content": None, "tool_calls": []}}]}, "opening"),
        ("chat", {"choices": [{"delta": {"content": " "}}]}, "output"),
        ("chat", {"choices": [{"delta": {"reasoning_details": [{}]}}]}, "output"),
        ("chat", {"choices": [{"delta": {}}, {"delta": {"tool_calls": [CALL]}}]}, "output"),
        ("chat", {"choices": [{"delta": {}, "finish_reason": "content_filter"}]}, "output"),
        ("chat", {"choices": [{"delta": {"content": "Ye"}}], "error": ERROR}, "output"),
        ("chat", {"choices": [{"delta": {"content": ""}, "finish_reason": "error"}], "error": ERROR}, "error"),
        ("chat", {"choices": [{"delta": {}, "finish_reason": "error", "error": ERROR}]}, "error"),
        ("chat", {"object": "error", **ERROR}, "error"),
        ("chat", {"type": "ping"}, "opening"),
        ("chat", {"id": "a", "object": "chat.completion.chunk", "usage": {"prompt_tokens": 1}}, "opening"),
        ("chat", {"response": "Ye"}, "output"),
        ("chat", {"tool": "terminal", "status": "running"}, "output"),
        ("chat", {"choices": [{"delta": {"role": "assistant"}}], "prompt_progress": {"total": 9}}, "output"),
        ("responses", {"type": "response.created", "response": {"background": True}}, "output"),
        ("responses", {"type": "response.failed", "response": {"background": True, "error": ERROR}}, "error"),
        ("messages", {"type": "message_start", "message": {"content": [{"type": "tool_use"}]}}, "output"),
        ("messages", {"type": "content_block_start", "content_block": {"type": "text", "text": ""}}, "opening"),
        ("messages", {"type": "content_block_start", "content_block": {"type": "thinking"}}, "output"),
        ("responses", {"type": "keepalive"}, "opening"),
        ("responses", {"type": "response.created", "response": {"error": None, "output": []}}, "opening"),
        ("responses", {"type": "response.output_item.added", "item": {"type": "message", "content": []}}, "opening"),
        ("responses", {"type": "response.content_part.added", "part": {"type": "output_text", "text": ""}}, "opening"),
        ("responses", {"type": "response.output_item.added", "item": {"type": "reasoning"}}, "output"),
        ("responses", {"type": "response.failed", "response": {"error": ERROR, "output": [{}]}}, "output"),
        ("responses", {"type": "error", **ERROR}, "error"),
        ("gemini", {"candidates": [{"content": {"role": "model", "parts": [{"text": ""}]}}]}, "opening"),
        ("gemini", {"candidates": [{"content": {"parts": [{"text": "Hm.", "thought": True}]}}]}, "output"),
        ("gemini", {"promptFeedback": {"blockReason": "SAFETY"}}, "output"),
    ],
)
def test_an_event_however_its_bytes_are_divided(api, payload, wanted):
    opening = opening_of(api)
    for byte in b": hello\r\n\r\ndata: %b\r\n\r\n" % json.dumps(payload).encode():
        opening.feed(bytes([byte]))
    assert state(opening) == wanted
    assert wanted != "error" or b"No." in opening.error


@pytest.mark.parametrize(
    ("api", "body", "wanted"),
    [
        ("chat", {"code": 500, "msg": "No.", "success": False}, "error"),
        ("chat", {"choices": None, "base_resp": {"status_code": 2013, "status_msg": "No."}}, "error"),
        ("chat", {"choices": [], "base_resp": {"status_code": 0}}, "output"),
        ("chat", {"choices": [{"message": {"content": "Ye"}, "error": ERROR}]}, "output"),
        ("messages", {"type": "error", "error": ERROR}, "error"),
        ("responses", {"status": "failed", "output": [], "instructions": "SECRET", "error": ERROR}, "error"),
        ("responses", {"status": "queued", "output": [], "error": None}, "output"),
    ],
)
def test_a_reply_in_one_piece(api, body, wanted):
    opening = opening_of(api, "application/json")
    opening.feed(json.dumps(body).encode())
    opening.finish()
    assert state(opening) == wanted
    assert wanted != "error" or (b"No." in opening.error and b"SECRET" not in opening.error)


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_an_event_named_error_may_have_any_type(api):
    opening = opening_of(api)
    opening.feed(b'event: error\ndata: {"code": 500, "message": "No.", "type": "server_error"}\n\n')
    assert state(opening) == "error"


def test_a_last_event_needs_no_blank_line():
    opening = opening_of("chat")
    opening.feed(b'data: {"error": "No."}')
    opening.finish()
    assert state(opening) == "error"


@pytest.mark.parametrize("data", [b"data: [DONE]\n\n", b"data: nonsense\n\n", b":" * (MAX_OPENING_BYTES + 1)], ids=len)
def test_what_cannot_be_read_is_not_held(data):
    opening = opening_of("chat")
    opening.feed(data)
    assert state(opening) == "output"
