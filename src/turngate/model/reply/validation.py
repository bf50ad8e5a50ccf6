"""Runs a caller's JSON Schema, with the `schema` extra. Nothing here bounds the time that takes."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias


class Violation(NamedTuple):
    """Describes a violation by the schema alone, because the validator's own message would quote the value."""

    keyword: tuple[str | int, ...]  # This is the violated keyword's path in the schema.
    missing: str | None = None  # This is the name of a required property that is missing.


class NoVerdict(NamedTuple):
    reason: str


Validity: TypeAlias = Violation | NoVerdict | None  # It is None if the value is valid.
Validate: TypeAlias = Callable[[Any, Any], Validity]


def validate(schema: Any, value: Any) -> Validity:
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    try:
        # With a registry of its own, a validator fetches nothing.
        validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        error: Any = next(validator.iter_errors(value), None)
    except Exception:  # noqa: BLE001 - on a caller's broken schema it may raise anything.
        return NoVerdict("the schema cannot be used")
    if error is None:
        return None
    required = error.validator_value if error.validator == "required" else None
    missing = next(str(name) for name in required if name not in error.instance) if type(required) is list else None
    return Violation(tuple(error.absolute_schema_path), missing)
