"""`turngate logs`."""

import contextlib
import re
import shlex
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import click

from turngate.cli import common, log_lines, replay, text_files
from turngate.cli.common import Failure, say, say_json, table, warn
from turngate.cli.store_options import opened, store_options
from turngate.model.findings import Json
from turngate.model.text import count, inert, quote, unknown
from turngate.rules import RULES
from turngate.store import record_table
from turngate.store.database import Database, StoreError
from turngate.store.record_table import Filter
from turngate.store.schema import scratch_store
from turngate.telemetry.display import EVENT_TONES, describe, local_time, paint
from turngate.telemetry.record import EVENTS, Record, milliseconds, now

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PROBLEMS = 20
_POLL_SECONDS = 0.25


def _moment(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if ago := re.fullmatch(r"(\d{1,9})([smhdw])", text):
        return now() - int(ago[1]) * _UNITS[ago[2]] * 1000
    try:
        return milliseconds(text)
    except (ValueError, OverflowError):
        raise Failure(
            f"--{param.name} takes an age such as 15m, 2h or 7d, or a time such as 2026-12-24T09:00"
        ) from None


@click.command()
@click.argument("request_id", required=False)
@click.option(
    "--from", "source", metavar="FILE", help="Read the proxy's JSON lines, not the store. - is standard input."
)
@click.option("--follow", "-f", is_flag=True, help="Print records as they come.")
@click.option("--summary", is_flag=True, help="Count by event, rule, model, client and upstream.")
@click.option("--event", type=click.Choice(EVENTS))
@click.option("--rule", help="The rule of a record's first finding.")
@click.option("--model")
@click.option("--client")
@click.option("--upstream")
@click.option("--since", callback=_moment, help="An age such as 15m, 2h or 7d, or an ISO 8601 time.")
@click.option("--until", callback=_moment)
@click.option("--limit", "-n", type=click.IntRange(1, 10**9), help=f"The newest: {_PROBLEMS} problems, or all records.")
@click.option("--body", is_flag=True, help="Print the captured body of REQUEST_ID.")
@common.format_option
@store_options
def logs(
    request_id: str | None,
    source: str | None,
    follow: bool,
    summary: bool,
    limit: int | None,
    body: bool,
    output: str,
    store: str | None,
    config: Path | None,
    **filters: object,
) -> None:
    """Read the rejection log.

    Lists recent problems: all the requests that one fault broke count as one. With REQUEST_ID, draws that request's
    transcript around its fault. --format json prints every record, one to a line.
    """
    where = Filter(**filters)  # type: ignore[arg-type]
    if where.rule and where.rule not in RULES:
        warn(unknown("rule", where.rule, RULES))
    if (follow and (summary or request_id)) or (body and not request_id):
        raise Failure("--follow goes with neither --summary nor a request id, and --body needs a request id")
    try:
        if source is not None and (follow or (output == "json" and not (summary or request_id or limit))):
            for record in filter(where.matches, _read(source, follow)):
                _print(record.as_json(), output)
            return
        with _loaded(source) if source is not None else opened(store, config) as database:
            if request_id is not None:
                _show(database, request_id.strip("[] "), output, body, _store_words(store, config))
            elif summary:
                _summarise(database, where, output)
            elif follow:
                _follow(database, where, limit or 5, output)
            else:
                _list(database, where, limit, output)
    except (text_files.UnreadableFile, StoreError) as error:
        raise Failure(str(error)) from None
    except KeyboardInterrupt:
        if not follow:
            raise


def _read(source: str, follow: bool = False) -> Iterator[Record]:
    def on_damaged(number: int) -> None:
        warn(f"{text_files.name_of(source)}:{number}: skipped a record that is cut short or damaged")

    return log_lines.records(text_files.lines(source, follow=follow), on_damaged)


@contextlib.contextmanager
def _loaded(source: str) -> Iterator[Database]:
    """A saved log goes into a scratch store, so that it gets the same queries."""
    with contextlib.closing(scratch_store()) as database:
        entries = map(record_table.Entry, _read(source))
        while batch := list(islice(entries, 1000)):
            record_table.insert(database, batch)
        yield database


def _print(record: Json, output: str) -> None:
    if output == "json":
        say_json(record)
    else:
        say(describe(record))


def _show(database: Database, request_id: str, output: str, body: bool, store_words: list[str]) -> None:
    found = record_table.by_request(database, request_id)
    if not found:
        raise Failure(f"there is no record of {quote(request_id)}. A request without findings leaves none")
    captured = record_table.capture(database, request_id)
    if body:
        if captured is None:
            raise Failure("this body was not kept: capture is off, or it was too large or is too old")
        click.echo(captured, nl=False)
        return
    for record in found:
        _print(record, output)
    if output == "text":
        say(_span(record_table.problem_span(database, found[0]["fingerprint"] or request_id)).capitalize() + ".")
        if captured is not None:
            say(_hint(found, captured, ["turngate", "logs", request_id, "--body", *store_words]))


def _store_words(location: str | None, config: Path | None) -> list[str]:
    """The options that lead to the same store. A URL with a password in it is not printed."""
    if location is None:
        return [] if config is None else ["--config", str(config)]
    return ["--store", "STORE_URL" if re.search(r"://.*(?::.*@|password=)", location) else location]


def _hint(records: list[Json], captured: bytes, printing: list[str]) -> str:
    command = shlex.join(inert(word, 4096) for word in printing)
    try:
        options = replay.check_options(records, captured)
    except replay.CannotReplay as cause:
        return f"The body was captured: {command}\n`turngate check` cannot repeat this verdict, which rests on {cause}."
    return f"The body was captured: {command} | {shlex.join(['turngate', 'check', *options, '-'])}"


def _span(problem: Json) -> str:
    first, last = local_time(problem["first"]), local_time(problem["last"])
    return (
        f"seen once, at {last}" if problem["count"] == 1 else f"seen {problem['count']:,} times, from {first} to {last}"
    )


def _list(database: Database, where: Filter, limit: int | None, output: str) -> None:
    if output == "json":
        for record in record_table.latest(database, where, limit) if limit else record_table.records(database, where):
            say_json(record)
        return
    problems = record_table.problems(database, where, limit or _PROBLEMS)
    for problem in reversed(problems):  # The newest stands next to the prompt.
        record = problem["record"]
        what = record["rule"] or f"{record.get('upstream_status')} {record.get('upstream_code') or ''}".strip()
        place = f" at {inert(record['param'])}" if record["param"] else ""
        event = paint(record["event"], EVENT_TONES.get(record["event"], "warn"))
        say(f"{event} {click.style(inert(what), bold=True)}{place}, {_span(problem)}")
        keys = ("client", "model", "upstream", "request_id")
        say("  " + "  ".join(paint(f"{key}=", "dim") + inert(record[key]) for key in keys if record.get(key)))
        say(f"  {inert(record['findings'][0]['message'], 600)}\n" if record["findings"] else "")
    if problems:
        newest = "The newest " if len(problems) == (limit or _PROBLEMS) else ""
        say(f"{newest}{count(len(problems), 'problem')}. `turngate logs REQUEST_ID` draws the transcript of one.")
    else:
        say("No problems on record." if where == Filter() else "No problems match these filters.")


def _summarise(database: Database, where: Filter, output: str) -> None:
    totals = record_table.summary(database, where)
    if output == "json":
        say_json(totals)
        return
    say(count(totals["total"], "record"))
    for name in record_table.DIMENSIONS if totals["total"] else ():
        say(f"\n{click.style(f'By {name}', bold=True)}")
        say(table((f"{row['count']:>10,}", inert(row["name"]) or "(none)") for row in totals[name]))


def _follow(database: Database, where: Filter, recent: int, output: str) -> None:
    with database.snapshot():
        seen, backlog = record_table.last_seq(database), record_table.latest(database, where, recent)
    for record in backlog:
        _print(record, output)
    while True:
        time.sleep(_POLL_SECONDS)
        newest = record_table.last_seq(database)
        for record in record_table.records(database, where, seen, newest):
            _print(record, output)
        seen = max(seen, newest)
