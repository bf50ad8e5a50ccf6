"""Says whether a client can move to `enforce`, and which rules must be relaxed for it first.

The advice for a client rests on that client's own requests alone. It makes one promise: if it calls a client ready,
then `enforce` with the advised rules rejects none of the observed requests that the provider accepted.
"""

import glob
import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from turngate.model.text import count
from turngate.rules.contract.body import invalid_shape, reserved_field_override
from turngate.rules.contract.policy import session_mismatch
from turngate.store.clients import OTHERS
from turngate.store.counts import Fate, Rows, total

Readiness = Literal["ready", "after_rules", "not_ready", "enforced", "too_few"]

_FEW = 100  # With fewer requests than this, the advice says that it has little evidence.
# These rules guard the operator's own restrictions, and so a client's entry cannot always relax them.
_GUARDS = frozenset({reserved_field_override.id, session_mismatch.id})


class Advice(NamedTuple):
    readiness: Readiness
    text: str
    rules: Sequence[str] = ()  # These rules are to become warnings for the client.


def advise(name: str, rows: Rows, modes: Collection[str | None]) -> Advice:
    """`modes` has the mode of the client's latest request at each upstream, or None where that was not recorded."""
    if name == OTHERS:
        return Advice("not_ready", "These clients were counted together, so nothing is known of any one of them.")
    observed = [row for row in rows if row[0].event == "would_reject"]
    worked = [row for row in observed if row[0].answer == "accepted"]
    tolerated = {rule for fate, _ in worked for rule in _rejecting(fate)}
    rejected = [row for row in rows if row[0].event == "rejected"]
    mended = total(row for row in rows if row[0].event == "repaired" or row[0].refusal == "rescued")

    if set(modes) == {"enforce"} or (None in modes and rejected and not observed and not mended):
        return _already_enforced(rejected, tolerated)
    if obstacle := _obstacle(observed, worked, tolerated):
        return obstacle
    if mended:
        return Advice("not_ready", f"{count(mended, 'request')} went through only after edits. Fix the client first.")
    if worked:
        text = f"Relax {_listed(tolerated)} first, or enforcing would reject {_requests(worked)} that worked."
        return Advice("after_rules", text, sorted(tolerated))
    if not (requests := total(row for row in rows if row[0].measured)):
        return Advice("too_few", "Only its faults were recorded. Its clean requests were not counted.")
    text = "Enforcing would have rejected none of its requests."
    if observed:
        text = f"Enforcing would have rejected {_requests(observed)} that would fail anyway."
    elif rejected:
        text = f"Enforcing would have rejected only the {_requests(rejected)} that turngate rejected already."
    return Advice("ready", text + (f" This is based on only {count(requests, 'request')}." if requests < _FEW else ""))


def with_nameless(advice: Advice, nameless: Rows) -> Advice:
    """In a busy hour the rarest clients lose their names, so some of a client's requests may be among `nameless`."""
    worked = [row for row in nameless if row[0].event == "would_reject" and row[0].answer == "accepted"]
    if advice.readiness not in ("ready", "after_rules") or all(
        _rejecting(fate) <= set(advice.rules) for fate, _ in worked
    ):
        return advice
    doubt = f"Enforcing would reject {_requests(worked)} under {OTHERS} that worked, and some may be this client's."
    return Advice("not_ready", f"{doubt} Read the report for a time without {OTHERS}.", advice.rules)


def _already_enforced(rejected: Rows, tolerated: set[str]) -> Advice:
    text = f"It is in enforce mode already, which has rejected {_requests(rejected)}."
    if needless := [row for row in rejected if tolerated.issuperset(_rejecting(row[0]) or [""])]:
        rules = _listed({rule for fate, _ in needless for rule in _rejecting(fate)})
        text += f" {total(needless):,} broke only {rules}, which the provider had accepted before."
    return Advice("enforced", text)


def _obstacle(observed: Rows, worked: Rows, tolerated: set[str]) -> Advice | None:
    """Returns why it would be unsafe to enforce even with the `tolerated` rules relaxed, if there is a reason."""
    # A refusal is put down to the rules that the provider never let pass. If there is none, its answers are mixed.
    refused = [_rejecting(fate) for fate, _ in observed if fate.answer == "refused"]
    mixed = {rule for rules in refused if rules <= tolerated for rule in rules}
    confirmed = {rules - tolerated for rules in refused} - {frozenset()}
    for rules, reason in (
        (mixed, "The provider only sometimes refuses {}, so fix the client first."),
        (tolerated & _GUARDS, "Relaxing {} could let a request past your own settings, so fix the client first."),
    ):
        if rules:
            risk = f"Enforcing would reject {_requests(worked)} that worked."
            return Advice("not_ready", f"{risk} {reason.format(_listed(rules))}")

    if unread := [row for row in worked if invalid_shape.id in _rejecting(row[0])]:
        text = (
            f"{_requests(unread)} worked, but the check stopped at {invalid_shape.id} and may have missed other rules. "
            "Relax it, keep observing, and then read the report for the time since."
        )
        return Advice("not_ready", text, sorted(tolerated))
    if partial := [row for row in worked if not row[0].is_complete]:
        text = (
            f"{_requests(partial)} worked, but may have broken more rules than were recorded, as in an older release. "
            "Keep observing, and then read the report for the time since."
        )
        return Advice("not_ready", text)

    def is_settled(fate: Fate) -> bool:
        rules = _rejecting(fate)
        return (rules <= tolerated and fate.is_complete) or any(proven <= rules for proven in confirmed)

    if unknown := [row for row in observed if not row[0].answer and not is_settled(row[0])]:
        return Advice(
            "not_ready", f"It is not known if the provider accepts {count(total(unknown), 'flagged request')}."
        )
    return None


def _rejecting(fate: Fate) -> frozenset[str]:
    return frozenset(fate.rules("reject"))


def _requests(rows: Rows) -> str:
    return count(total(rows), "request")


def _listed(rules: Collection[str]) -> str:
    return ", ".join(sorted(rules))


def settings_for(advice: Mapping[str, Advice]) -> str:
    """Returns the lines of a config file that relax each client's rules, and no other client's."""
    return "\n".join(
        f"[clients.{_key(glob.escape(name))}.rules]\n" + "".join(f'{_key(rule)} = "warn"\n' for rule in own.rules)
        for name, own in sorted(advice.items())
        if own.rules
    )


def _key(text: str) -> str:
    """Callers choose their names, so a key is quoted unless it is plain. A JSON string is valid in TOML, too."""
    return text if re.fullmatch(r"[\w-]+", text, re.ASCII) else json.dumps(text, ensure_ascii=False)
