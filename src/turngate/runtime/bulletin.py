"""The latest word of a process to those that it forks. Posting never waits, so one that hangs holds up no other."""

import mmap
import pickle
import struct
import zlib
from typing import Generic, TypeVar

T = TypeVar("T")
_HEAD = struct.Struct("QQI")  # The message's number, length and checksum.
_CAPACITY = 64 * 1024 * 1024  # Address space: only what is written takes memory.


class Bulletin(Generic[T]):
    """A process that is forked after a post inherits what came of it, and is not given it again."""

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
        if not data or zlib.crc32(data) != checksum:  # It is being written.
            return None
        self._seen = number
        message: T = pickle.loads(data)
        return message
