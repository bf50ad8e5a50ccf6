"""Prints each request of a file, edited and in its original form where possible, for `repair`, `trim` and `project`."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice

import click

from turngate.cli.common import Checkers, Failure, say, warn
from turngate.cli.files import sources, text_files
from turngate.cli.files.verdicts import left_unchanged
from turngate.engine.check import Checked, Checker
from turngate.engine.editor import Repaired
from turngate.formats.entries import Foreign, Saved, Skipped
from turngate.formats.files import Options
from turngate.formats.forms import titles
from turngate.model.findings import Json, Report
from turngate.model.json.decoding import Document, encode

# Returns the edited body and what was done, or the findings that stand in the way.
Rewrite = Callable[[Saved, Document, Checked, Checker], tuple[Json, list[str]] | Report]
Mend = Callable[[Saved, Document, Checked, Checker], Repaired]


def as_rewrite(mend: Mend) -> Rewrite:
    def rewrite(
        request: Saved, document: Document, checked: Checked, checker: Checker
    ) -> tuple[Json, list[str]] | Report:
        repaired = mend(request, document, checked, checker)
        return (repaired.body, list(map(str, repaired.edits))) if repaired.report.ok else repaired.report

    return rewrite


def rewrite_file(
    path: str,
    options: Options,
    model: str | None,
    checkers: Checkers,
    rewrite: Rewrite,
    *,
    keeps_dumps: bool = True,
    trims: bool = False,
) -> None:
    """Without `keeps_dumps`, a framework's dump is printed as a request body. With `trims`, its results show media."""
    source, refused, unread = text_files.name_of(path), False, False
    try:
        requests = _requests(path, options)
        first = list(islice(requests, 2))
        if not first:
            raise Failure(f"{source} holds no request")
        has_several = len(first) > 1  # Then even what cannot be edited is printed, so that no line goes missing.
        for request in chain(first, requests):
            if isinstance(request, bytes):
                click.echo(request)
                continue
            if isinstance(request, Foreign) or request.mixture():
                unread = True
                _pass_over(source, request, keep=has_several)
                continue
            request = (request if keeps_dumps else replace(request, dump=None)).for_model(model)
            if trims and request.dump:
                request.dump.history.show_media_in_results()
            checker = request.checker(checkers(request.address), on_resume=False)
            checked = request.check(checker)
            document = request.document
            outcome = checked.report if isinstance(document, str) else rewrite(request, document, checked, checker)
            if isinstance(outcome, Report):
                refused = True
                say(left_unchanged(source, request, checked, outcome) + "\n", err=True)
                if has_several and not isinstance(document, str):
                    click.echo(
                        _as_it_came(request)
                        or _as_dump(request, document.value)
                        or encode(request.rewrap(document.value))
                    )
                elif has_several and request.data:
                    click.echo(request.data)
                continue
            body, notes = outcome
            for note in notes:
                say(f"{request.place(source)}: {note}", err=True)
            dump = _as_dump(request, body)
            click.echo((not notes and _as_it_came(request)) or dump or encode(request.rewrap(body)))
            if request.dump and not dump:
                warn(
                    f"{request.place(source)}: the edits cannot be written in the file's own form. What is printed "
                    "has no reasoning, cache markers or marks on failed results."
                )
            if request.converted and not dump:
                _say_what_was_printed(source, request, checked)
            elif dump and checked.pairing and checked.pairing.pending:
                say(f"{request.place(source)}: its last call still awaits a result.", err=True)
    except text_files.UnreadableFile as error:
        raise Failure(str(error)) from None
    sys.exit(2 if unread else 1 if refused else 0)


def _as_it_came(request: Saved) -> bytes | None:
    return None if request.converted else request.data


def _as_dump(request: Saved, body: Json) -> bytes | None:
    return request.dump.written(body) if request.dump else None


def _say_what_was_printed(source: str, request: Saved, checked: Checked) -> None:
    for line, cause in request.conversation.unread if request.conversation else ():
        warn(f"{source}:{line} was not read: {cause}")
    waits = " Its last call still awaits a result." if checked.pairing and checked.pairing.pending else ""
    printed = f"printed a {titles(checked.api)} request body. The file was not changed."
    say(f"{request.place(source)}: read {request.form}, and {printed}{waits}", err=True)


def _pass_over(source: str, entry: Saved | Foreign, *, keep: bool) -> None:
    if isinstance(entry, Foreign):
        warn(entry.complaint(source), label="error")
    else:
        warn(f"{entry.place(source)} {entry.mixture()}", label="error")
    if keep and entry.data:
        click.echo(entry.data)


def _requests(path: str, options: Options) -> Iterator[Saved | Foreign | bytes]:
    """Yields a line for another API as bytes, to be printed unchanged. It skips subagents after a main conversation."""
    has_main = False
    for request in sources.entries(path, options):
        if isinstance(request, Skipped):
            yield from filter(None, [request.data])
        elif not (has_main and isinstance(request, Saved) and request.is_subagent):
            has_main = has_main or (isinstance(request, Saved) and not request.is_subagent)
            yield request
