"""For test suites: a strict provider on a real socket, and the same check for a fake of your own.

The names load on first use, so that the pytest plugin costs nothing to a suite that does not use it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from turngate.testing.assertions import assert_valid
    from turngate.testing.provider import StrictProvider

__all__ = ["StrictProvider", "assert_valid"]

_HOMES = {"StrictProvider": "provider", "assert_valid": "assertions"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'turngate.testing' has no attribute {name!r}")
        return getattr(import_module(f"turngate.testing.{_HOMES[name]}"), name)
