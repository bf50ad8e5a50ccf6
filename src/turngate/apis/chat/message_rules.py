"""Holds provider rules on the content of Chat Completions messages."""

from collections.abc import Iterator

from turngate.apis.chat.examples import calls, chat, round_trip
from turngate.model.edits.fixes import REPLACES_THE_PART, drops_or_fills, removes, writes
from turngate.model.examples import ASK, say
from turngate.model.findings import Fault, Path
from turngate.model.json.decoding import as_object, encode
from turngate.model.request.roles import INSTRUCTING, is_prefill, silent_entries
from turngate.model.request.view import View
from turngate.model.rule import Context, Topic, rule
from turngate.model.text import kind_of

_ROLES_WITH_CONTENT = ("system", "developer", "user", "assistant", "tool")
_PART_TYPES = ("text", "image_url", "input_audio", "file")
_IMAGE = {"type": "image_url", "image_url": {"url": "https://example.com/sky.png"}}
_ANSWERED = chat(ASK, say("assistant", "Yes."), ASK)
_MENDS_NULL = drops_or_fills(
    "Drops an assistant message. Sets the content of any other to an empty string.",
    lambda api, role: {"content": ""},
    "an empty string",
)


@rule(
    Topic.ENTRIES,
    needs="structured content",
    explanation="A message's `content` is null or absent. That is allowed only on an assistant message with calls, "
    "audio or a refusal, and on a system message that carries `tools`.",
    remedy="Send a string, even an empty one, or remove the message.",
    bad=chat(ASK, say("assistant", None), ASK),
    good=_ANSWERED,
    evidence="Quoted error: https://github.com/run-llama/llama_index/issues/17555",
    fixes=[_MENDS_NULL],
)
def content_null(
    view: View, context: Context, *, takes_empty_calls: bool = False, takes_silent_assistant: bool = False
) -> Iterator[Fault]:
    for index in view.structured:
        message = view.items[index]
        role = message.get("role")
        excused = (takes_empty_calls and message.get("tool_calls") == []) or (
            takes_silent_assistant and role == "assistant"
        )
        carries_tools = role in INSTRUCTING and message.get("tools")
        if (
            message.get("content") is None
            and role in _ROLES_WITH_CONTENT
            and not (excused or carries_tools or view.api.says_something(message))
        ):
            yield Fault(
                ("messages", index, "content"), f"this {role} message has no content.", mild=bool(message.get("tools"))
            )


@rule(
    Topic.ENTRIES,
    needs="structured content",
    explanation="`content` is a number, a boolean or an object: most often a tool's return value that was not encoded.",
    remedy="Encode it as text, for example with json.dumps.",
    bad=chat(ASK, calls("call_1"), say("tool", {"rain": True}, tool_call_id="call_1")),
    good=chat(*round_trip()),
    evidence="The OpenAI specification allows a string or a list of parts: https://github.com/openai/openai-openapi",
    fixes=[writes("the value as JSON text, or a lone part as a list of one")],
)
def content_wrong_type(view: View, context: Context) -> Iterator[Fault]:
    for index in view.structured:
        content = view.items[index].get("content")
        if content is not None and type(content) is not list:
            problem = f"the content is {kind_of(content)}, not a string or a list of parts."
            kind = as_object(content).get("type")
            is_part = kind in _PART_TYPES and kind in content and view.items[index].get("role") != "tool"
            yield Fault(
                ("messages", index, "content"), problem, detail=[content] if is_part else encode(content).decode()
            )


@rule(
    Topic.ENTRIES,
    explanation="An assistant message has neither content nor calls.",
    remedy="Remove the message from the history.",
    bad=chat(ASK, say("assistant", ""), ASK),
    good=_ANSWERED,
    evidence="Quoted error: https://github.com/anomalyco/opencode/issues/37887",
    fixes=[_MENDS_NULL._replace(description="Drops the message.")],
)
def assistant_empty(view: View, context: Context) -> Iterator[Fault]:
    for index in silent_entries(view):
        message = view.items[index]
        if message.get("role") == "assistant" and not (is_prefill(view, index) and message.get("partial") is True):
            yield Fault(("messages", index, "content"), "this assistant message is empty.")


def content_beside_calls(view: View, content: object) -> Iterator[Path]:
    """Yields the place of the content in each message that has calls and this content. None also fits an absent one."""
    for call in view.calls:
        if call.slot == 0 and view.items[call.index].get("content") == content:
            yield "messages", call.index, "content"


@rule(
    Topic.ENTRIES,
    needs="calls or results",
    explanation="An assistant message has calls, and an empty string as its content. A gateway may turn that into "
    "an empty text block, which Claude refuses.",
    remedy="Send null, or leave the content out.",
    bad=chat(*round_trip(content=""), model="claude-sonnet-4-5")._replace(profile="generic"),
    good=chat(*round_trip(), model="claude-sonnet-4-5")._replace(profile="generic"),
    evidence="Public reports, and workarounds in other projects.",
    fixes=[removes("the empty text")],
)
def empty_text_beside_calls(view: View, context: Context) -> Iterator[Fault]:
    for path in content_beside_calls(view, ""):
        yield Fault(path, "the text beside these calls is an empty string.")


@rule(
    Topic.ENTRIES,
    needs="structured content",
    explanation="A tool or assistant message contains an image. The gpt-4o family accepts images only in user "
    "messages.",
    remedy="Send the image in a user message after the results.",
    bad=chat(ASK, say("assistant", [_IMAGE]), ASK, model="gpt-4o"),
    good=chat(say("user", [_IMAGE]), model="gpt-4o"),
    evidence="Quoted error: https://github.com/OpenHands/OpenHands/issues/7700",
    fixes=[REPLACES_THE_PART],
)
def image_outside_user_message(view: View, context: Context) -> Iterator[Fault]:
    for path, part in view.parts():
        role = view.items[int(path[1])].get("role")
        if role in ("tool", "assistant") and as_object(part).get("type") == "image_url":
            yield Fault(path, "this model takes images only in user messages.")
