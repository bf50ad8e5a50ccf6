"""Links a broken request to the `bad_reply` that brought its faulty call in.

Both kinds of record are tagged with their calls, and are paired when somebody asks, so it does not matter which worker
wrote first. A random id is proof. Many servers number their calls from call_0, or give no id, and then all else has to
agree as well: the client, the tool, the kind of fault, and the place in the transcript where the reply went.
"""

import re

from turngate.model.findings import Json
from turngate.store.clients import name_and_version
from turngate.store.database import Database, loaded
from turngate.store.grouping import Call, call_at_fault
from turngate.telemetry.record import fingerprint, milliseconds

MAX_LINKS = 20
_CANDIDATES = 300
_ITEMS_OF_A_REPLY = 16  # Where each call is an entry of its own, it may follow reasoning, text and other calls.
# This is in milliseconds. An agent may act on a stream before its end, which is when the reply's record is made.
_LATE = 1000
_NAME_START = re.compile(r"[\w-]{0,40}", re.ASCII)  # A reply's record cuts a name where it stops being one.
_RUN = re.compile(r"[A-Za-z0-9]{8,}")
_WORDS = re.compile(r"[a-z]*(?:[A-Z][a-z]{2,})*")
_NUMBERED = re.compile(r"(?:.*\D)?\d{1,4}|")

# A reply's fault turns into these once an agent has saved the call. An agent may also abandon any such call.
_UNANSWERED = ("unanswered_tool_call",)
_ARGUMENTS = ("arguments_not_json", "arguments_not_string", "tool_input_not_object", *_UNANSWERED)
_SEQUELS = {
    "reply_duplicate_call_id": ("duplicate_tool_call_id", "duplicate_tool_result", "reused_tool_call_id", *_UNANSWERED),
    "reply_reused_call_id": ("reused_tool_call_id", "duplicate_tool_call_id", "duplicate_tool_result"),
    "reply_missing_call_id": ("missing_tool_call_id", "tool_call_id_pattern", "invalid_shape"),
    "reply_tool_name_invalid": ("history_tool_name_invalid", "invalid_shape", *_UNANSWERED),
    "reply_arguments_not_json": _ARGUMENTS,
    "reply_call_truncated": _ARGUMENTS,
    "reply_unknown_tool": ("history_tool_name_invalid", *_UNANSWERED),
}


def is_random(call_id: str) -> bool:
    """Tells whether an id looks random. Words with a number, such as functions.getWeather:0, do not."""

    def is_noise(word: str) -> bool:
        stem = word.rstrip("0123456789")
        return len(set(word)) >= 6 and (len(word) >= 24 or not _WORDS.fullmatch(stem))

    return any(map(is_noise, _RUN.findall(call_id)))


def _tag(side: str, record: Json, call_id: str, name: str) -> str:
    if is_random(call_id):  # The client is left out: a conversation may move to another, with its calls.
        return f"{side} {fingerprint(call_id)}"
    client = name_and_version(record.get("client") or "")[0]
    return f"{side} {fingerprint(call_id, _NAME_START.findall(name)[0], client)}"


def _made(reply: Json) -> list[tuple[str, str]]:
    """The calls of a reply that was withheld never reached the agent."""
    calls = () if reply.get("reply_withheld") else reply.get("reply_calls") or ()
    return [(call.get("id") or "", call.get("name") or "") for call in calls]


def tags_of(record: Json) -> list[str]:
    if record["event"] == "bad_reply":
        return [_tag("made", record, *call) for call in _made(record)]
    call = call_at_fault(record)
    return [_tag("met", record, call.id, call.name)] if call else []


def _fits(reply: Json, request: Json, call: Call) -> bool:
    if reply["request_id"] == request["request_id"]:
        return False
    if is_random(call.id):
        return True
    if not any(request["rule"] in _SEQUELS.get(finding["rule"], ()) for finding in reply["findings"]):
        return False
    if reply.get("session") and request.get("session") and reply["session"] != request["session"]:
        return False
    if not _NUMBERED.fullmatch(call.id):
        return True
    start = reply["transcript_length"]
    between = [entry for entry in request["shape"] if start <= entry["index"] < call.position]
    in_one_turn = not any(entry["role"] == "user" or entry.get("results") for entry in between)
    role = next(entry["role"] for entry in request["shape"] if entry["index"] == call.position)
    room = 0 if role in ("assistant", "model") else _ITEMS_OF_A_REPLY
    return 0 <= call.position - start <= room and in_one_turn


def _tagged(database: Database, tag: str, side: str, at: int) -> list[Json]:
    """Returns the replies up to `at`, or the requests from `at` on, with the nearest in time first."""
    test, order, event = ("<=", "DESC", "=") if side == "made" else (">=", "ASC", "<>")
    at += _LATE if side == "made" else -_LATE
    nearest = f"SELECT request_id FROM turngate_tags WHERE tag = ? AND at {test} ? ORDER BY at {order} LIMIT ?"
    sql = f"""SELECT data FROM turngate_records WHERE request_id IN ({nearest}) AND event {event} 'bad_reply'
        ORDER BY at {order}, seq {order}"""
    return [loaded(data) for (data,) in database.run(sql, tag, at, _CANDIDATES)]


def _link(record: Json, call: Call) -> Json:
    facts = {name: record.get(name) for name in ("request_id", "timestamp", "event", "rule", "model")}
    return {**facts, "call": {"id": call.id, "name": call.name}, "certain": is_random(call.id)}


def caused_by(database: Database, request: Json) -> Json | None:
    """Returns the latest bad reply that made the faulty call in `request`."""
    call = None if request["event"] == "bad_reply" else call_at_fault(request)
    if call is None:
        return None
    replies = _tagged(database, _tag("made", request, call.id, call.name), "made", milliseconds(request["timestamp"]))
    replies.sort(key=lambda reply: reply["timestamp"] > request["timestamp"])
    return next((_link(reply, call) for reply in replies if _fits(reply, request, call)), None)


def _close(reply: Json, other: Json | None) -> bool:
    """Tells whether two replies came so close together that a later request's numbered call may be from either."""
    if other is None or other["certain"]:
        return False
    return abs(milliseconds(other["timestamp"]) - milliseconds(reply["timestamp"])) <= _LATE


def led_to(database: Database, reply: Json) -> list[Json]:
    """Returns the first request on record of each problem that one of this reply's calls led to."""
    found: dict[str, Json | None] = {}
    for made in dict.fromkeys(_made(reply)):
        tag = _tag("met", reply, *made)
        for request in _tagged(database, tag, "met", milliseconds(reply["timestamp"])):
            call = call_at_fault(request)
            if request["fingerprint"] in found or call is None or len(found) == MAX_LINKS:
                continue
            if _tag("met", request, call.id, call.name) == tag and _fits(reply, request, call):
                origin = caused_by(database, request)  # A later reply may have made the same call.
                ours = origin is not None and origin["request_id"] == reply["request_id"]
                if ours or request["timestamp"] > reply["timestamp"]:  # An earlier request says nothing of later ones.
                    found[request["fingerprint"]] = _link(request, call) if ours or _close(reply, origin) else None
    return [link for link in found.values() if link]
