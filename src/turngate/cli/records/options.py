"""Holds the options that `logs` and `report` share: where the records come from, and the filters on them."""

import contextlib
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import click

from turngate.cli.common import Command, Failure, warn
from turngate.cli.files import text_files
from turngate.cli.records import log_lines
from turngate.cli.records.store_options import opened
from turngate.model.text import nearest, unknown
from turngate.rules import shipped
from turngate.store import record_table
from turngate.store.database import Database, StoreError
from turngate.store.filters import Filter
from turngate.store.schema import scratch_store
from turngate.telemetry.record import EVENTS, Record, milliseconds, now, timestamp

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def _moment(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if ago := re.fullmatch(r"(\d{1,9})([smhdw])", text):
        return max(0, now() - int(ago[1]) * _UNITS[ago[2]] * 1000)
    try:
        return milliseconds(timestamp(milliseconds(text)))  # The round trip rejects a time that cannot be shown.
    except (ValueError, OverflowError):
        raise Failure(
            f"--{param.name} takes an age such as 15m, 2h or 7d, or a time such as 2026-12-24T09:00"
        ) from None


_OPTIONS = (
    click.option(
        "--from", "source", metavar="FILE", help="Read the proxy's saved output instead of the store. - is stdin."
    ),
    click.option("--event", type=click.Choice(EVENTS), help="Only records of this kind."),
    click.option("--rule", help="Only records whose first finding is for this rule."),
    click.option("--model", help="Only this model."),
    click.option("--client", help="Only this client, named with or without its version."),
    click.option("--upstream", help="Only the upstream with this name."),
    click.option(
        "--since", metavar="TIME", callback=_moment, help="An age such as 15m, 2h or 7d, or an ISO 8601 time."
    ),
    click.option("--until", metavar="TIME", callback=_moment, help="Written like --since."),
)


def record_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def filter_of(options: dict[str, Any]) -> Filter:
    where = Filter(**options)
    # A name that is unlike any built-in rule's may belong to a plugin's rule.
    if where.rule and nearest(where.rule, shipped().rules, cutoff=0.75) not in (None, where.rule):
        warn(unknown("rule", where.rule, shipped().rules))
    return where


def read_log(source: str, follow: bool = False) -> Iterator[Record]:
    def on_damaged(number: int) -> None:
        warn(f"{text_files.name_of(source)}:{number}: skipped a record that is damaged, or is not whole on one line")

    try:
        yield from log_lines.records(text_files.lines(source, follow=follow), on_damaged)
    except text_files.UnreadableFile as error:
        raise Failure(str(error)) from None
    except log_lines.NotALog:
        raise Failure(
            f"{text_files.name_of(source)} holds no line of turngate's JSON log, which it writes to a file or a pipe. "
            "What it prints on a terminal cannot be read back. For a saved request, use `turngate check`"
        ) from None


@contextlib.contextmanager
def records_in(source: str | None, store: str | None, config: Path | None) -> Iterator[Database]:
    """A saved log goes into a scratch store, so that it gets the same queries."""
    if source is None:
        with opened(store, config) as database:
            yield database
        return
    try:
        with contextlib.closing(scratch_store()) as database:
            entries = map(record_table.Entry, read_log(source))
            while batch := list(islice(entries, 5000)):
                record_table.insert(database, batch)
            yield database
    except StoreError as error:
        raise Failure(str(error)) from None
