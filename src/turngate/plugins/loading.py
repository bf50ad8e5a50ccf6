"""Reads the plugins and the provider files that an operator names, and makes a catalogue with them.

Reading and running are separate steps. Another process is sent the text that was read, so it gets the same rules
even if a file has changed since.
"""

import functools
import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, TypeAlias

from turngate.model.text import inert
from turngate.providers import Catalogue
from turngate.providers.catalogue import Addition
from turngate.providers.files import CatalogueError, ProviderFile
from turngate.rules import shipped

Place: TypeAlias = str | os.PathLike[str]
Plugins: TypeAlias = Iterable[Place]


class Plugin(NamedTuple):
    path: str
    source: bytes
    package: str = ""  # That of a module, for its relative imports.


class Sources(NamedTuple):
    """The contents of all that the operator has named."""

    plugins: tuple[Plugin, ...] = ()
    providers: tuple[ProviderFile, ...] = ()

    def catalogue(self) -> Catalogue:
        """Run the plugins, once for each process and text. A mistake raises CatalogueError."""
        return _catalogue(self) if self.plugins or self.providers else shipped()


def load(plugins: Plugins = (), providers: Place | None = None) -> Catalogue:
    return read_sources(plugins, providers).catalogue() if plugins or providers is not None else shipped()


def read_sources(plugins: Plugins = (), providers: Place | None = None) -> Sources:
    names = [plugins] if isinstance(plugins, str | os.PathLike) else plugins
    try:
        found = tuple(dict.fromkeys(map(_plugin, names)))
        return Sources(found, () if providers is None else _provider_files(Path(providers)))
    except OSError as error:
        raise _mistake(f"cannot read {error.filename}: {error.strerror}") from None


def _mistake(message: str) -> CatalogueError:
    return CatalogueError(inert(message, 2000))


def _provider_files(folder: Path) -> tuple[ProviderFile, ...]:
    files = []
    for path in sorted(folder.iterdir()):
        if path.suffix == ".toml" and not path.name.startswith("."):
            try:
                files.append(ProviderFile(path.stem, str(path), path.read_text("utf-8-sig")))
            except UnicodeDecodeError:
                raise _mistake(f"{path} is not UTF-8") from None
    if not files:
        raise _mistake(f"{folder} holds no .toml file")
    return tuple(files)


def _plugin(place: Place) -> Plugin:
    """A name is that of a module if it could be, unless it ends in .py."""
    if not isinstance(place, str) or place.endswith(".py") or not all(map(str.isidentifier, place.split("."))):
        return Plugin(os.path.abspath(place), Path(place).read_bytes())
    try:
        spec = importlib.util.find_spec(place)  # This runs the packages above it.
    except ModuleNotFoundError as error:
        raise _mistake(f"the plugin {place} was not found: {error}") from None
    except (Exception, SystemExit) as error:
        raise _mistake(f"the package of the plugin {place} raised {type(error).__name__}: {error}") from error
    if spec is None or not (spec.origin or "").endswith(".py"):
        raise _mistake(f"the plugin {place} is no module on Python's path, and a file's name must end in .py")
    return Plugin(str(spec.origin), Path(str(spec.origin)).read_bytes(), spec.parent or "")


@functools.lru_cache(maxsize=16)
def _catalogue(sources: Sources) -> Catalogue:
    additions: dict[str, Addition] = {}
    for plugin in sources.plugins:
        for addition in _run(plugin):
            rule = addition.rule
            if rule.id in shipped().rules:
                raise _mistake(f"{rule.evidence}: {rule.id} is the id of a built-in rule, so give yours another name")
            # One plugin may import another's rule, which is then declared twice at one place.
            if (other := additions.setdefault(rule.id, addition).rule).evidence != rule.evidence:
                raise _mistake(f"{rule.evidence}: {rule.id} is also the id of the rule in {other.evidence}")
    return shipped().extended(list(additions.values()), sources.providers, sources.catalogue)


def _run(plugin: Plugin) -> list[Addition]:
    """The module is a new one, under a name of ours, so it hides no other and a reload sees its new text."""
    from turngate.plugins.declaring import declared_by, last_line_in  # Most starts have no plugin.

    module = ModuleType(f"_turngate_plugin_{hashlib.sha256(os.fsencode(plugin.path)).hexdigest()[:12]}")
    module.__file__, module.__package__ = plugin.path, plugin.package
    sys.modules[module.__name__] = module  # dataclasses look a class's module up here.
    try:
        exec(compile(plugin.source, plugin.path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        line, text = last_line_in(plugin.path, error), str(error)
        if isinstance(error, SyntaxError) and error.filename == plugin.path:
            line, text = error.lineno, error.msg
        raise _mistake(f"{plugin.path}, line {line or 1}: {type(error).__name__}: {text}") from error
    if not (additions := list(filter(None, map(declared_by, vars(module).values())))):
        raise _mistake(f"{plugin.path} has no rule: put @turngate.rule() above a function")
    return additions
