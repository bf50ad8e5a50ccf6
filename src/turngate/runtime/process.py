"""Prepares a process to serve: its event loop, garbage collector, allocator and limit on file descriptors."""

import asyncio
import contextlib
import ctypes
import gc
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
_MIB = 1024 * 1024


def run(main: Coroutine[Any, Any, T]) -> T:
    try:
        from uvloop import new_event_loop
    except ImportError:  # Windows lacks this module.
        return asyncio.run(main)
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        return runner.run(main)


def tune_garbage_collector() -> None:
    """Makes collections rare. A parsed body is thousands of objects that reference counting frees anyway."""
    gc.freeze()
    gc.set_threshold(50_000, 5, 5)
    gc.enable()


def tune_allocator() -> None:
    """glibc hands each large buffer back to the kernel, and faulting the next one in costs more than filling it."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(trim_threshold, 32 * _MIB)
        mallopt(mmap_threshold, 8 * _MIB)


def allow_many_connections() -> None:
    """Each stream takes two descriptors, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
        if 0 <= soft < wanted:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
