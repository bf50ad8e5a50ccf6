"""Calls back as soon as a connection's protocol has received bytes, within the event loop's own callback."""

import asyncio
from collections.abc import Callable


class Tap(asyncio.Protocol):
    """It stands in front of `protocol` until it is removed."""

    def __init__(self, transport: asyncio.Transport, protocol: asyncio.Protocol, heard: Callable[[], None]) -> None:
        self._transport, self._protocol = transport, protocol
        self._heard: Callable[[], None] | None = heard
        transport.set_protocol(self)

    def remove(self) -> None:
        if self._heard is not None and not self._transport.is_closing():
            self._transport.set_protocol(self._protocol)
        self._heard = None

    def data_received(self, data: bytes) -> None:
        self._protocol.data_received(data)
        if self._heard is not None:
            self._heard()

    def eof_received(self) -> bool | None:
        return self._protocol.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._protocol.connection_lost(exc)
        if self._heard is not None:
            self._heard()

    def pause_writing(self) -> None:
        self._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._protocol.resume_writing()
