"""Implements `--write` for `turngate repair` and `turngate trim`, which edits an agent's own file."""

import contextlib
import os
import sys

from turngate.apis import transcript_key
from turngate.cli.common import Checkers, Failure, say
from turngate.cli.files import sources, text_files
from turngate.cli.files.replacing import replace_file
from turngate.cli.files.rewriting import Mend
from turngate.cli.files.verdicts import left_unchanged
from turngate.formats import files, forms
from turngate.formats.deaths import death_of, ending_of
from turngate.formats.editing import LineEditor
from turngate.formats.entries import Saved
from turngate.model.json.decoding import Document
from turngate.model.text import count, inert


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
            say(f"{source}: left as it is. The edited file would be rejected: {report.findings[0]}", err=True)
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
