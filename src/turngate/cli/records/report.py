"""Implements `turngate report`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from turngate.cli import common
from turngate.cli.common import say, say_json, table
from turngate.cli.records.options import filter_of, record_options, records_in
from turngate.cli.records.store_options import store_options
from turngate.model.findings import Json
from turngate.model.text import count, inert
from turngate.store import problems
from turngate.store import report as reports
from turngate.store.filters import Filter, Page
from turngate.telemetry.display import local_time, paint

_READINESS = {
    "ready": ("ready for enforce", "good"),
    "after_rules": ("ready with the settings below", "good"),
    "not_ready": ("not ready", "reject"),
    "too_few": ("no evidence yet", "warn"),
    "enforced": ("enforced", "dim"),
}


@click.command()
@record_options
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(1, 10**9),
    metavar="N",
    default=20,
    show_default=True,
    help="Rows in each table. With --format json, it limits only the causes.",
)
@common.format_option
@store_options
def report(
    source: str | None, limit: int, output: str, store: str | None, config: Path | None, **filters: object
) -> None:
    """Summarise broken requests by client, cause and rule.

    Shows how much of each client's traffic is broken and why, and whether the provider accepted the requests that
    turngate flagged. It ends by saying which clients can safely move to enforce mode.
    """
    where = filter_of(filters)
    with records_in(source, store, config) as database, database.snapshot():
        found, causes = reports.report(database, where), problems.causes(database, where, Page(limit))
    if output == "json":
        say_json({**found, "causes": causes["items"], "total_causes": causes["total"]})
    elif not found["clients"]:
        say("No requests on record." if where == Filter() else "No requests match these filters.")
    else:
        _print_totals(found)
        _print_tables(found, causes, limit)
        _print_advice(found, limit)


def _percent(share: float | None) -> str:
    """Neither a rare fault nor a rare success is rounded away."""
    if share is None:
        return "-"
    return "<0.1%" if 0 < share < 0.001 else ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def _name(text: str) -> str:
    return inert(text) or "(none)"


def _heading(text: str) -> None:
    say(f"\n{click.style(text, bold=True)}")


def _section(title: str, header: Sequence[str], rows: Sequence[Iterable[object]], total: int) -> None:
    if rows:
        _heading(title)
        cells = ([f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in rows)
        say(table([[paint(word, "dim") for word in header], *cells]))
        _more(total - len(rows))


def _more(number: int) -> None:
    if number > 0:
        say(f"and {number:,} more: --limit shows them.")


def _print_totals(found: Json) -> None:
    times = "".join(f" {word} {local_time(found[word])}" for word in ("since", "until") if found[word])
    share = "" if found["share"] is None else f" ({_percent(found['share'])})"
    say(f"{count(found['requests'], 'request')}{times}, {found['broken']:,} broken{share}.")
    if found["unmeasured"]:
        say(
            f"{found['unmeasured']:,} of them come from a saved log or an older release, which count no clean "
            "requests. Shares leave them out."
        )


def _print_tables(found: Json, causes: Json, limit: int) -> None:
    clients = [
        (_name(one["client"]), one["requests"], one["broken"], _percent(one["share"]), one["warned"], _versions(one))
        for one in found["clients"][:limit]
    ]
    _section("Clients", ("client", "requests", "broken", "share", "warned", "versions"), clients, len(found["clients"]))

    header = ("client", "rule", "tool", "shape", "conversations", "requests", "began", "newest request")
    _section("Causes", header, list(map(_cause_row, causes["items"])), causes["total"])

    overflows = [
        (_name(cause["client"]), inert(finding["message"], 600))
        for cause in causes["items"]
        if cause["record"] and cause["record"].get("overflow")
        for finding in cause["record"].get("findings") or ()
        if finding["rule"] == "request_too_large"
    ]
    _section("Too large", ("client", "newest request"), overflows, len(overflows))

    columns = ("flagged", "provider_refused", "provider_accepted", "no_answer", "not_sent")
    rules = [(inert(one["rule"]), *(one[column] for column in columns)) for one in found["rules"][:limit]]
    _section("Rules", ("rule", *(column.replace("_", " ") for column in columns)), rules, len(found["rules"]))

    replies = [
        (
            *(_name(one["model"]), one["requests"], one["bad_replies"], _percent(one["share"])),
            ", ".join(f"{inert(rule['rule'])} ({rule['count']:,})" for rule in one["rules"]),
        )
        for one in found["bad_replies"][:limit]
    ]
    _section("Bad replies", ("model", "requests", "bad", "share", "rules"), replies, len(found["bad_replies"]))

    mended = [
        f"{word.capitalize()}: {count(own['conversations'], 'conversation')}, in {count(own['requests'], 'request')}."
        for word in ("rescued", "repaired")
        if (own := found[word])["requests"]
    ]
    if mendable := found["rescue_would_mend"]:
        mended.append(f'mode = "rescue" would have fixed {count(mendable, "request")} that the provider refused.')
    if mended:
        _heading("Fixed")
        say("\n".join(mended))


def _versions(client: Json) -> str:
    versions = client["versions"]
    latest = ", ".join(map(inert, versions[-3:]))
    return f"..., {latest}" if len(versions) > 3 else latest


def _cause_row(cause: Json) -> tuple[object, ...]:
    release = f" in {inert(cause['first_version'])}" if cause["first_version"] else ""
    refused = "(refused by the provider)" if cause["stage"] == "provider" else ""
    return (
        *(_name(cause["client"]), f"{inert(cause['rule'])} {refused}".strip(), inert(cause["tool"]) or "-"),
        *(inert(cause["shape"] or cause["place"]) or "-", cause["conversations"], cause["count"]),
        local_time(cause["first"])[:-3] + release,
        inert(cause["record"]["request_id"]) if cause["record"] else "-",
    )


def _print_advice(found: Json, limit: int) -> None:
    _heading("What to do")
    clients = found["clients"]
    say(
        table(
            (_name(c["client"]), paint(*_READINESS[c["readiness"]]), inert(c["advice"], 600)) for c in clients[:limit]
        )
    )
    _more(len(clients) - limit)
    if lines := found["advice"]["toml"]:
        say("\nThe provider accepted what these rules flagged. If its replies were good, relax the rules.")
        say("A client uses only the first [clients] entry that matches it. If it has one, add its rules there.\n")
        say("\n".join(inert(line, 1000) for line in lines.splitlines()))
