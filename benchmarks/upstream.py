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
_GAP_SECONDS = 0.005
_SLOW_SECONDS = 0.2
_HEAD = {"id": "chatcmpl-1", "created": 1, "model": "gpt-4o"}
_OPTION = re.compile(rb'"(stream|user)": ?(true|"slow"|"held")')


def _chunk(delta: dict[str, str], reason: str | None = None) -> bytes:
    data = {
        **_HEAD,
        "object": "chat.completion.chunk",
        "choices": [{"index": 0, "delta": delta, "finish_reason": reason}],
    }
    return _framed(b"data: %b\n\n" % json.dumps(data).encode())


def _framed(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


_CHOICE = {"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
_USAGE = {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 11}
_BODY = json.dumps({**_HEAD, "object": "chat.completion", "choices": [_CHOICE], "usage": _USAGE}).encode()
_WHOLE = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (len(_BODY), _BODY)
_OPENING = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_PIECES = [_chunk({"content": f"tick {number}"}) for number in range(CHUNKS)]  # LiteLLM stops a stream that repeats.
_ENDING = _chunk({}, "stop") + _framed(b"data: [DONE]\n\n") + _framed(b"")


class _Provider(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._parser = httptools.HttpRequestParser(cast(Any, self))
        self._start = b""

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._start += body[: max(4096 - len(self._start), 0)]  # Only small requests carry options.

    def on_message_complete(self) -> None:
        options, self._start = {value for _, value in _OPTION.findall(self._start)}, b""
        if b"true" in options:
            self._transport.write(_OPENING)
            self._tick(CHUNKS, 0.1 if b'"held"' in options else _GAP_SECONDS, asyncio.get_running_loop().time())
        elif b'"slow"' in options:
            asyncio.get_running_loop().call_later(_SLOW_SECONDS, self._write, _WHOLE)
        else:
            self._write(_WHOLE)

    def _write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    def _tick(self, left: int, gap: float, due: float) -> None:
        self._write(_PIECES[-left] if left else _ENDING)
        if left:
            asyncio.get_running_loop().call_at(due + gap, self._tick, left - 1, gap, due + gap)


async def _serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(_Provider, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1])))
