"""Decompresses a body in bounded pieces, so that no input can inflate past its reader's limit."""

import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ENCODINGS = ("gzip", "x-gzip", "deflate", "zstd")
_PIECE = 256 * 1024
_SLICE = 4096  # Input goes in slices, as each call copies what it leaves unread.
_MAX_LAYERS = 2


class UnknownEncoding(ValueError):
    pass


class Corrupt(ValueError):
    pass


class _Layer:
    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._decoder: Any = None
        self.finished = False

    def _new_decoder(self, start: bytes) -> Any:
        if self._encoding == "zstd":
            return zstd.ZstdDecompressor()
        if self._encoding == "deflate":  # Some senders leave out the zlib wrapper.
            return zlib.decompressobj(15 if start[0] & 0x0F == 8 else -15)
        return zlib.decompressobj(31)

    def feed(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            for start in range(0, len(chunk), _SLICE):
                yield from self._decode(chunk[start : start + _SLICE])

    def _decode(self, data: bytes) -> Iterator[bytes]:
        more = False
        while data or more:
            # Several compressed members may follow each other, and all of them are content.
            if self._decoder is None or self._decoder.eof:
                self._decoder = self._new_decoder(data)
            try:
                piece = self._decoder.decompress(data, _PIECE)
            except (zlib.error, zstd.ZstdError):
                raise Corrupt(f"the body is not valid {self._encoding}.") from None
            self.finished = self._decoder.eof
            data = self._decoder.unused_data if self.finished else getattr(self._decoder, "unconsumed_tail", b"")
            more = len(piece) == _PIECE and not self.finished
            yield piece


class Inflater:
    def __init__(self, content_encoding: bytes) -> None:
        names = [name.strip() for name in content_encoding.decode("latin-1").lower().split(",")]
        names = [name for name in names if name not in ("", "identity")]
        if len(names) > _MAX_LAYERS or any(name not in ENCODINGS for name in names):
            raise UnknownEncoding
        self._layers = [_Layer(name) for name in reversed(names)]

    @property
    def is_identity(self) -> bool:
        return not self._layers

    def feed(self, chunk: bytes) -> Iterable[bytes]:
        pieces: Iterable[bytes] = (chunk,)
        for layer in self._layers:
            pieces = layer.feed(pieces)
        return pieces

    def whole(self, data: bytes, limit: int) -> bytes | None:
        """Returns all of `data` decompressed, or None as soon as any layer of it is over `limit`."""
        for layer in self._layers:
            inflated = bytearray()
            for piece in layer.feed((data,)):
                inflated += piece
                if len(inflated) > limit:
                    return None
            if not layer.finished:
                raise Corrupt("the compressed body is cut short.")
            data = bytes(inflated)
        return data
