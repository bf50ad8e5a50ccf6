"""`turngate repair`."""

import functools

import click

from turngate.cli import common
from turngate.cli.rewriting import rewrite_file
from turngate.cli.saved import Saved
from turngate.engine import repair as repairing
from turngate.engine.check import Checked, Checker
from turngate.model.decoding import Document
from turngate.model.findings import Api, History, Json, Level, Report
from turngate.model.rule import Unanswered


@click.command()
@click.argument("file")
@common.api_option
@common.profile_option
@common.history_option
@common.rule_option
@click.option(
    "--repair-unanswered",
    type=click.Choice(("answer", "drop")),
    default="answer",
    help="Answer a call that has no result, or drop its group.",
)
def repair(
    file: str,
    api: Api | None,
    profile: str | None,
    history: History,
    rules: dict[str, Level],
    repair_unanswered: Unanswered,
) -> None:
    """Print the repaired request on stdout, and the edits on stderr.

    A request that cannot be mended without a guess gives exit code 1.
    """
    checker_for = functools.cache(lambda own: common.checker_for(profile or own, history, rules))
    checker_for(None)

    def rewrite(
        request: Saved, document: Document, checked: Checked, checker: Checker
    ) -> tuple[Json, list[str]] | Report:
        repaired = repairing.repair(checker, document, checked, repairing.Options(repair_unanswered), request.facts)
        return (repaired.body, list(map(str, repaired.edits))) if repaired.report.ok else repaired.report

    rewrite_file(file, api, checker_for, rewrite)
