"""Handles the signals that stop or reload a server."""

import errno
import math
import os
import signal
import sys
import time

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_TERMINAL_LINGERS = 5.0  # A shell sends SIGHUP to its jobs first, and releases the terminal within this many seconds.


class Stop:
    """Holds the kind of stop that the signals so far have asked for."""

    def __init__(self) -> None:
        self.asked = False
        self.at_once = False  # Open requests are not to be waited for.
        self._counted = 0

    def note(self, number: int, frame: object = None) -> None:
        """A second SIGTERM or SIGINT ends the wait."""
        self._counted += 1
        self.asked, self.at_once = True, self._counted > 1

    def listen(self) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, self.note)

    def listen_under_supervisor(self) -> None:
        """Leaves counting signals to the supervisor.

        A worker gets a group's signal twice, since it is also passed on.
        """
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "asked", True))
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "at_once", True))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, (*STOP_SIGNALS, signal.SIGUSR1))


class HangUps:
    """Listens for SIGHUP, which asks for a reload, unless it tells that our terminal has closed."""

    def __init__(self) -> None:
        self._pending, self._latest, self._ends_with_terminal = False, -math.inf, False
        if sys.platform != "win32":
            under_nohup = signal.signal(signal.SIGHUP, self._note) == signal.SIG_IGN
            self._ends_with_terminal = not under_nohup and has_terminal()

    def _note(self, number: int, frame: object) -> None:
        self._pending, self._latest = True, time.monotonic()

    def take(self) -> bool:
        """Tells whether a SIGHUP has arrived since the last call."""
        if not self._pending:
            return False
        self._pending = False
        return True

    def terminal_closed(self) -> bool:
        recent = self._pending or time.monotonic() - self._latest < _TERMINAL_LINGERS
        return self._ends_with_terminal and recent and not has_terminal()


def has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError as error:
        return error.errno in (errno.EMFILE, errno.ENFILE)  # We had no file descriptor with which to look.
    return True
