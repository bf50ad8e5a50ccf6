"""Implements `turngate rules`."""

import click

from turngate.apis import APIS
from turngate.cli import common
from turngate.model.findings import Api
from turngate.providers import Catalogue
from turngate.telemetry.display import paint


@click.command()
@common.profile_option
@click.option("--api", type=click.Choice(tuple(APIS)), help="Show only this API.")
@click.option("--all", "everything", is_flag=True, help="Also list the rules that are off in this profile.")
@common.catalogue_options
@common.format_option
def rules(profile: str | None, api: Api | None, everything: bool, catalogue: Catalogue, output: str) -> None:
    """List the rules, with their severity on each API."""
    checker, apis = common.checker_for(profile, catalogue=catalogue), [api] if api else list(APIS)
    levels = {rule_id: [checker.level(rule_id, one) for one in apis] for rule_id in checker.rule_set}
    listed = {rule_id: found for rule_id, found in levels.items() if everything or set(found) != {"off"}}
    if output == "json":
        for rule_id, found in listed.items():
            rule = checker.rule_set[rule_id]
            texts = {"explanation": rule.explanation, "remedy": rule.remedy}
            common.say_json({"rule": rule_id, "severity": dict(zip(apis, found, strict=True)), **texts})
        return
    rows = [
        (rule_id, *("-" if one == "off" else paint(one, one) for one in found)) for rule_id, found in listed.items()
    ]
    common.say(common.table([("RULE", *(one.upper() for one in apis)), *rows]))
    hint = "" if profile else " --profile adds a provider's rules."
    common.say(f"\nProfile {checker.profile}.{hint} `turngate explain RULE` shows one.")
