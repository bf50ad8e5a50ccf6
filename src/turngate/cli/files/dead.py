"""The list of dead conversations that `turngate check` prints, each with its cause and the command that cures it."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import click

from turngate.cli.files import text_files
from turngate.formats.deaths import Death
from turngate.formats.reader import Prompt
from turngate.model.findings import Json
from turngate.model.text import count, inert, quote
from turngate.providers.errors.unwrapping import Unwrapped

_KINDS = {"content": "refused", "too_large": "too large", "policy": "stopped by a content filter"}
# An agent writes "API Error: 400" before the provider's words.
_ONLY_A_STATUS = re.compile(r"[\w ]{,20}:? [45]\d\d\W*")


class Dead(NamedTuple):
    path: str
    last_written: str
    turn: Prompt | None  # The first error came in this turn.
    death: Death
    options: Sequence[str]  # These options of `check` chose the rules, so `repair` needs them too.

    @property
    def time(self) -> datetime | None:
        """Return when the agent last wrote to the conversation."""
        try:
            return datetime.fromisoformat(self.last_written).astimezone(UTC)
        except (ValueError, OverflowError):
            return None

    @property
    def cause(self) -> str:
        report, ending = self.death.report, self.death.ending
        if ending is None or (ending.error.kind == "content" and not report.ok):
            return str(report.findings[0])
        sentences = Unwrapped(ending.failure.said, None).text.splitlines()
        words = max(sentences, key=lambda one: (" " in one, not _ONLY_A_STATUS.fullmatch(one), len(one)), default="")
        suspect = self.death.suspect
        guess = f" (the error names no fault, so {suspect.rule} at {suspect.param} is a guess)" if suspect else ""
        return f"{_KINDS[ending.error.kind]}: {inert(words, 300)}{guess}"

    @property
    def command(self) -> str | None:
        file = "FILE" if self.path == "-" else os.path.join(".", self.path) if self.path[0] == "-" else self.path
        words = {
            "repair": ["repair", file, "--write", *self.options],
            "lossy_repair": ["repair", file, "--write", "--lossy", *self.options],
            "trim": ["trim", file, "--to", str(self.death.tokens), "--write"],
            "diagnose": ["diagnose", file],
        }.get(self.death.cure)
        return " ".join(map(_for_a_shell, ("turngate", *words))) if words else None

    def as_json(self) -> Json:
        ending, turn = self.death.ending, self.turn
        return {
            "time": self.time and self.time.isoformat(),
            "kind": ending.error.kind if ending else "content",
            "cause": self.cause,
            "error_line": ending.failure.line if ending and ending.failure.is_saved else None,
            "command": self.command,
            "go_back_to_line": turn.line if turn and self.death.cure == "go_back" else None,
        }

    def as_text(self) -> Iterator[str]:
        when = f"{self.time.astimezone():%Y-%m-%d %H:%M}  " if self.time else ""
        yield f"{when}{text_files.name_of(self.path)}"
        yield f"  {self.cause}"
        turn = self.turn
        where = f"your message on line {turn.line}, {quote(turn.words)}" if turn else "your last message"
        yield "  " + click.style(self.command or f"In the agent, go back to before {where}.", bold=True)

    @property
    def age(self) -> float:
        """This sorts the newest first, and those with no time last."""
        return -self.time.timestamp() if self.time else float("inf")


def listing(found: Sequence[Dead]) -> str:
    heading = f"{count(len(found), 'conversation')} cannot go on{', newest first' if found[1:] else ''}:"
    return "\n\n".join((heading, *("\n".join(one.as_text()) for one in found))) + "\n"


def _for_a_shell(word: str) -> str:
    """A word with control characters is spelled out, so that it is inert in a terminal and still names the file."""
    if word.isprintable():
        return shlex.quote(word)
    return (
        "$'" + "".join(chr(byte) if bytes([byte]).isalnum() else f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"
    )
