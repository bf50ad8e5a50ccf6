"""Formats a record for a person to read on a terminal."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import click

from turngate.apis import transcript_key
from turngate.engine.drawing import draw
from turngate.model.findings import Json
from turngate.model.text import inert
from turngate.telemetry.account import Note, account_of

_TONES: dict[str, dict[str, Any]] = {
    "reject": {"fg": "red", "bold": True},
    "warn": {"fg": "yellow", "bold": True},
    "good": {"fg": "green", "bold": True},
    "dim": {"dim": True},
}
EVENT_TONES = {
    "rejected": "reject",
    "upstream_rejected": "reject",
    "internal_error": "reject",
    "repaired": "good",
    "rescued": "good",
}


def paint(text: str, tone: str) -> str:
    return click.style(text, **_TONES[tone])


def local_time(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def headline(record: Json, *keys: str) -> str:
    event = inert(record["event"])
    facts = (f"{paint(key + '=', 'dim')}{inert(str(record[key]), 300)}" for key in keys if record.get(key) is not None)
    return " ".join(
        (paint(local_time(record["timestamp"]), "dim"), paint(event, EVENT_TONES.get(event, "warn")), *facts)
    )


def note_lines(notes: Sequence[Note]) -> list[str]:
    return [f"{click.style(label, bold=True)}: {text}" for label, text in notes]


def describe(record: Json, capture: str = "unknown", store_arguments: Sequence[str] = ()) -> str:
    """Formats a decision with its findings and the transcript around them, or any other event on one line."""
    if "findings" not in record:
        return headline(record, *(key for key in record if key not in ("event", "timestamp", "level")))
    keys = ("request_id", "api", "upstream", "model", "client", "trace_id", "session")
    lines = [headline(record, *keys, "upstream_param", "upstream_request_id")]
    if account := account_of(record, capture, store_arguments):
        lines += [account.outcome, *(f"  try {at}: {one}" for at, one in enumerate(account.tries, 1))]
    elif record["event"] == "bad_reply":
        fate = "The caller got an error in its place." if record.get("reply_withheld") else "It went to the caller."
        lines.append(f"The fault is in the model's reply. {fate}")
    key = transcript_key(record["api"])
    lines.append(draw(record["findings"], record["shape"], key, record["transcript_length"], paint))
    for edit in record.get("edits") or ():
        kind = paint("lossy edit" if edit.get("lossy") else "edit", "good")
        lines.append(f"{kind} at {inert(edit['param'])}: {inert(edit['message'], 400)}")
    if account:
        lines += note_lines(account.notes)
    if record.get("session_change"):
        lines.append(inert(record["session_change"], 2000))
    return "\n".join(lines) + "\n"
