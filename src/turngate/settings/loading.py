"""Combines flags, the environment and a TOML file into one set of settings."""

import codecs
import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from turngate.model.text import inert, unknown
from turngate.settings import TABLES, Settings, SettingsError

_PREFIX = "TURNGATE_"
_REPEATED_FLAGS = {"rules": "--rule", "plugins": "--plugin"}
# Kubernetes sets these for every Service whose name starts with "turngate".
_SERVICE_LINK = re.compile(r"TURNGATE_(\w+_)?(SERVICE_HOST|SERVICE_PORT\w*|PORT_\d+_(TCP|UDP|SCTP)\w*)")


def load(flags: Mapping[str, object], environ: Mapping[str, str], file: Path | None) -> tuple[Settings, list[str]]:
    """A flag beats the environment, which beats the file. Returns warnings too."""
    values = _read_file(file) if file else {}
    sources = dict.fromkeys(values, str(file))
    warnings = []
    for variable, text in environ.items():
        name = variable.removeprefix(_PREFIX).lower()
        if not variable.startswith(_PREFIX) or not text or name == "config" or _is_service_link(variable, text):
            continue
        if name in Settings.model_fields:
            values[name] = _merged(values.get(name), _table(variable, text)) if name in TABLES else text
            sources[name] = " or ".join(filter(None, (variable, sources.get(name) if name in TABLES else None)))
        else:
            warnings.append(unknown("variable", variable, (_PREFIX + key.upper() for key in Settings.model_fields)))
    for name, value in flags.items():
        if value is not None:
            values[name] = _merged(values.get(name), value)
            sources[name] = _REPEATED_FLAGS.get(name) or f"--{name.replace('_', '-')}"
    try:
        return Settings.model_validate(values), warnings
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        place = ".".join(inert(str(part)) for part in first["loc"])
        source = sources.get(str(first["loc"][0])) if place else file
        complaint = first["msg"].removeprefix("Value error, ").replace("Input should", "it must")
        raise SettingsError(f"{place} (from {source}): {complaint}" if place else f"{source}: {complaint}") from None


def _is_service_link(variable: str, text: str) -> bool:
    return bool(_SERVICE_LINK.fullmatch(variable)) or (variable.endswith("_PORT") and text.startswith(("tcp:", "udp:")))


def _table(variable: str, text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise SettingsError(f'{variable} must be a JSON object, such as {{"name": "value"}}') from None


def _merged(under: object, over: object) -> object:
    """Tables combine key by key, so that one variable need not repeat a file's whole table."""
    if isinstance(under, dict) and isinstance(over, dict):
        return {**under, **{key: _merged(under.get(key), value) for key, value in over.items()}}
    return over


def _read_file(file: Path) -> dict[str, Any]:
    try:
        data = file.read_bytes()
        return tomllib.loads(data.decode(json.detect_encoding(data.removeprefix(codecs.BOM_UTF8))).lstrip("\ufeff"))
    except OSError as error:
        raise SettingsError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise SettingsError(f"{file} is neither UTF-8 nor UTF-16 (byte {error.start}): save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{file} is not valid TOML: {error}") from None
