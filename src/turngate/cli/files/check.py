"""Implements `turngate check`."""

import contextlib
import os
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import click

from turngate.cli import common
from turngate.cli.common import say, warn
from turngate.cli.files import dead, sources, text_files, verdicts
from turngate.cli.files.progress import Progress
from turngate.engine.judge import require_extras
from turngate.formats import json_values, readings
from turngate.formats.entries import MESSAGES, REQUEST, Entry, Foreign, Saved, Skipped
from turngate.formats.verdicts import verdict_on
from turngate.model.findings import Api, History, Json, Level
from turngate.model.text import count
from turngate.providers import Catalogue
from turngate.telemetry.display import paint


@click.command()
@click.argument("files", nargs=-1, metavar="FILE...")
@common.path_option
@common.api_option
@common.profile_option
@common.model_option
@common.history_option
@common.rule_option
@common.catalogue_options
@click.option("--as-request", is_flag=True, help="Treat each file as one raw request body, as the proxy would.")
@common.format_option
def check(
    files: tuple[str, ...],
    inner_path: str | None,
    api: Api | None,
    profile: str | None,
    model: str | None,
    history: History,
    rules: dict[str, Level],
    catalogue: Catalogue,
    as_request: bool,
    output: str,
) -> None:
    """Check saved requests and conversations, without sending them.

    FILE may be a request body, a list of messages, JSON Lines, a batch or fine-tuning file, a HAR export, a coding
    agent's saved conversation, a framework's dump, a trace, a curl command, a Python repr, an SDK's debug log or
    Markdown with one of these in a code block. A folder is searched for such files, and - is standard input.

    Claude Code and Codex conversations that cannot go on are listed last, newest first, each with the command that
    cures it.

    --format json prints one line for each request. The exit code is 1 if a request would be rejected, and 2 if a file
    could not be read.
    """
    if not files and sys.stdin.isatty():
        raise common.Failure("name a file to check, or pipe one in")
    checkers = common.checkers(profile, history, rules, catalogue)
    try:
        require_extras(checkers(None))
    except ValueError as error:
        raise common.Failure(str(error)) from None
    options, tally = sources.options_of(api, inner_path), Counter[str]()
    named: list[tuple[str, bool]] = []  # This lists each file, and whether it was only found in a folder.
    for path in files or ("-",):
        found, others = sources.in_folder(path) if os.path.isdir(path) else ([path], 0)
        named += ((one, one != path) for one in found)
        tally["other files"] += others
    run = _Run(checkers, model, output, Progress([path for path, _ in named]), tally)
    for path, from_folder in named:
        lines = run.progress.through(text_files.lines(path))
        entries = _as_one_request(path, api) if as_request else sources.entries(path, options, lines)
        run.file(path, entries, from_folder=from_folder)
    run.progress.clear()
    run.list_the_dead()
    if not tally["checked"] and not tally["not read"]:
        raise common.Failure(f"found no conversation, and skipped {count(tally['other files'], 'file')}")
    if output == "text" and tally["checked"]:
        say(run.summary())
    if tally["not read"] or tally["passed in part"]:
        sys.exit(2)
    sys.exit(1 if tally["rejected"] or tally["bad replies"] else 0)


def _rule_options() -> list[str]:
    """Return the options of this run that chose the rules, as they are typed."""
    given = click.get_current_context().params
    pairs = [(f"--{name}", given[name]) for name in ("profile", "model", "providers") if given[name]]
    pairs += [("--rule", f"{rule}={level}") for rule, level in given["rules"].items()]
    return [word for pair in (*pairs, *(("--plugin", one) for one in given["plugins"] or ())) for word in pair]


def _as_one_request(path: str, api: Api | None) -> Iterator[Entry]:
    yield Saved(1, json_values.parsed(text_files.raw(path)), api)


@dataclass(slots=True)
class _Run:
    checkers: common.Checkers
    model: str | None
    output: str
    progress: Progress
    tally: Counter[str]
    forms: Counter[str] = field(default_factory=Counter)
    held: list[tuple[dead.Dead, Json]] = field(default_factory=list)  # They are printed last, so as to be sorted.

    def file(self, path: str, entries: Iterator[Entry], *, from_folder: bool) -> None:
        with contextlib.suppress(MemoryError):
            self._file(path, entries, from_folder=from_folder)
            return
        self._complain(f"{text_files.name_of(path)} was not checked to its end: turngate {common.OUT_OF_MEMORY}")

    def _file(self, path: str, entries: Iterator[Entry], *, from_folder: bool) -> None:
        source, tally, skipped = text_files.name_of(path), self.tally, 0
        before = tally["checked"] + tally["not read"]
        try:
            for entry in entries:
                if isinstance(entry, Foreign):
                    self._complain(entry.complaint(source))
                elif isinstance(entry, Skipped) or (from_folder and not (entry.wrapped or entry.has_transcript)):
                    skipped += 1
                else:
                    self._request(path, entry.for_model(self.model), from_folder=from_folder)
            if tally["checked"] + tally["not read"] == before:
                raise sources.NothingToCheck(f"{source} holds no request or conversation")
            tally["skipped"] += skipped
        except text_files.UnreadableFile as error:
            if from_folder and isinstance(error, sources.NothingToCheck):
                tally["other files"] += 1
            else:
                self._complain(str(error))

    def _complain(self, text: str) -> None:
        self.progress.clear()
        warn(text, label="error")
        self.tally["not read"] += 1

    def _request(self, path: str, request: Saved, *, from_folder: bool) -> None:
        source, checker, tally = text_files.name_of(path), self.checkers(request.address), self.tally
        verdict = verdict_on(request, checker)
        report = verdict.checked.report
        others = list(readings.others(request, verdict.checked, checker))
        tally["checked"] += 1
        self.forms[request.form] += 1
        if not report.ok or verdict.death:
            tally["rejected"] += 1
        elif verdict.reply and not verdict.reply.ok:
            tally["bad replies"] += 1
        elif verdict.report.findings:
            tally["warned"] += 1
        tally["replies"] += verdict.reply is not None
        if any(other.unread for other in others):
            tally["partly read"] += 1
            tally["passed in part"] += report.ok and request.api_is_guessed
        elif others:
            tally["ambiguous"] += 1
        found = None
        if verdict.death and (saved := request.conversation):
            found = dead.Dead(path, saved.time, saved.failed_turn, verdict.death, _rule_options())
        if found and (from_folder or self.output == "text"):
            self.held.append((found, verdicts.as_json(source, verdict, others, found)))
        if self.output == "json":
            if found and from_folder:
                return
            self.progress.clear()
            common.say_json(verdicts.as_json(source, verdict, others, found))
        elif verdict.report.findings or verdict.notes or others:
            self.progress.clear()
            say(verdicts.as_text(source, verdict, others))

    def list_the_dead(self) -> None:
        self.held.sort(key=lambda one: one[0].age)
        if self.output == "json":
            for _, line in self.held:
                common.say_json(line)
        elif self.held:
            say(dead.listing([found for found, _ in self.held]))

    def summary(self) -> str:
        tally = self.tally
        outcomes = (
            ("rejected", "would be rejected", "reject"),
            ("bad replies", "with a broken reply", "reject"),
            ("warned", "with warnings", "warn"),
            ("partly read", "read only in part", "warn"),
            ("ambiguous", "with another verdict on another API", "warn"),
            ("not read", "more not read", "warn"),
        )
        verdict = ", ".join(paint(f"{tally[key]:,} {words}", tone) for key, words, tone in outcomes if tally[key])
        replies = (
            f" and {tally['replies']:,} {'reply' if tally['replies'] == 1 else 'replies'}" if tally["replies"] else ""
        )
        sentences = [
            f"Checked {count(tally['checked'], 'request')}{replies}: {verdict or paint('no findings', 'good')}."
        ]
        if self.forms.keys() - {REQUEST, MESSAGES}:
            forms = (
                f"{form} ({number:,})" if len(self.forms) > 1 else form for form, number in self.forms.most_common()
            )
            sentences.append(f"Read as {', '.join(forms)}.")
        if tally["skipped"]:
            sentences.append(f"Skipped {tally['skipped']:,} for other routes or without a body.")
        if tally["other files"]:
            sentences.append(f"Skipped {count(tally['other files'], 'file')} with no conversation.")
        return " ".join(sentences)
