"""Tells whether a request turns thinking on, which providers do in different ways."""

from turngate.model.findings import Json
from turngate.model.json.decoding import as_object


def thinks(body: Json, *, by_default: bool = False, switch: str | None = None) -> bool:
    """Tells whether thinking is certain to be on. `switch` is a provider's own boolean field for it."""
    if switch is not None:
        return body.get(switch) is True
    kind = as_object(body.get("thinking")).get("type")
    if kind is None and body.get("reasoning_effort") != "none":
        return by_default
    return bool(kind == "enabled")
