"""`turngate diagnose`."""

import functools
import os
import re
import sys
from pathlib import Path

import click

from turngate.cli import common
from turngate.cli.common import Failure, say, say_json
from turngate.cli.diagnose import destination, saving, showing, subject
from turngate.cli.diagnose.destination import Destination, Wishes
from turngate.cli.diagnose.sender import Sender
from turngate.cli.records.store_options import store_options
from turngate.engine.diagnose.search import MAX_PROBES, Diagnosis
from turngate.model.findings import Api, show_path
from turngate.model.json.decoding import encode
from turngate.model.text import count, inert
from turngate.settings import SettingsError
from turngate.settings.loading import load

_EXIT_CODES = {"accepted": 0, "found": 1, "unknown": 2}
_HEADER = re.compile(r"([\w-]+):\s*([ -~]*)", re.ASCII)
_PARTIAL = (
    "A saved conversation may lack the agent's tools, options and system prompt, so the cause may be in those. "
    "`turngate run --capture` stores the whole request."
)
_tell = functools.partial(say, err=True)


def _headers(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[tuple[str, str]]:
    found = [header for text in given if (header := _HEADER.fullmatch(text))]
    if len(found) < len(given):
        raise Failure('--header takes "NAME: VALUE", in ASCII')
    return [(header[1].lower(), header[2]) for header in found]


@click.command()
@click.argument("source", metavar="FILE|REQUEST_ID")
@click.option("--upstream", metavar="URL", help="The provider's base URL, or the request's whole URL.")
@click.option("--api-key-env", metavar="NAME", help="The variable that holds the key, if not the provider's usual one.")
@click.option("--aws-sign", is_flag=True, help="Sign the probes with your AWS credentials.")
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar='"NAME: VALUE"',
    callback=_headers,
    help="Send this header too. Can be repeated.",
)
@click.option(
    "--max-probes",
    type=click.IntRange(1, 10_000),
    default=MAX_PROBES,
    show_default=True,
    metavar="N",
    help="Send at most N requests.",
)
@click.option("--yes", "-y", is_flag=True, help="Send the probes without asking.")
@click.option(
    "--save",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write the smallest request, a plugin that names the fault, and a test.",
)
@click.option("--entry", type=click.IntRange(1), metavar="N", help="Take the Nth request of a file that holds several.")
@common.api_option
@common.path_option
@common.model_option
@common.profile_option
@common.plugin_option
@common.providers_option
@common.format_option
@store_options
def diagnose(
    source: str,
    upstream: str | None,
    api_key_env: str | None,
    aws_sign: bool,
    headers: list[tuple[str, str]],
    max_probes: int,
    yes: bool,
    save: Path | None,
    entry: int | None,
    api: Api | None,
    inner_path: str | None,
    model: str | None,
    profile: str | None,
    plugins: tuple[str, ...] | None,
    providers: str | None,
    output: str,
    store: str | None,
    config: Path | None,
) -> None:
    """Find out why a provider refuses a request, by sending it parts of the request.

    FILE is any file that `check` reads. REQUEST_ID is that of a request which `serve --capture` has stored. The
    provider may bill the probes that it accepts, so the command first says what it will send, and asks.

    Exit codes: 0 the provider takes the request, 1 the cause was found, 2 it could not tell.
    """
    if source == "-" and not yes:
        raise Failure("the request comes from standard input, so no answer can. Pass --yes")
    if request_id := subject.request_id_in(source):
        request = subject.from_store(request_id, store, config, model)
    else:
        request = subject.from_file(source, api, inner_path, entry, model)
    try:
        settings = load(
            {"plugins": plugins, "providers": providers, "profile": profile, "store": store}, os.environ, config
        )[0]
        wishes = Wishes(upstream, api_key_env, aws_sign, profile, asks=not yes)
        where = destination.choose(request, wishes, settings, os.environ)
        sender = Sender(where, request.facts, headers, _tell)
    except SettingsError as error:
        raise Failure(str(error)) from None
    added = where.upstream.extra_body.get(request.api.name, {}) if request.record else {}  # As the proxy sent it.
    checker = where.upstream.checker.replace(history="direct", policy=None)
    diagnosis = Diagnosis({**added, **request.body}, request.api.name, request.facts, checker, sender, max_probes)

    _tell(_plan(diagnosis, where))
    if not (yes or _agrees()):
        raise Failure("nothing was sent")
    try:
        with sender.opened():
            diagnosis.run()
    except KeyboardInterrupt:
        diagnosis.notes.append("Interrupted. This is what was known by then.")
    recorded = (request.record or {}).get("upstream_digest")
    if recorded and diagnosis.error and diagnosis.error.digest != recorded:
        diagnosis.notes.append("This is not the error on record. If the request needs a header, pass --header.")
    if request.is_partial and diagnosis.is_accepted:
        diagnosis.notes.append(_PARTIAL)

    if output == "json":
        say_json(showing.as_json(diagnosis, where.target.shown_url))
    else:
        _tell()
        say(showing.as_text(diagnosis))
    try:
        for line in saving.save(diagnosis, save) if save and not diagnosis.is_accepted else ():
            _tell(line)
    except OSError as error:
        raise Failure(f"cannot save in {save}: {error.strerror}") from None
    sys.exit(_EXIT_CODES[diagnosis.verdict])


def _plan(diagnosis: Diagnosis, where: Destination) -> str:
    view, budget = diagnosis.view, diagnosis.prober.budget
    key = f"from {inert(where.key_variable)}" if where.key_variable else "none. --api-key-env names one"
    sizes = {"message": len(view.items), "tool": len(view.tools), "byte": len(encode(view.body))}
    size = ", ".join(count(number, unit) for unit, number in sizes.items())
    rows = [
        ("  To", f"{where.target.shown_url} (from {where.source})"),
        ("  Key", "your AWS credentials" if where.upstream.aws_sign else key),
        ("  Request", f"{view.api.title} for {inert(diagnosis.prober.facts.model or '')}: {size}"),
    ]
    if diagnosis.left_out:
        rows.append(("  Never sent", ", ".join(map(show_path, diagnosis.left_out[:8]))))
    cost = (
        "The provider may bill each probe that it accepts. Probes ask for the least output. Only if that may hide the\n"
        "fault is the request also sent with its own output limit."
    )
    return (
        f"This sends up to {count(budget, 'probe')}: the request, and then parts of it.\n{common.table(rows)}\n{cost}"
    )


def _agrees() -> bool:
    try:
        return click.confirm("Send them?", err=True)
    except click.Abort:
        raise Failure("nothing was sent. --yes sends the probes without asking") from None
