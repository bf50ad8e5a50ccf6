"""A lesson is an edit that a refusal called for, in a form that holds no text and can be repeated on later requests.

It keeps digests of the things that were blamed, and applies only to a request that holds all of them. One of them was
the cause, so such a request would be refused too. Any other request is left as it is.
"""

import hashlib
from typing import NamedTuple

from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import encode, value_at, without
from turngate.model.request.media import is_media
from turngate.model.request.view import View
from turngate.providers import GENERIC


class Lesson(NamedTuple):
    rule: str
    source: str = GENERIC  # The provider whose limits the rule had, or the way of a plain step.
    marks: frozenset[bytes] | None = None  # What was blamed. None, in a lesson not yet followed, blames all it finds.
    lossy: bool = False  # Its fixes may lose something, and so touch only what it covers.
    spreads: bool = False  # In its own conversation it also covers more of the same, but never media, tools or options.
    named: bool = False  # The error itself named what it blames.
    limit: int | None = None  # A limit that the error gave.
    call_id: str | None = None  # A call that the error named. Such a lesson is not remembered.
    blind: bool = False  # It loses something, and nothing but a 200 says that this was needed.
    for_model: bool = False  # It holds for other conversations with the model too.
    conditional: bool = False  # The error spoke of another field too, so elsewhere what it blames may be accepted.


def digest(value: object) -> bytes:
    return hashlib.sha256(encode(value)).digest()[:16]


class Marker:
    """Gives each fault the digest of the very thing that it is about: that image, that schema, that value."""

    def __init__(self) -> None:
        self._digests: dict[int, tuple[object, bytes]] = {}  # The value is kept so that its id is not used again.
        self._view: View | None = None
        self._parts: dict[Path, Json] = {}
        self._tools: dict[Path, Json] = {}

    def mark(self, view: View, fault: Fault) -> bytes:
        keys = [key for key in fault.path if isinstance(key, str)]
        if fault.subject is not None:
            return digest(fault.subject)
        owner = self._owner(view, fault.path)
        if owner is None and (owner := value_at(view.body, fault.path)) is None and len(fault.path) > 1:
            owner = value_at(view.body, fault.path[:-1])
        return digest([keys[-1:] if keys[:1] == [view.key] else keys, self._digest(owner).hex()])

    def is_precious(self, view: View, fault: Fault) -> bool:
        """Media, tools and options are the caller's own choices. One of them says nothing about another."""
        return fault.subject is None and (fault.path[:1] != (view.key,) or self._owner(view, fault.path) is not None)

    def _owner(self, view: View, path: Path) -> object:
        """Find the tool or the media that holds this place."""
        if view is not self._view:
            self._view, self._parts = view, dict(view.all_parts())
            self._tools = {one.entry: one.spec for one in view.tools}
        for place in (path[:length] for length in range(len(path), 1, -1)):
            if place in self._tools:
                return self._tools[place]
            if place in self._parts and is_media(view, self._parts[place]):
                return self._parts[place]
        return None

    def _digest(self, value: object) -> bytes:
        if id(value) not in self._digests:  # Agents move their cache markers between requests.
            steady = without(value, "cache_control") if type(value) is dict else value
            self._digests[id(value)] = value, digest(steady)
        return self._digests[id(value)][1]
