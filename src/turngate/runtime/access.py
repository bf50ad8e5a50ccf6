"""Decides who may talk to a listener. It guards against DNS rebinding, cross-site requests and missing tokens."""

import hmac
import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

from turngate.model.text import quote


def _host_name(authority: str) -> str:
    try:
        return (urlsplit(authority if "//" in authority else f"//{authority}").hostname or "").rstrip(".")
    except ValueError:
        return ""


class Hosts:
    def __init__(self, allowed: Iterable[str]) -> None:
        self._names = {"localhost", "127.0.0.1", "::1", *filter(None, map(_host_name, allowed))}

    def complaint(self, host: bytes | None, origin: bytes | None = None) -> str | None:
        """Says why a request is refused.

        Any IP address is a safe Host, as rebinding needs a name, but not a safe Origin.
        """
        name = _host_name((host or b"").decode("latin-1"))
        if name not in self._names and not _is_address(name):
            return f"the Host {quote(name)} is not known here. Add it to allowed_hosts."
        if origin is not None and (name := _host_name(origin.decode("latin-1"))) not in self._names:
            return f"the Origin {quote(name)} is not known here. Add it to allowed_hosts."
        return None


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def token_matches(given: bytes, token: str) -> bool:
    return hmac.compare_digest(given, token.encode())
