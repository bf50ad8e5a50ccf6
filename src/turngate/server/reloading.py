"""Reloads settings on SIGHUP. Only the main process reads the file, so all workers get the same settings."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from turngate.model.text import inert
from turngate.runtime.bulletin import Bulletin
from turngate.runtime.signals import HangUps
from turngate.server.plan import Plan, revise
from turngate.settings import Settings, SettingsError
from turngate.settings.changes import Changes, changes
from turngate.settings.upstreams import resolve_upstreams
from turngate.telemetry.log import whereabouts

Read = Callable[[], tuple[Settings, list[str]]]  # It returns the settings and any warnings.


class Outcome(NamedTuple):
    changes: Changes  # After a failure, this holds the settings that stay.
    revision: int  # This counts the reloads that have worked.
    error: str | None = None


class Reloader:
    """`plan` is always the current one, so a worker that is forked later begins with it."""

    def __init__(self, plan: Plan, file: Path | None, read: Read, hang_ups: HangUps) -> None:
        self.plan, self.hang_ups = plan, hang_ups
        self._started, self._file, self._read, self._revision = plan.settings, file, read, 0
        self._bulletin: Bulletin[Outcome] | None = Bulletin() if plan.settings.workers > 1 else None

    def reload(self) -> Outcome:
        """Reloads the settings in the main process."""
        try:
            made = self._apply_file()
        except Exception as error:  # noqa: BLE001 - not even a bug in reading settings may end a running server.
            outcome = self._failure(error)
            _say(f"error: not reloaded, and the old settings stay: {outcome.error}")
        else:
            outcome = Outcome(made, self._revision)
            _say(f"reloaded {self._file or 'plugins and providers'}: {', '.join(made.changed) or 'nothing'} changed")
            if made.needs_restart:
                _say(f"warning: a restart is needed to change {', '.join(made.needs_restart)}")
        if self._bulletin is not None:
            self._bulletin.post(outcome)
        return outcome

    def _apply_file(self) -> Changes:
        if self._file is None and not any(self._started.sources):
            raise SettingsError("there is no settings file: start with --config FILE")
        # A pipe would now read as empty, or never end.
        if self._file is not None and self._file.exists() and not self._file.is_file():
            raise SettingsError(f"{self._file} is not a regular file, so it cannot be read again")
        wanted, warnings = self._read()
        for warning in warnings:
            _say(f"warning: {warning}")
        resolve_upstreams(wanted, os.environ)  # The next start has to work too.
        made = changes(self.plan.settings, wanted, self._started)
        if not self.plan.metrics.add_rules(wanted.catalogue.rules):
            raise SettingsError("the metrics have no room for more rules: a restart is needed")
        try:
            self.plan = revise(self.plan, made.settings, os.environ)
        except SettingsError as error:
            if not made.needs_restart:
                raise
            waiting = ", ".join(made.needs_restart)
            raise SettingsError(f"a restart is needed to change {waiting}, and until then {error}") from None
        self._revision += 1
        return made

    def news(self) -> Outcome | None:
        """Gives a worker the supervisor's latest reload, once."""
        return self._bulletin.news() if self._bulletin else None

    def follow(self, outcome: Outcome) -> Outcome:
        """Applies a reload in a worker. A failed reload may have overwritten the message about a successful one."""
        if outcome.revision != self._revision:
            try:
                self.plan, self._revision = revise(self.plan, outcome.changes.settings, os.environ), outcome.revision
            except Exception as error:  # noqa: BLE001 - as above.
                outcome = self._failure(error)
                _say(f"error: one worker keeps the old settings: {outcome.error}")
        return outcome

    def _failure(self, error: Exception) -> Outcome:
        why = str(error) if isinstance(error, SettingsError) else f"this is a bug in turngate: {whereabouts(error)}"
        return Outcome(Changes(self.plan.settings), self._revision, why)


def _say(text: str) -> None:
    """Bypasses sys.stderr, whose buffer would fail again at the exit if the terminal is gone."""
    with contextlib.suppress(OSError):
        os.write(2, f"turngate: {inert(text, 2000)}\n".encode())
