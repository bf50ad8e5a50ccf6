"""Writes the log to stdout: JSON lines when it is piped, and coloured text on a terminal."""

import contextlib
import logging
import os
import select
import sys
import traceback
from collections.abc import Iterator
from typing import Any

import click
import structlog
from structlog.typing import EventDict

from turngate.model.findings import Json, RuleFailed
from turngate.telemetry.background import Background
from turngate.telemetry.display import describe
from turngate.telemetry.event import Event
from turngate.telemetry.metrics import Metrics
from turngate.telemetry.record import Record

_MAX_QUEUED = 16 * 1024 * 1024


class Log:
    def __init__(self, metrics: Metrics, fd: int = 1, *, shared: bool = False) -> None:
        """With `shared`, other processes write to the same file."""
        self._fd, self._shared = fd, shared
        self.on_terminal = os.isatty(fd)
        self._lines: Background[bytes] = Background(
            self._write, lambda lost, _: metrics.count("lost_records", "log", by=lost), max_bytes=_MAX_QUEUED
        )
        render = _for_terminal if self.on_terminal else structlog.processors.JSONRenderer(separators=(",", ":"))
        self._logger = structlog.wrap_logger(
            self,
            processors=[structlog.processors.add_log_level, structlog.processors.MaybeTimeStamper(fmt="iso"), render],
            wrapper_class=structlog.BoundLogger,
        ).bind()

    def emit(self, level: str, event: str, **fields: Any) -> None:
        getattr(self._logger, level)(event, **fields)

    def decided(self, event: Event) -> None:
        if event.check_bug is not None:
            self.emit("error", "internal_error", request_id=event.request_id, **event.check_bug)
        if event.record is not None:
            self._emit_record(event.record)

    def finished(self, event: Event) -> None:
        if event.upstream_failure is not None:
            code, text = event.upstream_failure
            self.emit("error", code, request_id=event.request_id, upstream=event.upstream, error=text)
        if event.stream_cut:
            self.emit("error", "stream_cut", request_id=event.request_id, api=event.api, upstream=event.upstream)
        for record in event.later:
            self._emit_record(record)
        if event.bug is not None:
            self.emit("error", "internal_error", request_id=event.request_id, **event.bug)

    def _emit_record(self, record: Record) -> None:
        self.emit("info" if record.event in ("warned", "repaired", "rescued") else "warning", **record.as_json())

    def _enqueue(self, line: str) -> None:
        data = line.encode(errors="backslashreplace") + b"\n"
        self._lines.put(data, len(data))

    info = warning = error = _enqueue  # structlog calls these with a rendered line.

    def _write(self, lines: list[bytes]) -> None:
        """Writes straight to the descriptor, since a blocked write would hold sys.stdout's lock through the exit."""
        rest = memoryview(b"".join(lines))
        with self._turn():
            while rest:
                try:
                    rest = rest[os.write(self._fd, rest) :]
                except BlockingIOError:
                    select.select([], [self._fd], [])

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Locks the file, since a pipe writes only 4 KiB atomically. The lock is released if its holder dies."""
        if not self._shared or sys.platform == "win32":
            yield
            return
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.lockf(self._fd, fcntl.LOCK_EX)
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                fcntl.lockf(self._fd, fcntl.LOCK_UN)

    def close(self) -> None:
        left = self._lines.close()
        with contextlib.suppress(OSError):
            if left and select.select([], [2], [], 0)[1]:  # stderr may be the same blocked pipe.
                os.write(2, b"turngate: stdout is blocked, and %d of the log's lines were not written\n" % left)


def _for_terminal(logger: object, level: str, event: EventDict) -> str:
    text = describe(dict(event))
    return click.unstyle(text) if os.environ.get("NO_COLOR") else text


def whereabouts(error: BaseException) -> Json:
    """Returns an exception's type and last frames. Its text is left out, since it may quote a request or a URL."""
    if isinstance(error, RuleFailed):
        return {"error": error.args[0], "where": [error.args[1]]}
    frames = traceback.extract_tb(error.__traceback__)[-6:]
    where = [f"{os.path.basename(frame.filename)}:{frame.lineno} {frame.name}" for frame in frames]
    return {"error": type(error).__name__, "where": where}


class LibraryErrors(logging.Handler):
    """Logs the errors of uvicorn, asyncio and aiohttp without their text, which may quote a request."""

    def __init__(self, log: Log) -> None:
        super().__init__(logging.ERROR)
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        details = whereabouts(error) if error else {"where": [f"{record.filename}:{record.lineno} {record.funcName}"]}
        self._log.emit("error", "library_error", logger=record.name, **details)
