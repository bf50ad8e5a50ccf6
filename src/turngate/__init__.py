"""A validating reverse proxy for LLM APIs, and the same checks as a library.

Only the names here and in `turngate.testing` are public. They load on first use, because pytest imports this package
in every run, for its plugin.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from turngate.client.guarding import guard
    from turngate.engine.editor import Edit, Repaired
    from turngate.library import check, check_reply, project, repair, trim
    from turngate.model.findings import Finding, Report, RequestRejected
    from turngate.plugins.declaring import rule
    from turngate.plugins.request import Request

__version__ = "0.3.0"
__all__ = [
    "Edit",
    "Finding",
    "Repaired",
    "Report",
    "Request",
    "RequestRejected",
    "check",
    "check_reply",
    "guard",
    "project",
    "repair",
    "rule",
    "trim",
]

_HOMES = {
    **dict.fromkeys(("Finding", "Report", "RequestRejected"), "model.findings"),
    **dict.fromkeys(("check", "check_reply", "project", "repair", "trim"), "library"),
    **dict.fromkeys(("Edit", "Repaired"), "engine.editor"),
    "guard": "client.guarding",
    "rule": "plugins.declaring",
    "Request": "plugins.request",
}

if not TYPE_CHECKING:  # Type checkers would take any misspelt name for one that this provides.

    def __getattr__(name: str) -> object:
        if name == "testing":
            return import_module("turngate.testing")
        if name not in _HOMES:
            raise AttributeError(f"module 'turngate' has no attribute {name!r}")
        return getattr(import_module(f"turngate.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
