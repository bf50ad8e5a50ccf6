"""Keeps counters that all workers share. No label comes from a caller, so every series is known at start-up.

That allows one block of shared memory with a row for each worker: no lock, no file, and right after a restart of one.
A reload can bring new rules from plugins, so each row has spare cells. A shared list of names says whose they are.
"""

import mmap
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate, product
from typing import TYPE_CHECKING

from turngate.apis import APIS
from turngate.rules import shipped
from turngate.telemetry.event import Event
from turngate.telemetry.record import Record

if TYPE_CHECKING:
    from prometheus_client.core import Metric

OUTCOMES = (
    *("forwarded", "warned", "would_reject", "repaired", "rejected", "unchecked"),
    *("refused", "overloaded", "internal_error", "abandoned"),
)
REPLY_VERDICTS = ("clean", "warned", "would_withhold", "withheld", "unchecked")
# The key is our error's code.
_UPSTREAM_ERRORS = {"upstream_unreachable": "unreachable", "upstream_timeout": "timeout"}
_SEVERITIES = ("reject", "warn")
_SPARE_RULES = 1024
_NAME_BYTES = 65  # This fits the longest id of a plugin's rule, and a space.
_BUCKETS = {
    "check_seconds": (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5),
    "upstream_seconds": (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300),
}
_HELP = {
    "requests": "Requests, by what turngate did with them.",
    "findings": "Findings, by rule.",
    "upstream_rejected": "Requests that passed the check, and that the upstream refused.",
    "second_tries": "Requests that `rescue` sent again, by whether that worked.",
    "replies": "Successful replies to checked requests, by the verdict of the reply rules.",
    "upstream_errors": "Upstream calls that ended in 502 or 504.",
    "cut_streams": "Event streams that ended with no sign of completion.",
    "websocket_frames": "WebSocket messages, checked or not.",
    "lost_records": "Records and journal writes that were dropped because their sink failed or fell behind.",
    "check_seconds": "Time to decode, check and edit a body.",
    "upstream_seconds": "Time from sending a request to the upstream's headers.",
}


class Metrics:
    def __init__(self, upstreams: Iterable[str], workers: int = 1, rules: Iterable[str] | None = None) -> None:
        names = tuple(upstreams)
        by_route = {"api": (*APIS, "other", "websocket"), "upstream": (*names, "none")}
        self._labels: dict[str, dict[str, tuple[str, ...]]] = {
            "requests": {**by_route, "outcome": OUTCOMES},
            "findings": {"rule": tuple(shipped().rules if rules is None else rules), "severity": _SEVERITIES},
            "upstream_rejected": by_route,
            "second_tries": {**by_route, "result": ("rescued", "failed")},
            "replies": {**by_route, "verdict": REPLY_VERDICTS},
            "upstream_errors": {"upstream": names, "kind": tuple(_UPSTREAM_ERRORS.values())},
            "cut_streams": by_route,
            "websocket_frames": {"upstream": names, "direction": ("sent", "received")},
            "lost_records": {"sink": ("log", "store", "journal")},
            "check_seconds": {"api": tuple(APIS)},
            "upstream_seconds": {"upstream": names},
        }
        self._cells: dict[tuple[str, ...], int] = {}
        self._width = 0
        for name, labels in self._labels.items():
            for values in product(*labels.values()):
                self._cells[name, *values] = self._width
                # A histogram needs its buckets, +Inf and the sum.
                self._width += len(_BUCKETS[name]) + 2 if name in _BUCKETS else 1
        self._first_spare, self._width = self._width, self._width + _SPARE_RULES * len(_SEVERITIES)
        self._added_rules = mmap.mmap(-1, _SPARE_RULES * _NAME_BYTES + 1)
        self._all = memoryview(mmap.mmap(-1, 8 * self._width * workers)).cast("d")
        self.use_row(0)

    def use_row(self, worker: int) -> None:
        self._row = self._all[worker * self._width : (worker + 1) * self._width]

    def add_rules(self, rules: Iterable[str]) -> bool:
        """Give cells to the rules that have none, and say whether there was room. Only the main process calls this."""
        added = self._read_added_rules()
        added += (rule for rule in rules if rule not in self._labels["findings"]["rule"])
        if len(added) > _SPARE_RULES:
            return False
        names = "".join(f"{rule} " for rule in added).encode()
        self._added_rules[: len(names)] = names
        return True

    def _read_added_rules(self) -> list[str]:
        """The list only grows, and a name that is still being written has no space after it yet."""
        added = self._added_rules[: self._added_rules.find(b"\0", 0)].decode().split(" ")[:-1]
        for number, labels in enumerate(product(added, _SEVERITIES)):
            self._cells["findings", *labels] = self._first_spare + number
        self._labels["findings"]["rule"] = tuple(dict.fromkeys((*self._labels["findings"]["rule"], *added)))
        return added

    def decided(self, event: Event) -> None:
        assert event.outcome is not None
        self.count("requests", event.api, event.upstream, event.outcome)
        if event.check_seconds is not None:
            self._observe("check_seconds", event.api, event.check_seconds)
        if event.record is not None:
            self._count_findings(event.record)

    def _count_findings(self, record: Record) -> None:
        for finding in record.findings:
            if ("findings", finding["rule"], finding["severity"]) not in self._cells:
                self._read_added_rules()
            self.count("findings", finding["rule"], finding["severity"])

    def finished(self, event: Event) -> None:
        if event.upstream_seconds is not None:
            self._observe("upstream_seconds", event.upstream, event.upstream_seconds)
        if event.upstream_failure is not None and event.upstream_failure.code in _UPSTREAM_ERRORS:
            self.count("upstream_errors", event.upstream, _UPSTREAM_ERRORS[event.upstream_failure.code])
        later = [record.event for record in event.later]
        if "upstream_rejected" in later:
            self.count("upstream_rejected", event.api, event.upstream)
        if event.calls > 1:
            self.count("second_tries", event.api, event.upstream, "rescued" if "rescued" in later else "failed")
        if event.reply_verdict is not None:
            self.count("replies", event.api, event.upstream, event.reply_verdict)
        if "bad_reply" in later:
            self._count_findings(event.later[later.index("bad_reply")])
        if event.stream_cut:
            self.count("cut_streams", event.api, event.upstream)

    def count(self, *key: str, by: int = 1) -> None:
        self._row[self._cells[key]] += by

    def _observe(self, name: str, label: str, seconds: float) -> None:
        start, bounds = self._cells[name, label], _BUCKETS[name]
        self._row[start + bisect_left(bounds, seconds)] += 1
        self._row[start + len(bounds) + 1] += seconds

    def _total(self, cell: int) -> float:
        return float(sum(self._all[cell :: self._width]))

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily

        self._read_added_rules()
        for name, labels in self._labels.items():
            series = [(values, self._cells[name, *values]) for values in product(*labels.values())]
            if name in _BUCKETS:
                histogram = HistogramMetricFamily(f"turngate_{name}", _HELP[name], labels=list(labels))
                bounds = [*map(str, map(float, _BUCKETS[name])), "+Inf"]
                for values, cell in series:
                    counts = accumulate(self._total(cell + offset) for offset in range(len(bounds)))
                    histogram.add_metric(
                        values, list(zip(bounds, counts, strict=True)), self._total(cell + len(bounds))
                    )
                yield histogram
            else:
                counter = CounterMetricFamily(f"turngate_{name}", _HELP[name], labels=list(labels))
                for values, cell in series:
                    if (total := self._total(cell)) or name == "lost_records":
                        counter.add_metric(values, total)
                yield counter

    def render(self) -> bytes:
        from prometheus_client import generate_latest

        return generate_latest(self)
