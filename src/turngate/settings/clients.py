"""Applies `[clients.PATTERN]` to the check. Callers name themselves, so no name may lift an operator's restriction."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from turngate.engine.check import Checker
from turngate.model.findings import Level
from turngate.rules.contract.body import reserved_field_override
from turngate.rules.contract.policy import session_mismatch


class _HoldingChecker(Checker):
    """`observe` lets a policy's reserved fields through. The operator may choose that, and a caller may not."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        held = replace(reserved_field_override, binding="guarded")
        self.rule_set = {**self.rule_set, held.id: held}


def checker_for_client(base: Checker, rules: Mapping[str, Level], *, stops_enforcing: bool) -> Checker:
    """With `stops_enforcing`, the client is in `observe` mode and its upstream is not."""
    if base.is_guarded:  # These rules enforce a policy or `history`.
        guards = {rule.id for rule in base.rule_set.values() if rule.binding} | {session_mismatch.id}
        rules = {rule_id: level for rule_id, level in rules.items() if level == "reject" or rule_id not in guards}
    kind = _HoldingChecker if stops_enforcing and base.is_guarded else Checker
    levels = {**base.overrides, **rules}
    return kind(base.profile, base.history, levels, base.policy, base.max_depth, base.profiles, base.catalogue)
