"""How a stream's bytes divide into events. A framing knows nothing of what the events say."""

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
    """The end of a frame that was too long to hold."""

    size: int  # How much of the last chunk belonged to it.
    ends: StreamEvent | None  # Its event, with the middle left out.


class Framing(ABC):
    """Cuts one stream. A frame is the bytes of one event, or bytes that stand between events.

    Bytes that are not in this framing raise Unreadable. They and all that follows then pass unread.
    """

    searchable: ClassVar[bool] = True  # An event's name and data stand in its frame as they are.
    frame_ends: ClassVar[tuple[bytes, ...]] = ()  # Bytes that always end a frame, if the framing has such.
    idle: ClassVar[bytes] = b""  # What keeps a connection alive between frames, and says nothing.

    def __init__(self) -> None:
        self.held = bytearray()  # The frame that has begun and not ended.

    @abstractmethod
    def feed(self, chunk: bytes) -> bytes:
        """Take the next bytes, and return the frames that are now whole. The rest stays in `held`."""

    @abstractmethod
    def frames(self, whole: bytes) -> Iterable[bytes]:
        """Divide what `feed` has just returned. The pieces add up to it."""

    @abstractmethod
    def event(self, frame: bytes) -> StreamEvent | None: ...

    @abstractmethod
    def error_frame(self, event: StreamEvent, *, first: bool) -> bytes:
        """An error as the end of the stream. `first`: no byte has gone before it."""

    def is_whole(self, rest: bytes) -> bool:
        """Whether what was held when the stream ended can count as a frame."""
        return not rest.strip()

    def skip(self, chunk: bytes) -> Skipped | None:
        """Look for the end of a frame that is too long to hold, without keeping it. Its start comes first."""
        raise Unreadable("an event is too long to read.")

    def take(self, size: int) -> bytes:
        taken = bytes(self.held[:size])
        del self.held[:size]
        return taken
