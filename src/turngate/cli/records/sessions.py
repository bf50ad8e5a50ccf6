"""Implements `turngate sessions`."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from turngate import apis
from turngate.cli import common
from turngate.cli.common import Command, Failure, say, say_json, table, warn
from turngate.cli.files import sources, text_files
from turngate.cli.records.store_options import opened, store_options
from turngate.engine import outline
from turngate.engine.drawing import draw
from turngate.formats.entries import NotRead, only_conversation
from turngate.model.findings import HISTORIES, Api, History, RequestRejected, finding_json
from turngate.model.json.decoding import encode
from turngate.model.text import count, inert
from turngate.store import sessions as stored
from turngate.store.database import Database
from turngate.telemetry.display import local_time, paint


@click.group()
def sessions() -> None:
    """List, export, import and delete stored sessions.

    `serve --sessions` stores them. A session's ID is the value of the x-turngate-session header.
    """


def _session_options(command: Command) -> Command:
    command = click.option("--upstream", help="The session's upstream, needed if several share its id.")(command)
    return store_options(click.option("--owner", help="The session's owner, as `list` shows it.")(command))


@contextlib.contextmanager
def _opened(store: str | None, config: Path | None, *, create: bool = False) -> Iterator[Database]:
    try:
        with opened(store, config, create=create) as database:
            yield database
    except (stored.NoSuchSession, stored.AmbiguousSession) as error:
        raise Failure(str(error)) from None
    except RequestRejected as error:
        drawing = draw(list(map(finding_json, error.report.findings)), [], "", 0, paint)
        say(f"This history cannot be made valid without guessing.\n{drawing}", err=True)
        sys.exit(1)


@sessions.command("list")
@_session_options
@common.format_option
def list_(owner: str | None, upstream: str | None, store: str | None, config: Path | None, output: str) -> None:
    """List the sessions, the most recently used first."""
    with _opened(store, config) as database:
        found = [session.as_json() for session in stored.find(database, None, owner, upstream, limit=10**9)]
    keys = ("id", "owner", "upstream", "api", "history", "length")
    if output == "json":
        for session in found:
            say_json(session)
    elif found:
        rows = ((*(inert(str(one[key]), 256) for key in keys), local_time(one["updated"])) for one in found)
        say(table([(*map(str.upper, keys), "UPDATED"), *rows]))
    else:
        say("No sessions. Serve with --sessions, and send the x-turngate-session header.")


@sessions.command()
@click.argument("id")
@_session_options
@common.format_option
def show(id: str, owner: str | None, upstream: str | None, store: str | None, config: Path | None, output: str) -> None:
    """Show a session's settings and the outline of its transcript."""
    with _opened(store, config) as database:
        session = stored.one(database, id, owner, upstream)
        view = apis.read(stored.export(database, session)[0], session.api)
    entries = outline.entries(view, range(len(view.items)))
    if output == "json":
        say_json({**session.as_json(), "shape": entries})
    else:
        say(table((key, inert(str(value), 256)) for key, value in session.as_json().items()))
        say(draw([], entries, view.key, len(entries), paint))


@sessions.command()
@click.argument("id")
@_session_options
def export(id: str, owner: str | None, upstream: str | None, store: str | None, config: Path | None) -> None:
    """Print a session as a request body that is valid to send."""
    with _opened(store, config) as database:
        body, edits = stored.export(database, stored.one(database, id, owner, upstream))
    for edit in edits:
        say(str(edit), err=True)
    click.echo(encode(body))


@sessions.command("import")
@click.argument("id")
@click.argument("file")
@_session_options
@click.option("--key-env", metavar="NAME", help="Make the owner the caller whose API key is in this variable.")
@common.path_option
@common.api_option
@click.option(
    "--history", type=click.Choice(HISTORIES), help="The history setting that its requests must use.  [default: direct]"
)
def import_(
    id: str,
    file: str,
    owner: str | None,
    upstream: str | None,
    key_env: str | None,
    inner_path: str | None,
    api: Api | None,
    history: History | None,
    store: str | None,
    config: Path | None,
) -> None:
    """Store a conversation from a file as a session.

    FILE is any file that `check` reads. An existing session with this ID is replaced. Tool calls without all their
    results, and results without a call, are dropped and listed on stderr.
    """
    if key_env is not None and (owner is not None or not os.environ.get(key_env)):
        raise Failure("--key-env must name a variable that is set, and cannot be combined with --owner")
    entries = sources.entries(file, sources.options_of(api, inner_path, exact=True))
    try:
        saved, document = only_conversation(entries, text_files.name_of(file))
    except (text_files.UnreadableFile, NotRead) as error:
        raise Failure(str(error)) from None
    for line, cause in saved.conversation.unread if saved.conversation else ():
        warn(f"{text_files.name_of(file)}:{line} was not read: {cause}")
    with _opened(store, config, create=True) as database:
        if key_env is not None:
            owner = stored.owner_of(database, os.fsencode(os.environ[key_env].strip()))
        key = stored.key_for_import(database, id, owner, upstream)
        edits = stored.put(database, key, document.value, saved.api, history)
        length = stored.one(database, key.id, key.owner, key.upstream).length
    for edit in edits:
        say(str(edit), err=True)
    whose = f"owner {inert(key.owner)}, upstream {inert(key.upstream)}"
    say(f"Imported {count(length, 'message')} as {inert(key.id)} ({whose}).")
    if owner is None and key.owner == stored.SHARED:
        warn('callers reach this session only with session_scope = "shared"; --key-env gives it to one caller')


@sessions.command()
@click.argument("id")
@_session_options
def delete(id: str, owner: str | None, upstream: str | None, store: str | None, config: Path | None) -> None:
    """Delete a session and its messages."""
    with _opened(store, config) as database:
        stored.delete(database, stored.one(database, id, owner, upstream))
    say(f"Deleted {inert(id)}.")
