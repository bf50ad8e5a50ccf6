"""Sends probes as the proxy would send a request, with the same key header, certificates and forward proxy."""

import asyncio
import contextlib
import email.utils
import json
import time
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import parse_qsl

import httpx

from turngate import __version__
from turngate.cli.diagnose import routes
from turngate.cli.diagnose.destination import Destination
from turngate.engine.diagnose.probing import Reply
from turngate.model.findings import Json
from turngate.model.json.decoding import as_object, encode
from turngate.model.request.options import RESTRICTIONS, snake_case
from turngate.model.request.route import Facts
from turngate.model.text import count
from turngate.providers.errors import MAX_ERROR_BYTES
from turngate.proxy import headers
from turngate.proxy.errors import ProxyError
from turngate.proxy.upstream.link import Link
from turngate.settings.upstreams import SECRET_NAME

_NO_REPLY = 503


class Sender:
    """It follows no redirect, so the key reaches only the URL that the user was shown."""

    def __init__(
        self, destination: Destination, facts: Facts, extra: Sequence[tuple[str, str]], tell: Callable[[str], None]
    ) -> None:
        self._target, self._model, self._tell, self._sent = destination.target, facts.model or "", tell, 0
        self._route = routes.usual(self._target.upstream_path.decode("latin-1"))
        self._link, self._runner = Link(destination.upstream, destination.settings), asyncio.Runner()
        beta = self._target.dialect.beta_header
        given = {"content-type": "application/json", "user-agent": f"turngate-diagnose/{__version__}"}
        given |= dict(self._route.headers if self._route else ()) | ({beta: facts.beta} if beta and facts.beta else {})
        pairs = [(name.encode(), value.encode(errors="replace")) for name, value in (given | dict(extra)).items()]
        self._headers = self._link.request_headers(self._target, pairs)
        named = [*extra, *parse_qsl(self._link.request_target(self._target, b"").partition(b"?")[2].decode("latin-1"))]
        others = (value.encode() for name, value in named if SECRET_NAME.search(name))
        self._secrets = [key for key in (*headers.credentials(self._headers), *others) if len(key) >= 4]

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        async def open_link() -> None:
            self._link.open()

        with self._runner:
            self._runner.run(open_link())
            try:
                yield
            finally:
                self._runner.run(self._link.transport.aclose())

    def send(self, body: Json, purpose: str) -> Reply:
        return self._probe(self._target.upstream_path, body, purpose)

    def can_count(self, body: Json) -> bool:
        """A restriction that the counting route has no field for would be lifted there."""
        counting = self._route and self._route.counting
        return bool(counting and RESTRICTIONS.intersection(map(snake_case, body)) <= set(counting.fields))

    def count(self, body: Json, purpose: str) -> Reply:
        assert self._route is not None and self._route.counting is not None
        path = self._target.upstream_path.removesuffix(self._route.ending.encode())
        counting = self._route.counting
        return self._probe(path + counting.ending.encode(), counting.body(body, self._model), f"{purpose} (free)")

    def wait(self, seconds: float) -> None:
        self._tell(f"     waiting {seconds:.0f} s")
        time.sleep(seconds)

    def _probe(self, path: bytes, body: Json, purpose: str) -> Reply:
        data, self._sent = encode(body), self._sent + 1
        reply = self._runner.run(self._exchange(path, data))
        verdict = "accepted" if reply.error is None else f"error {reply.status}"
        self._tell(f"{self._sent:3}  {verdict:9}  {count(len(data), 'byte'):>16}  {purpose}")
        return reply

    async def _exchange(self, path: bytes, data: bytes) -> Reply:
        target = self._link.request_target(self._target._replace(upstream_path=path), b"")
        received = b""
        try:
            response = await self._link.send("POST", target, self._headers, httpx.ByteStream(data))
            async with contextlib.aclosing(response):
                async for chunk in response.aiter_bytes():
                    if len(received := received + chunk) > MAX_ERROR_BYTES:
                        break
        except ProxyError as error:
            return Reply(_NO_REPLY, error.text.encode())
        except httpx.HTTPError:
            return Reply(_NO_REPLY, b"the upstream's reply was cut short.")
        for secret in self._secrets:  # Some providers quote the key in an error.
            received = received.replace(secret, b"[key]")
        if response.is_success and received.lstrip().startswith(b"<"):
            return Reply(404, b"the upstream answered with a web page, so the request reached no model.")
        if response.is_success:
            return Reply(200, _error_in(received))
        if 300 <= response.status_code < 400:
            return Reply(404, b"the upstream answered with a redirect, which no probe follows.")
        return Reply(response.status_code, received, _seconds(response.headers.get("retry-after", "")))


def _error_in(reply: bytes) -> bytes | None:
    """Under the status 200, an error may be the whole reply or an event of its stream."""
    events = (line.partition(b":")[2] for line in reply.splitlines() if line.startswith((b"data:", b"error:")))
    for data in (reply, *events):
        with contextlib.suppress(ValueError, RecursionError):
            event = as_object(json.loads(data))
            if event.get("error") or event.get("type") in ("error", "response.failed"):
                return data
    return None


def _seconds(retry_after: str) -> float | None:
    """The header holds a number of seconds, or a date."""
    with contextlib.suppress(ValueError):
        return max(0.0, float(retry_after))
    with contextlib.suppress(ValueError, OverflowError):
        return max(0.0, email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None
