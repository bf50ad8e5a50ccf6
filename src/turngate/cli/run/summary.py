"""Writes the summary that `turngate run` prints at the end."""

from collections import Counter
from collections.abc import Iterator, Sequence

from turngate.apis import APIS
from turngate.model.text import count, inert
from turngate.telemetry.account import account_of, answer_of, arguments_for, command_line, losses
from turngate.telemetry.display import EVENT_TONES, note_lines, paint
from turngate.telemetry.event import Event
from turngate.telemetry.record import Record

_BROKEN = ("rejected", "would_reject", "repaired", "rescued")
_CHECKED = ("forwarded", "warned", "would_reject", "repaired", "rejected")
_MAX_KEPT, _MAX_SHOWN = 1000, 10  # These count causes.
_NONE_CHECKED = "None of them was a request that turngate checks: docs/relay.md lists those routes."
_NONE_CAME = (
    "turngate: no request came, so nothing was checked. If the command did call a model, it takes its base URL from "
    "somewhere other than variables such as OPENAI_BASE_URL: docs/agents.md has each agent's set-up."
)


class Summary:
    """Collects the summary from the proxy's events. `max_capture_bytes` is None where no body is captured."""

    def __init__(self, max_capture_bytes: int | None = None, store: str | None = None) -> None:
        self._max_capture_bytes, self._store = max_capture_bytes, store
        self.broken = self.checked = self.failed_checks = self._refused = 0
        self._has_records = False
        self._outcomes: Counter[str] = Counter()
        self._causes: Counter[str] = Counter()
        self._lines: dict[str, str] = {}  # This holds the first case of each cause.

    def decided(self, event: Event) -> None:
        pass

    def finished(self, event: Event) -> None:
        if event.api == "websocket" and event.record is None and event.outcome != "unchecked":
            return  # Its requests have events of their own, or came over HTTP instead.
        records = [record for record in (event.record, *event.later) if record is not None]
        kinds = {record.event for record in records}
        self._outcomes["rescued" if "rescued" in kinds else event.outcome or "abandoned"] += 1
        self.checked += event.api in APIS and event.outcome in _CHECKED
        self.broken += event.api != "websocket" and not kinds.isdisjoint(_BROKEN)
        self.failed_checks += event.check_bug is not None
        self._refused += "upstream_rejected" in kinds
        self._has_records |= bool(records)
        for record in records:
            self._note(record.fingerprint, _text(record, self._capture(event.body), self._store))
        for line in _failures(event):
            self._note(line, line)

    def _capture(self, body: bytes | None) -> str:
        if self._max_capture_bytes is None:
            return "off"
        return "not_wanted" if body is None else "kept" if len(body) <= self._max_capture_bytes else "too_large"

    def _note(self, cause: str, line: str) -> None:
        if cause in self._lines or len(self._lines) < _MAX_KEPT:
            self._lines.setdefault(cause, line)
            self._causes[cause] += 1

    def text(self, *, has_store: bool, left_out: Sequence[str]) -> str:
        outcomes = ", ".join(f"{number} {outcome}" for outcome, number in self._outcomes.most_common())
        faults = (
            (self.broken, "broken"),
            (self._refused, "refused by the provider"),
            (self.failed_checks, "that could not be checked"),
        )
        verdict = ", ".join(f"{number} {words}" for number, words in faults if number) or "0 broken"
        total = f"turngate: {count(self._outcomes.total(), 'request')}, {verdict} ({outcomes})"
        lines = [total if self._outcomes else _NONE_CAME]
        if self._outcomes and not (self.checked or self.failed_checks):
            lines.append(_NONE_CHECKED)
        lines += [f"  {number} x {self._lines[cause]}" for cause, number in self._causes.most_common(_MAX_SHOWN)]
        if len(self._causes) > _MAX_SHOWN:
            lines.append(f"  and {count(len(self._causes) - _MAX_SHOWN, 'more cause')}")
        if self._has_records and has_store:
            command = command_line("logs", *arguments_for(self._store))
            lines.append(f"`{command}` shows each in its transcript.")
        return "\n".join((*lines, *left_out))


def _failures(event: Event) -> Iterator[str]:
    """Yields what went wrong and left no record. `run` prints no log, so only the summary tells of it."""
    is_error = event.api in APIS and (event.reply_is_error or (event.upstream_status or 0) >= 400)
    if event.upstream_failure is not None:
        yield ": ".join(event.upstream_failure)
    elif is_error and all(record.event != "upstream_rejected" for record in event.later):
        yield f"the provider answered {answer_of(event.upstream_status, None)}."
    if event.stream_cut:
        yield "stream_cut: a reply ended before it was complete."
    for bug in filter(None, (event.check_bug, event.bug)):
        yield inert(f"internal_error: {bug['error']} ({', '.join(bug['where'])})", 1000)


def _text(record: Record, capture: str, store: str | None) -> str:
    line, account = _line(record), account_of(record.as_json(), capture, arguments_for(store))
    if account is None:
        return "\n      ".join((line, *note_lines(losses(record.as_json().get("edits")))))
    outcome = [account.outcome] if account.tries or record.rescue_would_mend else []
    # A refusal's finding often ends in the remedy that a note would repeat.
    notes = [note for note in account.notes if record.event == "rescued" or not line.endswith(note.text)]
    return "\n      ".join((line, *outcome, *note_lines(notes)))


def _line(record: Record) -> str:
    event = paint(record.event, EVENT_TONES.get(record.event, "warn"))
    if not record.findings:
        return f"{event}: the provider answered {answer_of(record.upstream_status, record.upstream_code)}"
    first = record.findings[0]
    place = f" at {first['param']}" if first["param"] else ""
    return f"{event}: {first['rule']}{place}: {first['message']}"
