"""`turngate explain`."""

import textwrap

import click

from turngate.cli.common import Failure, say
from turngate.model.text import unknown
from turngate.rules import RULES, reference
from turngate.telemetry.display import paint


@click.command()
@click.argument("rule_id", metavar="RULE")
def explain(rule_id: str) -> None:
    """Show one rule, with a bad and a good example."""
    rule = RULES.get(rule_id)
    if rule is None:
        raise Failure(unknown("rule", rule_id, RULES))
    say(f"{click.style(rule.id, bold=True)}: {reference.scope(rule)}\n")
    say(f"{textwrap.fill(rule.explanation, 100)}\n\n{textwrap.fill(f'Remedy: {rule.remedy}', 100)}\n")
    for label, example in ((paint("Bad", "reject"), rule.bad), (paint("Good", "good"), rule.good)):
        say(f"{label} ({reference.conditions(rule, example)}):\n{reference.shown(example)}\n")
    say(f'Evidence: {rule.evidence}\nTo relax it: --rule {rule.id}=warn, or {rule.id} = "warn" under [rules].')
