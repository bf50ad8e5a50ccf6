"""Runs several workers on the same sockets, replaces one that dies, and passes a stop on to all."""

import contextlib
import os
import signal
import sys
import time
import traceback

from turngate.server import worker
from turngate.server.signals import Stop, stop_signals
from turngate.server.startup import Plan

_RESTART_PAUSE = 1.0  # Seconds, so that a worker which cannot start does not spin.


def run(plan: Plan) -> None:
    children: dict[int, int] = {}
    stop, signals = Stop(), stop_signals()

    def pass_on(number: int, frame: object) -> None:
        stop.note(number)
        plan.proxy_socket.close()
        plan.admin_socket.close()
        for pid in children:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGUSR1 if stop.at_once else signal.SIGTERM)

    def start(number: int) -> None:
        # Held back until the child has handlers of its own, and the parent has noted the child.
        signal.pthread_sigmask(signal.SIG_BLOCK, (*signals, signal.SIGUSR1))
        if not stop.asked:
            children[_fork(plan, number)] = number
        signal.pthread_sigmask(signal.SIG_UNBLOCK, (*signals, signal.SIGUSR1))

    for signal_number in signals:
        signal.signal(signal_number, pass_on)
    for number in range(plan.settings.workers):
        start(number)
    while children:
        pid, status = os.wait()
        ended = children.pop(pid, None)  # As PID 1 of a container we also reap strangers.
        if ended is not None and not stop.asked:
            code = os.waitstatus_to_exitcode(status)
            print(f"turngate: worker {ended} ended with status {code}; starting another", file=sys.stderr, flush=True)
            time.sleep(_RESTART_PAUSE)
            start(ended)


def _fork(plan: Plan, number: int) -> int:
    parent, pid = os.getpid(), os.fork()
    if pid:
        return pid
    try:
        worker.run(plan, number, supervisor=parent)
    except BaseException:  # noqa: BLE001 - a child must never return into the parent's loop.
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
