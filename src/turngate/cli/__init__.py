"""Holds the command line, with one module for each command. A module is imported only when its command runs."""

import contextlib
import io
import sys
from importlib import import_module

import click

from turngate import __version__
from turngate.model.findings import RuleFailed
from turngate.model.text import inert, unknown

# This maps each command to its module, in the order of the help.
_COMMANDS = {
    "serve": "serve",
    "run": "run",
    "check": "files.check",
    "repair": "files.repair",
    "trim": "files.trim",
    "project": "files.project",
    "rules": "rules",
    "explain": "explain",
    "diagnose": "diagnose",
    "logs": "records.logs",
    "report": "records.report",
    "sessions": "records.sessions",
    "mock": "mock",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None if ctx.resilient_parsing else ctx.fail(unknown("command", cmd_name, _COMMANDS))
        command: click.Command = getattr(import_module(f"turngate.cli.{_COMMANDS[cmd_name]}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            with contextlib.suppress(MemoryError):
                return super().invoke(ctx)
        except RuleFailed as failed:
            from turngate.cli.common import Failure

            raise Failure(inert(f"{failed}: {failed.__cause__ or ''}".removesuffix(": "), 1000)) from None
        # The traceback is gone by now, and with it all that the command held.
        from turngate.cli.common import OUT_OF_MEMORY, Failure

        raise Failure(OUT_OF_MEMORY)


@click.group(
    "turngate", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120}
)
@click.version_option(__version__, prog_name="turngate", message="%(prog)s %(version)s")
def main() -> None:
    """A validating reverse proxy for LLM APIs.

    Exit codes: 0 nothing would be rejected, 1 a request would be rejected, 2 the command failed.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
