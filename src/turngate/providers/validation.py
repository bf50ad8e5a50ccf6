"""Finds the mistakes in provider files. Each message names the file and the key."""

import inspect
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from turngate.apis import APIS
from turngate.model.findings import LEVELS
from turngate.model.rule import Rule, Topic
from turngate.model.text import quote, unknown
from turngate.providers.files import NOT_LIMITS, Provider, ProviderFile, Table, providers_of

_Mistakes = Iterator[tuple[str, str]]  # Each is a key and what is wrong with it.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_HEADER = re.compile(r"[a-z0-9-]+")
_WORDS = {str: "a string", int: "a whole number", float: "a number", bool: "true or false"}
_TOP = {key: kind for key, kind in get_type_hints(Provider).items() if key not in ("name", "ancestors")}
_TOP |= {"extends": str, "without": Sequence[str]}
_CASE: dict[str, Any] = dict.fromkeys(LEVELS, Sequence[str])
_RULE = _CASE | {"models": Sequence[str], "own_host": bool, "on_platforms": Sequence[str], "evidence": str}
_RULE |= {"for": Mapping[str, Table]}
_REPLIES = dict.fromkeys(("short_ids", "reasoning_content", "thought_signature"), bool)
_QUIRK = dict.fromkeys(("at", "says", "matches", "substitute"), str) | dict.fromkeys(("reword", "remove_above"), int)
_QUIRK_KEYS: dict[str, Any] = {**_QUIRK, "above": float, "write": Any, "lossy": bool}
_REGEX_LIMITS = ("pattern", "restarted", "property_names")


class _Known(NamedTuple):
    """These are the names that a rule's table may use."""

    rules: Mapping[str, Rule]
    families: set[str]
    platforms: set[str]


def validated(
    files: Sequence[ProviderFile], known: Mapping[str, Provider], rules: Mapping[str, Rule]
) -> dict[str, Provider]:
    """Make providers of the files, beside those already known. The first mistake raises CatalogueError."""
    tables = {file: file.table() for file in files}
    for file, table in tables.items():
        _raise_first(file, _form(file.name, table, rules))
    made = providers_of(tables, known)
    everyone = {**known, **made}
    families = {name for one in (*known.values(), *made.values()) for name in one.families}
    names = _Known(rules, families, {one.name for one in everyone.values() if one.serves_as == "platform"})
    by_name = {file.name: file for file in files}
    for provider in made.values():  # A parent comes first, so a mistake that is inherited is found where it was made.
        _raise_first(by_name[provider.name], _meaning(provider, everyone, names))
    return made


def _raise_first(file: ProviderFile, mistakes: _Mistakes) -> None:
    for key, problem in mistakes:
        raise file.mistake(key, problem)


def _misfits(where: str, value: object, kind: Any) -> _Mistakes:
    """Compare a value with a type annotation."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):  # TOML has no null, so of `X | None` only X can be written.
        yield from _misfits(where, value, inner[0])
    elif origin is Literal:
        if value not in inner:
            yield where, f"it must be {' or '.join(map(quote, inner))}"
    elif origin in (Sequence, list):
        if type(value) is not list:
            yield where, "it must be a list"
        else:
            for index, one in enumerate(value):
                yield from _misfits(f"{where}[{index}]", one, inner[0])
    elif origin in (Mapping, dict):
        if type(value) is not dict:
            yield where, "it must be a table"
        else:
            for key, one in value.items():
                yield from _misfits(f"{where}.{key}", one, inner[1])
    elif kind in _WORDS and type(value) is not kind and (kind, type(value)) != (float, int):
        yield where, f"it must be {_WORDS[kind]}"


def _keys(prefix: str, table: Table, kinds: Mapping[str, Any]) -> _Mistakes:
    for key, value in table.items():
        if key in kinds:
            yield from _misfits(prefix + key, value, kinds[key])
        else:
            yield prefix + key, unknown("key", key, kinds)


def _names(where: str, what: str, given: Iterable[str], known: Iterable[str]) -> _Mistakes:
    return ((where, unknown(what, name, sorted(known))) for name in given if name not in known)


def _limits_of(rule: Rule) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(rule.check).parameters if rule.check else {}
    return {name: one for name, one in parameters.items() if one.kind is one.KEYWORD_ONLY}


def _form(name: str, table: Table, rules: Mapping[str, Rule]) -> _Mistakes:
    """Check one file by itself. Each step relies on those before it, since only the first mistake is read."""
    if not _NAME.fullmatch(name):
        yield "its name", "a profile's name has up to 64 letters, digits, dots, - and _"
    yield from _keys("", table, _TOP)
    yield from _keys("replies.", table.get("replies", {}), _REPLIES)
    if not _HEADER.fullmatch(table.get("key_header", "x")):
        yield "key_header", "it must be the name of a header, in lower case"
    for pattern in table.get("hosts", ()):
        if "://" in pattern:
            yield "hosts", f"write {quote(pattern)} without its scheme"
    for rule_id, own in table.get("rules", {}).items():
        where = f"rules.{rule_id}"
        yield from _names(where, "rule", [rule_id], rules)
        yield from _case(where, own, rules[rule_id], _RULE)
        for key, case in own.get("for", {}).items():
            yield from _case(f"{where}.for.{key}", case, rules[rule_id], _CASE)


def _case(where: str, table: Table, rule: Rule, keys: Mapping[str, Any]) -> _Mistakes:
    limits = {name: one.annotation for name, one in _limits_of(rule).items()}
    for key in table:
        if key not in keys and key not in limits:
            takes = f"the limits {', '.join(limits)}" if limits else "no limit"
            yield f"{where}.{key}", f"{unknown('key', key, [*keys, *limits])}. This rule takes {takes}"
    yield from _keys(f"{where}.", table, {**keys, **limits})
    homes = [api.name for api in APIS.values() if rule in api.rules]
    seen: set[str] = set()
    for level in (level for level in LEVELS if level in table):
        yield from _names(f"{where}.{level}", "API", table[level], APIS)
        if rule.is_contract or rule.topic >= Topic.REFUSAL:
            yield f"{where}.{level}", "this rule is the same for every provider, so set it with the `rules` setting"
        for api in table[level]:
            if api in seen:
                yield f"{where}.{level}", f"{api} already has a level"
            if homes and api not in homes:
                yield f"{where}.{level}", f"this rule is only for {' and '.join(homes)}"
            seen.add(api)
    for name in (name for name in table if name not in NOT_LIMITS):
        yield from _limit(f"{where}.{name}", name, table[name])


def _limit(where: str, name: str, value: Any) -> _Mistakes:
    """Check what a limit's type does not say."""
    if type(value) is int and value < 1:
        yield where, "it must be 1 or more"
    elif name in _REGEX_LIMITS:
        yield from _regex(where, value)
    elif name == "refused_values":
        for key, pattern in value.items():
            yield from _regex(f"{where}.{key}", pattern)
    elif name == "ranges":
        for key, ends in value.items():
            if len(ends) != 2 or not ends[0] <= ends[1]:
                yield f"{where}.{key}", "it must be [lowest, highest]"
    elif name == "quirks":
        for index, quirk in enumerate(value):
            yield from _quirk(f"{where}[{index}]", quirk)


def _regex(where: str, pattern: str, substitute: str = "") -> _Mistakes:
    try:
        re.sub(pattern, substitute, "")
    except (re.error, IndexError, OverflowError, RecursionError) as error:
        yield where, f"it is not a valid regular expression: {error}"


def _quirk(where: str, quirk: Table) -> _Mistakes:
    yield from _keys(f"{where}.", quirk, _QUIRK_KEYS)
    for key in ("at", "says", *(("matches",) if "above" not in quirk or "substitute" in quirk else ())):
        if key not in quirk:
            yield f"{where}.{key}", "it is missing"
    if quirk["at"].endswith("*"):
        yield f"{where}.at", "a field's name must follow *"
    yield from _regex(f"{where}.matches", quirk.get("matches", ""))
    yield from _regex(f"{where}.substitute", quirk.get("matches", ""), quirk.get("substitute", ""))


def _meaning(provider: Provider, everyone: Mapping[str, Provider], known: _Known) -> _Mistakes:
    """Check a provider, with all that it inherits, against the others."""
    others = {name for one in everyone.values() if one is not provider for name in one.families}
    for name in provider.families:
        if name in others or name in APIS or name in known.platforms:
            yield f"families.{name}", "an API, a platform or another file's family has this name"
    yield from _names("presumed", "family", provider.presumed, provider.families)
    for rule_id, table in provider.rules.items():
        where, cases = f"rules.{rule_id}", table.get("for", {})
        yield from _names(f"{where}.models", "family", table.get("models", ()), known.families)
        yield from _names(f"{where}.for", "API, family or platform", cases, {*APIS, *known.families, *known.platforms})
        for api in table.get("on_platforms", ()):
            if api not in table.get("reject", ()):
                yield f"{where}.on_platforms", f"{quote(api)} is not under reject"
        # An operator, or an error, may turn the rule on for any API and model, so it always needs these limits.
        for name, limit in _limits_of(known.rules[rule_id]).items():
            if limit.default is limit.empty and name not in table:
                yield f"{where}.{name}", "it is missing, and this rule needs it"
