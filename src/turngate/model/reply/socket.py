"""Defines how an API carries its requests and replies over a WebSocket. Only some APIs can."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from enum import Enum, auto
from typing import NamedTuple

from turngate.model.findings import Json
from turngate.model.provider_error import ProviderError


class Purpose(Enum):
    """Says what a client's message is for."""

    REQUEST = auto()  # It is what a POST would carry. A message that cannot be read for certain counts as a request.
    SIGNAL = auto()  # It brings nothing into the conversation.
    OTHER = auto()


class ClientMessage(NamedTuple):
    purpose: Purpose
    lane: str | None = None  # The requests of one lane are answered in order, and lanes run side by side.


class ServerMessage(NamedTuple):
    """Describes a server's message that is part of a reply."""

    lane: str | None
    final: bool
    status: int = 200  # A POST would have got this status, if this message were its whole reply.
    is_echo: bool = False  # It only says again that the lane's last reply, which has ended, failed.


class Follower(ABC):
    """Follows one socket, to tell which of the server's messages answer a request."""

    @abstractmethod
    def sent(self, message: bytes, asked: ClientMessage) -> None:
        """Note a message that goes on to the server."""

    @abstractmethod
    def heard(self, message: bytes) -> ServerMessage | None:
        """Returns None unless the message is part of the reply to its lane's oldest open request."""

    @abstractmethod
    def unasked(self) -> Collection[str | None]:
        """Returns the lanes in which a reply that no request asked for is running or comes next."""


class SocketForm(ABC):
    @abstractmethod
    def follower(self) -> Follower: ...

    @abstractmethod
    def asked(self, message: bytes) -> ClientMessage: ...

    @abstractmethod
    def error(self, body: Json, status: int, lane: str | None) -> Json:
        """Wraps an error's body as a message."""

    @abstractmethod
    def call_for_history(self, request: bytes, refusal: ProviderError) -> Json | None:
        """Return the error body that has a client send a refused request again with its whole history.

        Return None unless the request goes on from a reply that only this socket's server held.
        """

    # Only the mock provider uses these.

    @abstractmethod
    def wants_output(self, body: Json) -> bool:
        """Returns False for a request that only warms the server up for the next one."""

    @abstractmethod
    def without_output(self, reply: Json) -> Json: ...

    @abstractmethod
    def in_lane(self, event: Json, lane: str | None) -> Json:
        """Wraps an event of a stream as a message."""
