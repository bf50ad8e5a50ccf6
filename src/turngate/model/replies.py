"""What comes back on one API: its replies, whole and streamed, and its errors. Each API has one, as `api.replies`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from turngate.model.decoding import Unreadable, as_object, decode
from turngate.model.events import Ending, EventReader, StreamEvent, event, events_in
from turngate.model.findings import Json


class Replies(ABC):
    # Reading.

    def choices(self, body: Json) -> int:
        """How many answers a request asks for."""
        return 1

    @abstractmethod
    def ending(self, choices: int) -> Ending: ...

    def stream_reader(self, choices: int = 1, keep: int = 0) -> EventReader:
        return EventReader(self.ending(choices), keep)

    @abstractmethod
    def joined(self, payloads: list[Json]) -> Json:
        """A stream as the reply that it would have been in one piece. May raise Unreadable."""

    @abstractmethod
    def entries(self, reply: Json) -> list[Json]:
        """What a whole reply adds to the transcript."""

    def entries_of_bytes(self, data: bytes, *, streamed: bool) -> list[Json]:
        """Empty if the reply is unreadable, or ends in an error."""
        if streamed:
            return self.entries_of_stream(events_in(data))
        try:
            return self.entries(as_object(decode(data).value))
        except Unreadable:
            return []

    def entries_of_stream(self, events: Iterable[StreamEvent]) -> list[Json]:
        payloads = [payload for one in events if (payload := one.payload())]
        if any(payload.get("error") or payload.get("type") == "error" for payload in payloads):
            return []
        try:
            return self.entries(self.joined(payloads))
        except Unreadable:
            return []

    # Errors, in the form that the API's SDKs raise on.

    def error_body(self, error: Json, request_id: str) -> Json:
        """`error` has OpenAI's fields: `message`, `type`, `code` and `param`."""
        return {"error": error}

    def error_event(self, body: Json) -> bytes:
        """An error body as the last event of a stream."""
        return event(body, named=True)
