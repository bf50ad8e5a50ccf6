"""Validates a call's arguments against its tool's JSON Schema. It needs the `schema` extra."""

from importlib.util import find_spec
from typing import Any

from turngate.model.findings import show_path
from turngate.model.reply.outputs import UNJUDGED
from turngate.model.reply.validation import NoVerdict, Validate
from turngate.model.text import quote


class NotChecked(Exception):
    """The arguments could not be validated. The exception's text gives the reason."""


def require_validator() -> None:
    if find_spec("jsonschema") is None:
        raise ValueError(
            "the rule reply_arguments_violate_schema needs turngate[schema]. In a clone: pip install '.[schema]'"
        )


def violation(schema: Any, arguments: Any, validate: Validate) -> str | None:
    """Describes the first violation, if there is one. Raises NotChecked if there is no verdict."""
    if arguments is UNJUDGED:
        raise NotChecked("they came in pieces, or are nested too deeply")
    if schema is UNJUDGED:
        raise NotChecked("several tools have that name")
    found = validate(schema, arguments)
    if found is None:
        return None
    if isinstance(found, NoVerdict):
        raise NotChecked(found.reason)
    where = show_path(found.keyword) or "its root"
    return f"they break {where}" if found.missing is None else f"{quote(found.missing)} is missing ({where})"
