"""Defines the part of an API, `api.replies`, that reads whole and streamed replies and writes errors."""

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

    # These say what a request asks for.

    def choices(self, body: Json) -> int:
        """Returns how many choices the request asks for."""
        return 1

    def is_streamed(self, body: Json, facts: Facts) -> bool:
        return body.get("stream") is True

    def wants_answer(self, view: View) -> bool:
        """Returns False if an empty reply is acceptable."""
        return not view.paused

    # These read a reply.

    def framing(self, content_type: str, *, streamed: bool) -> Framing | None:
        """Returns None for an unstreamed reply. `content_type` is lower case, and `streamed` is what was asked for."""
        return ServerSentEvents() if content_type.startswith("text/event-stream") else None

    def framing_of(self, data: bytes) -> Framing | None:
        """Returns the framing of a saved reply, which has no headers, or None if it is not a stream."""
        return None if data.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{") else ServerSentEvents()

    @abstractmethod
    def precedes_output(self, kind: str, payload: Json) -> bool:
        """Whether an event, or a whole reply, holds nothing that the model made and is no normal end of the reply.

        That is true of an opening event, a ping and a bare error. `kind` is the event's `type`, or else its name.
        """

    @abstractmethod
    def outputs(self, reply: Json) -> list[Output]:
        """Returns a whole reply as the rules see it, or an empty list if we do not know its form."""

    @abstractmethod
    def entries(self, reply: Json) -> list[Json]:
        """Returns what a whole reply adds to the transcript."""

    def outputs_of_stream(self, assembly: Assembly) -> list[Output]:
        return self.outputs(assembly.reply()) if assembly.gathers and not assembly.failed else []

    def outputs_of_bytes(self, data: bytes | None) -> list[Output]:
        """Returns the outputs of an unstreamed reply."""
        try:
            return self.outputs(as_object(decode(data).value)) if data else []
        except Unreadable:
            return []

    def entries_of_bytes(self, data: bytes, *, streamed: bool) -> list[Json]:
        """Returns what a reply adds to the transcript, which is nothing if it is unreadable or ends in an error."""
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

    # These write errors in the form that makes the API's SDKs raise.

    def error_body(self, error: Json, request_id: str) -> Json:
        """`error` has OpenAI's fields: `message`, `type`, `code` and `param`."""
        return {"error": error}

    def error_event(self, body: Json) -> StreamEvent:
        """Wraps an error body as the last event of a stream. The stream's framing writes it."""
        return StreamEvent(b"", encode(body))

    def failure(self, framing: Framing, status: int, error: Json) -> bytes:
        """Write a provider's HTTP error as a whole stream. `error` is its object with `message` and `code`."""
        return framing.error_frame(StreamEvent(b"", encode({"error": error})), first=True)
