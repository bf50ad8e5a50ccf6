"""Defines the flags and the banner of `turngate serve`. The `server` package does the rest."""

import gc
import json
import os
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from pydantic import SecretStr

from turngate import __version__, settings
from turngate.apis.chat.examples import calls, result
from turngate.cli.common import Command, Failure, plugin_option, rule_option, say, table, warn
from turngate.cli.records.store_options import config_option
from turngate.model.examples import ASK
from turngate.model.examples import say as message
from turngate.model.text import inert
from turngate.runtime.signals import HangUps
from turngate.settings.loading import load
from turngate.store.database import StoreError, shown

if TYPE_CHECKING:
    from turngate.server.plan import Plan


def setting_flags(command: Command) -> Command:
    for name, field in reversed(settings.Settings.model_fields.items()):
        if name in settings.TABLES:
            continue
        flag, text = f"--{name.replace('_', '-')}", (field.description or "").replace("`", "")
        if name == "plugins":
            command = plugin_option(command)
        elif field.annotation is bool:
            command = click.option(f"{flag}/--no-{flag[2:]}", default=None, help=text)(command)
        else:
            default = "" if field.default in (None, ()) else f"  [default: {field.default}]"
            values = "|".join(settings.choices(name)) or "VALUE"
            command = click.option(flag, metavar=values, help=text + default)(command)
    return command


@click.command()
@config_option
@setting_flags
@rule_option
def serve(config: Path | None, **flags: Any) -> None:
    """Run the proxy.

    Every flag can also be set as an environment variable (TURNGATE_ plus its name in capitals) or in the --config
    file. A flag overrides a variable, and a variable overrides the file. SIGHUP reloads the file.
    """
    hang_ups = HangUps()
    gc.disable()  # Imports make no garbage, and start-up time counts. The worker turns it on again.
    from turngate.runtime import supervisor
    from turngate.runtime.sockets import ListenError
    from turngate.server import worker
    from turngate.server.plan import prepare
    from turngate.server.reloading import Reloader

    read = partial(load, {**flags, "rules": flags["rules"] or None}, os.environ, config)
    try:
        loaded, warnings = read()
        for warning in warnings:
            warn(warning)
        plan = prepare(loaded, os.environ, warn)
    except (settings.SettingsError, ListenError, StoreError) as error:
        raise Failure(str(error)) from None
    say(_banner(plan), err=True)
    reloader = Reloader(plan, config, read, hang_ups)

    def work(number: int = 0, supervisor: int | None = None) -> None:
        worker.run(reloader.plan, number, supervisor, reloader=reloader)

    if loaded.workers > 1:
        supervisor.run(work, loaded.workers, (plan.proxy_socket, plan.admin_socket), hang_ups, reloader.reload)
    else:
        work()
    sys.stderr.flush()
    os._exit(0)  # The records are flushed. A thread that hangs in a dead database must not hold up the exit.


def _banner(plan: "Plan") -> str:
    from turngate.runtime.sockets import url_of

    rows = []
    for name, upstream in plan.upstreams.items():
        history = "" if upstream.checker.history == "direct" else f", history {upstream.checker.history}"
        rows += [
            ("  base_url", click.style(plan.base_urls[name], bold=True)),
            ("  upstream", upstream.shown_url),
            ("  mode", upstream.mode + history),
            *(("  client", f"{inert(pattern)}: {own.mode}") for pattern, own in upstream.clients.items()),
            ("  profile", upstream.checker.profile),
            ("", ""),
        ]
    closed = plan.settings.admin_token is None and not settings.is_loopback(plan.settings.admin_host)
    rows.append(("  page", url_of(plan.admin_socket) + (" (only /metrics until admin_token is set)" if closed else "")))
    rows += (("  plugin", inert(plugin.path, 300)) for plugin in plan.settings.sources.plugins)
    rows.append(("  store", shown(plan.store or "none")))
    lines = [f"turngate {__version__}", "", table(rows), ""]
    mock = next((name for name, upstream in plan.upstreams.items() if upstream.url == settings.MOCK), None)
    if mock is not None:
        lines += _samples(plan.base_urls[mock], plan.settings.client_token)
    return "\n".join(lines)


def _samples(base_url: str, token: SecretStr | None) -> list[str]:
    def curl(*messages: object) -> str:
        body = shlex.quote(json.dumps({"model": "mock", "messages": messages}, separators=(",", ":")))
        key = ' -H "authorization: Bearer $TURNGATE_CLIENT_TOKEN"' if token else ""
        return f"  curl -s {base_url}/chat/completions -H 'content-type: application/json'{key} -d {body}"

    interrupted = (ASK, calls("call_7"), message("user", "Hurry up."), result("call_7"))
    return [
        *("Paste a good request into another terminal:", "", curl(ASK), ""),
        *("And a bad one, with a message between a call and its result:", "", curl(*interrupted), ""),
    ]
