"""Decides on a very large body in a helper process. Parsing holds the interpreter's lock, so a thread would not do.

A job goes down the helper's standard input as a pickle and then the body, each after its length. The decision comes
back the same way. A helper ends when its input does, so none outlives its worker.
"""

import asyncio
import contextlib
import gc
import pickle
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process

from turngate.proxy.decision import Decision, Job, decide

_SMALL_BYTES = 256 * 1024
_LARGE_BYTES = 24 * 1024 * 1024
_MANY_VALUES = 150_000  # About 30 ms of work.
_STRIDE = 61
_IDLE_SECONDS = 30  # Then a helper goes, and gives its memory back.
_LENGTH = 8


def is_heavy(data: bytes) -> bool:
    """The work lies in the number of values, which a sample estimates. Megabytes of base64 are cheap."""
    if len(data) < _SMALL_BYTES:
        return False
    if len(data) > _LARGE_BYTES:
        return True
    sample = data[::_STRIDE]
    return sum(map(sample.count, b",[{")) * _STRIDE > _MANY_VALUES


class Helpers:
    def __init__(self) -> None:
        self._idle: dict[Process, asyncio.TimerHandle] = {}

    async def decide(self, job: Job) -> Decision:
        helper = await self._take()
        assert helper.stdin is not None and helper.stdout is not None
        try:
            for part in (pickle.dumps(job._replace(data=b"")), job.data):
                helper.stdin.write(len(part).to_bytes(_LENGTH))
                helper.stdin.write(part)
            size = int.from_bytes(await helper.stdout.readexactly(_LENGTH))
            decision: Decision = pickle.loads(await helper.stdout.readexactly(size))
        except BaseException:
            self._end(helper)
            raise
        self._idle[helper] = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._end, helper)
        return decision

    async def _take(self) -> Process:
        while self._idle:
            helper, timer = self._idle.popitem()
            timer.cancel()
            if helper.returncode is None:
                return helper
        # In a session of its own: a Ctrl-C is for the server, which lets open requests finish.
        return await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", __name__, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True
        )

    def _end(self, helper: Process) -> None:
        self._idle.pop(helper, None)
        with contextlib.suppress(ProcessLookupError):
            helper.kill()


def _work() -> None:
    source, sink = sys.stdin.buffer, sys.stdout.buffer
    gc.freeze()
    gc.disable()
    while size := int.from_bytes(source.read(_LENGTH)):
        job: Job = pickle.loads(source.read(size))
        answer = pickle.dumps(decide(job._replace(data=source.read(int.from_bytes(source.read(_LENGTH))))))
        sink.write(len(answer).to_bytes(_LENGTH) + answer)
        sink.flush()
        del answer
        gc.collect()


if __name__ == "__main__":
    _work()
