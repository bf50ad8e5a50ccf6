"""`turngate report`."""

import click


@click.command()
def report() -> None:
    """Not there yet."""
    raise click.UsageError("this command is not there yet")
