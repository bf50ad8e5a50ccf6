"""Shows how far a command has read its files."""

import os
import sys
import time
from collections.abc import Iterator, Sequence

import click

_BAR_WIDTH = 30
_REDRAW_SECONDS = 0.1
_WORTH_A_BAR = 4 * 1024 * 1024
_MANY_FILES = 2


class Progress:
    """Draws a bar on the terminal's last line, and clears it when the report is printed."""

    def __init__(self, files: Sequence[str]) -> None:
        self._total = sum(os.path.getsize(path) for path in files if os.path.isfile(path))
        self._is_long = self._total >= _WORTH_A_BAR or len(files) >= _MANY_FILES
        self._wanted = sys.stderr.isatty() and (self._is_long or "-" in files)
        self._done, self._due, self._shown = 0, 0.0, False

    def through(self, lines: Iterator[bytes]) -> Iterator[bytes]:
        return self._counting(lines) if self._wanted else lines

    def _counting(self, lines: Iterator[bytes]) -> Iterator[bytes]:
        for line in lines:
            self._done += len(line)
            if time.monotonic() >= self._due and (self._is_long or self._done >= _WORTH_A_BAR):
                part = min(self._done / self._total, 1) if self._total else None
                bar = "" if part is None else f"[{'#' * round(part * _BAR_WIDTH):-<{_BAR_WIDTH}}] {part:4.0%}  "
                click.echo(f"\r{bar}{self._done / 1e6:,.0f} MB", nl=False, err=True)
                self._due, self._shown = time.monotonic() + _REDRAW_SECONDS, True
            yield line

    def clear(self) -> None:
        if self._shown:
            click.echo("\r\x1b[K", nl=False, err=True)
            self._shown = False
