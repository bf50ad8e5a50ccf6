"""Decides on a very large body in a helper process. Parsing holds the interpreter's lock, so a thread would not do."""

import asyncio
import contextlib
import gc
import pickle
import sys

from turngate.proxy.decision import Decision, Job, decide

_SMALL_BYTES = 256 * 1024
_LARGE_BYTES = 24 * 1024 * 1024
_MANY_VALUES = 150_000  # About 30 ms of work.
_STRIDE = 17


def is_heavy(data: bytes) -> bool:
    """The work lies in the number of values, which a sample estimates. Megabytes of base64 are cheap."""
    if len(data) < _SMALL_BYTES:
        return False
    if len(data) > _LARGE_BYTES:
        return True
    sample = data[::_STRIDE]
    return sum(map(sample.count, b",[{")) * _STRIDE > _MANY_VALUES


async def decide_apart(job: Job) -> Decision:
    """The helper ends with its one job, and so gives its memory back."""
    pipe = asyncio.subprocess.PIPE
    helper = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__),
        stdin=pipe,
        stdout=pipe,
        stderr=asyncio.subprocess.DEVNULL,
        start_new_session=True,  # A Ctrl-C is for the server, which lets open requests finish.
    )
    try:
        output, _ = await helper.communicate(pickle.dumps(job))
    finally:
        if helper.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                helper.kill()
    if helper.returncode:
        raise ChildProcessError
    decision: Decision = pickle.loads(output)
    return decision


if __name__ == "__main__":
    gc.disable()
    pickle.dump(decide(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
