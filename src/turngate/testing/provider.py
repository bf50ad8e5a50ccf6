"""The strict provider for use from Python. It runs in a thread, so sync and async code can both call it."""

import asyncio
import dataclasses
import threading
from collections.abc import Mapping
from typing import Any, Self

from turngate.engine.check import Checker
from turngate.mock import script
from turngate.mock.app import MAX_BODY_BYTES, ProviderApp, Received
from turngate.model.findings import History, Level
from turngate.plugins.loading import Place, Plugins, load
from turngate.runtime import listener, process, sockets
from turngate.settings.base_urls import VERTEX_SEGMENT


class StrictProvider:
    """A provider on a loopback port that refuses what `profile` refuses. Use it as a context manager.

    It is a real server because today's SDKs bring their own HTTP stack, which httpx-level mocks miss.
    """

    def __init__(
        self,
        *,
        profile: str = "generic",
        history: History = "direct",
        rules: Mapping[str, Level] | None = None,
        plugins: Plugins = (),
        providers: Place | None = None,
    ) -> None:
        self.requests: list[Received] = []
        """What it has received, oldest first. Each has `api`, `path`, `headers`, `body` and `report`."""
        self._app = ProviderApp(Checker(profile, history, rules, catalogue=load(plugins, providers)), self._receive)
        self._invalid: list[Received] = []  # Kept apart, so that a test which clears `requests` hides nothing.
        self._url: str | None = None
        self._stop = threading.Event()

    @property
    def url(self) -> str:
        """The root, which is the base URL for Anthropic's SDK."""
        if self._url is None:
            raise RuntimeError("the provider is not running: use it in a `with` statement")
        return self._url

    @property
    def base_url(self) -> str:
        """The base URL for OpenAI's SDK. It ends in /v1."""
        return f"{self.url}/v1"

    def script(self, *replies: str | Mapping[str, Any]) -> None:
        """Queue replies for the next valid requests: text, or a dict such as {"calls": ...} or {"error": ...}."""
        self._app.director.queue.extend(script.parse(replies))

    def _receive(self, received: Received) -> None:
        received = dataclasses.replace(received, path=received.path.removeprefix(f"/{VERTEX_SEGMENT}"))
        self.requests.append(received)
        if not received.report.ok:
            self._invalid.append(received)

    def _reset(self, checker: Checker) -> None:
        self._app.checker, self.requests = checker, []
        self._app.director.reset()

    def __enter__(self) -> Self:
        # Connections queue from here on, so nobody has to wait for the thread.
        listening = sockets.bind("127.0.0.1", 0)
        self._url = sockets.url_of(listening)
        self._stop.clear()

        async def serve() -> None:
            async with listener.Listener(self._app, listening, max_frame_bytes=MAX_BODY_BYTES).running():
                while not self._stop.is_set():
                    await asyncio.sleep(0.02)

        self._thread = threading.Thread(target=lambda: process.run(serve()), name="turngate-provider", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._stop.set()
        self._thread.join()
        self._url = None
