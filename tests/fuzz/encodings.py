"""Targets for the small parsers on a request's way: compression, framings, images, call markup and socket messages."""

import base64
import contextlib
import gzip
import json
import struct
import zlib

from turngate import apis
from turngate.apis import aws_frames
from turngate.apis.gemini.json_array import JsonArray
from turngate.model.json.compression import Corrupt, Inflater, zstd
from turngate.model.json.decoding import Unreadable, decode, encode
from turngate.model.reply.events import ServerSentEvents
from turngate.model.reply.markup import Gist, markup_in, may_begin_in
from turngate.model.reply.socket import ClientMessage, Purpose
from turngate.model.request import images as image_headers

_CODECS = {b"gzip": gzip, b"deflate": zlib, b"zstd": zstd}
_LIMIT = 1024 * 1024
_SOCKET = apis.named("responses").socket


def _pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def compressed(data):
    """What a library compressed comes back whole. Other bytes are refused, or inflate as that library has them."""
    for name, codec in _CODECS.items():
        packed = codec.compress(data)
        assert Inflater(name).whole(packed + packed, _LIMIT) == data + data
        assert not data or Inflater(name).whole(packed, len(data) - 1) is None
        assert Inflater(name + b", gzip").whole(gzip.compress(packed), _LIMIT) == data
        try:
            inflated = Inflater(name).whole(data, _LIMIT)
        except Corrupt:
            continue
        if inflated is not None:
            inflater = Inflater(name)
            assert b"".join(piece for chunk in _pieces(data, 7) for piece in inflater.feed(chunk)) == inflated
            assert codec is zlib or codec.decompress(data) == inflated  # zlib's own call takes no bare deflate.


def compressed_seeds():
    text = b'{"model": "m", "messages": []}' * 3
    return [*(codec.compress(text) for codec in _CODECS.values()), zlib.compress(text, wbits=-15)]


def _events(framing, stream, size):
    frames = (frame for chunk in _pieces(stream, size) for frame in framing.frames(framing.feed(chunk)))
    return [event for event in map(framing.event, frames) if event is not None]


def framings(data):
    """AWS's frames and Gemini's list give back what was put into them, wherever the chunks end.

    Random bytes never have the right checksum, so this writes the frames around them.
    """
    size, lines = len(data) % 17 + 1, data.split(b"\n")
    stream = b"".join(map(aws_frames.chunk_frame, lines))
    assert [event.data for event in _events(aws_frames.AwsFrames(), stream, size)] == lines

    headers, _, payload = data.partition(b"\n")
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
    with contextlib.suppress(Unreadable):
        assert len(_events(aws_frames.AwsFrames(), frame + struct.pack(">I", zlib.crc32(frame)), size)) == 1

    whole, cut = ServerSentEvents().skip(data), ServerSentEvents()  # As for an event that is too long to hold.
    ends = (at * size + found.size for at, piece in enumerate(_pieces(data, size)) if (found := cut.skip(piece)))
    assert next(ends, None) == (whole and whole.size)

    try:
        listed = json.loads(data.decode(), parse_constant=str)
    except (ValueError, RecursionError):
        return
    if type(listed) is list and all(type(one) is dict for one in listed):
        assert [json.loads(event.data, parse_constant=str) for event in _events(JsonArray(), data, size)] == listed


def framings_seeds():
    named = b"\x0b:event-type\x07\x00\x05chunk"
    return [
        rb'[{"a": "}\"\\", "b": [{}]} ,{}]',
        named + b'\n{"bytes": "e30="}',
        b"data: 1\r\n\r\n",
        b"\x01n\x04abcd\x01t\x00\n{}",
    ]


def images(data):
    """Reading a window of the base64 gives the bytes that decoding all of it would, in either alphabet."""
    found = set()
    for text in (base64.b64encode(data), base64.urlsafe_b64encode(data).rstrip(b"=")):
        image = image_headers.from_url(f"data:image/png;base64,{text.decode()}", ())
        for offset in (0, 1, 2, len(data) // 2, max(len(data) - 4, 0)):
            assert image_headers._bytes(image, offset, 9) == data[offset : offset + 9]
        found.add((image_headers.true_type(image), image_headers.longest_side(image)))
    assert len(found) == 1
    no_base64 = image_headers.from_url(f"data:;base64,{data.decode('latin-1')}", ())
    assert image_headers.longest_side(no_base64) == 0 or image_headers.true_type(no_base64)


def images_seeds():
    return [
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 9000, 2),
        b"\xff\xd8\xff\xe0\0\4ab\xff\xc0\0\x11\x08" + struct.pack(">HH", 9000, 2),
        b"GIF89a" + struct.pack("<HH", 9000, 2),
        b"RIFF\0\0\0\0WEBPVP8X" + bytes(range(14)),
        b"\0\0\0\x18ftypavif",
    ]


def markup(data):
    """A streamed text has call markup, or is blank, exactly if the whole text does or is."""
    text, gist = data.decode(errors="replace"), Gist()
    for piece in _pieces(text, len(data) % 7 + 1):
        gist.add(piece)
    assert bool(markup_in(gist.text)) == bool(markup_in(text))
    assert bool(gist.text) == bool(text.strip())
    assert not markup_in(text) or may_begin_in(encode(text))


def markup_seeds():
    return [b"Well. <tool_call>{}", b" <|tool_call_begin|>", b"[TOOL_CALLS]f", b'<<invoke name="f">', b" \n"]


def _told(message, lane):
    follower = _SOCKET.follower()
    follower.sent(b"{}", ClientMessage(Purpose.REQUEST, lane))
    return follower.heard(message)


def sockets(data):
    """No message that could carry a transcript passes as a mere signal, and a request keeps its lane."""
    asked, told = _SOCKET.asked(data), _told(data, None)
    try:
        message, repeated_keys, *_ = decode(data)
    except Unreadable:
        assert (asked.purpose, told) == (Purpose.REQUEST, None)
        return
    if repeated_keys or type(message) is not dict or message.get("type") == "response.create":
        assert asked.purpose is Purpose.REQUEST
    elif asked.purpose is Purpose.SIGNAL:
        assert not any(isinstance(value, dict | list) for value in message.values())
    if type(message) is dict and type(message.get("stream_id")) is str:
        assert asked.lane == (message["stream_id"] or None)
    assert told is None or told.status == 200 or (told.final and 400 <= told.status <= 599)
    assert _told(encode(_SOCKET.error({}, 400, asked.lane)), asked.lane)[:3] == (asked.lane, True, 400)


def sockets_seeds():
    kinds = ("response.create", "response.cancel", "response.completed", "response.steer.x", "error")
    rest = ({}, {"stream_id": "a", "input": [], "status": 429}, {"error": {"type": "invalid_request_error"}})
    return [encode({"type": kind, **more}) for kind in kinds for more in rest]
