"""Provider rules on the roles, fields and content of Chat Completions messages."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from turngate.apis.chat.examples import calls, chat, round_trip
from turngate.model.decoding import as_object, as_text
from turngate.model.examples import ASK, say, text
from turngate.model.findings import Fault, Json
from turngate.model.rule import Context, Example, Topic, rule
from turngate.model.text import kind_of, quote
from turngate.model.view import View

_ROLES_WITH_CONTENT = ("system", "developer", "user", "assistant", "tool")


_IMAGE = {"type": "image_url", "image_url": {"url": "https://example.com/sky.png"}}


_ANSWERED = chat(ASK, say("assistant", "Yes."), ASK)


_BAD_NAME = re.compile(r"[\s<>|/\\]")


def _speaks_otherwise(message: Json) -> bool:
    return bool(
        message.get("tool_calls") or message.get("function_call") or message.get("audio") or message.get("refusal")
    )


@rule(
    Topic.ENTRIES,
    explanation="`messages` is an empty list.",
    remedy="Send at least one message.",
    bad=Example({"model": "my-model", "messages": []}, "chat"),
    good=chat(),
    evidence="Quoted error: https://github.com/CopilotKit/CopilotKit/issues/529",
)
def empty_messages(view: View, context: Context) -> Iterator[Fault]:
    if not view.items:
        yield Fault(("messages",), "the list is empty.")


@rule(
    Topic.ENTRIES,
    needs="structured content",
    explanation="`content` is null or absent, on any message but an assistant's with calls, audio or a refusal.",
    remedy="Send a string, even an empty one, or remove the message.",
    bad=chat(ASK, say("assistant", None), ASK),
    good=_ANSWERED,
    evidence="Quoted error: https://github.com/run-llama/llama_index/issues/17555",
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
        if (
            message.get("content") is None
            and role in _ROLES_WITH_CONTENT
            and not (excused or _speaks_otherwise(message))
        ):
            yield Fault(
                ("messages", index, "content"), f"this {role} message has no content.", mild=bool(message.get("tools"))
            )


@rule(
    Topic.ENTRIES,
    needs="structured content",
    explanation="`content` is a number, a boolean or an object: most often a tool's return value that was not encoded.",
    remedy="Encode it as text, with json.dumps or its like.",
    bad=chat(ASK, calls("call_1"), say("tool", {"rain": True}, tool_call_id="call_1")),
    good=chat(*round_trip()),
    evidence="The OpenAI specification allows a string or a list of parts: https://github.com/openai/openai-openapi",
)
def content_wrong_type(view: View, context: Context) -> Iterator[Fault]:
    for index in view.structured:
        content = view.items[index].get("content")
        if content is not None and type(content) is not list:
            problem = f"the content is {kind_of(content)}, not a string or a list of parts."
            yield Fault(("messages", index, "content"), problem)


@rule(
    Topic.ENTRIES,
    explanation="An assistant message has neither content nor calls.",
    remedy="Remove the message from the history.",
    bad=chat(ASK, say("assistant", ""), ASK),
    good=_ANSWERED,
    evidence="Quoted error: https://github.com/anomalyco/opencode/issues/37887",
)
def assistant_empty(view: View, context: Context) -> Iterator[Fault]:
    for index, message in enumerate(view.items):
        if message.get("role") == "assistant" and not message.get("content") and not _speaks_otherwise(message):
            prefill = index == len(view.items) - 1 and message.get("partial") is True
            if not prefill:
                yield Fault(("messages", index, "content"), "this assistant message is empty.")


@rule(
    Topic.ENTRIES,
    explanation="A message has a field that the provider refuses by name: `reasoning_content`. A null `function_call` "
    "on Groq is a warning, as it was last seen refused in 2024.",
    remedy="Remove the field before you send the history to this provider.",
    bad=chat(ASK, say("assistant", "Yes.", reasoning_content="Clouds."), ASK),
    good=_ANSWERED,
    evidence="Quoted error: https://github.com/tashfeenahmed/freellmapi/issues/1070",
)
def unknown_message_field(
    view: View, context: Context, *, refused: Sequence[str], refused_if_null: Sequence[str] = ()
) -> Iterator[Fault]:
    for key in filter(view.item_keys.__contains__, refused):
        for index, message in enumerate(view.items):
            if message.get(key) is not None:
                yield Fault(("messages", index, key), f"this provider refuses the field {key} in a message.")
    for key in filter(view.item_keys.__contains__, refused_if_null):
        for index, message in enumerate(view.items):
            if key in message and message[key] is None:
                yield Fault(("messages", index, key), "this provider has refused a null here.", mild=True)


def names(view: View) -> Iterator[tuple[int, Json, str]]:
    if "name" in view.item_keys:
        for index, message in enumerate(view.items):
            if as_text(message.get("name")):
                yield index, message, message["name"]


@rule(
    Topic.ENTRIES,
    explanation="A message's `name` holds whitespace, a slash, a backslash, a pipe or an angle bracket. A tool "
    "message's `name` is outside the provider's schema, so there it is a warning.",
    remedy="Replace those characters, with _ for instance.",
    bad=chat(say("user", "Hi", name="Weather Agent")),
    good=chat(say("user", "Hi", name="weather_agent")),
    evidence="Quoted error: https://github.com/langchain-ai/langchain/issues/35054",
)
def message_name_pattern(view: View, context: Context) -> Iterator[Fault]:
    for index, message, name in names(view):
        if _BAD_NAME.search(name):
            problem = "a name may hold no whitespace and none of < > | / \\."
            yield Fault(("messages", index, "name"), problem, mild=message.get("role") == "tool")


@rule(
    Topic.ENTRIES,
    explanation="`name` stands on a role other than the user's. Last seen refused in April 2025.",
    remedy="Remove the field.",
    bad=chat(ASK, say("assistant", "Yes.", name="forecaster"), ASK),
    good=_ANSWERED,
    evidence="Quoted error: https://github.com/BerriAI/litellm/issues/9720",
)
def name_on_non_user(view: View, context: Context) -> Iterator[Fault]:
    for index, message, _ in names(view):
        if message.get("role") != "user":
            yield Fault(("messages", index, "name"), "this provider has refused a name on any role but the user's.")


@rule(
    Topic.ENTRIES,
    needs="structured content",
    explanation="On the gpt-4o family, an image stands in a tool or assistant message.",
    remedy="Send the image in a user message after the results.",
    bad=chat(ASK, say("assistant", [_IMAGE]), ASK, model="gpt-4o"),
    good=chat(say("user", [_IMAGE]), model="gpt-4o"),
    evidence="Quoted error: https://github.com/OpenHands/OpenHands/issues/7700",
)
def image_outside_user_message(view: View, context: Context) -> Iterator[Fault]:
    for path, part in view.parts():
        role = view.items[int(path[1])].get("role")
        if role in ("tool", "assistant") and as_object(part).get("type") == "image_url":
            yield Fault(path, "this model takes images only in user messages.")


@rule(
    Topic.ENTRIES,
    explanation="The model does not take this kind of part. DeepSeek v4-flash takes only text; Ollama fetches no image "
    "URLs and knows few types.",
    remedy="Remove the part, or use a model that takes it.",
    bad=chat(say("user", [_IMAGE]), model="deepseek-v4-flash"),
    good=chat(say("user", [text("Hi")]), model="deepseek-v4-flash"),
    evidence="Recorded 400s from DeepSeek; Ollama's source: https://github.com/ollama/ollama",
)
def content_part_unsupported(view: View, context: Context, *, takes: Sequence[str]) -> Iterator[Fault]:
    for path, part in view.parts():
        kind, image = as_text(as_object(part).get("type")), as_object(part).get("image_url")
        if kind not in takes:
            yield Fault(path, f"this model takes no part of type {quote(kind)}.")
        elif as_text(as_object(image).get("url", image)).startswith(("http://", "https://")):
            yield Fault(path, "this provider does not fetch images.", "Send the image as a data: URL.")


@rule(
    Topic.ENTRIES,
    explanation="The model refuses this role: `developer` on DeepSeek and Mistral, `function` on o3, "
    "`system` and `developer` on o1-mini. Roles that are not listed pass.",
    remedy="Use another role.",
    bad=chat(say("developer", "Be brief."), ASK),
    good=chat(say("system", "Be brief."), ASK),
    evidence="Recorded 400s from OpenAI; https://github.com/OpenCoworkAI/open-codesign/issues/316",
)
def role_unsupported(view: View, context: Context, *, refused: Sequence[str] = ()) -> Iterator[Fault]:
    if refused:
        for index, message in enumerate(view.items):
            if message.get("role") in refused:
                yield Fault(("messages", index, "role"), f"this model refuses the role {quote(message['role'])}.")


@rule(
    Topic.ENTRIES,
    needs="calls or results",
    explanation="A legacy `function` message has no `name`.",
    remedy="Add the name of the function that it answers.",
    bad=chat(ASK, say("function", "rain")),
    good=chat(ASK, say("function", "rain", name="get_weather")),
    evidence="Quoted error: https://github.com/open-compass/T-Eval/issues/66",
)
def function_message_missing_name(view: View, context: Context) -> Iterator[Fault]:
    for step in view.unpaired:
        if step.raw.get("role") == "function" and not step.name:
            yield Fault(view.path(step, "name"), "a function message has no name.")


@rule(
    Topic.ENTRIES,
    echo=True,
    explanation="A system message directly follows an assistant or tool message, or a tool message directly follows a "
    "user or system message.",
    remedy="Move the system message to the start, or send it as a user message.",
    bad=chat(ASK, say("assistant", "Yes."), say("system", "Be brief."), ASK),
    good=chat(say("system", "Be brief."), ASK),
    evidence="The validator of https://github.com/mistralai/mistral-common",
)
def role_order(view: View, context: Context) -> Iterator[Fault]:
    for index, (before, role) in enumerate(pairwise(message.get("role") for message in view.items), 1):
        if (role == "system" and before in ("assistant", "tool")) or (role == "tool" and before in ("user", "system")):
            problem = f"this provider refuses the role {role} directly after the role {before}."
            yield Fault(("messages", index, "role"), problem, "Move it after its call." if role == "tool" else None)


@rule(
    Topic.ENTRIES,
    explanation="`prefix` is true on a message other than the last.",
    remedy="Remove the field when you store the message.",
    bad=chat(ASK, say("assistant", "It is", prefix=True), ASK),
    good=chat(ASK, say("assistant", "It is", prefix=True)),
    evidence="The validator of https://github.com/mistralai/mistral-common",
)
def prefix_not_last(view: View, context: Context) -> Iterator[Fault]:
    for index, message in enumerate(view.items[:-1]):
        if message.get("prefix") is True:
            yield Fault(("messages", index, "prefix"), "only the last message can be a prefix.")
