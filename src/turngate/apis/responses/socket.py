"""The Responses API over a WebSocket: a `response.create` message is a request, and each event is a message."""

import re

from turngate.model.decoding import Unreadable, as_object, as_text, decode
from turngate.model.findings import Json
from turngate.model.socket import ClientMessage, Purpose, ServerMessage, SocketForm

_REQUEST = re.compile(rb'\s*\{\s*"type"\s*:\s*"response\.create"')
_SIGNALS = ("response.cancel", "response.interrupt")
_FINAL = ("response.completed", "response.incomplete", "response.failed", "response.done")
_ABOUT_OTHER_MESSAGES = ("response.steer.", "response.inject.")


class ResponsesSocket(SocketForm):
    def asked(self, message: bytes) -> ClientMessage:
        if _REQUEST.match(message) and b'"stream_id"' not in message:  # The usual case needs no second parse.
            return ClientMessage(Purpose.REQUEST)
        try:
            document = decode(message)
        except Unreadable:
            return ClientMessage(Purpose.REQUEST)
        body = as_object(document.value)
        if document.repeated_keys or body.get("type") in (None, "response.create"):
            return ClientMessage(Purpose.REQUEST, _lane(body))
        is_signal = body["type"] in _SIGNALS and not any(type(value) in (dict, list) for value in body.values())
        return ClientMessage(Purpose.SIGNAL if is_signal else Purpose.OTHER, _lane(body))

    def told(self, message: bytes) -> ServerMessage | None:
        try:
            event = as_object(decode(message).value)
        except Unreadable:
            return None
        kind = as_text(event.get("type"))
        if kind == "error":
            return ServerMessage(_lane(event), True, _status(event))
        if kind.startswith("response.") and not kind.startswith(_ABOUT_OTHER_MESSAGES):
            return ServerMessage(_lane(event), kind in _FINAL)
        return None

    def error(self, body: Json, status: int, lane: str | None) -> Json:
        """Codex takes an error for the end of its request only if it has a status."""
        return self.in_lane({**body, "type": "error", "status": status}, lane)

    def wants_output(self, body: Json) -> bool:
        return body.get("generate") is not False

    def without_output(self, reply: Json) -> Json:
        return {**reply, "output": []}

    def in_lane(self, event: Json, lane: str | None) -> Json:
        return event if lane is None else {**event, "stream_id": lane}


def _lane(message: Json) -> str | None:
    return as_text(message.get("stream_id")) or None


def _status(event: Json) -> int:
    status = event.get("status", event.get("status_code"))
    if type(status) is int and 400 <= status <= 599:
        return status
    return 400 if as_object(event.get("error")).get("type") == "invalid_request_error" else 500
