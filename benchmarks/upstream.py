"""A provider that costs almost nothing: `python -m benchmarks.upstream PORT`."""

import asyncio
import json
import re
import sys
from typing import Any, cast

import httptools
import uvloop

ANSWER = "benchmark answer"
CHUNKS = 200
STALE = "c3RhbGUtc2lnbmF0dXJlLW9mLWFub3RoZXItYWNjb3VudA=="
_CALL_CHUNKS = 50
_GAPS = {b"brief": 0, b"held": 0.1, b"crowd": 0.5}  # Seconds between chunks, by the request's `user`.
_GAP_SECONDS = 0.005
_SLOW_SECONDS = 0.2
_CRAMPED_TOKENS = 4000  # The context of the user `cramped`, at four bytes for a token.
_HEAD = {"id": "chatcmpl-1", "created": 1, "model": "gpt-4o"}
_USER = re.compile(rb'"user": ?"(\w+)"')
_STREAM = re.compile(rb'"stream": ?true')
_EDGE = 16384  # Options stand at one end of a body, wherever a gateway has put them.


def _chunk(delta: dict[str, Any], reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": reason}
    return _framed(
        b"data: %b\n\n" % json.dumps({**_HEAD, "object": "chat.completion.chunk", "choices": [choice]}).encode()
    )


def _framed(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def _whole(value: object, status: bytes = b"200 OK") -> bytes:
    body = json.dumps(value).encode()
    return b"HTTP/1.1 %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (status, len(body), body)


def _call_chunk(number: int) -> bytes:
    first, last = number == CHUNKS - _CALL_CHUNKS, number == CHUNKS - 1
    function = {"arguments": '{"path": "' * first + f"tick {number}" + '"}' * last}
    opening = {"id": "call_benchmark", "type": "function", "function": {"name": "tool_0", **function}}
    return _chunk({"tool_calls": [{"index": 0, **(opening if first else {"function": function})}]})


_CHOICE = {"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
_USAGE = {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 11}
_ITEM = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}
_CANDIDATE = {"content": {"role": "model", "parts": [{"text": ANSWER}]}, "finishReason": "STOP"}
_SAID = {"message": {"role": "assistant", "content": [{"text": ANSWER}]}}
_REPLIES = {  # By the end of the path.
    b"completions": _whole({**_HEAD, "object": "chat.completion", "choices": [_CHOICE], "usage": _USAGE}),
    b"responses": _whole({"object": "response", "status": "completed", "output": [_ITEM]}),
    b"messages": _whole(
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "text", "text": ANSWER}],
            "stop_reason": "end_turn",
        }
    ),
    b"generateContent": _whole({"candidates": [_CANDIDATE]}),
    b"converse": _whole({"output": _SAID, "stopReason": "end_turn"}),
    b"models": _whole({"object": "list", "data": [{"id": "gpt-4o", "object": "model", "owned_by": "openai"}]}),
}
_NOT_FOUND = _whole({"error": {"message": "no such route"}}, b"404 Not Found")
_REFUSAL = _whole({"error": {"message": "Invalid `signature` in `thinking` block"}}, b"400 Bad Request")
_BARE_REFUSAL = _whole({"error": {"message": "Bad request"}}, b"400 Bad Request")
_OPENING = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_DONE = _framed(b"data: [DONE]\n\n") + _framed(b"")
_TEXT = [_chunk({"content": f"tick {number}"}) for number in range(CHUNKS)]  # LiteLLM stops a stream that repeats.
_SPEECH = [*_TEXT, _chunk({}, "stop") + _DONE]
_CALL = [
    *_TEXT[:-_CALL_CHUNKS],
    *map(_call_chunk, range(CHUNKS - _CALL_CHUNKS, CHUNKS)),
    _chunk({}, "tool_calls") + _DONE,
]


class _Provider(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._parser = httptools.HttpRequestParser(cast(Any, self))
        self._path = self._start = self._end = b""
        self._size = 0

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_url(self, url: bytes) -> None:
        self._path += url

    def on_body(self, body: bytes) -> None:
        self._start += body[: max(_EDGE - len(self._start), 0)]
        self._end = (self._end + body[-_EDGE:])[-_EDGE:]
        self._size += len(body)

    def on_message_complete(self) -> None:
        path, ends, tokens = self._path, self._start + self._end, self._size // 4
        self._path = self._start = self._end = b""
        self._size = 0
        user, loop = found[1] if (found := _USER.search(ends)) else b"", asyncio.get_running_loop()
        whole = _REPLIES.get(re.split(rb"[/:]", path)[-1], _NOT_FOUND)
        if STALE.encode() in ends:
            self._write(_REFUSAL)
        elif user == b"fussy" and b'"top_p"' in ends:
            self._write(_BARE_REFUSAL)
        elif user == b"cramped" and tokens > _CRAMPED_TOKENS:
            overflow = f"prompt is too long: {tokens} tokens > {_CRAMPED_TOKENS} maximum"
            self._write(_whole({"error": {"message": overflow}}, b"400 Bad Request"))
        elif _STREAM.search(ends):
            self._write(_OPENING)
            self._tick(_CALL if user == b"agent" else _SPEECH, 0, _GAPS.get(user, _GAP_SECONDS), loop.time())
        elif user == b"slow":
            loop.call_later(_SLOW_SECONDS, self._write, whole)
        else:
            self._write(whole)

    def _write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    def _tick(self, chunks: list[bytes], number: int, gap: float, due: float) -> None:
        self._write(chunks[number])
        if number < CHUNKS:
            asyncio.get_running_loop().call_at(due + gap, self._tick, chunks, number + 1, gap, due + gap)


async def _serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(_Provider, "127.0.0.1", port, backlog=16384)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1])))
