"""Resolves a request's path to an upstream, an API and a path there. No path can leave the upstream's base."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from turngate import apis
from turngate.apis import paths
from turngate.model.api.wire_api import WireApi
from turngate.model.request.route import Route
from turngate.model.text import inert, quote
from turngate.proxy.errors import ProxyError
from turngate.settings import DEFAULT_UPSTREAM
from turngate.settings.base_urls import VERTEX_SEGMENT
from turngate.settings.upstreams import Upstream

_VERSION = re.compile(r"v1(?:alpha|beta1?)?")
# These are the last segments of base URLs that are meant for an SDK that adds /v1.
_BASES_WITHOUT_VERSION = ("", "anthropic", "invoke")


class Target(NamedTuple):
    upstream: Upstream
    local_path: str  # This is the path without /u/NAME.
    upstream_path: bytes
    route: Route | None  # This says which API's body a POST here carries.
    dialect: WireApi  # Callers expect this API's error format.

    @property
    def shown_url(self) -> str:
        """Returns the request's URL at the upstream, without a password or a query, either of which may be a key."""
        origin = urlsplit(self.upstream.shown_url)._replace(path="").geturl()
        return inert(origin + self.upstream_path.decode("latin-1"), 2000)


class Targets:
    def __init__(self, upstreams: Mapping[str, Upstream]) -> None:
        self._upstreams = upstreams
        self._bases = {name: urlsplit(upstream.url).path.rstrip("/") for name, upstream in upstreams.items()}
        prefixes = [upstream.prefix for upstream in upstreams.values()]
        usual = [prefix + api.usual_path for prefix in prefixes for api in apis.APIS.values()]
        self._usual = {path.encode(): self._resolve(path) for path in usual}

    def resolve(self, raw_path: bytes) -> Target:
        return self._usual.get(raw_path) or self._resolve(raw_path.decode("latin-1"))

    def _resolve(self, raw_path: str) -> Target:
        parts = _without_dot_segments(raw_path)
        name = DEFAULT_UPSTREAM
        if len(parts) > 1 and unquote(parts[0]) == "u":
            name, parts = unquote(parts[1]), parts[2:]
        upstream = self._upstreams.get(name)
        if upstream is None:
            raise ProxyError(
                404, "unknown_upstream", f"no upstream is called {quote(name)}. Use /u/NAME/v1 with a known one."
            )
        # LiteLLM adds /v1beta on some routes, though on others it needs its base URL to end in that.
        if parts[:1] == [VERTEX_SEGMENT] or parts[:2] == ["v1beta", "v1beta"]:
            del parts[0]
        path = "/" + "/".join(parts) + ("/" if parts and raw_path.endswith("/") else "")
        here = apis.route(path)
        owner = here.api if here and here.model else apis.owner_of(path)
        base, rest = self._bases[name], path
        version = f"/{parts[0]}" if parts and _VERSION.fullmatch(parts[0]) else None
        needs_version = base.rpartition("/")[2] in _BASES_WITHOUT_VERSION
        # Several APIs have /v1/models and /v1/files, so only the base tells whose those are.
        keeps_v1 = owner.sdk_adds_version or (needs_version and here is None)
        if base and version and (base.endswith(version) or (version == "/v1" and not keeps_v1)):
            rest = path.removeprefix(version)
        elif needs_version and _lacks_version(path):
            rest = f"/v1{path}"
        full = base + rest
        # The base may hold the start of the route, or name the model or the agent.
        there = apis.route(full)
        route = here or there
        if here and there and here.api is there.api:
            route = there._replace(model=there.model or here.model)
        return Target(upstream, path, full.encode("latin-1"), route, route.api if route else owner)


def _lacks_version(path: str) -> bool:
    """Tells whether the vendor's own SDK would have put /v1 before this path. Vercel's AI SDK does not."""
    return any(api.sdk_adds_version and f"/v1{path}/".startswith(f"{api.usual_path}/") for api in apis.APIS.values())


def _without_dot_segments(raw_path: str) -> list[str]:
    """Returns the segments as they were spelt, without empty ones and those that `.` and `..` remove."""
    kept: list[str] = []
    for raw in raw_path.split("/"):
        meant = unquote(raw)
        if meant == "..":
            del kept[-1:]
        elif meant not in ("", "."):
            if paths.could_climb(raw):  # Only some servers would read this as `..`, so it cannot be resolved here.
                raise ProxyError(400, "invalid_path", "the path hides a dot segment. Send a plain path.")
            kept.append(raw)
    return kept
