"""Reads Chat's replies, whole and streamed."""

from collections.abc import Iterator

from turngate.apis.chat.assembly import TEXT_FIELDS, ChatAssembly
from turngate.model.findings import Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text
from turngate.model.reply.opening import error_in
from turngate.model.reply.outputs import MALFORMED, UNJUDGED, Failure, Finish, Output, OutputCall, parsed_arguments
from turngate.model.reply.replies import Replies

_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("stop", "tool_calls", "function_call", "eos", "end_turn", "tool_use"), "normal"),
    **dict.fromkeys(("length", "model_length", "max_tokens"), "length"),
}
_FAILURES = {
    "error": Failure("it ended in an error"),  # Mistral and OpenRouter.
    "insufficient_system_resource": Failure("it ran out of capacity"),  # DeepSeek.
    "aborted": Failure("it broke the reply off"),  # DeepSeek.
    "malformed_function_call": MALFORMED,  # Gemini.
}
_PINGS = ("ping", "keepalive", "keep-alive", "keep_alive", "heartbeat")
_ENVELOPE = frozenset(("id", "object", "created", "model", "provider", "service_tier", "system_fingerprint", "usage"))


class ChatReplies(Replies):
    assembly = ChatAssembly

    def choices(self, body: Json) -> int:
        asked = body.get("n")
        return asked if type(asked) is int and asked > 1 else 1

    def precedes_output(self, kind: str, payload: Json) -> bool:
        """Servers add events of their own, such as a tool's progress. The caller may be waiting to show those."""
        if "choices" not in payload:
            return kind in _PINGS or payload.keys() <= _ENVELOPE or error_in(kind, payload) is not None
        return "prompt_progress" not in payload and all(map(_is_blank, map(as_object, as_list(payload["choices"]))))

    def outputs(self, reply: Json) -> list[Output]:
        choices = enumerate(map(as_object, as_list(reply.get("choices"))))
        return [_output(("choices", at, "message"), one) for at, one in choices if type(one.get("message")) is dict]

    def entries(self, reply: Json) -> list[Json]:
        message = as_object(as_object((as_list(reply.get("choices")) or [None])[0]).get("message"))
        kept = {key: message[key] for key in (*TEXT_FIELDS, "tool_calls", "function_call") if message.get(key)}
        if audio_id := as_object(message.get("audio")).get("id"):
            kept["audio"] = {"id": audio_id}  # A request accepts only the id of past audio.
        return [{"role": "assistant", **kept}] if kept.keys() - {"reasoning", "reasoning_content"} else []


def _is_blank(choice: Json) -> bool:
    """Whether a choice has at most a role. Any other field may be reasoning, under a name that we do not know."""
    said = as_object(choice.get("delta") or choice.get("message"))
    has_output = any(value for key, value in said.items() if key != "role") or choice.get("text")
    return not has_output and choice.get("finish_reason") in (None, "", "error")


def _output(path: Path, choice: Json) -> Output:
    message = choice["message"]
    finish = "other" if message.get("refusal") else _FINISHES.get(as_text(choice.get("finish_reason")), "other")
    text, has_more = message.get("content"), bool(message.get("audio") or message.get("images"))
    if type(text) is list:
        parts = list(map(as_object, text))
        has_more |= any(part.get("type") not in ("text", "thinking", "reasoning") for part in parts)
        text = "".join(as_text(part.get("text")) for part in parts if part.get("type") == "text")
    failure = _FAILURES.get(as_text(choice.get("finish_reason")).rpartition(" ")[2].lower())  # Gemini adds a prefix.
    return Output(path, finish, as_text(text), list(_calls(path, message)), has_more, failure)


def _calls(path: Path, message: Json) -> Iterator[OutputCall]:
    if message.get("executed_tools"):  # Only Groq sends this.
        yield OutputCall((*path, "executed_tools"), None, None, hosted=True)
    calls = as_list(message.get("tool_calls"))
    for slot, call in enumerate(map(as_object, calls)):
        place, call_id, is_last = (*path, "tool_calls", slot), as_text(call.get("id")), slot == len(calls) - 1
        if call.get("type") == "custom" or (call.get("custom") and not call.get("function")):
            name = as_object(call.get("custom") or call.get("function")).get("name")
            yield OutputCall(place, call_id, as_text(name), UNJUDGED, is_last)
        elif call.get("function") or call.get("type") in (None, "function"):
            yield _function(place, call_id, as_object(call.get("function")) or call, is_last)
        else:
            yield OutputCall(place, call_id, None, hosted=True)
    # Some servers fill the legacy field with blanks, or with a copy of the first call.
    if not calls and any((legacy := as_object(message.get("function_call"))).values()):
        yield _function((*path, "function_call"), None, legacy, is_last=True)


def _function(path: Path, call_id: str | None, function: Json, is_last: bool) -> OutputCall:
    arguments = parsed_arguments(function.get("arguments"))
    return OutputCall(path, call_id, as_text(function.get("name")), arguments, is_last and type(arguments) is not dict)
