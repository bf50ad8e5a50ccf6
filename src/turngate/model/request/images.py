"""Reads an image's type and size from its first bytes. Nothing here decodes a whole image."""

import base64
import binascii
import struct

from turngate.model.findings import Path
from turngate.model.request.view import Image

_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"BM": "image/bmp",
}
_MAX_HEADER = 256  # A data: URL has at most this many characters before its comma.
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_MAX_JPEG_SEGMENTS = 64
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def from_url(url: str, path: Path) -> Image:
    head, comma, _ = url[:_MAX_HEADER].partition(",")
    if comma and head.startswith("data:") and head.endswith(";base64"):
        return Image(head[5:].partition(";")[0], url, len(head) + 1, path)
    return Image("", url, -1, path)


def from_base64(written: bytes) -> bytes:
    """Decodes both the usual alphabet and the one for URLs, with or without padding. It may raise ValueError."""
    return base64.b64decode(written.translate(_FROM_URL_SAFE) + b"==")


def _bytes(image: Image, offset: int, size: int) -> bytes:
    first, skip = divmod(offset, 3)
    piece = image.text[image.start + 4 * first : image.start + 4 * (first + size // 3 + 2)]
    try:
        return from_base64(piece.encode("ascii"))[skip : skip + size]
    except (binascii.Error, ValueError):
        return b""


def true_type(image: Image) -> str | None:
    """Returns the media type of its bytes, or None if they are no image that we know."""
    head = _bytes(image, 0, 12)
    if head[:4] == b"RIFF" and head[8:] == b"WEBP":
        return "image/webp"
    if head[4:8] == b"ftyp":
        return "image/avif" if head[8:] == b"avif" else "image/heic"
    return next((kind for start, kind in _SIGNATURES.items() if head.startswith(start)), None)


def longest_side(image: Image) -> int:
    """Returns the length of the longest side in pixels, or 0 if the header does not say."""
    kind, head = true_type(image), _bytes(image, 0, 30).ljust(30, b"\0")
    if kind == "image/png" and head[12:16] == b"IHDR":
        return int(max(struct.unpack(">II", head[16:24])))
    if kind == "image/gif":
        return int(max(struct.unpack("<HH", head[6:10])))
    if kind == "image/webp" and head[12:16] == b"VP8X":
        return 1 + max(int.from_bytes(head[24:27], "little"), int.from_bytes(head[27:30], "little"))
    offset = 2
    for _ in range(_MAX_JPEG_SEGMENTS if kind == "image/jpeg" else 0):
        mark, segment, length, _, height, width = struct.unpack(">BBHBHH", _bytes(image, offset, 9).ljust(9, b"\0"))
        if mark != 0xFF:
            break
        if segment in _JPEG_FRAMES:
            return int(max(height, width))
        offset += 2 + length
    return 0
