"""Tells which of the server's messages on a Responses WebSocket answer a request.

Not all do. After `response.steer` the server starts a reply by itself, its successor. And an `error` may be about a
steer or a command for a content buffer, in which case the open reply goes on.
"""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum, auto

from turngate.apis.responses.replies import awaits_caller
from turngate.model.findings import Json
from turngate.model.json.decoding import Unreadable, as_list, as_object, as_text, decode, value_at
from turngate.model.reply.socket import ClientMessage, Follower, Purpose, ServerMessage

_FINAL = ("response.completed", "response.incomplete", "response.failed", "response.done", "error")
_BUFFER = "content_part_buffer."
_COMMON_FIELDS = ("", "type", "stream_id")
_BUFFER_FIELDS = (*_COMMON_FIELDS, "data", "content")
_STEER_FIELDS = (*_COMMON_FIELDS, "previous_response_id", "input")
_MAX_COMMANDS = 1024  # Unanswered commands beyond this number are not tracked.
_MAX_FAILED = 128
_MAX_LANE_LENGTH = 256


class _Sent(Enum):
    REQUEST = auto()
    REQUEST_WITH_BUFFERS = auto()
    BUFFER_COMMAND = auto()


@dataclass(slots=True)
class _Lane:
    # The oldest is first. A request is removed when its reply begins.
    unanswered: deque[_Sent] = field(default_factory=deque)
    # This maps each steer to the reply that it is for, until the next reply begins.
    steers: dict[str, str] = field(default_factory=dict)
    is_open: bool = False  # A reply has begun and not ended.
    reply_id: str = ""  # This is the id of the latest reply that began.
    is_unasked: bool = False  # That reply answers no request.
    awaits_caller: bool = False  # The latest reply has a call to answer, so only a request can follow it.

    @property
    def request(self) -> _Sent | None:
        return next((sent for sent in self.unanswered if sent is not _Sent.BUFFER_COMMAND), None)

    @property
    def expects_successor(self) -> bool:
        return bool(self.steers) and not self.is_open and not self.awaits_caller


class ResponsesFollower(Follower):
    def __init__(self) -> None:
        self._lanes: dict[str | None, _Lane] = {}  # This holds only the active lanes.
        self._has_lanes = False
        self._commands = 0  # This counts the unanswered buffer commands of all lanes.
        self._steers = 0  # This counts the unanswered steers. A steer names no lane.
        self._failed: deque[str] = deque(maxlen=_MAX_FAILED)  # An `error` ended the replies with these ids.

    def sent(self, message: bytes, asked: ClientMessage) -> None:
        if asked.purpose is Purpose.REQUEST:
            sent = _Sent.REQUEST_WITH_BUFFERS if b"content_part_buffer_reference" in message else _Sent.REQUEST
            self._lanes.setdefault(asked.lane, _Lane()).unanswered.append(sent)
            return
        kind = as_text(as_object(decode(message).value).get("type"))
        if kind == "response.steer":
            self._steers += 1
        elif kind.startswith(_BUFFER) and self._has_room_for(asked):
            self._commands += 1
            self._lanes.setdefault(asked.lane, _Lane()).unanswered.append(_Sent.BUFFER_COMMAND)

    def _has_room_for(self, command: ClientMessage) -> bool:
        return self._commands < _MAX_COMMANDS and len(command.lane or "") <= _MAX_LANE_LENGTH

    def unasked(self) -> Collection[str | None]:
        return [name for name, lane in self._lanes.items() if lane.is_unasked or lane.expects_successor]

    def heard(self, message: bytes) -> ServerMessage | None:
        try:
            event = as_object(decode(message).value)
        except Unreadable:
            return None
        kind = as_text(event.get("type"))
        if kind != "error" and not kind.startswith(("response.", _BUFFER)):
            return None
        name = self._name_of_lane(event)
        if kind == "response.failed" and (reply_id := value_at(event, ("response", "id"))) in self._failed:
            self._failed.remove(as_text(reply_id))
            return ServerMessage(name, final=False, is_echo=True)
        lane = self._lanes.get(name) or self._lanes.setdefault(name, _Lane())
        is_answer = not self._is_about_a_command(lane, kind, event) and self._follow_reply(lane, kind, event)
        if not (lane.is_open or lane.unanswered or lane.steers):
            del self._lanes[name]
        return ServerMessage(name, kind in _FINAL, _status(event) if kind == "error" else 200) if is_answer else None

    def _name_of_lane(self, event: Json) -> str | None:
        """A server that knows no lanes names none, and answers in order."""
        name = lane_of(event)
        self._has_lanes |= name is not None
        if self._has_lanes or None in self._lanes:
            return name
        return next((name for name, lane in self._lanes.items() if lane.is_open or lane.request), None)

    def _is_about_a_command(self, lane: _Lane, kind: str, event: Json) -> bool:
        if kind.startswith(_BUFFER):
            self._buffer_command_answered(lane)
        elif kind.startswith("response.steer."):
            self._steer_answered(lane, kind, as_object(event.get("steer")))
        elif kind == "error":
            return self._refuses_a_command(lane, event)
        else:
            return kind.startswith("response.inject.")
        return True

    def _buffer_command_answered(self, lane: _Lane) -> None:
        if _Sent.BUFFER_COMMAND in lane.unanswered:
            lane.unanswered.remove(_Sent.BUFFER_COMMAND)
            self._commands -= 1

    def _steer_answered(self, lane: _Lane, kind: str, steer: Json) -> None:
        steer_id = as_text(steer.get("id"))
        if kind != "response.steer.pending" and steer_id not in lane.steers:
            self._steers = max(self._steers - 1, 0)
        if kind == "response.steer.accepted":
            lane.steers[steer_id] = as_text(steer.get("previous_response_id"))
        elif kind == "response.steer.pending":  # The caller's next request takes up all of the lane's steers.
            lane.steers.clear()
        else:
            lane.steers.pop(steer_id, None)

    def _refuses_a_command(self, lane: _Lane, event: Json) -> bool:
        """An error does not say which message it is about. This goes by the same signs as OpenAI's SDK."""
        error = as_object(event.get("error"))
        if event.get("sequence_number") is not None or error.get("misalignment") is not None:
            return False
        param = as_text(error.get("param")).partition(".")[0].partition("[")[0]
        request = None if lane.is_open else lane.request
        is_command_first = _Sent.BUFFER_COMMAND in lane.unanswered and (
            request is None or lane.unanswered[0] is _Sent.BUFFER_COMMAND
        )
        if type(error.get("details")) is dict or param == "buffer_id" or error.get("code") == "buffer_not_found":
            if request is _Sent.REQUEST_WITH_BUFFERS and not is_command_first:
                return False
        elif type(event.get("status")) is int and event["status"] >= 500:
            return False
        elif not (is_command_first and param in _BUFFER_FIELDS):
            refuses_steer = self._steers > 0 and request is None and param in _STEER_FIELDS
            self._steers -= refuses_steer
            return refuses_steer
        self._buffer_command_answered(lane)
        return True

    def _follow_reply(self, lane: _Lane, kind: str, event: Json) -> bool:
        """Returns whether the event answers a request."""
        reply = as_object(event.get("response"))
        if not lane.is_open or (lane.is_unasked and kind == "response.created"):
            parent = as_text(reply.get("previous_response_id"))
            follows_steered = not parent or parent in lane.steers.values()
            if kind == "response.created" and lane.expects_successor and follows_steered:
                lane.is_unasked = True
            elif request := lane.request:
                lane.unanswered.remove(request)
                lane.is_unasked = False
            elif kind == "response.created":
                lane.is_unasked = True
            else:
                return False
            if kind == "response.created" and follows_steered:
                lane.steers.clear()
            lane.is_open, lane.awaits_caller, lane.reply_id = True, False, as_text(reply.get("id"))
            if lane.reply_id in self._failed:  # A server may give every reply the same id.
                self._failed.remove(lane.reply_id)
        is_answer = not lane.is_unasked
        if kind == "response.output_item.done":
            lane.awaits_caller |= awaits_caller(as_object(event.get("item")))
        elif kind in _FINAL:
            lane.is_open = lane.is_unasked = False
            if kind == "error" and lane.reply_id:
                self._failed.append(lane.reply_id)
            if value_at(reply, ("incomplete_details", "reason")) == "steered":
                lane.awaits_caller = False
            elif kind in ("error", "response.failed"):
                lane.steers.clear()
            else:
                lane.awaits_caller |= any(map(awaits_caller, map(as_object, as_list(reply.get("output")))))
        return is_answer


def lane_of(message: Json) -> str | None:
    return as_text(message.get("stream_id")) or None


def _status(event: Json) -> int:
    status = event.get("status", event.get("status_code"))
    if type(status) is int and 400 <= status <= 599:
        return status
    return 400 if as_object(event.get("error")).get("type") == "invalid_request_error" else 500
