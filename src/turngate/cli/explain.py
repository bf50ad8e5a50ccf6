"""Implements `turngate explain`."""

import re
import textwrap

import click

from turngate.cli.common import Failure, catalogue_options, say
from turngate.model.rule import Rule, Topic
from turngate.model.text import unknown
from turngate.providers import Catalogue
from turngate.rules import reference
from turngate.telemetry import account
from turngate.telemetry.display import paint

_OUR_OWN = re.compile(r"turngate: (\w+)")
_OWN_CODES = "The codes of the proxy's own errors, such as upstream_timeout, are in docs/relay.md."
_TRY_REPAIR = "If the error points to a field, `turngate repair FILE --lossy --error TEXT` can fix that."


@click.command()
@click.argument("text", metavar="RULE_OR_ERROR")
@catalogue_options
def explain(text: str, catalogue: Catalogue) -> None:
    """Explain a rule, given its id or a provider's error message."""
    rule, *others = _rules_for(text, catalogue)
    say(f"{click.style(rule.id, bold=True)}: {reference.scope(rule, catalogue)}\n")
    is_built_in = rule.topic != Topic.PLUGIN  # A plugin's rule has no remedy and no examples.
    for paragraph in (rule.explanation, *([f"Remedy: {rule.remedy}"] if is_built_in else []), *reference.fixes(rule)):
        say(textwrap.fill(paragraph, 100) + "\n")
    for label, example in (
        ((paint("Bad", "reject"), rule.bad), (paint("Good", "good"), rule.good)) if is_built_in else ()
    ):
        say(f"{label} ({reference.conditions(rule, example)}):\n{reference.shown(example)}\n")
    level = "off" if rule.topic in (Topic.REFUSAL, Topic.PLAIN) or rule.level == "warn" else "warn"
    if not is_built_in and all(given != "reject" for _, given, _ in catalogue.levels(rule.id)):
        level = "off"
    say(f"{'Evidence' if is_built_in else 'Defined in'}: {rule.evidence}")
    say(f'To relax it: --rule {rule.id}={level}, or {rule.id} = "{level}" under [rules].')
    if others:
        say(f"\nThe error also fits: {', '.join(other.id for other in others)}.")


def _rules_for(text: str, catalogue: Catalogue) -> list[Rule]:
    own = _OUR_OWN.search(text)
    if rule := catalogue.rules.get(own[1] if own else text):
        return [rule]
    error = catalogue.read_error(text)
    if fitting := [catalogue.rules[rule_id] for rule_id in account.rules_of(error)]:
        return fitting
    if re.fullmatch(r"[\w-]*", text):
        raise Failure(f"{unknown('rule', text, catalogue.rules)}. {_OWN_CODES}")
    if meaning := account.meaning_of_kind(error.kind):
        raise Failure(f"no rule is known for this error. {meaning}")
    raise Failure(f"no rule is known for this error. {account.DIAGNOSE_FILE} {_TRY_REPAIR}")
