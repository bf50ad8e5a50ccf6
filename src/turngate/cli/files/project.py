"""Implements `turngate project`."""

import click

from turngate.cli import common
from turngate.cli.files import sources
from turngate.cli.files.rewriting import rewrite_file
from turngate.engine.check import Checked, Checker
from turngate.formats.entries import Saved
from turngate.model.findings import Api, Json, Report
from turngate.model.json.decoding import Document, as_list
from turngate.model.request import projection
from turngate.model.text import count


@click.command()
@click.argument("file")
@common.path_option
@common.api_option
@common.model_option
def project(file: str, inner_path: str | None, api: Api | None, model: str | None) -> None:
    """Remove tool calls and results from a request.

    Also removes reasoning and the tool definitions, which leaves a plain chat. Prints the request on stdout, and what
    was removed on stderr. FILE is any file that `check` reads, or - for standard input.
    """
    checker = common.checker_for(None)
    rewrite_file(
        file,
        sources.options_of(api, inner_path, exact=True),
        model,
        lambda address: checker,
        _rewrite,
        keeps_dumps=False,
    )


def _rewrite(request: Saved, document: Document, checked: Checked, checker: Checker) -> tuple[Json, list[str]] | Report:
    view = checked.view
    if view is None or view.shape_faults or document.repeated_keys:
        return checked.report
    body = projection.project(view)
    if body is view.body:
        return body, []
    left = f"{len(as_list(body.get(view.key)))} of {count(len(view.items), 'message')} left"
    fields = ", ".join(key for key in view.body if key not in body)
    also = f"; also removed {fields}" if fields else ""
    return body, [f"removed tool calls, results and reasoning: {left}{also}."]
