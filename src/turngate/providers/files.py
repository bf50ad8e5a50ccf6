"""Reads providers' TOML files, and fills in what one inherits from another through `extends`."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, Literal, NamedTuple

from turngate.model.findings import LEVELS
from turngate.model.text import inert, quote, unknown

GENERIC = "generic"
NOT_LIMITS = (*LEVELS, "models", "own_host", "on_platforms", "evidence", "for")
Table = Mapping[str, Any]
_NEVER_IN_A_NAME = re.compile(r"[A-Z/:@](?![^\[]*\])")  # Of a model, once normalised. A set such as [-:] may have one.


class CatalogueError(ValueError):
    """A provider file or a plugin has a mistake. The message is one line that names the file and the place."""


@dataclass(frozen=True)
class Provider:
    name: str
    position: int = 100  # In listings. A rule that a profile lacks takes the limits of the first that has it.
    hosts: Sequence[str] = ()  # Shell patterns, with a port or the start of a path if need be.
    key_header: str | None = None  # Where it reads a key, if its API does not say.
    otel_name: str | None = None  # As OpenTelemetry's conventions call it, if not by `name`.
    makes: Sequence[str] = ()  # The models whose maker it is.
    serves_as: Literal["gateway", "platform"] | None = None  # It serves other makers' models.
    checked: str = ""  # The month in which the evidence was last read.
    families: Mapping[str, Sequence[str]] = field(default_factory=dict)
    presumed: Mapping[str, Sequence[str]] = field(default_factory=dict)  # For a family, newer models that may belong.
    rules: Mapping[str, Table] = field(default_factory=dict)
    replies: Mapping[str, bool] = field(default_factory=dict)  # Habits that the strict provider copies.
    ancestors: Sequence[str] = ()  # The providers that it extends, the nearest first.


class ProviderFile(NamedTuple):
    name: str  # The profile's name.
    path: str
    text: str

    def mistake(self, key: str, problem: str) -> CatalogueError:
        return CatalogueError(inert(f"{self.path}: {key}: {problem}", 2000))

    def table(self) -> Table:
        try:
            return tomllib.loads(self.text)
        except (ValueError, RecursionError) as error:
            raise CatalogueError(inert(f"{self.path} is not valid TOML: {error}", 2000)) from None


def shipped_files() -> list[ProviderFile]:
    found = (file for file in resources.files(__package__).iterdir() if file.name.endswith(".toml"))
    return [ProviderFile(file.name.removesuffix(".toml"), file.name, file.read_text("utf-8")) for file in found]


def providers_of(tables: Mapping[ProviderFile, Table], known: Mapping[str, Provider]) -> dict[str, Provider]:
    """Make a provider of each file, each after its parent. A file that extends its own name amends a known one."""
    files = {file.name: file for file in tables}
    made: dict[str, Provider] = {}

    def make(file: ProviderFile, heirs: tuple[str, ...]) -> Provider:
        if file.name not in made:
            name, parent = tables[file].get("extends"), None
            if file.name in known and name != file.name:
                said = f'{file.name} is a built-in profile. Write extends = "{file.name}" to amend it'
                raise file.mistake("extends", f"{said}, or give the file another name")
            if name in heirs:
                raise file.mistake("extends", f"{name} extends this file in turn")
            if name in files and name != file.name:
                parent = make(files[name], (*heirs, file.name))
            elif name is not None and (parent := known.get(name)) is None:
                raise file.mistake("extends", unknown("profile", name, {*known, *files} - {file.name}))
            made[file.name] = _provider(file, tables[file], parent)
        return made[file.name]

    for file in tables:
        make(file, ())
    return made


def _provider(file: ProviderFile, table: Table, parent: Provider | None) -> Provider:
    own = {key: value for key, value in table.items() if key not in ("extends", "without")}
    for family, patterns in table.get("families", {}).items():
        if pattern := next((one for one in patterns if _NEVER_IN_A_NAME.search(one)), None):
            said = f"no model fits {quote(pattern)}, since a name is compared in lower case, with no owner/ and no :tag"
            raise file.mistake(f"families.{family}", said)
    left_out = table.get("without", ())
    for rule_id in left_out:
        if parent is None:
            raise file.mistake("without", "it needs extends")
        if rule_id not in parent.rules:
            raise file.mistake("without", unknown(f"rule of {parent.name}", rule_id, parent.rules))
    if parent is None:
        return Provider(file.name, **own)
    rules = {rule_id: one for rule_id, one in parent.rules.items() if rule_id not in left_out}
    rules |= {rule_id: _amended(rules.get(rule_id, {}), one) for rule_id, one in own.get("rules", {}).items()}
    # Hosts and models select one provider, so they pass only to a file that takes the parent's place.
    kept: Table = {"key_header": parent.key_header, "serves_as": parent.serves_as}
    if parent.name == file.name:
        kept = vars(parent)
    joined = {key: {**kept.get(key, {}), **own.get(key, {})} for key in ("families", "presumed")}
    joined |= {"rules": rules, "replies": {**parent.replies, **own.get("replies", {})}}
    return Provider(**{**kept, **own, **joined, "name": file.name, "ancestors": (parent.name, *parent.ancestors)})


def _amended(inherited: Table, own: Table) -> Table:
    """Each key of `own` replaces the inherited one. An API to which it gives a level loses its inherited levels."""
    named = {api for level in LEVELS for api in own.get(level, ())}
    table = {**_without_levels(inherited, named), **own}
    cases = {key: _without_levels(case, named) for key, case in inherited.get("for", {}).items()}
    cases |= {key: _amended(cases.get(key, {}), case) for key, case in own.get("for", {}).items()}
    if cases:
        table["for"] = cases
    if "on_platforms" in inherited and "on_platforms" not in own:
        table["on_platforms"] = [api for api in inherited["on_platforms"] if api in table.get("reject", ())]
    return table


def _without_levels(table: Table, apis: Iterable[str]) -> Table:
    return {key: [api for api in value if api not in apis] if key in LEVELS else value for key, value in table.items()}
