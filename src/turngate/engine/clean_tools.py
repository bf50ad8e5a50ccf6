"""Caches which sets of tools have passed the rules, since an agent sends the same tools with every request."""

import hashlib
import marshal
from collections.abc import Hashable, Sequence

from turngate.model.request.view import Tool
from turngate.providers import Profile

_MAX_KEPT = 4096


class CleanTools:
    """It holds digests, and never text. With 20 tools, it saves a sixth of a request's instructions."""

    def __init__(self) -> None:
        self._keys: set[Hashable] = set()

    @staticmethod
    def key(profile: Profile, tools: Sequence[Tool]) -> Hashable | None:
        """Returns the cache key of these tools, or None if they cannot be cached."""
        try:  # marshal is the quickest. It may write equal values in two ways, which costs only one more check.
            return (profile, hashlib.sha256(marshal.dumps(list(map(tuple, tools)))).digest()) if tools else None
        except ValueError:  # The tools hold an ExactNumber.
            return None

    def __contains__(self, key: Hashable | None) -> bool:
        return key in self._keys

    def add(self, key: Hashable) -> None:
        if len(self._keys) >= _MAX_KEPT and key not in self._keys:
            self._keys.clear()
        self._keys.add(key)
