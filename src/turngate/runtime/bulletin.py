"""Lets the parent send new settings to its workers through shared memory. A worker that hangs blocks no other."""

import mmap
import pickle
import struct
import zlib
from typing import Generic, TypeVar

T = TypeVar("T")
_HEAD = struct.Struct("QQI")  # This packs the message's number, length and checksum.
_CAPACITY = 64 * 1024 * 1024  # This only reserves address space. Memory is used as it is written.


class Bulletin(Generic[T]):
    """A worker that is forked after a message was posted inherits its effect, and does not receive it again."""

    def __init__(self) -> None:
        self._memory, self._seen = mmap.mmap(-1, _HEAD.size + _CAPACITY), 0

    def post(self, message: T) -> None:
        data = pickle.dumps(message)
        self._memory[_HEAD.size : _HEAD.size + len(data)] = data
        self._seen += 1
        _HEAD.pack_into(self._memory, 0, self._seen, len(data), zlib.crc32(data))

    def news(self) -> T | None:
        number, length, checksum = _HEAD.unpack_from(self._memory)
        if number == self._seen:
            return None
        data = self._memory[_HEAD.size : _HEAD.size + length]
        if not data or zlib.crc32(data) != checksum:  # The parent is still writing the message.
            return None
        self._seen = number
        message: T = pickle.loads(data)
        return message
