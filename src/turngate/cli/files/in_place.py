"""Implements `--write` for `turngate repair` and `turngate trim`, which edits an agent's own file."""

import contextlib
import itertools
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from turngate.apis import transcript_key
from turngate.cli.common import Checkers, Failure, say
from turngate.cli.files import sources, text_files
from turngate.cli.files.verdicts import left_unchanged
from turngate.engine.check import Checked, Checker
from turngate.engine.editor import Repaired
from turngate.formats import files, forms
from turngate.formats.deaths import death_of, ending_of
from turngate.formats.editing import LineEditor
from turngate.formats.entries import Saved
from turngate.model.json.decoding import Document
from turngate.model.text import count, inert

Mend = Callable[[Saved, Document, Checked, Checker], Repaired]
_STOP_SIGNALS = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def mend_file(
    path: str,
    model: str | None,
    checkers: Checkers,
    mend: Mend,
    done: str = "Repaired",
    needless: str = "needs no repair",
) -> None:
    source = text_files.name_of(path)
    if not os.path.isfile(path):
        raise Failure(f"--write needs a regular file, and {source} is not one")
    try:
        before = text_files.raw(path)
    except text_files.UnreadableFile as error:
        raise Failure(str(error)) from None
    lines = before.splitlines(keepends=True)
    editor, edits, is_dead = LineEditor(lines), list[str](), False
    for request in _conversations(path, lines, model):
        form = next(form for form in forms.SESSIONS if form.name == request.form)
        assert form.rewrite and form.forget and request.conversation and isinstance(request.document, Document)
        checker = request.checker(checkers(request.address))
        checked = request.check(checker)
        repaired = mend(request, request.document, checked, checker)
        if not repaired.report.ok:
            say(left_unchanged(source, request, checked, repaired.report), err=True)
            sys.exit(1)
        if repaired.edits:
            form.rewrite(request.conversation, repaired.body[transcript_key(request.api)], editor)
            # An error that stayed would be read again, by `check` and by the agent, which drops images after one.
            if (death := death_of(request, checked, checker)) and death.is_answered_by(repaired.edits):
                form.forget([one.line for one in request.conversation.failures if one.is_saved], editor)
            edits += (f"{inert(request.label) + ': ' if request.label else ''}{edit}" for edit in repaired.edits)
        else:
            is_dead = is_dead or ending_of(request, checked, checker) is not None
    if not edits and is_dead:
        say(f"{source} was left as it is, and still cannot go on. `turngate check` on it says what to do.", err=True)
        sys.exit(1)
    if not edits:
        say(f"{source} {needless}, and was left as it is.", err=True)
        return
    mended = editor.lines()
    for request in _conversations(path, mended, model):
        if not (report := request.check(request.checker(checkers(request.address))).report).ok:
            say(
                f"{source}: left as it is. The edited file would be rejected: {report.findings[0]}",
                err=True,
            )
            sys.exit(1)
    backup = replace_file(path, before, b"".join(mended))
    say("\n".join(edits), err=True)
    say(f"{done} {source} with {count(len(edits), 'edit')}. The backup is {text_files.name_of(backup)}.", err=True)


def _conversations(path: str, lines: list[bytes], model: str | None) -> list[Saved]:
    writable = [form.name for form in forms.SESSIONS if form.rewrite]
    found = []
    with contextlib.suppress(text_files.UnreadableFile):
        for entry in sources.entries(path, files.Options(exact=True), lines):
            if not isinstance(entry, Saved) or entry.form not in writable or not entry.is_in_lines(lines):
                break
            found.append(entry.for_model(model))
        else:
            if found:
                return found
    raise Failure(
        f"--write works only on {' or '.join(writable)}, exactly as the agent saved it, and "
        f"{text_files.name_of(path)} is not one. Leave out --write to print the edited request"
    )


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
