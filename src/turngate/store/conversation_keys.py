"""Tells which conversation a record belongs to, whatever the client's version or the proxy's mode.

A fingerprint cannot tell: it holds the version, and is the same for every conversation with a fault in one place.
"""

import hashlib
import threading
import time
from collections.abc import Iterator

from turngate import apis
from turngate.model.findings import Json
from turngate.model.json.decoding import Unreadable, as_list, as_object, as_text, decode
from turngate.model.request.roles import INSTRUCTING
from turngate.model.request.view import View
from turngate.rules import shipped
from turngate.store.grouping import call_at_fault, position_of
from turngate.store.links import is_random
from turngate.telemetry.record import fingerprint

MAX_BODY_BYTES = 4 * 1024 * 1024  # Parsing a larger body would hold up the worker's other requests.
_MAX_WAITING_BYTES = 4 * MAX_BODY_BYTES
_MAX_WAITING = 10_000
_BYTES_PER_SECOND = MAX_BODY_BYTES


def key_of(record: Json, body: bytes | None = None) -> str:
    """Returns a hash of the record's session, or of its faulty call's random id, or of the text before its fault.

    Without any of these, the record's fingerprint has to do.
    """
    if session := record.get("session"):
        return fingerprint("session", session)
    call = call_at_fault(record)
    for call_id in [call.id] if call else [one.get("id") or "" for one in record.get("reply_calls") or ()]:
        if is_random(call_id):
            return fingerprint("call", call_id)
    if body is not None and (view := _view(body, record)) and view.items:
        return hashlib.sha256("\0".join(_said(view, record)).encode(errors="surrogatepass")).hexdigest()[:16]
    return str(record.get("fingerprint") or record["request_id"])


def _view(body: bytes, record: Json) -> View | None:
    if (api := apis.APIS.get(record.get("api") or "")) is None:
        return None
    try:
        return apis.read(api.listed(as_object(decode(body).value)), api.name)
    except Unreadable:
        return None


def _said(view: View, record: Json) -> Iterator[str]:
    """Yields the words and call ids that every later request repeats.

    Agents rewrite system text, reasoning and results.

    A fault that has no lasting place in the transcript is known by what came before the model first spoke.
    """
    last, rule = position_of(record), shipped().rules.get(record.get("rule") or "")
    if last is None or (rule is not None and rule.ending):
        last = _end_of_opening(view)
    for item in view.items[: last + 1]:
        if view.api.role(item) in ("user", "assistant"):
            content = item.get(view.api.content_key)
            parts = (part for part in map(as_object, as_list(content)) if not part.get("thought"))
            yield from filter(None, (as_text(content), *(as_text(part.get("text")) for part in parts)))
    yield from (call.id for call in view.calls if call.index <= last)


def _end_of_opening(view: View) -> int:
    """Returns the index of the last user entry before the model's first answer."""
    last = -1
    for index, role in enumerate(map(view.api.role, view.items)):
        if role == "user":
            last = index
        elif last >= 0 and role not in INSTRUCTING:
            break
    return last


class WaitingBodies:
    """Holds bodies until the store's thread has read them.

    A token bucket limits how much is parsed in a storm. If the store falls behind, the oldest bodies are dropped.
    """

    def __init__(self) -> None:
        self._bodies: dict[object, bytes] = {}
        self._bytes = 0
        self._allowance, self._refilled = float(_MAX_WAITING_BYTES), time.monotonic()
        self._lock = threading.Lock()

    def put(self, name: object, body: bytes) -> None:
        moment = time.monotonic()
        self._allowance = min(_MAX_WAITING_BYTES, self._allowance + (moment - self._refilled) * _BYTES_PER_SECOND)
        self._refilled = moment
        if len(body) > min(MAX_BODY_BYTES, self._allowance):
            return
        self._allowance -= len(body)
        with self._lock:
            self._bytes += len(body) - len(self._bodies.get(name, b""))
            self._bodies[name] = body
            while self._bytes > _MAX_WAITING_BYTES or len(self._bodies) > _MAX_WAITING:
                self._bytes -= len(self._bodies.pop(next(iter(self._bodies))))

    def take(self, name: object) -> bytes | None:
        with self._lock:
            body = self._bodies.pop(name, None)
            self._bytes -= len(body or b"")
            return body
