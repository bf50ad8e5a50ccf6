"""Reads the replies of the Responses API, whole and streamed."""

import re

from turngate.model.findings import Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text, encode
from turngate.model.reply.assembly import Assembly
from turngate.model.reply.framing import Framing, StreamEvent
from turngate.model.reply.markup import Gist
from turngate.model.reply.outputs import UNJUDGED, Finish, Output, OutputCall, parsed_arguments
from turngate.model.reply.replies import Replies
from turngate.model.request.view import View

_NAMED_CALLS = ("function_call", "custom_tool_call")
_BUILT_IN_CALLS = ("computer_call", "local_shell_call", "shell_call", "apply_patch_call")  # The caller runs these too.
_CALL_FIELDS = ("type", "call_id", "name", "namespace", "arguments", "status", "execution")
_CALL_ENDS = ("response.function_call_arguments.done", "response.custom_tool_call_input.done")
_BEFORE_OUTPUT = tuple(f"response.{name}" for name in ("created", "queued", "in_progress", "metadata", "failed"))
# Each item comes again whole, so no delta has to be read.
_MATTERS = re.compile(
    rb"response\.(?:output_item\.do|completed|incomplete|failed|done|function_call_arguments\.do|custom_tool_call_input\.do)"
)


class _Assembly(Assembly):
    final_types = ("response.completed", "response.incomplete", "response.done")
    failure_types = ("response.failed", "error")

    def __init__(self, choices: int = 1, *, verbatim: bool = False) -> None:
        super().__init__(choices, verbatim=verbatim)
        self._done: list[Json] = []
        self._last: Json = {}

    def matters(self, data: bytes) -> bool:
        return _MATTERS.search(data) is not None or data.find(b"error") >= 0 or data.find(b"[DONE]") >= 0

    def gather(self, kind: str, payload: Json) -> bool:
        if kind == "response.output_item.done":
            item = as_object(payload.get("item"))
            self._done.append(item if self.verbatim else _abridged(item))
            self.spend(512 + len(encode(self._done[-1])))
            return _is_callers(item)
        if self.final:
            self._last = as_object(payload.get("response"))
        return kind in _CALL_ENDS

    def reply(self) -> Json:
        """The Codex backend leaves the last event's output empty."""
        output = self._last.get("output")
        return {**self._last, "output": output or self._done or output}


class ResponsesReplies(Replies):
    assembly = _Assembly

    def wants_answer(self, view: View) -> bool:
        return super().wants_answer(view) and generates(view.body)

    def precedes_output(self, kind: str, payload: Json) -> bool:
        """Gateways open a message before they have heard from the model. Pings have several names."""
        if kind == "response.output_item.added":
            item = as_object(payload.get("item"))
            return item.get("type") == "message" and not _text(item)
        if kind == "response.content_part.added":
            part = as_object(payload.get("part"))
            return part.get("type") == "output_text" and not part.get("text")
        reply = as_object(payload.get("response")) or payload
        if reply.get("background") and not reply.get("error"):  # It is stored, and the caller needs its id.
            return False
        return (kind in _BEFORE_OUTPUT or not kind.startswith("response.")) and not reply.get("output")

    def outputs(self, reply: Json) -> list[Output]:
        if type(reply.get("output")) is not list or reply.get("status") in ("failed", "cancelled"):
            return []
        items = list(map(as_object, reply["output"]))
        texts, calls, has_more, finish = [], [], False, _finish(reply)
        for slot, item in enumerate(items):
            kind = as_text(item.get("type"))
            if kind == "message":
                texts.append(_text(item))
                finish = "other" if _refuses(item) else finish
            elif _is_callers(item):
                # A reply with one of these statuses is still being written.
                if reply.get("status") not in ("queued", "in_progress"):
                    calls.append(_call(("output", slot), item, is_last=slot == len(items) - 1))
            elif kind.endswith("_call") or kind in ("mcp_approval_request", "program"):
                calls.append(OutputCall(("output", slot), None, None, hosted=True))
            elif kind != "reasoning":
                has_more = True
        return [Output(("output",), finish, "".join(texts), calls, has_more)]

    def entries(self, reply: Json) -> list[Json]:
        done = reply.get("status") in (None, "completed", "incomplete")
        return [item for item in as_list(reply.get("output")) if type(item) is dict] if done else []

    def error_event(self, body: Json) -> StreamEvent:
        """The spec's event is flat, and the Python SDK raises only on the nested form."""
        return StreamEvent(b"error", encode({**body["error"], "type": "error", "sequence_number": 0, **body}))

    def failure(self, framing: Framing, status: int, error: Json) -> bytes:
        """OpenAI sends both events. Its SDKs raise on the first, and Codex acts on the code in the second."""
        coded = {**error, "code": str(error["code"] or status)}
        failed = {"object": "response", "status": "failed", "output": [], "error": coded}
        last = encode({"type": "response.failed", "sequence_number": 1, "response": failed})
        events = self.error_event({"error": coded}), StreamEvent(b"response.failed", last)
        return b"".join(framing.error_frame(event, first=True) for event in events)


def awaits_caller(item: Json) -> bool:
    """Tells whether the conversation cannot go on until the caller has answered this item."""
    return _is_callers(item) or item.get("type") == "mcp_approval_request"


def generates(body: Json) -> bool:
    """Returns False for a request that only warms up the connection or the prompt cache."""
    return body.get("generate") is not False and as_object(body.get("prompt_cache_options")).get("prewarm") is not True


def _finish(reply: Json) -> Finish:
    if reply.get("status") == "completed":
        return "normal"
    reason = as_object(reply.get("incomplete_details")).get("reason")
    return "length" if reason in ("max_output_tokens", "max_tokens") else "other"


def _is_callers(item: Json) -> bool:
    """Tells whether the item is a call that the caller is to run."""
    kind, runner = item.get("type"), item.get("execution")
    return (kind in _NAMED_CALLS or kind in _BUILT_IN_CALLS or runner == "client") and runner != "server"


def _call(path: Path, item: Json, *, is_last: bool) -> OutputCall:
    name = as_text(item.get("name")) if item.get("type") in _NAMED_CALLS else None
    arguments = parsed_arguments(item.get("arguments")) if item.get("type") == "function_call" else UNJUDGED
    if arguments is UNJUDGED:
        unfinished = item.get("status") in ("incomplete", "in_progress")
    else:
        unfinished = item.get("status") == "incomplete" or (is_last and type(arguments) is not dict)
    return OutputCall(
        path, as_text(item.get("call_id")), name, arguments, unfinished, False, bool(item.get("namespace"))
    )


def _text(message: Json) -> str:
    content = message.get("content")
    return as_text(content) or "".join(as_text(as_object(part).get("text")) for part in as_list(content))


def _refuses(message: Json) -> bool:
    return any(as_object(part).get("type") == "refusal" for part in as_list(message.get("content")))


def _abridged(item: Json) -> Json:
    """Returns only what the rules need of an item."""
    if _is_callers(item):
        return {key: item.get(key) for key in _CALL_FIELDS}
    if item.get("type") != "message":
        return {"type": as_text(item.get("type")), "execution": "server"}
    gist = Gist()
    gist.add(_text(item))
    return {"type": "message", "content": [{"type": "refusal" if _refuses(item) else "output_text", "text": gist.text}]}
