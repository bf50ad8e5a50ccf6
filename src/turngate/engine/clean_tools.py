"""Caches which sets of tools have passed the rules, since an agent sends the same tools with every request."""

from collections.abc import Hashable

from turngate.model.request.view import View
from turngate.providers import Profile

_MAX_KEPT = 4096


class CleanTools:
    """It holds digests, and never text. With 20 tools, it saves over a tenth of a request's instructions."""

    def __init__(self) -> None:
        self._keys: set[Hashable] = set()

    @staticmethod
    def key(profile: Profile, view: View) -> Hashable | None:
        """Returns the cache key of a request's tools, which covers the whole of each field that declares one."""
        fields = dict.fromkeys([tool.path[0] for tool in view.tools])
        return (profile, *fields, *(view.digest_of(str(key)) for key in fields)) if fields else None

    def __contains__(self, key: Hashable | None) -> bool:
        return key in self._keys

    def add(self, key: Hashable) -> None:
        if len(self._keys) >= _MAX_KEPT and key not in self._keys:
            self._keys.clear()
        self._keys.add(key)
