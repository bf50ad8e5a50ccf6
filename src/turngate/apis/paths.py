"""Parses request paths. Servers differ in which spellings reach a route, so every spelling counts."""

import re
from urllib.parse import unquote

_DECODINGS = 4
# This must precede a route that is one common word. For example, /threads/ID/messages is another API.
OWNER = r"(?:^|/(?:v\d[^/]*|openai|anthropic|api|codex|deployments/[^/]+))"
_DEPLOYMENT = re.compile(
    r"/(?:deployments|engines)/(.+?)/(?:chat/completions|responses(?:/compact)?|messages)\Z", re.IGNORECASE
)


def _decoded(path: str) -> str:
    for _ in range(_DECODINGS):
        path = unquote(path)
    return path


def could_climb(segment: str) -> bool:
    """Tells whether some server could find a `..` in a segment, such as "..%2f" or "..;"."""
    decoded = _decoded(segment)
    return unquote(decoded) != decoded or ".." in map(str.strip, re.split(r"[/\\;?#\x00]", decoded))


def segments(path: str) -> list[str]:
    """Splits a path as the most lenient server would: decoded repeatedly, without parameters or padding."""
    path = re.split(r"[?#\x00]", _decoded(path), maxsplit=1)[0]
    parts = (part.partition(";")[0].strip() for part in path.replace("\\", "/").split("/"))
    return [part for part in parts if part]


def deployment(path: str) -> str | None:
    """Returns the deployment in an Azure path, which is Azure's name for a model."""
    named = _DEPLOYMENT.search(path[-1024:])
    return named[1] if named else None
