"""`turngate check`."""

import functools
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator

import click

from turngate.cli import common, json_files, saved, text_files
from turngate.cli.common import say, warn
from turngate.core.checking import Checked
from turngate.core.drawing import draw_checked
from turngate.core.findings import Api, History, Level, finding_json
from turngate.core.text import count
from turngate.records.display import paint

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
@common.history_option
@common.rule_option
@common.format_option
def check(
    files: tuple[str, ...], api: Api | None, profile: str | None, history: History, rules: dict[str, Level], output: str
) -> None:
    """Check saved requests offline.

    A file may hold a request body, a bare list of messages, JSON Lines, a batch or fine-tuning file, or a HAR export.
    - is standard input. --format json prints one line for each request.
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
            values = json_files.values(progress.through(text_files.lines(path)))
            for request in saved.requests(values, api, may_be_training=not path.lower().endswith(".json")):
                if isinstance(request, saved.Skipped):
                    tally["skipped"] += 1
                    continue
                checked = request.check(checker(profile or request.profile))
                tally["checked"] += 1
                if checked.report.findings:
                    tally["warned" if checked.report.ok else "rejected"] += 1
                if checked.report.findings or output == "json":
                    progress.clear()
                    _report(source, request, checked, output)
            if tally["checked"] == before:
                raise text_files.UnreadableFile(f"{source} holds no Chat, Responses or Messages request")
        except text_files.UnreadableFile as error:
            progress.clear()
            warn(str(error), label="error")
            tally["failed"] += 1
    progress.clear()
    if output == "text" and tally["checked"]:
        say(_summary(tally))
    sys.exit(2 if tally["failed"] else 1 if tally["rejected"] else 0)


def _report(source: str, request: saved.Saved, checked: Checked, output: str) -> None:
    if output == "json":
        place = {"file": source, "line": request.line, "label": request.label}
        findings = list(map(finding_json, checked.report.findings))
        common.say_json({**place, "api": checked.api, "ok": checked.report.ok, "findings": findings})
    else:
        say(f"{click.style(request.place(source), bold=True)}\n{draw_checked(checked, paint)}\n")


def _summary(tally: Counter[str]) -> str:
    parts = [paint(f"{tally['rejected']:,} would be rejected", "reject") if tally["rejected"] else ""]
    parts.append(paint(f"{tally['warned']:,} with warnings", "warn") if tally["warned"] else "")
    verdict = ", ".join(filter(None, parts)) or paint("no findings", "good")
    skipped = f" Skipped {tally['skipped']:,} for other routes or without a body." if tally["skipped"] else ""
    return f"Checked {count(tally['checked'], 'request')}: {verdict}.{skipped}"
