"""How an API carries its requests and replies over a WebSocket. Only some can."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from enum import Enum, auto
from typing import NamedTuple

from turngate.model.findings import Json


class Purpose(Enum):
    """Of a client's message."""

    REQUEST = auto()  # What a POST would carry. A message that cannot be read for certain counts as one.
    SIGNAL = auto()  # It brings nothing into the conversation.
    OTHER = auto()


class ClientMessage(NamedTuple):
    purpose: Purpose
    lane: str | None = None  # The requests of one lane are answered in order, and lanes run side by side.


class ServerMessage(NamedTuple):
    """A server's message that is part of a reply."""

    lane: str | None
    final: bool
    status: int = 200  # What a POST would have got, were this the whole reply.


class Follower(ABC):
    """Follows one socket, to tell which of the server's messages answer a request."""

    @abstractmethod
    def sent(self, message: bytes, asked: ClientMessage) -> None:
        """Note a message that goes on to the server."""

    @abstractmethod
    def heard(self, message: bytes) -> ServerMessage | None:
        """None unless the message is part of the reply to its lane's oldest open request."""

    @abstractmethod
    def unasked(self) -> Collection[str | None]:
        """The lanes in which a reply that no request asked for is running or comes next."""


class SocketForm(ABC):
    @abstractmethod
    def follower(self) -> Follower: ...

    @abstractmethod
    def asked(self, message: bytes) -> ClientMessage: ...

    @abstractmethod
    def error(self, body: Json, status: int, lane: str | None) -> Json:
        """An error's body as a message."""

    # For the strict provider.

    @abstractmethod
    def wants_output(self, body: Json) -> bool:
        """False for a request that only readies the server for the next one."""

    @abstractmethod
    def without_output(self, reply: Json) -> Json: ...

    @abstractmethod
    def in_lane(self, event: Json, lane: str | None) -> Json:
        """An event of a stream as a message."""
