"""Finds the store for the commands that read it, in the same way as `turngate serve`."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import click

from turngate import settings
from turngate.cli.common import Command, Failure, warn
from turngate.settings.loading import load
from turngate.store.database import Database, StoreError, default_location
from turngate.store.schema import open_store

_STORE_HELP = "An SQLite file or a postgresql:// URL. By default, the one that `serve` uses."

config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    envvar="TURNGATE_CONFIG",
    metavar="FILE",
    help="Read settings from this TOML file.",
)


def store_options(command: Command) -> Command:
    return config_option(click.option("--store", metavar="FILE_OR_URL", help=_STORE_HELP)(command))


def _note(text: str) -> None:
    warn(text, label="note")


def settings_of(store: str | None, config: Path | None) -> settings.Settings:
    try:
        return load({"store": store}, os.environ, config)[0]
    except settings.SettingsError as error:
        raise Failure(str(error)) from None


@contextlib.contextmanager
def opened(store: str | None, config: Path | None, *, create: bool = False) -> Iterator[Database]:
    try:
        location = settings_of(store, config).store or default_location()
        if location == "none":
            raise Failure('store is "none", so there is nothing to read. `turngate logs --from FILE` reads a saved log')
        with contextlib.closing(open_store(location, create=create, tell=_note)) as database:
            yield database
    except StoreError as error:
        raise Failure(str(error)) from None
