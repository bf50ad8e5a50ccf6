"""Picks the proxy's records out of a log that also holds prefixes and other programs' lines."""

import json
from collections.abc import Callable, Iterable, Iterator

from pydantic import ValidationError

from turngate.model.findings import Json
from turngate.model.json.decoding import as_text
from turngate.telemetry.record import EVENTS, Record

_MAX_MISSES = 4  # A line's prefix may hold braces too, so this many are tried before the line is given up.
_DECODER = json.JSONDecoder()


class NotALog(Exception):
    """The input has text, and no event of the proxy's."""


def _events_in(line: str) -> Iterator[Json]:
    """Yields the events in a line, which may hold a list of them.

    Docker's log files wrap each line in a `log` field.
    """
    start = misses = 0
    while misses < _MAX_MISSES and (start := line.find("{", start)) >= 0:
        try:
            found, end = _DECODER.raw_decode(line, start)
        except (ValueError, RecursionError):
            found = {}
        if "event" in found or as_text(found.get("log")):
            yield from [found] if "event" in found else _events_in(found["log"])
            start = end
        else:
            start, misses = start + 1, misses + 1


def records(lines: Iterable[bytes], on_damaged: Callable[[int], None]) -> Iterator[Record]:
    """`on_damaged` gets the number of each line that looks like one of our records and cannot be read."""
    has_text = has_events = False
    for number, data in enumerate(lines, 1):
        line = data.decode(errors="replace")
        events = list(_events_in(line)) if "request_id" in line or not has_events else []
        has_text, has_events = has_text or bool(line.strip()), has_events or bool(events)
        if not events and '"request_id":"tg_' in line.replace(" ", ""):
            on_damaged(number)
        for event in events:
            if event["event"] in EVENTS or "findings" in event:  # The proxy logs other events too.
                try:
                    yield Record.model_validate(event)
                except ValidationError:
                    on_damaged(number)
    if has_text and not has_events:
        raise NotALog
