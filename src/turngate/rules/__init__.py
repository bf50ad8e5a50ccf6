"""The rule set: the contract, the provider rules that several APIs share, and each API's own."""

import functools
from collections.abc import Mapping
from types import MappingProxyType

from turngate import providers
from turngate.apis import APIS
from turngate.model.findings import Api
from turngate.model.rule import Rule, Topic, rules_in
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
_OWN = (rule for api in APIS.values() for rule in api.rules)
RULES: Mapping[str, Rule] = MappingProxyType({one.id: one for one in sorted((*_SHARED, *_OWN), key=lambda r: r.topic)})


@functools.cache
def apis_of(rule: Rule) -> tuple[Api, ...]:
    """Contract and reply rules hold on every API. Any other holds on its own, or on those that a provider lists."""
    listed = {api for _, _, api in providers.levels(rule.id)}
    everywhere = rule.is_contract or (rule.topic in (Topic.REFUSAL, Topic.PLAIN, Topic.REPLY) and rule in _SHARED)
    return tuple(name for name, api in APIS.items() if everywhere or rule in api.rules or name in listed)
