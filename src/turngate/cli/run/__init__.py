"""Implements `turngate run`, which runs a proxy for as long as one command runs."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from turngate.cli.common import Failure, rule_option, say, warn
from turngate.cli.mock import director_for, explore_option, replay_advice, script_option
from turngate.cli.records.store_options import config_option
from turngate.cli.serve import setting_flags
from turngate.settings import MOCK, SettingsError
from turngate.settings.loading import load
from turngate.store.database import StoreError


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--check", is_flag=True, help="Exit with 1 if COMMAND succeeds but a request failed the check.")
@click.option("--require-requests", is_flag=True, help="Exit with 1 if COMMAND succeeds but no request was checked.")
@script_option
@explore_option
@config_option
@setting_flags
@rule_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(check: bool, require_requests: bool, config: Path | None, command: tuple[str, ...], **flags: Any) -> None:
    """Run COMMAND behind the proxy, as in: turngate run -- claude

    Starts a proxy on a free port, and points OPENAI_BASE_URL, ANTHROPIC_BASE_URL and the like at it. Codex gets
    an option instead. Without --upstream, requests go on to the URL that was set before, or else to the vendor's API.

    It takes the options of `serve`, and exits with COMMAND's exit code.
    """
    from turngate.cli.run import codex, variables
    from turngate.cli.run.child import Child
    from turngate.cli.run.directing import Directing
    from turngate.cli.run.summary import Summary
    from turngate.mock.director import SHARED
    from turngate.runtime.signals import Stop
    from turngate.runtime.sockets import ListenError, url_of
    from turngate.server import worker
    from turngate.server.plan import prepare

    script_file, seed = flags.pop("script_file"), flags.pop("seed")
    director = director_for(script_file, seed)
    # The addresses in a file or the environment are meant for `serve`, which may be running.
    own = {"host": "127.0.0.1", "admin_host": "127.0.0.1", "port": 0, "admin_port": 0, "workers": 1}
    given = {name: value for name, value in {**flags, "rules": flags["rules"] or None}.items() if value is not None}
    try:
        loaded, warnings = load({**own, **given}, os.environ, config)
        urls = (loaded.upstream, *(upstream.url for upstream in loaded.upstreams.values()))
        if (script_file or seed is not None) and MOCK not in urls:
            raise SettingsError("--script and --explore need --upstream mock")
        if loaded.workers > 1:
            warnings.append("`run` always uses one worker")
        routing = variables.routing(loaded.model_copy(update={"workers": 1}), os.environ)
        redirect = codex.redirect(command, os.environ, loaded, routing.settings) if codex.is_codex(command) else None
        for warning in (*warnings, *routing.warnings):
            warn(warning)
        plan = prepare(routing.settings, os.environ, warn)
    except (SettingsError, ListenError, StoreError) as error:
        raise Failure(str(error)) from None

    summary = Summary(loaded.max_capture_bytes if loaded.capture and plan.store is not None else None, loaded.store)
    stop, origin = Stop(), url_of(plan.proxy_socket)
    arguments = redirect.command(command, origin) if redirect else command
    # The sockets are listening already, so the command need not wait for the worker.
    child = Child(arguments, routing.environment(origin, os.environ), stop)
    SHARED.set(director)
    with open(os.devnull, "wb") as nowhere:  # The log would write over the command's own screen.
        worker.run(plan, host=worker.Host(stop, nowhere.fileno(), Directing(director, summary)))
    code = child.exit_code()
    say(summary.text(has_store=plan.store is not None, left_out=routing.left_out), err=True)
    if director.broken:
        say(replay_advice(director.broken), err=True)
    sys.stderr.flush()
    fails = (check and summary.broken + summary.failed_checks > 0) or (require_requests and summary.checked == 0)
    os._exit(code or int(fails))  # As in `serve`, no thread may hold up the exit.
