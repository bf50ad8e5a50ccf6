"""Implements OpenAI's Chat Completions, which most other providers speak too."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from turngate.apis import paths
from turngate.apis.chat import call_rules, field_rules, message_rules, option_rules, plain, reader, tool_rules
from turngate.apis.chat.display import ChatDisplay
from turngate.apis.chat.replies import ChatReplies
from turngate.apis.chat.writer import ChatWriter
from turngate.model.api.recognising import Likeness
from turngate.model.api.wire_api import WireApi
from turngate.model.edits.draft import Draft
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text
from turngate.model.request import images
from turngate.model.request.pairing import Interruption
from turngate.model.request.projection import visible_message
from turngate.model.request.route import Route
from turngate.model.request.view import CALL, Image, Step, View
from turngate.model.rule import rules_in

_ROUTE = re.compile(r"/chat/completions\Z")
# The path of Perplexity's job queue has the same ending, but it wraps the body.
_LOOK_ALIKE = re.compile(r"(?<!/deployments)(?<!/engines)/async/chat/completions\Z")
# At the same route on Vertex, Mistral's OCR models take a document, and Codestral also takes a prompt.
_ON_VERTEX = re.compile(
    r"/publishers/mistralai/models/(mistral-(?:large|medium|small|nemo)[^/:]*):(?:stream)?rawPredict\Z", re.IGNORECASE
)
_OWN_FIELDS = ("functions", "max_completion_tokens", "response_format", "stream_options", "reasoning_effort")
_SIGNED_FIELDS = (
    "reasoning_details",
    "thinking_blocks",
    "reasoning_opaque",
    "extra_content",
    "thought_signature",
    "provider_specific_fields",
)


class Chat(WireApi):
    name = "chat"
    title = "Chat Completions"
    short_title = "Chat"
    position = 1
    usual_path = "/v1/chat/completions"
    rules = rules_in(tool_rules, call_rules, message_rules, field_rules, option_rules)
    rewrites = plain.REWRITES
    replies = ChatReplies()
    writer = ChatWriter()
    display = ChatDisplay()

    slot_key = "tool_calls"
    result_form = 'a message with the role "tool" and this tool_call_id, directly after the call'
    token_limits = ("max_tokens", "max_completion_tokens")
    output_formats = (("response_format", "json_schema"),)
    reply_format = (("response_format",), ("modalities",), ("audio",), ("n",))
    essential_fields = ("functions", "function_call")

    # Recognising

    def match(self, path: str) -> Route | None:
        if named := _ON_VERTEX.search(path):
            return Route(self, named[1])
        folded = path.casefold()
        return Route(self, paths.deployment(path)) if _ROUTE.search(folded) and not _LOOK_ALIKE.search(folded) else None

    def likeness_of_entry(self, entry: Json) -> Likeness:
        own = entry.get("role") in ("tool", "function") or entry.get("tool_calls") or entry.get("function_call")
        return Likeness.CERTAIN if own else Likeness.NONE

    def likeness_of_body(self, body: Json) -> Likeness:
        """Plain text turns are valid in more than one API, and count as this one."""
        own = body.get("messages") is not None and _has_own_field(body)
        return Likeness.CERTAIN if own else Likeness.POSSIBLE

    def has_own_mark(self, body: Json) -> bool:
        return _has_own_field(body) or type(body.get("tool_choice")) is str

    def holds_protocol(self, entry: Json) -> bool:
        return bool(entry.get("tool_calls") or entry.get("tool_call_id"))

    # Layout

    def id_keys(self, step: Step) -> tuple[str, ...]:
        return ("id",) if step.kind == CALL else ("tool_call_id",)

    def name_keys(self, call: Step) -> tuple[str, ...] | None:
        return next(((kind, "name") for kind in ("function", "custom") if type(call.raw.get(kind)) is dict), None)

    def arguments_keys(self, call: Step) -> tuple[str, ...] | None:
        return ("function", "arguments") if type(call.raw.get("function")) is dict else None

    # Reading

    def read(self, view: View) -> None:
        reader.read(view)

    def is_known(self, entry: Json) -> bool:
        return reader.is_known(entry)

    def image(self, part: Json) -> Image | None:
        if part.get("type") != "image_url":
            return None
        holder = part.get("image_url")
        if type(holder) is dict:
            return images.from_url(as_text(holder.get("url")), ("image_url", "url"))
        return images.from_url(as_text(holder), ("image_url",))

    def reasoning(self, view: View) -> Iterator[Path]:
        """Yields the signed reasoning that gateways add.

        Plain `reasoning_content` has no signature that could go bad.
        """
        for index, message in enumerate(view.items):
            yield from (("messages", index, key) for key in _SIGNED_FIELDS if message.get(key))
            for slot, part in enumerate(map(as_object, as_list(message.get("content")))):
                if part.get("type") in ("thinking", "redacted_thinking", "reasoning"):
                    yield "messages", index, "content", slot
            for slot, call in enumerate(map(as_object, as_list(message.get("tool_calls")))):
                yield from (("messages", index, "tool_calls", slot, key) for key in _SIGNED_FIELDS if call.get(key))

    def unsigned_calls(self, view: View) -> Iterable[Fault]:
        return call_rules.unsigned_calls(view)

    def choice_faults(self, view: View, forms: Sequence[str]) -> Iterable[Fault]:
        return tool_rules.choice_faults(view, forms)

    # Editing

    def declaration(self, name: str, description: str) -> Json:
        return {
            "type": "function",
            "function": {"name": name, "description": description, "parameters": {"type": "object", "properties": {}}},
        }

    def new_result(self, call: Step, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call.id, "content": text}

    def entries_of_call(self, view: View, call: Step, note: str, new_id: str) -> list[Json]:
        thought = {key: value for key, value in view.items[call.index].items() if key == "reasoning_content"}
        return [{"role": "assistant", "content": note, **thought, "tool_calls": [{**call.raw, "id": new_id}]}]

    def join_split_turns(self, draft: Draft, interruptions: Mapping[int, Interruption]) -> Iterator[int]:
        """Joins parallel calls that were stored in one message each."""
        messages, joined_up_to = draft.view.items, 0
        for turn in (turn for turn in sorted(interruptions) if turn >= joined_up_to):
            calls, index = {call.get("id"): call for call in messages[turn]["tool_calls"]}, turn + 1
            while index < len(messages) and _only_calls(messages[index]):
                more = {call.get("id"): call for call in messages[index]["tool_calls"]}
                if not calls.keys().isdisjoint(more):
                    break
                calls |= more
                draft.insert(
                    ("messages", turn, "tool_calls", len(messages[turn]["tool_calls"])), *messages[index]["tool_calls"]
                )
                draft.remove_entry(index)
                index = joined_up_to = index + 1
            if index > turn + 1:
                yield turn

    def drop_reasoning(self, draft: Draft, path: Path) -> None:
        """Gemini requires a signature on a call, so a call gets the placeholder that Gemini accepts."""
        if path[2] == "tool_calls" and path[-1] == "extra_content":
            draft.set(path, call_rules.NO_SIGNATURE)
        else:
            draft.remove(path)

    def visible(self, entry: Json) -> Json | None:
        return visible_message(entry)


def _has_own_field(body: Json) -> bool:
    functions = any("function" in as_object(tool) for tool in as_list(body.get("tools")))
    return functions or not body.keys().isdisjoint(_OWN_FIELDS)


def _only_calls(message: Json) -> bool:
    filled = {key for key, value in message.items() if value}
    return message.get("role") == "assistant" and filled == {"role", "tool_calls"}


API = Chat()
