"""Connects `turngate run` to the mock provider behind its proxy."""

from turngate.mock.director import Director
from turngate.model.text import inert
from turngate.telemetry.event import Consumer, Event

_FAILED_THE_CHECK = ("rejected", "would_reject", "repaired")


class Directing:
    """A consumer that tells the director of broken requests, since the proxy keeps most of them from the mock."""

    def __init__(self, director: Director, inner: Consumer) -> None:
        self._director, self._inner = director, inner

    def decided(self, event: Event) -> None:
        if event.record is not None and event.record.event in _FAILED_THE_CHECK and event.record.findings:
            first = event.record.findings[0]
            place = f" at {first['param']}" if first["param"] else ""
            self._director.note_broken(inert(f"{first['rule']}{place}: {first['message']}", 1000))
        self._inner.decided(event)

    def finished(self, event: Event) -> None:
        self._inner.finished(event)
