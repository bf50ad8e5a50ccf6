"""Which API a request path speaks. Servers differ in what they take for one route, so every spelling counts."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from turngate.core.findings import Api

_DECODINGS = 4
# The last two are common words: /threads/ID/messages, for one, is another API.
_OWNER = r"(?:^|/(?:v\d[^/]*|openai|anthropic|api|codex|deployments/[^/]+))"
_ROUTES: tuple[tuple[Api, re.Pattern[str]], ...] = (
    ("chat", re.compile(r"/chat/completions\Z")),
    ("responses", re.compile(_OWNER + r"/responses\Z")),
    ("messages", re.compile(_OWNER + r"/messages\Z")),
)
# These only end like a checked route: Perplexity's job queue wraps the body, and a thread's id may look like a version.
_LOOK_ALIKE = re.compile(
    r"(?<!/deployments)(?<!/engines)/async/chat/completions\Z|/(?:threads|conversations|sessions)/[^/]+/messages\Z"
)
_AGENT = re.compile(r"/(?:agents|applications)/[^/]+/(?:[^/]+/){0,3}protocols/openai/")
_DEPLOYMENT = re.compile(r"/(?:deployments|engines)/(.+?)/(?:chat/completions|responses|messages)\Z", re.IGNORECASE)


class Route(NamedTuple):
    api: Api | None
    deployment: str | None = None
    agent: bool = False


def _decoded(path: str) -> str:
    for _ in range(_DECODINGS):
        path = unquote(path)
    return path


def could_climb(segment: str) -> bool:
    """Whether some server could find a `..` in a segment, such as "..%2f" or "..;"."""
    decoded = _decoded(segment)
    return unquote(decoded) != decoded or ".." in map(str.strip, re.split(r"[/\\;?#\x00]", decoded))


def segments(path: str) -> list[str]:
    """The path as the most lenient server would read it: decoded again and again, without parameters or padding."""
    path = re.split(r"[?#\x00]", _decoded(path), maxsplit=1)[0]
    parts = (part.partition(";")[0].strip() for part in path.replace("\\", "/").split("/"))
    return [part for part in parts if part]


def route(path: str) -> Route:
    plain = "/" + "/".join(part for part in segments(path) if part != ".")
    folded = plain.casefold()
    for api, pattern in _ROUTES:
        if pattern.search(folded) and not _LOOK_ALIKE.search(folded):
            named = _DEPLOYMENT.search(plain[-1024:])
            return Route(api, named[1] if named else None, _AGENT.search(folded) is not None)
    return Route(None)
