"""Defines what a request's path and headers say about it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from turngate.model.api.wire_api import WireApi


class Facts(NamedTuple):
    """Holds what is known about a request from outside its body."""

    model: str | None = None  # It is set if the path names the model, as Azure's does with a deployment.
    beta: str = ""  # This is the value of the header that opts into beta features.
    stored: bool = False  # This is a saved conversation, so it may end anywhere.
    holds_tools: bool = False  # The path names an agent, whose tools the server holds.
    streams: bool | None = None  # It is set if the path, and not the body, asks for a stream.
    routed: bool = False  # Its path is known. A body by itself may be meant for a route that only counts tokens.


NO_FACTS = Facts()


class Route(NamedTuple):
    """Describes a path that accepts the request body of one API.

    Where a platform wraps replies and errors in its own way, `api` is a variant of the API, under the same name.
    """

    api: "WireApi"
    model: str | None = None
    holds_tools: bool = False
    streams: bool | None = None  # It is set if the path, and not the body, asks for a stream.
    compacts: bool = False  # It asks for a shorter history, and not for the model's next turn.

    def facts(self, header: Callable[[str], str]) -> Facts:
        """`header` gives all the values of the header with that name, or an empty string."""
        beta = header(self.api.beta_header) if self.api.beta_header else ""
        return Facts(self.model, beta, holds_tools=self.holds_tools, streams=self.streams, routed=True)
