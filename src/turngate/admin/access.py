"""Access control and security headers for the admin listener."""

import base64
import binascii
from collections.abc import MutableMapping
from typing import Any

from turngate.model.json.decoding import encode
from turngate.runtime.access import Hosts, token_matches
from turngate.runtime.asgi import App, Receive, Scope, Send, respond
from turngate.settings import Settings, is_loopback

_OPEN_PATHS = (b"/metrics", b"/healthz", b"/readyz")
_NEEDS_TOKEN = "set admin_token to use the page and its API when admin_host is not a loopback address."
_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class AdminAccess:
    def __init__(self, app: App, settings: Settings, bound_host: str | None = None) -> None:
        """`bound_host` is the address that the listener was started on. A reload of the settings cannot change it."""
        self._app, self._hosts = app, Hosts(settings.allowed_hosts)
        self._token = settings.admin_token.get_secret_value() if settings.admin_token else None
        self._exposed = not is_loopback(bound_host or settings.admin_host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: MutableMapping[str, Any]) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        refusal = None if scope["raw_path"] in _OPEN_PATHS else self._refusal(scope["method"], dict(scope["headers"]))
        if refusal is None:
            await self._app(scope, receive, send_with_headers)
            return
        status, text = refusal
        challenge = [(b"www-authenticate", b'Basic realm="turngate", charset="UTF-8"')] if status == 401 else []
        await respond(send_with_headers, status, encode({"detail": text}), challenge)

    def _refusal(self, method: str, header: dict[bytes, bytes]) -> tuple[int, str] | None:
        host, origin = header.get(b"host"), header.get(b"origin")
        if complaint := self._hosts.complaint(host):
            return 403, complaint
        if method not in ("GET", "HEAD"):
            foreign = origin is not None and origin.partition(b"://")[2] != host
            if foreign or header.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin"):
                return 403, "cross-site requests are not allowed."
        if self._token is None:
            return (403, _NEEDS_TOKEN) if self._exposed else None
        if not token_matches(_password(header.get(b"authorization", b"")), self._token):
            return 401, "give admin_token as a Bearer token, or as the password with any user name."
        return None


def _password(authorization: bytes) -> bytes:
    scheme, _, value = authorization.partition(b" ")
    if scheme.lower() != b"basic":
        return value.strip() if scheme.lower() == b"bearer" else b""
    try:
        return base64.b64decode(value).partition(b":")[2]
    except binascii.Error:
        return b""
