"""What comes back on one API: its replies, whole and streamed, and its errors. Each API has one, as `api.replies`."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from turngate.model.findings import Json
from turngate.model.json.decoding import Unreadable, as_object, decode, encode
from turngate.model.reply.assembly import Assembly
from turngate.model.reply.events import ServerSentEvents
from turngate.model.reply.framing import Framing, StreamEvent
from turngate.model.reply.outputs import Output
from turngate.model.reply.stream import StreamReader
from turngate.model.request.route import Facts
from turngate.model.request.view import View


class Replies(ABC):
    assembly: ClassVar[type[Assembly]]

    # What a request asks for.

    def choices(self, body: Json) -> int:
        """How many answers."""
        return 1

    def is_streamed(self, body: Json, facts: Facts) -> bool:
        return body.get("stream") is True

    def wants_answer(self, view: View) -> bool:
        """False if a reply with nothing in it is in order."""
        return not view.paused

    # Reading.

    def framing(self, content_type: str, *, streamed: bool) -> Framing | None:
        """None for a reply in one piece. `content_type` is in lower case, and `streamed` is what was asked for."""
        return ServerSentEvents() if content_type.startswith("text/event-stream") else None

    def framing_of(self, data: bytes) -> Framing | None:
        """Likewise for a saved reply, which has no headers."""
        return None if data.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{") else ServerSentEvents()

    @abstractmethod
    def outputs(self, reply: Json) -> list[Output]:
        """A whole reply as the rules see it. Empty if its form is not one that we know."""

    @abstractmethod
    def entries(self, reply: Json) -> list[Json]:
        """What a whole reply adds to the transcript."""

    def outputs_of_stream(self, assembly: Assembly) -> list[Output]:
        return self.outputs(assembly.reply()) if assembly.gathers and not assembly.failed else []

    def outputs_of_bytes(self, data: bytes | None) -> list[Output]:
        """Of a reply in one piece."""
        try:
            return self.outputs(as_object(decode(data).value)) if data else []
        except Unreadable:
            return []

    def entries_of_bytes(self, data: bytes, *, streamed: bool) -> list[Json]:
        """Empty if the reply is unreadable, or ends in an error."""
        if streamed:
            reader = StreamReader(self.framing_of(data) or ServerSentEvents(), self.assembly(), len(data) + 1)
            reader.feed(data)
            reader.finish()
            return self.entries_of_stream(reader.kept or ())
        try:
            return self.entries(as_object(decode(data).value))
        except Unreadable:
            return []

    def entries_of_stream(self, events: Iterable[StreamEvent]) -> list[Json]:
        assembly = self.assembly(verbatim=True)
        for event in events:
            assembly.read(event)
        return self.entries(assembly.reply()) if not assembly.failed else []

    # Errors, in the form that the API's SDKs raise on.

    def error_body(self, error: Json, request_id: str) -> Json:
        """`error` has OpenAI's fields: `message`, `type`, `code` and `param`."""
        return {"error": error}

    def error_event(self, body: Json) -> StreamEvent:
        """An error body as the last event of a stream. The stream's framing writes it."""
        return StreamEvent(b"", encode(body))
