"""`turngate check`."""

import functools
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator

import click

from turngate.cli import common, json_files, readings, request_files, saved, text_files
from turngate.cli.common import say, warn
from turngate.engine.check import Checked
from turngate.engine.drawing import draw_checked
from turngate.formats.forms import titles
from turngate.model.findings import Api, History, Level, Report, finding_json
from turngate.model.text import count
from turngate.telemetry.display import paint

_BAR_WIDTH = 30
_REDRAW_SECONDS = 0.1
_WORTH_A_BAR = 4 * 1024 * 1024


class _Progress:
    """A bar on the terminal's last line that gives way to the report."""

    def __init__(self, files: tuple[str, ...]) -> None:
        self._total = sum(os.path.getsize(path) for path in files if os.path.isfile(path))
        self._wanted = sys.stderr.isatty() and (self._total >= _WORTH_A_BAR or "-" in files)
        self._done, self._due, self._shown = 0, 0.0, False

    def through(self, lines: Iterator[bytes]) -> Iterator[bytes]:
        return self._counting(lines) if self._wanted else lines

    def _counting(self, lines: Iterator[bytes]) -> Iterator[bytes]:
        for line in lines:
            self._done += len(line)
            if time.monotonic() >= self._due and max(self._total, self._done) >= _WORTH_A_BAR:
                part = min(self._done / self._total, 1) if self._total else None
                bar = "" if part is None else f"[{'#' * round(part * _BAR_WIDTH):-<{_BAR_WIDTH}}] {part:4.0%}  "
                click.echo(f"\r{bar}{self._done / 1e6:,.0f} MB", nl=False, err=True)
                self._due, self._shown = time.monotonic() + _REDRAW_SECONDS, True
            yield line

    def clear(self) -> None:
        if self._shown:
            click.echo("\r\x1b[K", nl=False, err=True)
            self._shown = False


@click.command()
@click.argument("files", nargs=-1, metavar="FILE...")
@common.api_option
@common.profile_option
@common.model_option
@common.history_option
@common.rule_option
@click.option("--as-request", is_flag=True, help="Take each file as one request's bytes, just as the proxy would.")
@common.format_option
def check(
    files: tuple[str, ...],
    api: Api | None,
    profile: str | None,
    model: str | None,
    history: History,
    rules: dict[str, Level],
    as_request: bool,
    output: str,
) -> None:
    """Check saved requests offline.

    A file may hold a request body, a bare list of messages, JSON Lines, a batch or fine-tuning file, or a HAR export.
    - is standard input. --format json prints one line for each request.

    A file in another form, such as a framework's dump or an agent's session, gives exit code 2.
    """
    if not files and sys.stdin.isatty():
        raise common.Failure("name a file to check, or pipe one in")
    checker = functools.cache(lambda name: common.checker_for(name, history, rules))
    checker(profile)
    files = files or ("-",)
    progress, tally = _Progress(files), Counter[str]()
    for path in files:
        source, before = text_files.name_of(path), tally["checked"]
        try:
            for request in _whole(path, api) if as_request else _each(path, api, progress):
                if isinstance(request, saved.Skipped):
                    tally["skipped"] += 1
                    continue
                if isinstance(request, saved.Foreign):
                    progress.clear()
                    warn(request.complaint(source), label="error")
                    tally["foreign"] += 1
                    continue
                request = request.for_model(model)
                chosen = checker(profile or request.profile)
                checked = request.check(chosen)
                others = list(readings.others(request, checked, chosen))
                tally["checked"] += 1
                if checked.report.findings:
                    tally["warned" if checked.report.ok else "rejected"] += 1
                if any(other.unread for other in others):
                    tally["unread"] += 1
                    tally["failed"] += checked.report.ok and request.api_is_guessed
                elif others:
                    tally["ambiguous"] += 1
                if checked.report.findings or others or output == "json":
                    progress.clear()
                    _report(source, request, checked, others, output)
            if tally["checked"] == before:
                raise text_files.UnreadableFile(f"{source} holds no Chat, Responses or Messages request")
        except text_files.UnreadableFile as error:
            progress.clear()
            warn(str(error), label="error")
            tally["foreign"] += 1
    progress.clear()
    if output == "text" and tally["checked"]:
        say(_summary(tally))
    sys.exit(2 if tally["failed"] or tally["foreign"] else 1 if tally["rejected"] else 0)


def _whole(path: str, api: Api | None) -> Iterator[request_files.Entry]:
    yield saved.Saved(1, json_files.parsed(text_files.raw(path)), api)


def _each(path: str, api: Api | None, progress: _Progress) -> Iterator[request_files.Entry]:
    return request_files.entries(path, progress.through(text_files.lines(path)), api)


def _report(source: str, request: saved.Saved, checked: Checked, others: list[readings.Reading], output: str) -> None:
    if output == "json":
        place = {"file": source, "line": request.line, "label": request.label}
        more = [{**_verdict(other.api, other.report), "unread": other.unread} for other in others]
        common.say_json({**place, **_verdict(checked.api, checked.report), "other_apis": more})
    else:
        drawing = [draw_checked(checked, paint)] if checked.report.findings else []
        notes = (_note(checked, other, request.api_is_guessed) for other in others)
        say("\n".join((click.style(request.place(source), bold=True), *drawing, *notes, "")))


def _verdict(api: Api, report: Report) -> dict[str, object]:
    return {"api": api, "ok": report.ok, "findings": list(map(finding_json, report.findings))}


def _note(checked: Checked, other: readings.Reading, guessed: bool) -> str:
    first, second = titles(checked.api), titles(other.api)
    if other.unread:
        text = f"read as {first}, so its calls and results in {second} form were not checked."
    else:
        text = f"this fits both {first} and {second}, and was read as {first}."
    rules = ", ".join(dict.fromkeys(finding.rule for finding in other.report.findings))
    text += f" As {second} it {readings.outcome(other.report)}{f' ({rules})' if rules else ''}."
    return f"{paint('note', 'warn')}: {text}{' --api chooses one.' if guessed else ''}"


def _summary(tally: Counter[str]) -> str:
    parts = [paint(f"{tally['rejected']:,} would be rejected", "reject") if tally["rejected"] else ""]
    parts.append(paint(f"{tally['warned']:,} with warnings", "warn") if tally["warned"] else "")
    doubts = {
        "unread": "read only in part",
        "ambiguous": "with another verdict on another API",
        "foreign": "more not read",
    }
    parts += [paint(f"{tally[key]:,} {words}", "warn") for key, words in doubts.items() if tally[key]]
    verdict = ", ".join(filter(None, parts)) or paint("no findings", "good")
    skipped = f" Skipped {tally['skipped']:,} for other routes or without a body." if tally["skipped"] else ""
    return f"Checked {count(tally['checked'], 'request')}: {verdict}.{skipped}"
