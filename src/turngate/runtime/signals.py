"""What each signal asks of a server."""

import signal
import sys

_COUNTED = (signal.SIGTERM, signal.SIGINT)


def stop_signals() -> tuple[int, ...]:
    """Each of these starts the drain. Under nohup, SIGHUP stays ignored."""
    if sys.platform == "win32" or signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        return _COUNTED
    return (*_COUNTED, signal.SIGHUP)


class Stop:
    """What the signals so far have asked for."""

    def __init__(self) -> None:
        self.asked = False
        self.at_once = False  # Open requests are not to be waited for.
        self._counted = 0

    def note(self, number: int, frame: object = None) -> None:
        """A second SIGTERM or SIGINT ends the wait. SIGHUP never does: a terminal that closes may send it twice."""
        self._counted += number in _COUNTED
        self.asked, self.at_once = True, self._counted > 1

    def listen(self) -> None:
        for number in stop_signals():
            signal.signal(number, self.note)

    def listen_under_supervisor(self) -> None:
        """A signal to the whole group comes twice, as the supervisor passes it on. So only the supervisor counts."""
        for number in stop_signals():
            signal.signal(number, lambda *_: setattr(self, "asked", True))
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "at_once", True))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, (*stop_signals(), signal.SIGUSR1))
