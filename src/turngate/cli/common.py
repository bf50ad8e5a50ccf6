"""Holds what the commands share: how they fail, how they print, and the options that choose the rules."""

import functools
import json
import os
from collections.abc import Callable, Iterable
from typing import IO, Any, TypeVar

import click

from turngate.apis import APIS
from turngate.engine.check import Checker
from turngate.formats.entries import Address
from turngate.model.findings import HISTORIES, History, Level
from turngate.plugins.loading import load
from turngate.providers import GENERIC, Catalogue
from turngate.providers.files import CatalogueError
from turngate.rules import shipped

Command = TypeVar("Command", bound=Callable[..., Any])
Checkers = Callable[[Address | None], Checker]  # It takes the address to which a file says that a request was sent.
OUT_OF_MEMORY = "ran out of memory. Allow the process more, or split the input"


class Failure(click.ClickException):
    """The command could not do its job."""

    exit_code = 2

    def show(self, file: IO[Any] | None = None) -> None:
        warn(self.message, label="error")


def say(text: str = "", *, err: bool = False) -> None:
    """Colour goes only to a terminal."""
    click.echo(text, err=err, color=False if os.environ.get("NO_COLOR") else None)


def warn(text: str, label: str = "warning") -> None:
    say(f"turngate: {click.style(label, fg='red' if label == 'error' else 'yellow', bold=True)}: {text}", err=True)


def say_json(value: object) -> None:
    """Prints one line of ASCII, so that callers' strings cannot control a terminal."""
    click.echo(json.dumps(value, separators=(",", ":")))


def table(rows: Iterable[Iterable[object]]) -> str:
    cells = [list(map(str, row)) for row in rows]
    widths = [max(len(click.unstyle(cell)) for cell in column) for column in zip(*cells, strict=True)]
    padded = (
        [cell + " " * (w - len(click.unstyle(cell))) for cell, w in zip(row, widths, strict=True)] for row in cells
    )
    return "\n".join("  ".join(row).rstrip() for row in padded)


def parse_rules(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if any("=" not in pair for pair in pairs):
        raise Failure("--rule takes RULE=SEVERITY, as in --rule reused_tool_call_id=warn")
    return dict(pair.split("=", 1) for pair in pairs)


api_option = click.option("--api", type=click.Choice(tuple(APIS)), help="The request's API. Detected by default.")
path_option = click.option(
    "--path",
    "inner_path",
    metavar="PATH",
    help="Where to find the messages inside a larger JSON document, as in runs[*].messages.",
)
profile_option = click.option(
    "--profile", metavar="NAME", help=f"Apply this provider's rules: {', '.join(shipped().providers)}."
)
model_option = click.option(
    "--model", metavar="NAME", help="The model, for APIs that name it in the URL (Gemini, Bedrock, Azure)."
)
history_option = click.option(
    "--history",
    type=click.Choice(HISTORIES),
    default="direct",
    show_default=True,
    help="Allow tool calls and results (direct), reject them (public), or remove them (projected).",
)
rule_option = click.option(
    "--rule",
    "rules",
    multiple=True,
    metavar="RULE=SEVERITY",
    callback=parse_rules,
    help="Set a rule to reject, warn or off. Can be repeated.",
)
plugin_option = click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="FILE|MODULE",
    callback=lambda ctx, param, given: given or None,
    help="Add the rules of a Python file or module. Can be repeated.",
)
providers_option = click.option("--providers", metavar="DIR", help="Add the profiles in this folder of provider files.")
format_option = click.option(
    "--format",
    "output",
    type=click.Choice(("text", "json")),
    default="text",
    help="Print for people (the default) or for programs.",
)


def catalogue_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --plugin and --providers. The command gets what they name as its argument `catalogue`."""

    @plugin_option
    @providers_option
    @functools.wraps(command)
    def with_catalogue(plugins: tuple[str, ...] | None, providers: str | None, **options: Any) -> None:
        try:
            catalogue = load(plugins or (), providers)
        except CatalogueError as error:
            raise Failure(str(error)) from None
        command(catalogue=catalogue, **options)

    return with_catalogue


def checkers(
    profile: str | None, history: History, rules: dict[str, Level], catalogue: Catalogue | None = None
) -> Checkers:
    """Fails at once if an option is wrong. --profile overrides the profile that a file implies."""
    base = checker_for(profile, history, rules, catalogue)
    named = functools.cache(lambda name: base.replace(profile=name))
    return lambda address: base if profile or address is None else named(base.catalogue.profile_of(*address))


def checker_for(
    profile: str | None,
    history: History = "direct",
    rules: dict[str, Level] | None = None,
    catalogue: Catalogue | None = None,
) -> Checker:
    try:
        return Checker(profile or GENERIC, history, rules, catalogue=catalogue)
    except ValueError as error:
        raise Failure(str(error)) from None
