"""Runs several workers on the same sockets, replaces one that dies, reloads for all, and passes a stop on."""

import contextlib
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from socket import socket

from turngate.runtime.signals import STOP_SIGNALS, HangUps, Stop

_RESTART_PAUSE = 1.0  # A restart waits this many seconds, so that a worker which cannot start does not spin.
_TICK = 0.05


def run(
    work: Callable[[int, int], None],
    workers: int,
    listening: Sequence[socket],
    hang_ups: HangUps,
    reload: Callable[[], object],
) -> None:
    """Each worker runs `work`, with its own number and the supervisor's process id."""
    children: dict[int, int] = {}
    stop, signals = Stop(), STOP_SIGNALS

    def on_signal(number: int, frame: object) -> None:
        stop.note(number)
        pass_on()

    def pass_on() -> None:
        for one in listening:
            one.close()
        for pid in children:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGUSR1 if stop.at_once else signal.SIGTERM)

    def start(number: int) -> None:
        # Signals are blocked until the child has its own handlers, and the parent has noted the child.
        signal.pthread_sigmask(signal.SIG_BLOCK, (*signals, signal.SIGUSR1))
        if not stop.asked:
            children[_fork(work, number)] = number
        signal.pthread_sigmask(signal.SIG_UNBLOCK, (*signals, signal.SIGUSR1))

    for signal_number in signals:
        signal.signal(signal_number, on_signal)
    for number in range(workers):
        start(number)
    while children:
        if not stop.asked and hang_ups.terminal_closed():
            stop.asked = True
            pass_on()
        if not stop.asked and hang_ups.take():
            reload()
        pid, status = os.waitpid(-1, os.WNOHANG)
        if not pid:
            time.sleep(_TICK)
        ended = children.pop(pid, None)  # As PID 1 of a container, we also reap processes that we did not start.
        if ended is not None and not stop.asked:
            code = os.waitstatus_to_exitcode(status)
            print(f"turngate: worker {ended} ended with status {code}; starting another", file=sys.stderr, flush=True)
            time.sleep(_RESTART_PAUSE)
            start(ended)


def _fork(work: Callable[[int, int], None], number: int) -> int:
    parent, pid = os.getpid(), os.fork()
    if pid:
        return pid
    try:
        work(number, parent)
    except BaseException:  # noqa: BLE001 - a child must never return into the parent's loop.
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
