"""Reads a streamed reply in bounded memory, and says which of its bytes may be forwarded."""

from turngate.model.findings import Json
from turngate.model.json.decoding import Unreadable
from turngate.model.reply.assembly import MAX_REPLY_BYTES, Assembly
from turngate.model.reply.framing import Framing, StreamEvent

MAX_HELD_BYTES = 16 * 1024 * 1024  # A longer event is forwarded as it arrives, and only its start and end are read.
_BATCH_BYTES = 8 * 1024
_MAX_STRAY_BYTES = 8 * 1024


class StreamReader:
    """Forwards a stream one whole frame at a time.

    With `holds`, the first event that completes a call or the reply waits for `release`, and so does all that follows
    it. Without, whole frames go on at once and are read some dozens at a time, which saves 5% to 10% of a stream's CPU
    time. So `assembly` and `kept` are up to date only after `finish`. `kept` has the events if they fit in `keep`
    bytes.
    """

    def __init__(self, framing: Framing, assembly: Assembly, keep: int = 0, *, holds: bool = False) -> None:
        self.framing, self.assembly, self._holds, self._room = framing, assembly, holds, keep
        self.kept: list[StreamEvent] | None = [] if keep else None
        self.waiting = bytearray()
        # Part of an event has been forwarded. Anything that we added now would corrupt that event.
        self.mid_event = False
        self.stray: Json | None = None  # The stream ended on this JSON, which is no event and so was dropped.
        self._began = self._broke_off = self._lost = False
        self._unread = bytearray()  # These whole frames have been forwarded, and not yet read.

    @property
    def complete(self) -> bool:
        """Tells whether the stream reached its end. A stream that we could not read is never reported as cut."""
        return self.assembly.final or self._lost or (self.assembly.reached and not self._broke_off)

    def feed(self, chunk: bytes) -> bytes:
        """Takes the next bytes, and returns those that may be forwarded."""
        framing = self.framing
        if self._holds or self.mid_event or framing.held or not chunk.endswith(framing.frame_ends):
            self._catch_up()
            return self._take(chunk)
        self._unread += chunk
        if len(self._unread) > _BATCH_BYTES:
            self._catch_up()
        return chunk

    def _catch_up(self) -> None:
        if self._unread:
            unread, self._unread = bytes(self._unread), bytearray()
            self._take(unread)

    def _take(self, chunk: bytes) -> bytes:
        if self.assembly.final or self._lost:
            return self._pass(chunk, None)
        if self.mid_event:
            return self._skip(chunk)
        framing = self.framing
        try:
            ready = self._read(framing.feed(chunk))
        except Unreadable:
            return self._lose(b"")
        if framing.held:
            if self.assembly.final:
                return ready + self._take(framing.take(len(framing.held)))
            if len(framing.held) > MAX_HELD_BYTES:
                return ready + self._give_up() + self._skip(framing.take(len(framing.held)))
        return ready

    def finish(self) -> bytes:
        """Returns the bytes that may still be forwarded once the stream has ended."""
        self._catch_up()
        rest = self.framing.take(len(self.framing.held))
        self._broke_off = self.mid_event or not self.framing.is_whole(rest)
        began, ready = self._began, b"" if self._broke_off else self._read(rest)
        if self.complete:
            return ready
        self._began, self.stray = began, StreamEvent(b"", rest).payload() if len(rest) <= _MAX_STRAY_BYTES else None
        return b""

    def release(self) -> bytes:
        """Returns the bytes that were held back, and stops holding any."""
        released, self.waiting, self._holds = bytes(self.waiting), bytearray(), False
        return released

    def error_frame(self, event: StreamEvent) -> bytes:
        """Writes one of our errors so that it can follow the bytes that have been forwarded."""
        return self.framing.error_frame(event, first=not self._began)

    def _read(self, whole: bytes) -> bytes:
        if not whole:
            return whole
        framing, matters = self.framing, self.assembly.matters
        sifts = framing.searchable and self.kept is None
        if sifts and not matters(whole):
            if self.waiting:
                return self._pass(whole, None)
            self._began = True
            return whole
        passed, done = [], 0
        try:
            for frame in framing.frames(whole):
                if not sifts:
                    event = self._keep_and_sift(framing.event(frame))
                else:
                    event = framing.event(frame) if len(frame) == len(whole) or matters(frame) else None
                passed.append(self._pass(frame, event))
                done += len(frame)
        except Unreadable:
            passed.append(self._lose(whole[done:]))
        ready = b"".join(passed)
        self._began |= bool(ready)
        return ready

    def _keep_and_sift(self, event: StreamEvent | None) -> StreamEvent | None:
        if event is None or self.assembly.final:
            return None
        if self.kept is not None:
            self.kept.append(event)
            self._room -= len(event.data) + 1
            if self._room < 0:
                self.kept = None
        return event if self.assembly.matters(event.name + b"\n" + event.data) else None

    def _pass(self, raw: bytes, event: StreamEvent | None) -> bytes:
        """Returns `raw`, unless it must be held back. `event` is the event in it, if that has to be parsed."""
        assembly = self.assembly
        completes = event is not None and not assembly.final and assembly.read(event)
        if assembly.failed:
            self.waiting.clear()  # These calls will get no verdict.
            return raw
        if not (self._holds and (completes or self.waiting)):
            return raw
        self.waiting += raw
        assembly.gathers &= len(self.waiting) <= MAX_REPLY_BYTES
        return b"" if assembly.gathers else self.release()

    def _skip(self, chunk: bytes) -> bytes:
        try:
            skipped = self.framing.skip(chunk)
        except Unreadable:
            return self._lose(chunk)
        self.mid_event, self._began = skipped is None, True
        if skipped is None:
            return chunk
        if skipped.ends is not None:
            self.assembly.read_ends(skipped.ends)
        return chunk[: skipped.size] + self._take(chunk[skipped.size :])

    def _give_up(self) -> bytes:
        """Stops checking the reply, and returns the bytes that were held back."""
        self.assembly.gathers, self.kept = False, None
        return self.release()

    def _lose(self, unread: bytes) -> bytes:
        self._lost = True
        return self._give_up() + unread + self.framing.take(len(self.framing.held))
