"""Implements Amazon Bedrock's Converse API."""

from collections.abc import Iterator
from urllib.parse import quote

from turngate.apis import bedrock
from turngate.apis.converse import block_rules, plain, reader
from turngate.apis.converse.display import ConverseDisplay
from turngate.apis.converse.replies import ConverseReplies
from turngate.apis.converse.writer import ConverseWriter
from turngate.model.api.blocks import BlockApi
from turngate.model.api.recognising import Likeness
from turngate.model.findings import Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text, value_at
from turngate.model.reply.outputs import parsed_arguments
from turngate.model.request.route import Route
from turngate.model.request.view import CALL, Image, Schema, Step, View
from turngate.model.rule import rules_in

_OWN_FIELDS = (
    *("modelId", "inferenceConfig", "toolConfig", "guardrailConfig", "promptVariables", "outputConfig"),
    reader.VENDOR_FIELDS,
)
_OPTIONS = {
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens", "maxTokens"), "maxTokens"),
    **dict.fromkeys(("top_p", "topP"), "topP"),
    **dict.fromkeys(("stop", "stop_sequences", "stopSequences"), "stopSequences"),
    "temperature": "temperature",
}
_REPLY_SCHEMA = ("outputConfig", "textFormat", "structure", "jsonSchema", "schema")
_HIDDEN = ("toolUse", "toolResult", "toolAddition", "toolRemoval", "thinking")


def _blocks(entry: Json) -> list[Json]:
    return list(map(as_object, as_list(entry.get("content"))))


class Converse(BlockApi):
    name = "converse"
    title = "Bedrock Converse"
    short_title = "Converse"
    position = 5
    usual_path = "/model/my-model/converse"
    rules = rules_in(block_rules)
    rewrites = plain.REWRITES
    replies = ConverseReplies()
    writer = ConverseWriter()
    display = ConverseDisplay()

    result_form = "a toolResult block with this toolUseId, in the next user message"
    tools_path = ("toolConfig", "tools")
    tool_fields = ("toolConfig",)
    vendor_fields = (reader.VENDOR_FIELDS,)
    substance = (*reader.BLOCKS, "toolSpec", "systemTool", "inputSchema")
    token_limits = ("max_tokens",)
    reply_format = (("outputConfig", "textFormat"),)
    essential_fields = ("modelId", "system", "toolConfig", "guardrailConfig", "promptVariables")
    sdk_adds_version = True

    # Recognising

    def match(self, path: str) -> Route | None:
        found = bedrock.match(path, "converse", "converse-stream")
        return Route(self, found[0], streams=found[1]) if found else None

    def owns(self, path: str) -> bool:
        return path.startswith(("/model/", "/guardrail/", "/async-invoke/")) and path != "/model/info/"

    def path_for(self, model: str) -> str:
        return f"/model/{quote(model, safe='')}/converse"

    def likeness_of_entry(self, entry: Json) -> Likeness:
        own = any("type" not in block and ("toolUse" in block or "toolResult" in block) for block in _blocks(entry))
        return Likeness.CERTAIN if own else Likeness.NONE

    def likeness_of_body(self, body: Json) -> Likeness:
        """Blocks without a type are a known slip on other APIs, whose bodies name a model."""
        if "model" in body:
            return Likeness.NONE
        entries = [_blocks(as_object(entry)) for entry in as_list(body.get("messages"))]
        bare = any(entries) and all(
            blocks and all(len(block) == 1 and reader.block_kind(block) in reader.BLOCKS for block in blocks)
            for blocks in entries
        )
        has_transcript = "messages" in body or "promptVariables" in body
        return Likeness.CERTAIN if bare or (has_transcript and self.has_own_mark(body)) else Likeness.NONE

    def has_own_mark(self, body: Json) -> bool:
        return "contents" not in body and not body.keys().isdisjoint(_OWN_FIELDS)

    # Layout

    def place_of(self, body: Json, option: str) -> Path:
        return ("inferenceConfig", _OPTIONS[option]) if option in _OPTIONS else tuple(option.split("."))

    def id_keys(self, step: Step) -> tuple[str, ...]:
        return "toolUse" if step.kind == CALL else "toolResult", "toolUseId"

    def name_keys(self, call: Step) -> tuple[str, ...]:
        return "toolUse", "name"

    def arguments_keys(self, call: Step) -> tuple[str, ...]:
        return "toolUse", "input"

    def instructions_path(self, body: Json) -> Path | None:
        return ("system",)

    # Reading

    def read(self, view: View) -> None:
        reader.read(view)

    def is_known(self, entry: Json) -> bool:
        return reader.is_known(entry)

    def says_something(self, entry: Json) -> bool:
        return any(self.part_kind(block) not in ("thinking", "cachePoint") for block in _blocks(entry))

    def part_kind(self, part: Json) -> str:
        kind = reader.block_kind(part)
        return "thinking" if kind == "reasoningContent" else kind

    def is_media(self, part: Json) -> bool:
        kind = reader.block_kind(part)
        return kind in reader.MEDIA and as_object(value_at(part, (kind, "source"))).keys().isdisjoint(
            ("text", "content")
        )

    def image(self, part: Json) -> Image | None:
        data, declared = ("image", "source", "bytes"), ("image", "format")
        if "image" not in part or type(text := value_at(part, data)) is not str:
            return None
        return Image(f"image/{as_text(value_at(part, declared))}", text, 0, data, declared, bare_type=True)

    def all_parts(self, view: View) -> Iterator[tuple[Path, Json]]:
        for path, block in view.parts():
            if type(block) is dict:
                yield path, block
                if type(result := block.get("toolResult")) is dict:
                    for slot, part in enumerate(as_list(result.get("content"))):
                        if type(part) is dict:
                            yield (*path, "toolResult", "content", slot), part

    def reasoning(self, view: View) -> Iterator[Path]:
        return (path for path, block in view.all_parts() if block.get("reasoningContent") is not None)

    def output_schemas(self, view: View) -> Iterator[Schema]:
        """The schema is JSON in a string."""
        if type(root := parsed_arguments(value_at(view.body, _REPLY_SCHEMA))) is dict:
            yield Schema(_REPLY_SCHEMA, root, True)

    # Editing

    def message(self, role: str, text: str) -> Json:
        return {"role": role, "content": [self.text_part(text)]}

    def text_part(self, text: str, *, by_assistant: bool = False) -> Json:
        return {"text": text}

    def declaration(self, name: str, description: str) -> Json:
        schema = {"json": {"type": "object", "properties": {}}}
        return {"toolSpec": {"name": name, "description": description, "inputSchema": schema}}

    def new_result(self, call: Step, text: str) -> Json:
        return {"toolResult": {"toolUseId": call.id, "content": [self.text_part(text)]}}

    def entries_of_call(self, view: View, call: Step, note: str, new_id: str) -> list[Json]:
        return [{"role": "assistant", "content": [self.text_part(note), self.with_id(call, new_id)]}]

    def visible(self, entry: Json) -> Json | None:
        blocks = [one for one in _blocks(entry) if self.part_kind(one) not in _HIDDEN and one.get("text") != ""]
        shown = {**entry, "content": blocks}
        return shown if self.says_something(shown) and entry.get("role") != "tool" else None

    # Errors

    def error_headers(self, body: Json) -> list[tuple[bytes, bytes]]:
        return bedrock.error_headers(body)


API = Converse()
