"""Holds the rule set: the contract, the provider rules that several APIs share, and each API's own."""

import functools

from turngate.apis import APIS
from turngate.model.rule import rules_in
from turngate.providers import Catalogue
from turngate.rules import plain
from turngate.rules.contract import body, choice, identity, pairing, policy
from turngate.rules.provider import (
    calls,
    content,
    error_places,
    images,
    options,
    order,
    quirks,
    reasoning,
    schemas,
    size,
    strict,
    tools,
    turns,
)
from turngate.rules.reply import replies

_SHARED = rules_in(
    body,
    policy,
    identity,
    pairing,
    choice,
    tools,
    calls,
    order,
    content,
    images,
    size,
    schemas,
    strict,
    options,
    quirks,
    reasoning,
    turns,
    error_places,
    plain,
    replies,
)


@functools.cache
def shipped() -> Catalogue:
    """Return the catalogue that comes with turngate. Code that has a `Checker` reads that one's catalogue instead."""
    return Catalogue.of((*_SHARED, *(rule for api in APIS.values() for rule in api.rules)), shipped)
