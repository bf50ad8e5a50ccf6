"""Holds a call's arguments to its tool's JSON Schema, with the `schema` extra."""

from importlib.util import find_spec
from typing import Any

from turngate.model.decoding import as_object
from turngate.model.findings import Json, show_path
from turngate.model.text import quote


def require_validator() -> None:
    if find_spec("jsonschema") is None:
        raise ValueError(
            "the rule reply_arguments_violate_schema needs turngate[schema]. In a clone: pip install '.[schema]'"
        )


def violation(schema: Any, arguments: Json) -> str | None:
    """The first, in words that come from the schema alone. The validator's own would quote the arguments."""
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    try:
        # With a registry of its own, a validator fetches nothing.
        validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        error = next(validator.iter_errors(arguments), None)
    except Exception:  # noqa: BLE001 - on a caller's broken schema it may raise anything.
        return None
    if error is None:
        return None
    where = show_path(tuple(error.absolute_schema_path)) or "its root"
    if error.validator == "required" and isinstance(error.validator_value, list):
        missing = next(name for name in error.validator_value if name not in as_object(error.instance))
        return f"{quote(str(missing))} is missing ({where})"
    return f"they break {where}"
