"""Replaces a file in one step, and keeps a backup of it."""

import contextlib
import itertools
import os
import shutil
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path

from turngate.cli.common import Failure
from turngate.cli.files import text_files

_STOP_SIGNALS = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def replace_file(path: str, before: bytes, after: bytes) -> str:
    """Returns the name of the backup. If the file no longer holds `before`, or a signal comes, nothing changes."""
    real, source = os.path.realpath(path), text_files.name_of(path)
    try:
        with _signals_deferred() as received, _beside(real, after) as new, _beside(real, before) as copy:
            backup = next(name for name in _backup_names(real) if not os.path.lexists(name))
            if Path(real).read_bytes() != before:
                raise Failure(f"{source} changed during the repair and was left alone. Quit the agent first")
            if received:
                raise Failure(f"the repair was interrupted, and {source} was left alone")
            os.rename(copy, backup)
            os.replace(new, real)
    except OSError as error:
        raise Failure(f"cannot write beside {source}: {error.strerror}") from None
    return backup


@contextlib.contextmanager
def _signals_deferred() -> Iterator[list[int]]:
    """Collects the signals that would stop the process, and delivers them once the block has cleaned up."""
    received: list[int] = []
    heeded = (one for one in _STOP_SIGNALS if signal.getsignal(one) != signal.SIG_IGN)
    handlers = {one: signal.signal(one, lambda number, _: received.append(number)) for one in heeded}
    try:
        yield received
    finally:
        for one, handler in handlers.items():
            signal.signal(one, handler)
        for number in received:
            signal.raise_signal(number)


def _backup_names(path: str) -> Iterator[str]:
    """Yields names that do not end in .jsonl, so the agent does not list a backup as a conversation."""
    return (f"{path}.bak{number if number > 1 else ''}" for number in itertools.count(1))


@contextlib.contextmanager
def _beside(like: str, data: bytes) -> Iterator[str]:
    """Makes a temporary file beside `like`, with its owner, group and mode.

    It is removed unless the block renames it.
    """
    wanted = os.stat(like)
    descriptor, name = tempfile.mkstemp(".tmp", ".turngate-", os.path.dirname(like))
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        made = os.stat(name)
        if (made.st_uid, made.st_gid) != (wanted.st_uid, wanted.st_gid):
            try:
                os.chown(name, wanted.st_uid, wanted.st_gid)
            except PermissionError:
                raise Failure(
                    f"{text_files.name_of(like)} was left alone, because you may not give a new file its owner and "
                    "group. Repair a copy of it"
                ) from None
        shutil.copymode(like, name)
        yield name
    finally:
        Path(name).unlink(missing_ok=True)
