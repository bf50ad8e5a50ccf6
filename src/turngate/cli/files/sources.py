"""Finds and opens the files that a command line names."""

import os
from collections.abc import Iterable, Iterator

from turngate.cli.common import Failure
from turngate.cli.files import text_files
from turngate.formats import files, paths
from turngate.formats.entries import Entry, NoConversation, NotRead
from turngate.model.findings import Api

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".har", ".txt", ".log")


class NothingToCheck(text_files.UnreadableFile):
    """The file holds nothing to check. In a folder, such a file is skipped."""


def options_of(api: Api | None, inner_path: str | None, *, exact: bool = False) -> files.Options:
    try:
        return files.Options(api, None if inner_path is None else paths.parse(inner_path), exact)
    except ValueError as error:
        raise Failure(f"--path: {error}") from None


def entries(path: str, options: files.Options, lines: Iterable[bytes] | None = None) -> Iterator[Entry]:
    """Yields the entries of a file, or raises UnreadableFile."""
    options = options._replace(may_be_training=not path.lower().endswith(".json"))
    try:
        yield from files.read(text_files.lines(path) if lines is None else lines, options)
    except NotRead as error:
        kind = NothingToCheck if isinstance(error, NoConversation) else text_files.UnreadableFile
        raise kind(f"{text_files.name_of(path)} {error}") from None


def in_folder(folder: str) -> tuple[list[str], int]:
    """Returns the files at any depth that may hold a conversation, and the number of other files.

    A folder that cannot be listed is returned as a file, so that reading it reports the error.
    """
    found: list[str] = []
    errors: list[OSError] = []
    others = 0
    for parent, _, names in os.walk(folder, onerror=errors.append):
        own = (os.path.join(parent, name) for name in names if name.lower().endswith(_SUFFIXES))
        wanted = list(filter(os.path.isfile, own))
        found += wanted
        others += len(names) - len(wanted)
    return sorted((*found, *(error.filename for error in errors))), others
