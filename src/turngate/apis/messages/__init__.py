"""Implements Anthropic's Messages API."""

import re
from collections.abc import Iterator
from typing import ClassVar

from turngate.apis import bedrock, paths
from turngate.apis.messages import (
    cache_rules,
    content_rules,
    option_rules,
    plain,
    platforms,
    reader,
    thinking_rules,
    tool_rules,
)
from turngate.apis.messages.display import MessagesDisplay
from turngate.apis.messages.writer import MessagesWriter
from turngate.model.api.blocks import BlockApi
from turngate.model.api.recognising import Likeness
from turngate.model.edits.draft import Draft
from turngate.model.findings import Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text, without
from turngate.model.request.projection import visible_message
from turngate.model.request.roles import INSTRUCTING
from turngate.model.request.route import Route
from turngate.model.request.view import CALL, Image, Step, View
from turngate.model.rule import rules_in

_ROUTE = re.compile(paths.OWNER + r"/messages\Z")
_LOOK_ALIKE = re.compile(r"/(?:threads|conversations|sessions)/[^/]+/messages\Z")  # An id may look like a version.
_OWN_FIELDS = ("system", "stop_sequences", "anthropic_version", "thread", "mcp_servers", "output_config")


class Messages(BlockApi):
    name = "messages"
    title = "Anthropic Messages"
    short_title = "Messages"
    position = 3
    usual_path = "/v1/messages"
    rules = rules_in(content_rules, thinking_rules, cache_rules, tool_rules, option_rules)
    rewrites = plain.REWRITES
    replies = platforms.AnyMessagesReplies()
    writer = MessagesWriter()
    display = MessagesDisplay()

    result_form = "a tool_result block with this tool_use_id, at the start of the next user message"
    token_limits = ("max_tokens",)
    least_token_limit = 0  # A request with this limit only warms the cache.
    output_formats = (("output_config", "format"), ("output_format",))
    reply_format = output_formats
    essential_fields = ("system", "thread", "compaction", "resumption", "mcp_servers", "anthropic_version")
    output_is_strict = True
    beta_header = "anthropic-beta"
    beta_field = "anthropic_beta"
    key_header: ClassVar[str | None] = "x-api-key"
    sdk_header = "anthropic-version"
    sdk_adds_version = True
    batch_key = "params"

    # Recognising

    def match(self, path: str) -> Route | None:
        if model := platforms.on_vertex(path):
            return Route(ON_VERTEX, model)
        if invoked := platforms.on_bedrock(path):
            return Route(ON_BEDROCK, invoked[0], streams=invoked[1])
        folded = path.casefold()
        return Route(self, paths.deployment(path)) if _ROUTE.search(folded) and not _LOOK_ALIKE.search(folded) else None

    def likeness_of_entry(self, entry: Json) -> Likeness:
        likeness = Likeness.NONE
        for block in map(as_object, as_list(entry.get("content"))):
            if as_text(block.get("type")).endswith(("tool_use", "tool_result")):
                return Likeness.CERTAIN
            if "signature" in block or "source" in block or block.get("type") == "redacted_thinking":
                likeness = Likeness.LIKELY
        return likeness

    def likeness_of_body(self, body: Json) -> Likeness:
        opening = as_object((as_list(body.get("messages")) or [None])[0]).get("role")
        for_claude = as_text(body.get("model")).startswith("claude") and "max_tokens" in body
        own = (
            self.has_own_mark(body)
            or as_object(body.get("tool_choice")).get("type") == "none"
            or (for_claude and opening not in INSTRUCTING)
        )
        return Likeness.LIKELY if own and body.get("messages") is not None else Likeness.NONE

    def has_own_mark(self, body: Json) -> bool:
        return (
            any("input_schema" in as_object(tool) for tool in as_list(body.get("tools")))
            or not body.keys().isdisjoint(_OWN_FIELDS)
            or as_object(body.get("tool_choice")).get("type") in ("auto", "any", "tool")
        )

    def holds_protocol(self, entry: Json) -> bool:
        return any(as_object(one).get("type") in ("tool_use", "tool_result") for one in as_list(entry.get("content")))

    # Layout

    def id_keys(self, step: Step) -> tuple[str, ...]:
        return ("id",) if step.kind == CALL else ("tool_use_id",)

    def arguments_keys(self, call: Step) -> tuple[str, ...]:
        return ("input",)

    # Reading

    def read(self, view: View) -> None:
        reader.read(view)

    def is_known(self, entry: Json) -> bool:
        return reader.is_known(entry)

    def image(self, part: Json) -> Image | None:
        if part.get("type") != "image":
            return None
        source = as_object(part.get("source"))
        if source.get("type") == "base64":
            declared, data = as_text(source.get("media_type")), as_text(source.get("data"))
            return Image(declared, data, 0, ("source", "data"), ("source", "media_type"))
        return Image("", as_text(source.get("url")), -1, ("source", "url")) if source.get("type") == "url" else None

    def all_parts(self, view: View) -> Iterator[tuple[Path, Json]]:
        for path, block in view.parts():
            if type(block) is dict:
                yield path, block
                if type(block.get("content")) is list and block.get("type") == "tool_result":
                    for slot, part in enumerate(block["content"]):
                        if type(part) is dict:
                            yield (*path, "content", slot), part

    def reasoning(self, view: View) -> Iterator[Path]:
        return (path for path, block in view.all_parts() if block.get("type") in ("thinking", "redacted_thinking"))

    def compactions(self, view: View) -> Iterator[Path]:
        return (path for path, _ in view.parts_of_type("compaction"))

    # Editing

    def declaration(self, name: str, description: str) -> Json:
        return {"name": name, "description": description, "input_schema": {"type": "object", "properties": {}}}

    def new_result(self, call: Step, text: str) -> Json:
        toolset = {"toolset_name": call.raw["toolset_name"]} if call.raw.get("toolset_name") else {}
        return {"type": "tool_result", "tool_use_id": call.id, **toolset, "content": text}

    def entries_of_call(self, view: View, call: Step, note: str, new_id: str) -> list[Json]:
        again = {**without(call.raw, "cache_control"), "type": "tool_use", "id": new_id}
        return [{"role": "assistant", "content": [{"type": "text", "text": note}, again]}]

    def drop_reasoning(self, draft: Draft, path: Path) -> None:
        thinking_rules.drop_thinking(draft, path)

    def visible(self, entry: Json) -> Json | None:
        return entry if reader.is_directive(entry) else visible_message(entry)


class OnVertex(Messages):
    key_header = None

    def __reduce__(self) -> str:
        return "ON_VERTEX"


class OnBedrock(Messages):
    replies = platforms.BedrockReplies()
    writer = platforms.BedrockWriter()
    key_header = None

    def __reduce__(self) -> str:
        return "ON_BEDROCK"

    def error_headers(self, body: Json) -> list[tuple[bytes, bytes]]:
        return bedrock.error_headers(body)


API, ON_VERTEX, ON_BEDROCK = Messages(), OnVertex(), OnBedrock()
