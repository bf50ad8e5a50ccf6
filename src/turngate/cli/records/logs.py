"""Implements `turngate logs`."""

import shlex
import time
from pathlib import Path

import click

from turngate.cli import common
from turngate.cli.common import Failure, say, say_json, table
from turngate.cli.records import replay
from turngate.cli.records.options import filter_of, read_log, record_options, records_in
from turngate.cli.records.store_options import settings_of, store_options
from turngate.model.findings import Json
from turngate.model.text import count, inert, quote
from turngate.settings import Settings
from turngate.store import links, problems, record_table, search
from turngate.store.database import Database
from turngate.store.filters import DIMENSIONS, Filter, Page
from turngate.telemetry.account import account_of, arguments_for, losses
from turngate.telemetry.display import EVENT_TONES, describe, local_time, note_lines, paint

_PROBLEMS = 20
_MAX_COUNTED = 10_000  # Counting all the problems of a large store would take longer than listing them.
_POLL_SECONDS = 0.25


def _trace_id(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    if found := search.trace_ids(text):
        return found[0]
    raise Failure("--trace takes a trace id of 32 hexadecimal digits, or a whole traceparent")


@click.command()
@click.argument("request_id", required=False)
@click.option("--follow", "-f", is_flag=True, help="Keep printing new records.")
@click.option("--summary", is_flag=True, help="Count records by event, rule, model, client and upstream.")
@click.option("--trace", metavar="ID", callback=_trace_id, help="Only this trace: a trace id or a traceparent.")
@record_options
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help=f"Show only the newest N. By default {_PROBLEMS} problems, or every record with --format json.",
)
@click.option("--body", is_flag=True, help="Print the body of REQUEST_ID, if `serve --capture` stored it.")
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
    """Show the requests and replies that had findings.

    Lists recent problems. Requests that failed on the same fault in the same conversation count as one problem.

    With REQUEST_ID, shows that request's messages around its fault. You can paste a whole error message as the id,
    or the provider's own request id.
    --format json prints one record per line.
    """
    where = filter_of(filters)
    if follow and (summary or request_id):
        raise Failure("--follow cannot be combined with --summary or a request id")
    if body and not request_id:
        raise Failure("--body needs a request id")
    store_arguments = _store_arguments(store, config)
    try:
        if source is not None and (follow or (output == "json" and not (summary or request_id or limit))):
            for record in filter(where.matches, read_log(source, follow)):
                _print(record.as_json(), output)
            return
        with records_in(source, store, config) as database:
            if request_id is not None:
                _show(database, _wanted(database, request_id), output, body, store, config)
            elif summary:
                _summarise(database, where, output)
            elif follow:
                _follow(database, where, limit or 5, output)
            else:
                _list(database, where, limit, output, store_arguments)
    except KeyboardInterrupt:
        if not follow:
            raise


def _print(record: Json, output: str) -> None:
    if output == "json":
        say_json(record)
    else:
        say(describe(record))


def _wanted(database: Database, text: str) -> str:
    """Returns the request that `text` names, by our id or by the provider's."""
    if own := search.request_ids(text):
        return own[0]
    found = search.by_upstream_request_id(database, text, Page(1))
    return str(found["items"][0]["request_id"]) if found else text.strip("[] ")


def _show(database: Database, request_id: str, output: str, body: bool, store: str | None, config: Path | None) -> None:
    store_arguments = _store_arguments(store, config)
    found = record_table.by_request(database, request_id)
    if not found:
        raise Failure(f"there is no record of {quote(request_id)}. {record_table.WHY_NO_RECORD}")
    captured, state = record_table.capture(database, request_id), record_table.capture_state(database, request_id)
    if body:
        if captured is None:
            raise Failure(state["detail"])
        click.echo(captured, nl=False)
        return
    for record in found:
        _print_linked(database, record, output, store_arguments)
    if output == "text":
        say(_span(problems.span(database, found[0]["fingerprint"] or request_id)).capitalize() + ".")
        if (cause := problems.cause_behind(database, found[0])) and cause["conversations"] > 1:
            release = f", in version {inert(cause['first_version'])}" if cause["first_version"] else ""
            broke = count(cause["conversations"], "conversation")
            say(f"The same cause has affected {broke}, the first at {local_time(cause['first'])}{release}.")
        if captured is not None:
            printing = ["turngate", "logs", request_id, "--body", *store_arguments]
            say(_hint(found, captured, printing, settings_of(store, config)))
        elif state["state"] in ("too_large", "evicted"):
            say(state["detail"])


def _print_linked(database: Database, record: Json, output: str, store_arguments: list[str]) -> None:
    origin, sequels = links.caused_by(database, record), links.led_to(database, record)
    if output == "json":
        say_json({**record, **({"caused_by": origin} if origin else {}), **({"led_to": sequels} if sequels else {})})
        return
    say(describe(record, _capture(database, record), store_arguments))
    if origin:
        say(_blame(origin))
    for link in sequels:
        led = "led" if link["certain"] else "probably led"
        what = f"{inert(link['event'])} {inert(link['rule'] or '')}"
        say(f"Later, {_call(link)} {led} to {what}: turngate logs {inert(link['request_id'])}")


def _capture(database: Database, record: Json) -> str:
    return str(record_table.capture_state(database, record["request_id"])["state"])


def _call(link: Json) -> str:
    call = link["call"]
    return f"the call {quote(call['id'])}" if call["id"] else f"the call to {quote(call['name'])}"


def _blame(origin: Json) -> str:
    made = "made" if origin["certain"] else "probably made"
    reply = f"a bad reply of {inert(origin['model'] or 'its own')} ({inert(origin['rule'] or '')})"
    return f"The model {made} {_call(origin)}, in {reply}: turngate logs {inert(origin['request_id'])}"


def _store_arguments(location: str | None, config: Path | None) -> list[str]:
    """Returns the options that lead to the same store."""
    return ["--config", str(config)] if location is None and config is not None else arguments_for(location)


def _hint(records: list[Json], captured: bytes, printing: list[str], settings: Settings) -> str:
    command = shlex.join(inert(word, 4096) for word in printing)
    try:
        options = replay.check_options(records, captured, settings)
    except replay.CannotReplay as cause:
        return (
            f"The body was captured: {command}\n`turngate check` cannot repeat this verdict, which depends on {cause}."
        )
    return f"The body was captured: {command} | {shlex.join(['turngate', 'check', *options, '-'])}"


def _span(problem: Json) -> str:
    first, last = local_time(problem["first"]), local_time(problem["last"])
    return (
        f"seen once, at {last}" if problem["count"] == 1 else f"seen {problem['count']:,} times, from {first} to {last}"
    )


def _list(database: Database, where: Filter, limit: int | None, output: str, store_arguments: list[str]) -> None:
    if output == "json":
        for record in record_table.latest(database, where, limit) if limit else record_table.records(database, where):
            say_json(record)
        return
    if where.trace is not None:
        _list_trace(database, where, limit, store_arguments)
        return
    page, most = Page(limit or _PROBLEMS), max(_MAX_COUNTED, limit or 0)
    with database.snapshot():
        listed = problems.problems(database, where, page)
        total = problems.total(database, where, at_most=most + 1) if len(listed) == page.limit else len(listed)
    for problem in reversed(listed):  # The newest comes last, next to the prompt.
        record = problem["record"]
        what = record["rule"] or f"{record.get('upstream_status')} {record.get('upstream_code') or ''}".strip()
        place = f" at {inert(record['param'])}" if record["param"] else ""
        event = paint(record["event"], EVENT_TONES.get(record["event"], "warn"))
        say(f"{event} {click.style(inert(what), bold=True)}{place}, {_span(problem)}")
        keys = ("client", "model", "upstream", "request_id")
        say("  " + "  ".join(paint(f"{key}=", "dim") + inert(record[key]) for key in keys if record.get(key)))
        if record["findings"]:
            say(f"  {inert(record['findings'][0]['message'], 600)}")
        if account := account_of(record, _capture(database, record), store_arguments):
            say("\n".join(f"  {line}" for line in (account.outcome, *note_lines(account.notes))))
        elif lost := note_lines(losses(record.get("edits"))):
            say(f"  {lost[0]}")
        say(f"  {_blame(problem['caused_by'])}\n" if problem["caused_by"] else "")
    if listed:
        newest = f"The newest {len(listed):,} of " if total > len(listed) else ""
        number = count(total, "problem") if total <= most else f"over {most:,} problems"
        say(f"{newest}{number}. `turngate logs REQUEST_ID` draws the transcript of one.")
    else:
        say("No problems on record." if where == Filter() else "No problems match these filters.")


def _list_trace(database: Database, where: Filter, limit: int | None, store_arguments: list[str]) -> None:
    found = record_table.newest(database, where, Page(limit or _PROBLEMS))
    for record in reversed(found["items"]):
        _print_linked(database, record, "text", store_arguments)
    if not found["total"]:
        say(f"No record of this trace matches. {record_table.WHY_NO_RECORD}")
    else:
        newest = f"The newest {len(found['items']):,} of " if found["total"] > len(found["items"]) else ""
        say(f"{newest}{count(found['total'], 'record')} in this trace.")


def _summarise(database: Database, where: Filter, output: str) -> None:
    totals = record_table.summary(database, where)
    if output == "json":
        say_json(totals)
        return
    thinned = f" kept, of {totals['seen']:,}. `turngate report` counts all." if totals["seen"] > totals["total"] else ""
    say(count(totals["total"], "record") + thinned)
    for name in DIMENSIONS if totals["total"] else ():
        say(f"\n{click.style(f'By {name}', bold=True)}")
        say(table((f"{row['count']:>10,}", inert(row["name"]) or "(none)") for row in totals[name]))
        if more := totals["distinct"][name] - len(totals[name]):
            say(f"{'':10}  and {more:,} more")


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
