"""Codex reads no base URL variable, so `turngate run` gives it the proxy's address as a `-c` option."""

import subprocess
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from turngate.cli.run.variables import add_upstream, chosen_path, ending_of
from turngate.model.json.decoding import as_object, as_text, value_at
from turngate.model.text import quote
from turngate.settings import Settings, SettingsError
from turngate.settings.base_urls import OPENAI_URL

_CHATGPT_URL = "https://chatgpt.com/backend-api/codex"
_BUILT_IN = "openai"
_LOGIN_TIMEOUT = 20
_SYSTEM_CONFIG = Path("/etc/codex/config.toml")


class Redirect(NamedTuple):
    key: str  # This setting holds the base URL of the provider in use.
    path: str  # This follows the proxy's origin in the URL.

    def command(self, command: Sequence[str], origin: str) -> list[str]:
        """Adds our option after the last `-c`, because one after a subcommand makes Codex forget all earlier ones."""
        at = max((end for _, end in _options(command, "-c", "--config")), default=1)
        return [*command[:at], "-c", f'{self.key}="{origin}{self.path}"', *command[at:]]


def is_codex(command: Sequence[str]) -> bool:
    return Path(command[0]).stem == "codex"


def redirect(command: Sequence[str], environ: Mapping[str, str], given: Settings, made: Settings) -> Redirect:
    """If the `given` settings choose no upstream, the one that Codex would have called is added to `made`."""
    layers = _layers(command, environ)
    provider = "oss" if "--oss" in command else _setting(layers, "model_provider") or _BUILT_IN
    key = ("openai_base_url",) if provider == _BUILT_IN else ("model_providers", provider, "base_url")
    name, held = ".".join(key), _setting(layers, *key)
    if provider != _BUILT_IN and (not held or "." in provider):
        raise SettingsError(
            f"Codex would bypass the proxy, since no option sets the base URL of its provider {quote(provider)}: "
            "choose one that has a base_url under [model_providers], and no dot in its name"
        )
    path = chosen_path(given, "codex" if held or "codex" in given.upstreams else _BUILT_IN, "/v1")
    if path is not None:
        return Redirect(name, path)
    url = held or (_CHATGPT_URL if _uses_chatgpt(command, environ) else OPENAI_URL)
    if (path := add_upstream(made, "codex", url)) is None:
        raise SettingsError(f"Codex's {name} holds no usable URL")
    return Redirect(name, path + ending_of(url))


def _options(command: Sequence[str], short: str, long: str) -> Iterator[tuple[str, int]]:
    """Yields each value of an option, with the index of the argument that follows it."""
    for index, word in enumerate(takewhile("--".__ne__, command)):
        if word in (short, long):
            yield from ((value, index + 2) for value in command[index + 1 : index + 2])
        elif word.startswith((short, f"{long}=")):
            yield word.removeprefix(long if word.startswith(long) else short).removeprefix("="), index + 1


def _layers(command: Sequence[str], environ: Mapping[str, str]) -> list[dict[str, Any]]:
    """Returns Codex's settings, the strongest first: its options, its profile, the user's file and the system's."""
    home = Path(environ.get("CODEX_HOME") or Path.home() / ".codex")
    options = [_override(value) for value, _ in _options(command, "-c", "--config")][::-1]
    configs = [_read(home / "config.toml"), _read(_SYSTEM_CONFIG)]
    named = [value for value, _ in _options(command, "-p", "--profile")]
    profile = named[-1] if named else _setting([*options, *configs], "profile")
    if not profile:
        return [*options, *configs]
    # Older releases keep a profile in a table, and newer ones in a file of its own.
    return [
        *options,
        _read(home / f"{profile}.config.toml"),
        *(as_object(value_at(config, ("profiles", profile))) for config in configs),
        *configs,
    ]


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read Codex's settings in {path}: {error}") from None


def _override(option: str) -> dict[str, Any]:
    """Codex takes a value that is not TOML as text."""
    key, _, text = (part.strip() for part in option.partition("="))
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip("\"'")
    for name in reversed(key.split(".")):
        value = {name: value}
    return as_object(value)


def _setting(layers: Sequence[dict[str, Any]], *key: str) -> str:
    return next(filter(None, (as_text(value_at(layer, key)) for layer in layers)), "")


def _uses_chatgpt(command: Sequence[str], environ: Mapping[str, str]) -> bool:
    """A subscription has a host of its own. Codex itself says how it is signed in, so we read no credentials."""
    if environ.get("CODEX_API_KEY") and not {"exec", "e"}.isdisjoint(command):
        return False
    status = [command[0], "login", "status"]
    try:
        said = subprocess.run(status, env=environ, input=b"", capture_output=True, timeout=_LOGIN_TIMEOUT, check=False)
    except OSError:
        return False  # Starting the command fails in the same way, and that is reported.
    except subprocess.TimeoutExpired:
        raise SettingsError("`codex login status` did not answer, so pass --upstream") from None
    return b"using ChatGPT" in said.stdout + said.stderr
