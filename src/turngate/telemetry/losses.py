"""Reports what the store failed to save: always in a metric, and at intervals in the log."""

import time

from turngate.telemetry.log import Log, whereabouts
from turngate.telemetry.metrics import Metrics

_COMPLAIN_EVERY = 30  # A loss is logged at most once in this many seconds.


class Losses:
    """`quotable` is the kind of error whose text is known to hold no secret."""

    def __init__(self, log: Log, metrics: Metrics, quotable: type[Exception]) -> None:
        self._log, self._metrics, self._quotable = log, metrics, quotable
        self._next_complaint = 0.0

    def count(self, sink: str, number: int) -> None:
        self._metrics.count("lost_records", sink, by=number)

    def report(self, sink: str, number: int, error: Exception | None) -> None:
        """Reports a loss. If `error` is None, the store was too slow."""
        self.count(sink, number)
        if time.monotonic() >= self._next_complaint:
            self._next_complaint = time.monotonic() + _COMPLAIN_EVERY
            if error is None or isinstance(error, self._quotable):
                self._log.emit("error", "store_error", sink=sink, error=str(error or "the store is too slow"))
            else:
                self._log.emit("error", "store_error", sink=sink, **whereabouts(error))

    def left_at_exit(self, sink: str, number: int) -> None:
        if number:
            self.count(sink, number)
            self._log.emit("error", "store_error", sink=sink, lost=number, error="the proxy stopped with a backlog")

    def file_replaced(self) -> None:
        text = "the store's file was deleted or moved, so records now go to a new one at its path"
        self._log.emit("error", "store_error", sink="store", error=text)
