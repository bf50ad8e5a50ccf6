"""Works out a record's cause: a key that is the same for every conversation that one bug breaks.

It uses only the record itself, so that records from older releases get a cause too.
"""

import functools
import re
from typing import NamedTuple

from turngate.model.findings import Json
from turngate.store.clients import name_and_version
from turngate.telemetry.record import fingerprint

AFTER_THE_ANSWER = ("upstream_rejected", "rescued", "bad_reply")  # A request may have a record before one of these.
_ENTRY = re.compile(r"(\w+)\[(\d{1,12})\]")
_INDEX = re.compile(r"(?<=\[)\d+(?=\])|(?<=\.)\d+\b")
_CALL_SLOT = re.compile(r"tool_calls\[(\d{1,6})\]")
_TOOL_NAME = re.compile(r'\b(?:tool|tool name|called) "([^"]*)"')
_MAX_SHAPE = 5


class Call(NamedTuple):
    id: str
    name: str
    position: int  # This is the index of the call's entry in the transcript.


class Cause(NamedTuple):
    """It has neither the event nor the client's version, so a new mode or release does not make a new cause."""

    name: str  # This is the client's name.
    stage: str  # The fault showed in the "request", at the "provider" or in the "reply".
    rule: str
    tool: str
    place: str  # This is the path, without its indexes.
    # An example is "call > user > result". Without a transcript, it is the reply's model or the provider's error.
    shape: str


@functools.lru_cache(maxsize=4096)
def id_of(cause: Cause) -> str:
    return fingerprint(*cause)


def cause_of(record: Json) -> Cause:
    name, rule = name_and_version(record.get("client") or "")[0], record.get("rule") or ""
    place = _INDEX.sub("", record.get("param") or "")
    if record["event"] == "bad_reply":
        tool = next((call.get("name") for call in record.get("reply_calls") or ()), "")
        return Cause(name, "reply", rule, tool or "", place, f"reply of {record.get('model') or 'a model'}")
    stage = "provider" if record["event"] in AFTER_THE_ANSWER else "request"
    if not record.get("findings"):
        return Cause(name, stage, rule, "", place, _provider_error(record))
    call = call_at_fault(record)
    named = None if call else _TOOL_NAME.search(record["findings"][0]["message"])
    return Cause(name, stage, rule, call.name if call else named[1] if named else "", place, _shape(record, call))


def _provider_error(record: Json) -> str:
    """A record without a digest is from an older release, and keeps the cause under which it was counted then."""
    status, code = str(record.get("upstream_status") or ""), record.get("upstream_code") or ""
    if not (digest := record.get("upstream_digest")):
        return f"{status} {code}".strip()
    return " ".join(dict.fromkeys(filter(None, (status, code, f"#{digest[:6]}"))))


def position_of(record: Json) -> int | None:
    """Returns the index of the faulty entry in the transcript.

    A fault among the tools has none, though its path has one.
    """
    place = _ENTRY.match(record.get("param") or "")
    return None if place is None or place[1] in ("tools", "functions", "system") else int(place[2])


def _faulty_entry(record: Json) -> Json | None:
    index = position_of(record)
    return next((entry for entry in record.get("shape") or () if entry["index"] == index), None)


def call_at_fault(record: Json) -> Call | None:
    """Returns the call that the first finding quotes, or else the one at its place."""
    entry = _faulty_entry(record)
    if entry is None or not record.get("findings"):
        return None
    message, here = record["findings"][0]["message"], entry["index"]
    calls = [Call(call["id"], call["name"], one["index"]) for one in record["shape"] for call in one.get("calls", ())]
    own = [call for call in calls if call.position == here]
    quoted = [call for call in calls if call.id and f'"{call.id}"' in message]
    # If ids repeat, this takes the nearest call that is not after the fault, and the second of two in one entry.
    if quoted:
        return min(reversed(quoted), key=lambda call: (call.position > here, abs(here - call.position)))
    if (slot := _CALL_SLOT.search(record["param"])) and int(slot[1]) < len(own) and not entry.get("more"):
        return own[int(slot[1])]
    named = [call for call in own if f'"{call.name}"' in message] or own
    return min(named, key=lambda call: bool(call.id), default=None)


def _shape(record: Json, call: Call | None) -> str:
    """Describes only the entries involved in the fault, since their neighbours differ between conversations."""
    entry = _faulty_entry(record)
    if entry is None:
        return ""
    words: list[str] = []
    for one in record["shape"]:
        later = call is not None and one["index"] > call.position and call.id in one.get("results", ())
        if one is entry or later or (call is not None and one["index"] == call.position):
            word = "call" if one.get("calls") else "result" if one.get("results") else one["role"]
            if word not in words[-1:]:
                words.append(word)
    return " > ".join(words[:_MAX_SHAPE])
