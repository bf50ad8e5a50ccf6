"""Carries the Responses API over a WebSocket, where a request is a `response.create` message."""

import re

from turngate.apis.responses.follower import ResponsesFollower, lane_of
from turngate.apis.responses.replies import generates
from turngate.model.findings import Json
from turngate.model.json.decoding import Unreadable, as_object, decode
from turngate.model.provider_error import ProviderError
from turngate.model.reply.socket import ClientMessage, Follower, Purpose, SocketForm

_REQUEST = re.compile(rb'\s*\{\s*"type"\s*:\s*"response\.create"')
_NOT_FOUND = "previous_response_not_found"
_SIGNALS = ("response.cancel", "response.interrupt")


class ResponsesSocket(SocketForm):
    def follower(self) -> Follower:
        return ResponsesFollower()

    def asked(self, message: bytes) -> ClientMessage:
        if _REQUEST.match(message) and b'"stream_id"' not in message:  # The usual case needs no second parse.
            return ClientMessage(Purpose.REQUEST)
        try:
            document = decode(message)
        except Unreadable:
            return ClientMessage(Purpose.REQUEST)
        body = as_object(document.value)
        if document.repeated_keys or body.get("type") in (None, "response.create"):
            return ClientMessage(Purpose.REQUEST, lane_of(body))
        is_signal = body["type"] in _SIGNALS and not any(type(value) in (dict, list) for value in body.values())
        return ClientMessage(Purpose.SIGNAL if is_signal else Purpose.OTHER, lane_of(body))

    def error(self, body: Json, status: int, lane: str | None) -> Json:
        """Codex treats an error as the end of its request only if the error has a status."""
        return self.in_lane({**body, "type": "error", "status": status}, lane)

    def call_for_history(self, request: bytes, refusal: ProviderError) -> Json | None:
        """OpenAI forgets an unstored response once a request that follows it has failed, so clients know this code."""
        body = as_object(decode(request).value)
        if not body.get("previous_response_id") or body.get("store") is not False or refusal.code == _NOT_FOUND:
            return None
        message = (
            "turngate: the upstream refused this request, and rescue needs the whole conversation to mend it. "
            f"Send it again with its whole history and no previous_response_id. The upstream said: {refusal.text}"
        )
        error = {"type": "invalid_request_error", "code": _NOT_FOUND, "param": "previous_response_id"}
        return {"error": {**error, "message": message}}

    def wants_output(self, body: Json) -> bool:
        return generates(body)

    def without_output(self, reply: Json) -> Json:
        return {**reply, "output": []}

    def in_lane(self, event: Json, lane: str | None) -> Json:
        return event if lane is None else {**event, "stream_id": lane}
