"""Implements `turngate repair`."""

import click

from turngate.cli import common
from turngate.cli.files import in_place, sources
from turngate.cli.files.rewriting import as_rewrite, rewrite_file
from turngate.engine.check import Checked, Checker
from turngate.engine.editor import Options, Repaired
from turngate.engine.rescue.offline import repair_refused
from turngate.formats.deaths import ending_of
from turngate.formats.entries import Saved
from turngate.model.findings import Api, History, Level
from turngate.model.json.decoding import Document
from turngate.model.rule import Unanswered
from turngate.providers import Catalogue
from turngate.telemetry.account import TRY_TRIM


@click.command()
@click.argument("file")
@common.path_option
@common.api_option
@common.profile_option
@common.model_option
@common.history_option
@common.rule_option
@common.catalogue_options
@click.option(
    "--repair-unanswered",
    type=click.Choice(("answer", "drop")),
    default="answer",
    show_default=True,
    help="For a tool call with no result: add a placeholder result (answer), or remove the call (drop).",
)
@click.option("--lossy", is_flag=True, help="Also allow fixes that drop content, such as another model's reasoning.")
@click.option(
    "--error",
    metavar="TEXT",
    help="The provider's error for this request. The faults it names are fixed too. By default, it is the error that "
    "a Claude Code or Codex conversation ended on.",
)
@click.option("--write", is_flag=True, help="Fix a Claude Code or Codex conversation in place, keeping a backup.")
def repair(
    file: str,
    inner_path: str | None,
    api: Api | None,
    profile: str | None,
    model: str | None,
    history: History,
    rules: dict[str, Level],
    catalogue: Catalogue,
    repair_unanswered: Unanswered,
    lossy: bool,
    error: str | None,
    write: bool,
) -> None:
    """Fix a broken request or saved conversation.

    Prints the repaired request on stdout, and each edit on stderr. FILE is any file that `check` reads, or - for
    standard input. The exit code is 1 if a request cannot be fixed without guessing.
    """
    checkers = common.checkers(profile, history, rules, catalogue)
    options = Options(repair_unanswered, lossy)

    def mend(request: Saved, document: Document, checked: Checked, checker: Checker) -> Repaired:
        ending = ending_of(request, checked, checker)
        drawn = ending.failure.error if ending and error is None else error
        repaired = repair_refused(checker, document, checked, drawn, options, request.facts)
        is_unanswered = drawn is not None and repaired.report.ok and not repaired.edits
        if request.is_subagent or (repaired.report.ok and not is_unanswered):
            return repaired
        with_losses = Options(repair_unanswered, lossy=True)
        tried = repaired if lossy else repair_refused(checker, document, checked, drawn, with_losses, request.facts)
        if tried.report.ok and (loss := next((edit for edit in tried.edits if edit.lossy), None)):
            common.say(f"--lossy allows a fix that loses something: {loss}", err=True)
        elif drawn is not None and checker.catalogue.read_error(drawn).kind == "too_large":
            common.say(f"The error says that the request is too large. {TRY_TRIM}", err=True)
        elif is_unanswered:
            common.say(
                "The error points to nothing in this request that turngate can fix, so nothing was changed.", err=True
            )
        return repaired

    if not write:
        rewrite_file(file, sources.options_of(api, inner_path, exact=True), model, checkers, as_rewrite(mend))
    elif inner_path is not None or history != "direct":
        raise common.Failure("--write cannot be combined with --path or --history")
    else:
        in_place.mend_file(file, model, checkers, mend)
