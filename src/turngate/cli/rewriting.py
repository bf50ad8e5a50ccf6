"""What `repair` and `project` share: each request of a file goes to stdout, edited, in the form that it came in."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice

import click

from turngate.cli import request_files, saved, text_files
from turngate.cli.common import Failure, say, warn
from turngate.engine.check import Checked, Checker
from turngate.engine.drawing import draw_checked
from turngate.model.decoding import Document, encode
from turngate.model.findings import Api, Json, Report
from turngate.telemetry.display import paint

# Returns the edited body and what was done, or the findings that stand in the way.
Rewrite = Callable[[saved.Saved, Document, Checked, Checker], tuple[Json, list[str]] | Report]


def rewrite_file(
    path: str, api: Api | None, model: str | None, checker_for: Callable[[str | None], Checker], rewrite: Rewrite
) -> None:
    """`checker_for` gets the profile that the file gives a request, if it gives one."""
    source, refused, unread = text_files.name_of(path), False, False
    try:
        requests = _requests(path, api)
        first = list(islice(requests, 2))
        if not first:
            raise Failure(f"{source} holds no request")
        for request in chain(first, requests):
            if isinstance(request, bytes):
                click.echo(request)
                continue
            if isinstance(request, saved.Foreign) or request.mixture():
                unread = True
                _pass_over(source, request, keep=len(first) > 1)
                continue
            request = request.for_model(model)
            checker = checker_for(request.profile)
            checked = request.check(checker)
            document = request.document
            outcome = checked.report if isinstance(document, str) else rewrite(request, document, checked, checker)
            if isinstance(outcome, Report):
                refused = True
                drawing = draw_checked(replace(checked, report=outcome), paint)
                say(f"{request.place(source)}: left as it is\n{drawing}\n", err=True)
                if len(first) > 1 and not isinstance(document, str):  # No line of a longer file goes missing.
                    click.echo(request.data or encode(request.rewrap(document.value)))
                elif len(first) > 1 and request.data:
                    click.echo(request.data)
                continue
            body, notes = outcome
            for note in notes:
                say(f"{request.place(source)}: {note}", err=True)
            click.echo(request.data if request.data and not notes else encode(request.rewrap(body)))
    except text_files.UnreadableFile as error:
        raise Failure(str(error)) from None
    sys.exit(2 if unread else 1 if refused else 0)


def _pass_over(source: str, entry: saved.Saved | saved.Foreign, *, keep: bool) -> None:
    if isinstance(entry, saved.Foreign):
        warn(entry.complaint(source), label="error")
    else:
        warn(f"{entry.place(source)} {entry.mixture()}", label="error")
    if keep and entry.data:
        click.echo(entry.data)


def _requests(path: str, api: Api | None) -> Iterator[saved.Saved | saved.Foreign | bytes]:
    """Bytes are a line for another API, which goes through as it is."""
    for request in request_files.entries(path, text_files.lines(path), api, exact=True):
        if not isinstance(request, saved.Skipped):
            yield request
        elif request.data:
            yield request.data
