"""`turngate run`."""

import click


@click.command()
def run() -> None:
    """Not there yet."""
    raise click.UsageError("this command is not there yet")
