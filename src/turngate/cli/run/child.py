"""Runs the command given to `turngate run`. It keeps the terminal, and gets each signal exactly once."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence

from turngate.cli.common import Failure
from turngate.model.text import quote
from turngate.runtime.signals import Stop, has_terminal

_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")
_OTHERS = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


class Child:
    """Stops the proxy, through `stop`, when the command ends.

    On a terminal it shares our process group, so it gets Ctrl-C and job control directly. Elsewhere it has a group of
    its own, since a signal to a shared one would reach it twice: by itself, and through us.
    """

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], stop: Stop) -> None:
        self._stop, self._shares_group = stop, sys.platform == "win32" or has_terminal()
        self._process: subprocess.Popen[bytes] | None = None
        self._early: list[int] = []
        for name in (*_FROM_THE_KEYBOARD, *_OTHERS):
            # A signal that is ignored, as under nohup, stays ignored.
            if hasattr(signal, name) and signal.getsignal(signal.Signals[name]) != signal.SIG_IGN:
                signal.signal(signal.Signals[name], self._pass_on)
        try:
            group = None if self._shares_group else 0
            self._process = subprocess.Popen(command, env=environment, close_fds=False, process_group=group)
        except OSError as error:
            failure = Failure(f"cannot run {quote(command[0])}: {error.strerror}")
            failure.exit_code = 127 if isinstance(error, FileNotFoundError) else 126  # type: ignore[misc]
            raise failure from None
        for number in self._early:
            self._pass_on(number)
        threading.Thread(target=self._watch, daemon=True).start()

    def exit_code(self) -> int:
        """Returns the exit code as a shell would give it."""
        assert self._process is not None
        code = self._process.wait()
        return code if code >= 0 else 128 - code

    def _watch(self) -> None:
        self.exit_code()
        self._stop.asked = True

    def _pass_on(self, number: int, frame: object = None) -> None:
        if self._process is None:
            self._early.append(number)
        elif self._process.returncode is not None:
            self._stop.at_once = True  # Do not wait for requests from what it left running.
        elif not self._shares_group:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)
        elif signal.Signals(number).name not in _FROM_THE_KEYBOARD:
            self._process.send_signal(number)
