"""Holds a worker's links to its upstreams. Those that a reload replaces stay open while a request may use them."""

import asyncio
import contextlib
from collections.abc import Awaitable

from turngate.proxy.upstream.link import Link
from turngate.runtime import sockets
from turngate.runtime.listener import Listener
from turngate.server.plan import Plan
from turngate.settings.upstreams import Upstream


class Links:
    def __init__(self) -> None:
        self._open: set[Link] = set()
        self._retiring: set[asyncio.Task[None]] = set()
        self._mock_urls: dict[object, str] = {}
        self._mocks = contextlib.AsyncExitStack()

    async def open(self, plan: Plan) -> tuple[dict[str, Upstream], dict[str, Link]]:
        """Returns the plan's upstreams, with the address of each mock filled in, and a link to each."""
        upstreams, links = dict(plan.upstreams), dict(plan.links)
        for name, upstream in plan.upstreams.items():
            if upstream.is_mock:
                upstreams[name] = upstream.at(await self._mock_url(upstream))
                links[name] = Link(upstreams[name], plan.settings, embedded=True)
            links[name].open()
            self._open.add(links[name])
        return upstreams, links

    def retire(self, links: list[Link], unused: Awaitable[object]) -> None:
        async def close() -> None:
            await unused
            for link in links:
                await link.transport.aclose()
                self._open.discard(link)

        task = asyncio.create_task(close())
        self._retiring.add(task)
        task.add_done_callback(self._retiring.discard)

    async def aclose(self) -> None:
        for task in self._retiring:
            task.cancel()
        while self._open:
            await self._open.pop().transport.aclose()
        await self._mocks.aclose()

    async def _mock_url(self, upstream: Upstream) -> str:
        """Starts a mock on its own socket, so that trying turngate uses the real relay. A reload keeps it if it can."""
        from turngate.mock.app import MAX_BODY_BYTES, ProviderApp

        own = upstream.checker
        key = (upstream.name, own.profile, frozenset(own.overrides.items()), own.catalogue)
        if key not in self._mock_urls:
            listening = sockets.bind("127.0.0.1", 0)
            app = ProviderApp(own.replace(history="direct", policy=None, profiles=None))
            await self._mocks.enter_async_context(Listener(app, listening, max_frame_bytes=MAX_BODY_BYTES).running())
            self._mock_urls[key] = sockets.url_of(listening)
        return self._mock_urls[key]
