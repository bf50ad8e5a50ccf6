"""Picks the proxy's records out of a log that also holds prefixes and other programs' lines."""

import json
from collections.abc import Callable, Iterable, Iterator

from pydantic import ValidationError

from turngate.model.decoding import as_object, as_text
from turngate.model.findings import Json
from turngate.telemetry.record import EVENTS, Record

_MAX_TRIES = 4  # Braces in a prefix.
_DECODER = json.JSONDecoder()


def _object_in(line: str) -> Json | None:
    """Docker's own log files hold each line as a string, in a field called `log`."""
    start = -1
    for _ in range(_MAX_TRIES):
        start = line.find("{", start + 1)
        if start < 0:
            break
        try:
            found = as_object(_DECODER.raw_decode(line, start)[0])
        except (ValueError, RecursionError):
            continue
        if "event" in found:
            return found
        if wrapped := as_text(found.get("log")):
            return _object_in(wrapped)
    return None


def records(lines: Iterable[bytes], on_damaged: Callable[[int], None]) -> Iterator[Record]:
    """`on_damaged` hears the number of each line that began as one of our records and cannot be read."""
    for number, data in enumerate(lines, 1):
        line = data.decode(errors="replace")
        found = _object_in(line) if "request_id" in line else None
        if found is None:
            if '"request_id":"tg_' in line.replace(" ", ""):
                on_damaged(number)
        elif found["event"] in EVENTS:
            try:
                yield Record.model_validate(found)
            except ValidationError:
                on_damaged(number)
