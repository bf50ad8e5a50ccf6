"""Runs callers' schemas in a child process, under a time limit. This module is the child's program too.

A pattern, nested alternatives or `uniqueItems` can each take any length of time. Only a signal interrupts all of them,
and a signal needs a main thread and a handler, which a library has only in a process of its own.
"""

import atexit
import contextlib
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from typing import Any

from turngate.model.reply.validation import NoVerdict, Validity, validate

_TOO_SLOW = NoVerdict("that takes too long")
_SECONDS_FOR_A_REPLY = 0.2
_SECONDS_FOR_A_CALL = 0.1  # It is less, so that one slow call does not hide the next one's fault.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import answer_questions; answer_questions()"
_LAST_RESORT_SECONDS = 2  # The process then exits. Windows has no timer signal, and so has only this.


class _Child:
    """It starts at the first question, and ends when its input does."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, question: bytes) -> tuple[Validity, float]:
        if self._process is None or self._process.poll() is not None:
            self.stop()
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # A Ctrl-C is for the parent.
            )
        assert self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(question)
            self._process.stdin.flush()
            answer: tuple[Validity, float] = pickle.load(self._process.stdout)
        except BaseException:  # A late answer must not be taken for the next one.
            self.stop()
            raise
        return answer

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(OSError), process:
                process.kill()


_children: dict[int, _Child] = {}  # By the parent's id, since a fork must not share its pipes.
atexit.register(lambda: _children.get(os.getpid(), _Child()).stop())


class TimeLimit:
    """Each reply has one, which all its calls share. It counts CPU time, so a busy machine changes no verdict."""

    def __init__(self) -> None:
        self._seconds = _SECONDS_FOR_A_REPLY

    def validate(self, schema: Any, value: Any) -> Validity:
        if self._seconds <= 0:
            return _TOO_SLOW
        child, began = _children.setdefault(os.getpid(), _Child()), time.thread_time()
        try:
            question = pickle.dumps((schema, value, min(self._seconds, _SECONDS_FOR_A_CALL)))
            with child.lock:
                answer, used = child.ask(question)
        except RecursionError:
            answer, used = NoVerdict("they or the schema are nested too deeply"), 0
        except (OSError, EOFError, pickle.PickleError):
            answer, used = NoVerdict("the process that checks them failed"), self._seconds
        self._seconds -= used + time.thread_time() - began
        return answer


class _TimeIsUp(BaseException):
    pass


def _interrupt(*_: object) -> None:
    raise _TimeIsUp


def _set_timer(seconds: float) -> None:
    if sys.platform != "win32":
        signal.signal(signal.SIGPROF, _interrupt if seconds else signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_PROF, seconds)


def answer_questions() -> None:
    questions, answers = sys.stdin.buffer, sys.stdout.buffer
    validate({}, {})  # The validator's import must not count against the first call.
    while True:
        began = time.process_time()
        try:
            schema, arguments, seconds = pickle.load(questions)
        except EOFError:
            return
        faulthandler.dump_traceback_later(_LAST_RESORT_SECONDS, exit=True)
        try:
            try:
                _set_timer(seconds)
                answer = validate(schema, arguments)
            finally:
                _set_timer(0)
        except _TimeIsUp:
            answer = _TOO_SLOW
        faulthandler.cancel_dump_traceback_later()
        del schema, arguments
        answers.write(pickle.dumps((answer, time.process_time() - began)))
        answers.flush()
