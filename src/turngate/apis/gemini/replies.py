"""Reads Gemini's replies, whole and streamed. Each chunk of a stream is a small reply of its own."""

import re
from collections import defaultdict

from turngate.apis.gemini import reader
from turngate.apis.gemini.json_array import JsonArray
from turngate.apis.gemini.spelling import field
from turngate.model.findings import Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text, encode, without
from turngate.model.reply.assembly import Assembly
from turngate.model.reply.events import ServerSentEvents
from turngate.model.reply.framing import Framing, StreamEvent
from turngate.model.reply.outputs import MALFORMED, UNJUDGED, Failure, Finish, NotJson, Output, OutputCall
from turngate.model.reply.replies import Replies
from turngate.model.request.route import Facts

_MAX_CANDIDATES = 128
_MATTERS = re.compile(rb"finish|function|error|block|Data|_data|xecut|tool")
_FINISHES: dict[str, Finish] = {"STOP": "normal", "MALFORMED_FUNCTION_CALL": "normal", "MAX_TOKENS": "length"}
_FAILURES = {
    "MALFORMED_RESPONSE": MALFORMED,
    "UNEXPECTED_TOOL_CALL": Failure("the model called a tool that the request does not offer"),
    "MISSING_THOUGHT_SIGNATURE": Failure(
        "the request lacks a thought signature", "Send each of the model's parts back with its thoughtSignature."
    ),
    "TOO_MANY_TOOL_CALLS": Failure("it stopped the model after too many calls", "Ask it to go on.", mild=True),
    "NO_IMAGE": Failure("the model made no image", "Ask again.", mild=True),
}
_REASONS = {1: "STOP", 2: "MAX_TOKENS"}  # Google's older clients ask for enums as numbers.
_STATUSES = {
    "authentication_error": (401, "UNAUTHENTICATED"),
    "permission_error": (403, "PERMISSION_DENIED"),
    "not_found_error": (404, "NOT_FOUND"),
    "rate_limit_error": (429, "RESOURCE_EXHAUSTED"),
    "server_error": (503, "UNAVAILABLE"),
}


def _reason(candidate: Json) -> str:
    reason = field(candidate, "finishReason")
    if type(reason) is int:
        return _REASONS.get(reason, "OTHER") if reason else ""
    return as_text(reason)[:64].removeprefix("FINISH_REASON_UNSPECIFIED")


def _parts(candidate: Json) -> list[Json]:
    return list(map(as_object, as_list(as_object(candidate.get("content")).get("parts"))))


def _candidates(reply: Json) -> dict[int, Json]:
    listed = map(as_object, as_list(reply.get("candidates")))
    numbered = ((one["index"] if type(one.get("index")) is int else at, one) for at, one in enumerate(listed))
    return {index: candidate for index, candidate in numbered if 0 <= index < _MAX_CANDIDATES}


def _is_blocked(reply: Json) -> bool:
    return bool(field(field(reply, "promptFeedback"), "blockReason"))


def _holds_more(part: Json) -> bool:
    """Tells whether a part has something other than text, also of a kind that we do not know."""
    return any(value is not None and key != "text" and key not in reader.BESIDE_DATA for key, value in part.items())


def _is_in_pieces(call: Json) -> bool:
    """Vertex can stream a call's arguments one value at a time."""
    return "partialArgs" in call or call.get("willContinue") is True


class _Assembly(Assembly):
    ends_at_done = False

    def __init__(self, choices: int = 1, *, verbatim: bool = False) -> None:
        super().__init__(choices, verbatim=verbatim)
        self._parts: defaultdict[int, list[Json]] = defaultdict(list)
        self._reasons: dict[int, str] = {}
        self._blocked = False

    def matters(self, data: bytes) -> bool:
        return _MATTERS.search(data) is not None or self.wants_text(data)

    def watch(self, kind: str, payload: Json) -> None:
        super().watch(kind, payload)
        self._blocked |= _is_blocked(payload)
        self._reasons.update({at: reason for at, one in _candidates(payload).items() if (reason := _reason(one))})

    @property
    def reached(self) -> bool:
        """Nothing marks the last chunk, and a chunk with the usage may follow the finish reason."""
        return self.final or self._blocked or len(self._reasons) >= self.choices

    def gather(self, kind: str, payload: Json) -> bool:
        completes = False
        for index, candidate in _candidates(payload).items():
            completes |= bool(_reason(candidate))
            for part in _parts(candidate):
                data = reader.data_kind(part)
                if data == "functionCall":
                    completes = True
                    self._take_call(self._parts[index], part)
                elif data == "text":
                    self._take_text(index, part)
                elif self.verbatim or (_holds_more(part) and part.get("thought") is not True):
                    self._parts[index].append(part if self.verbatim else {data or "unknown": {}})
                    self.spend(256)
        return completes

    def _take_call(self, parts: list[Json], part: Json) -> None:
        call = as_object(field(part, "functionCall"))
        begun = as_object(parts[-1].get("functionCall")) if parts else {}
        if begun.get("willContinue") is True and not call.get("name"):
            begun.update(partialArgs=[], willContinue=call.get("willContinue"))
        else:
            parts.append(part if self.verbatim else {"functionCall": call})
            self.spend(256 + len(encode(call)))

    def _take_text(self, index: int, part: Json) -> None:
        """Joins pieces of text into one part, until a signature ends that part."""
        parts, is_thought = self._parts[index], part.get("thought") is True
        if is_thought and not self.verbatim:
            return
        if not (self.verbatim or part["text"]) and _holds_more(part):
            parts.append({"unknown": {}})
            self.spend(256)
            return
        last = parts[-1] if parts else {}
        if "text" not in last or (last.get("thought") is True) != is_thought or field(last, "thoughtSignature"):
            parts.append({"text": ""})
            self.spend(256)
        if self.verbatim:
            parts[-1].update(without(part, "text"))
        self.add_text((index, len(parts) - 1), as_text(part["text"]))

    def reply(self) -> Json:
        candidates = []
        for index in sorted({*self._parts, *self._reasons}):
            parts = [
                {**part, "text": self.joined((index, slot))} if reader.data_kind(part) == "text" else part
                for slot, part in enumerate(self._parts[index])
            ]
            content = {"role": "model", "parts": parts}
            candidates.append({"index": index, "content": content, "finishReason": self._reasons.get(index)})
        return {"candidates": candidates, "promptFeedback": {"blockReason": "OTHER"} if self._blocked else {}}


def _call(path: Path, call: Json) -> OutputCall:
    arguments = UNJUDGED if _is_in_pieces(call) else {} if call.get("args") is None else call["args"]
    name, call_id = as_text(call.get("name")), as_text(call.get("id"))
    return OutputCall(
        path, call_id if call_id not in ("", name) else None, name, arguments, bool(call.get("willContinue"))
    )


def _output(path: Path, candidate: Json) -> Output:
    texts, has_more, reason = [], False, _reason(candidate)
    calls: list[OutputCall] = []
    for slot, part in enumerate(_parts(candidate)):
        kind, place = reader.data_kind(part), (*path, "content", "parts", slot)
        if kind == "functionCall":
            calls.append(_call(place, as_object(field(part, kind))))
        elif kind in ("executableCode", "toolCall"):
            calls.append(OutputCall(place, None, None, hosted=True))
        elif part.get("thought") is not True:
            texts.append(as_text(part.get("text")))
            has_more |= not part.get("text") and _holds_more(part)
    if reason == "MALFORMED_FUNCTION_CALL":  # The call itself is left out.
        calls.append(OutputCall((*path, "finishReason"), None, None, NotJson("Gemini could not read its own call")))
    return Output(path, _FINISHES.get(reason, "other"), "".join(texts), calls, has_more, _FAILURES.get(reason))


class _Events(ServerSentEvents):
    idle = b"\n"  # Google's Python SDK takes a comment for JSON, and raises.

    def event(self, frame: bytes) -> StreamEvent | None:
        """Google writes an error as bare JSON, and its SDKs read that."""
        return StreamEvent(b"", frame) if frame.lstrip().startswith(b"{") else super().event(frame)


class GeminiReplies(Replies):
    assembly = _Assembly

    def choices(self, body: Json) -> int:
        wanted = field(field(body, "generationConfig"), "candidateCount")
        return min(wanted, _MAX_CANDIDATES) if type(wanted) is int and wanted > 1 else 1

    def is_streamed(self, body: Json, facts: Facts) -> bool:
        return facts.streams is True

    def framing(self, content_type: str, *, streamed: bool) -> Framing | None:
        if streamed and content_type.startswith("application/json"):
            return JsonArray()
        return _Events() if super().framing(content_type, streamed=streamed) else None

    def framing_of(self, data: bytes) -> Framing | None:
        return JsonArray() if data.lstrip().startswith(b"[") else super().framing_of(data)

    def precedes_output(self, kind: str, payload: Json) -> bool:
        candidates = _candidates(payload).values()
        has_output = any(any(part.values()) for candidate in candidates for part in _parts(candidate))
        return not (has_output or any(map(_reason, candidates)) or _is_blocked(payload))

    def outputs(self, reply: Json) -> list[Output]:
        outputs = [_output(("candidates", index), candidate) for index, candidate in _candidates(reply).items()]
        return outputs or ([Output(("promptFeedback",), "other")] if _is_blocked(reply) else [])

    def entries(self, reply: Json) -> list[Json]:
        parts = _parts(_candidates(reply).get(0, {}))
        if not parts or any(_is_in_pieces(as_object(field(part, "functionCall"))) for part in parts):
            return []
        return [{"role": "model", "parts": parts}]

    def error_body(self, error: Json, request_id: str) -> Json:
        """Gemini's `code` is the HTTP status, so our code goes in the field where Google gives a reason."""
        code, status = _STATUSES.get(error["type"], (400, "INVALID_ARGUMENT"))
        reason = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": error["code"], "domain": "turngate"}
        return {"error": {**error, "code": code, "status": status, "details": [reason]}}
