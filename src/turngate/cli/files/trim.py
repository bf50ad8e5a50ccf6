"""Implements `turngate trim`."""

import click

from turngate.cli import common
from turngate.cli.files import in_place, sources
from turngate.cli.files.rewriting import as_rewrite, rewrite_file
from turngate.engine.check import Checked, Checker
from turngate.engine.editor import Repaired
from turngate.engine.trim import offline
from turngate.formats.entries import Saved
from turngate.model.findings import Api, Level
from turngate.model.json.decoding import Document
from turngate.providers import Catalogue


@click.command()
@click.argument("file")
@click.option(
    "--to",
    "tokens",
    type=click.IntRange(min=1),
    required=True,
    metavar="TOKENS",
    help="The most tokens to keep, by estimate. An agent adds its system prompt and tools to a saved conversation.",
)
@common.path_option
@common.api_option
@common.profile_option
@common.model_option
@common.rule_option
@common.catalogue_options
@click.option("--write", is_flag=True, help="Trim a Claude Code or Codex conversation in place, keeping a backup.")
def trim(
    file: str,
    tokens: int,
    inner_path: str | None,
    api: Api | None,
    profile: str | None,
    model: str | None,
    rules: dict[str, Level],
    catalogue: Catalogue,
    write: bool,
) -> None:
    """Shorten a request or saved conversation that is too large.

    Prints the trimmed request on stdout, and each edit on stderr. FILE is any file that `check` reads, or - for
    standard input. The exit code is 1 if a request cannot be made to fit.
    """
    checkers, has_main = common.checkers(profile, "direct", rules, catalogue), False

    def shorten(request: Saved, document: Document, checked: Checked, checker: Checker) -> Repaired:
        nonlocal has_main
        if has_main and request.is_subagent:  # A subagent's history is no part of the main conversation's context.
            return Repaired(document.value)
        has_main = has_main or not request.is_subagent
        return offline.trim(checker, document, checked, request.facts, {"tokens": tokens})

    if not write:
        rewrite_file(
            file, sources.options_of(api, inner_path, exact=True), model, checkers, as_rewrite(shorten), trims=True
        )
    elif inner_path is not None:
        raise common.Failure("--write cannot be combined with --path")
    else:
        in_place.mend_file(file, model, checkers, shorten, done="Trimmed", needless="fits already")
