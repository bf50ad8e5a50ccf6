"""Describes how to reach one upstream: its origin, its key, its certificates and any forward proxy."""

import base64
import contextlib
import copy
import ipaddress
import ssl
import urllib.request
from urllib.parse import unquote, urlsplit

import httpx

from turngate.proxy import errors, headers
from turngate.proxy.errors import ProxyError
from turngate.proxy.inbound.target import Target
from turngate.proxy.upstream.signing import Signer
from turngate.proxy.upstream.transport import AiohttpTransport, OutOfDescriptors
from turngate.runtime.asgi import Headers
from turngate.settings import Settings, SettingsError, is_loopback
from turngate.settings.upstreams import Upstream


class Link:
    """It is made at start-up, so that a bad certificate file stops the server. Each worker opens its own transport."""

    transport: httpx.AsyncBaseTransport

    def __init__(self, upstream: Upstream, settings: Settings, *, embedded: bool = False) -> None:
        parts = urlsplit(upstream.url)
        host = parts.netloc.rpartition("@")[2]
        self._upstream, self._settings = upstream, settings
        self._query = parts.query.encode()
        self._key = upstream.api_key.get_secret_value().encode() if upstream.api_key else None
        login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        self._basic = b"Basic " + base64.b64encode(login.encode()) if login != ":" else None
        try:
            self.origin = httpx.URL(f"{parts.scheme}://{host}")
        except (httpx.InvalidURL, UnicodeError):
            raise SettingsError(f"the host of {upstream.shown_url} is not valid") from None
        self.tls = _trust(settings) if parts.scheme == "https" or settings.ca_file else None
        self.proxy = None if embedded else settings.forward_proxy or _proxy_from_environment(parts.scheme, host)
        self._signer = Signer(self.origin.host) if upstream.aws_sign and not embedded else None

    def open(self) -> None:
        connect, silence = self._settings.connect_timeout, self._settings.upstream_timeout
        self.transport = AiohttpTransport(self.origin, connect=connect, silence=silence, tls=self.tls, proxy=self.proxy)

    def over(self, transport: httpx.AsyncBaseTransport) -> "Link":
        """Returns a link to the same upstream over a connection that is already open and authenticated."""
        other = copy.copy(self)
        other.transport, other._signer = transport, None
        return other

    def request_target(self, target: Target, query: bytes) -> bytes:
        if query and self._upstream.lends_key:
            query = headers.query_without_keys(query)
        if self._query:
            query = b"&".join(filter(None, (self._query, query)))
        return b"%b?%b" % (target.upstream_path, query) if query else target.upstream_path

    def request_headers(self, target: Target, received: Headers) -> Headers:
        sent = headers.for_upstream(received)
        if self._key is not None:
            sent = headers.with_key(sent, self._key, target.dialect, self._upstream.checker.provider)
        if self._signer is not None:
            return headers.without_credentials(sent)
        if self._basic is not None and not headers.joined(sent, b"authorization"):
            sent.append((b"authorization", self._basic))
        return sent

    async def signed(self, method: str, target: bytes, sent: Headers, body: bytes) -> Headers:
        if self._signer is None:
            return sent
        url = f"{self.origin.scheme}://{self.origin.netloc.decode()}{target.decode('latin-1')}"
        return await self._signer.signed(method, url, sent, body)

    async def send(self, method: str, target: bytes, sent: Headers, body: httpx.AsyncByteStream) -> httpx.Response:
        """Returns when the reply's headers have come."""
        if self._signer is not None:
            sent = await self.signed(method, target, sent, b"".join([chunk async for chunk in body]))
        request = httpx.Request(method, self.origin, headers=sent, stream=body, extensions={"target": target})
        try:
            response = await self.transport.handle_async_request(request)
        except OutOfDescriptors:
            raise errors.out_of_descriptors() from None
        except httpx.TransportError as error:
            raise self.failure(str(error), silent=isinstance(error, httpx.ReadTimeout)) from None
        if not 200 <= response.status_code <= 599:
            await response.aclose()
            raise self.failure(f"it answered with the status {response.status_code}")
        return response

    def failure(self, cause: str, *, silent: bool = False) -> ProxyError:
        text = f"the upstream at {self.origin.netloc.decode()} failed: {cause}."
        return ProxyError(504, "upstream_timeout", text) if silent else ProxyError(502, "upstream_unreachable", text)


def _trust(settings: Settings) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=settings.ca_file) if settings.ca_file else httpx.create_ssl_context()
    except OSError as error:
        source = f"ca_file {settings.ca_file}" if settings.ca_file else "SSL_CERT_FILE"
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise SettingsError(f"cannot use {source}: {cause}") from None


def _proxy_from_environment(scheme: str, host: str) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(host) or _is_exempt_address(host, proxies.get("no", "")):
        return None
    if "://" in proxy and not proxy.startswith(("http://", "https://")):
        if is_loopback(urlsplit(f"//{host}").hostname or ""):
            return None
        raise SettingsError("the environment names a forward proxy that is not HTTP: set forward_proxy or NO_PROXY")
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_exempt_address(host: str, no_proxy: str) -> bool:
    """urllib compares NO_PROXY's entries as text, and so misses a CIDR range, and IPv6 without its brackets."""
    for entry in no_proxy.replace(",", " ").split():
        with contextlib.suppress(ValueError):  # One of the two is a name.
            network = ipaddress.ip_network(entry.replace("[", "").replace("]", ""), strict=False)
            if ipaddress.ip_address(urlsplit(f"//{host}").hostname or "") in network:
                return True
    return False
