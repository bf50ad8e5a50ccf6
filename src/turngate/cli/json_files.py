"""The values of a JSON file, for commands that read no requests."""

from turngate.formats.json_values import values

__all__ = ["values"]
