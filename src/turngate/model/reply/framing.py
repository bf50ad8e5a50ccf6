"""Defines how a stream's bytes divide into events. A framing knows nothing of what the events say."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from turngate.model.findings import Json
from turngate.model.json.decoding import Unreadable, as_object, decode


class StreamEvent(NamedTuple):
    name: bytes
    data: bytes

    def payload(self) -> Json | None:
        try:
            return as_object(decode(self.data).value)
        except Unreadable:
            return None


class Skipped(NamedTuple):
    """Describes the end of a frame that was too long to hold."""

    size: int  # This many bytes of the last chunk belonged to the frame.
    ends: StreamEvent | None  # This is the frame's event, with the middle left out.


class Framing(ABC):
    """Splits one stream into frames. A frame is the bytes of one event, or the bytes between two events.

    Bytes that are not in this framing raise Unreadable. They and all that follows then pass unread.
    """

    searchable: ClassVar[bool] = True  # An event's name and data appear in its frame unencoded.
    frame_ends: ClassVar[tuple[bytes, ...]] = ()  # These bytes always end a frame. Not every framing has any.
    idle: ClassVar[bytes] = b""  # These bytes can be sent between frames as a keep-alive.

    def __init__(self) -> None:
        self.held = bytearray()  # This is the frame that has begun and not yet ended.

    @abstractmethod
    def feed(self, chunk: bytes) -> bytes:
        """Take the next bytes, and return the frames that are now whole. The rest stays in `held`."""

    @abstractmethod
    def frames(self, whole: bytes) -> Iterable[bytes]:
        """Splits what `feed` has just returned into frames, and leaves no byte out."""

    @abstractmethod
    def event(self, frame: bytes) -> StreamEvent | None: ...

    @abstractmethod
    def error_frame(self, event: StreamEvent, *, first: bool) -> bytes:
        """Writes an error as the end of the stream. `first` means that no byte has been sent before it."""

    def is_whole(self, rest: bytes) -> bool:
        """Tells whether the bytes that were still held when the stream ended count as a frame."""
        return not rest.strip()

    def skip(self, chunk: bytes) -> Skipped | None:
        """Looks for the end of a frame that is too long to hold. The first call gets the start of that frame."""
        raise Unreadable("an event is too long to read.")

    def take(self, size: int) -> bytes:
        taken = bytes(self.held[:size])
        del self.held[:size]
        return taken
