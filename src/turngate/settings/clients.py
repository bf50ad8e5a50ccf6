"""The check as `[clients.PATTERN]` changes it. Callers name themselves, so no name may get one past a bound."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from turngate.engine.check import Checker
from turngate.model.findings import Level
from turngate.rules import RULES
from turngate.rules.contract.body import reserved_field_override
from turngate.rules.contract.policy import session_mismatch

# The rules by which a policy or `history` is kept.
_GUARDS = frozenset(rule.id for rule in RULES.values() if rule.binding) | {session_mismatch.id}
_HELD = {**RULES, reserved_field_override.id: replace(reserved_field_override, binding="guarded")}


class _HoldingChecker(Checker):
    """`observe` lets a policy's reserved fields through. The operator may choose that, and a caller may not."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.rule_set = _HELD

    def __reduce__(self) -> tuple[Any, ...]:
        return _HoldingChecker, super().__reduce__()[1]


def checker_for_client(base: Checker, rules: Mapping[str, Level], *, stops_enforcing: bool) -> Checker:
    """`stops_enforcing`: the client is in `observe`, and its upstream is not."""
    if base.is_guarded:
        rules = {rule_id: level for rule_id, level in rules.items() if level == "reject" or rule_id not in _GUARDS}
    kind = _HoldingChecker if stops_enforcing and base.is_guarded else Checker
    return kind(base.profile, base.history, {**base.overrides, **rules}, base.policy, base.max_depth, base.profiles)
