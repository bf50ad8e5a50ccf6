"""Implements Gemini's generateContent, on Google AI and on Vertex."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import quote

from turngate.apis.gemini import matching, openapi, part_rules, plain, reader, schema_rules, signatures
from turngate.apis.gemini.display import GeminiDisplay
from turngate.apis.gemini.replies import GeminiReplies
from turngate.apis.gemini.spelling import both, camel, field, key_in, path_in
from turngate.apis.gemini.writer import GeminiWriter
from turngate.model.api.blocks import BlockApi
from turngate.model.api.recognising import Likeness
from turngate.model.edits.draft import Draft
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text, value_at, without
from turngate.model.request.route import Route
from turngate.model.request.view import CALL, Image, Schema, Step, Tool, View
from turngate.model.rule import rules_in

_METHODS = {"generatecontent": False, "streamgeneratecontent": True}  # The value says whether the method streams.
_MODEL = re.compile(r"/(?:models/|(?=tunedModels/|endpoints/))(.+)", re.IGNORECASE | re.DOTALL)
_OTHER_ROUTES = re.compile(r"(?:/upload)?/v1(?:alpha|beta1?)/(?!.*\b(?:openai|openapi)/)|/v1/models/[^/]+:")
_OPTIONS = {
    **dict.fromkeys(("maxTokens", "maxCompletionTokens", "maxOutputTokens"), "maxOutputTokens"),
    **{name: name for name in ("temperature", "topP", "topK", "seed", "presencePenalty", "frequencyPenalty")},
    **dict.fromkeys(("stop", "stopSequences"), "stopSequences"),
    **dict.fromkeys(("n", "candidateCount"), "candidateCount"),
}
_REPLY_FORMAT = both(
    *("responseMimeType", "responseSchema", "responseJsonSchema", "responseFormat", "responseModalities"),
    "candidateCount",
)
_PROTOCOL = ("functionCall", "functionResponse")


class Gemini(BlockApi):
    name = "gemini"
    title = "Gemini generateContent"
    short_title = "Gemini"
    position = 4
    usual_path = "/v1beta/models/gemini:generateContent"
    rules = rules_in(part_rules, schema_rules)
    rewrites = plain.REWRITES
    replies = GeminiReplies()
    writer = GeminiWriter()
    display = GeminiDisplay()

    transcript_key = "contents"
    content_key = slot_key = "parts"
    result_form = "a functionResponse part with this name, in the next user turn"
    tool_fields = both("toolConfig")
    substance = (
        *("parts", "thought"),
        *both(*reader.DATA, "thoughtSignature", "functionDeclarations", "parametersJsonSchema"),
    )
    token_limits = ("max_output_tokens",)
    reply_format = tuple((config, name) for config in both("generationConfig") for name in _REPLY_FORMAT)
    essential_fields = both("systemInstruction", "cachedContent", "safetySettings", "modelArmorConfig")
    key_header = "x-goog-api-key"
    sdk_header = "x-goog-api-client"
    sdk_adds_version = True
    batch_key = "request"

    # Recognising

    def match(self, path: str) -> Route | None:
        resource, _, method = path.rpartition(":")
        streams = _METHODS.get(method.casefold())
        named = _MODEL.search(resource) if streams is not None else None
        return Route(self, named[1], streams=streams) if named else None

    def owns(self, path: str) -> bool:
        return _OTHER_ROUTES.match(path) is not None

    def path_for(self, model: str) -> str:
        return f"/v1beta/models/{quote(self.model_name(model), safe='')}:generateContent"

    def likeness_of_entry(self, entry: Json) -> Likeness:
        kinds = [reader.data_kind(part) for part in map(as_object, as_list(entry.get("parts"))) if "type" not in part]
        if any(kind in _PROTOCOL for kind in kinds):
            return Likeness.CERTAIN
        return Likeness.LIKELY if any(kinds) and "content" not in entry else Likeness.NONE

    def likeness_of_body(self, body: Json) -> Likeness:
        return Likeness.CERTAIN if body.get("messages") is None and self.has_own_mark(body) else Likeness.NONE

    def has_own_mark(self, body: Json) -> bool:
        return body.get("contents") is not None

    # Layout

    def place_of(self, body: Json, option: str) -> Path:
        names = [camel(name) for name in option.split(".")]
        return path_in(body, *(("generationConfig", _OPTIONS[names[0]]) if names[0] in _OPTIONS else names))

    def id_keys(self, step: Step) -> tuple[str, ...]:
        return key_in(step.raw, "functionCall" if step.kind == CALL else "functionResponse"), "id"

    def name_keys(self, call: Step) -> tuple[str, ...]:
        return key_in(call.raw, "functionCall"), "name"

    def arguments_keys(self, call: Step) -> tuple[str, ...]:
        return key_in(call.raw, "functionCall"), "args"

    def instructions_path(self, body: Json) -> Path | None:
        key = key_in(body, "systemInstruction")
        return (key, "parts") if body.get(key) is None or type(body[key]) is dict else None

    # Reading

    def normal_form(self, body: Json) -> Json:
        return reader.with_lists(body)

    def listed(self, body: Json) -> Json:
        return reader.with_lists(body)

    def read(self, view: View) -> None:
        reader.read(view)

    def model_name(self, written: str) -> str:
        return written.rpartition("models/")[2]

    def is_known(self, entry: Json) -> bool:
        return reader.is_known(entry)

    def role(self, entry: Json) -> str:
        return reader.role(entry)

    def part_kind(self, part: Json) -> str:
        kind = reader.data_kind(part)
        if kind in ("", "text") and (part.get("thought") is True or not part.get("text")):
            return "thinking" if part.get("thought") is True or field(part, "thoughtSignature") else kind
        return kind

    def is_media(self, part: Json) -> bool:
        return reader.data_kind(part) in ("inlineData", "fileData")

    def image(self, part: Json) -> Image | None:
        if "inlineData" not in part and "inline_data" not in part:
            return None
        data, declared = path_in(part, "inlineData", "data"), path_in(part, "inlineData", "mimeType")
        media_type = as_text(value_at(part, declared))
        return (
            Image(media_type, as_text(value_at(part, data)), 0, data, declared) if media_type[:6] == "image/" else None
        )

    def reasoning(self, view: View) -> Iterator[Path]:
        return signatures.signed(view)

    def declared(self, view: View) -> list[Tool]:
        return [tool for tool in view.tools if tool.schema_key]

    def json_schema(self, tool: Tool) -> Any:
        return openapi.as_json_schema(tool.schema) if tool.schema_key == "parameters" else tool.schema

    def output_schemas(self, view: View) -> Iterator[Schema]:
        for name in ("responseJsonSchema", "responseSchema"):
            path = path_in(view.body, "generationConfig", name)
            if (root := value_at(view.body, path)) is not None:
                yield Schema(path, openapi.as_json_schema(root), False)
        path = path_in(view.body, "generationConfig", "responseMimeType")
        if value_at(view.body, path) == "application/json":
            yield Schema(path, {}, False)

    def unsigned_calls(self, view: View) -> Iterator[Fault]:
        return signatures.unsigned_calls(view)

    # Editing

    def message(self, role: str, text: str) -> Json:
        return {"role": "model" if role == "assistant" else role, "parts": [self.text_part(text)]}

    def text_part(self, text: str, *, by_assistant: bool = False) -> Json:
        return {"text": text}

    def declaration(self, name: str, description: str) -> Json:
        return {"functionDeclarations": [{"name": name, "description": description}]}

    def new_result(self, call: Step, text: str) -> Json:
        own_id = {"id": call.id} if matching.own_id(call) else {}
        return {"functionResponse": {**own_id, "name": call.name, "response": {"output": text}}}

    def with_id(self, step: Step, new_id: str) -> Json:
        """A step that had no id gets none, since Vertex may refuse one."""
        return super().with_id(step, new_id) if matching.own_id(step) else step.raw

    def entries_of_call(self, view: View, call: Step, note: str, new_id: str) -> list[Json]:
        """Gemini wants a signature on a turn's first call, and the copy is the first call of a new turn."""
        first = view.calls[bisect_left(view.calls, call.turn, key=lambda other: other.turn)]
        again = self.with_id(call, new_id)
        if field(first.raw, "thoughtSignature") and not field(again, "thoughtSignature"):
            again = {**again, key_in(again, "thoughtSignature"): signatures.NO_SIGNATURE}
        pieces = (self.with_id(piece, new_id) for piece in call.pieces)
        return [{"role": "model", "parts": [self.text_part(note), again, *pieces]}]

    def split_after_results(self, entry: Json) -> list[Json]:
        slot = reader.text_after_responses(entry)
        if slot is None:
            return [entry]
        return [{**entry, "parts": entry["parts"][:slot]}, {**entry, "parts": entry["parts"][slot:]}]

    def drop_reasoning(self, draft: Draft, path: Path) -> None:
        signatures.drop(draft, path)

    def left_by_tools(self, view: View, dropped: Collection[Path]) -> Iterator[Path]:
        kept = [tool for tool in view.tools if tool.entry not in dropped]
        for group in {entry[:3] for entry in dropped if entry[2:]} - {tool.entry[:3] for tool in kept}:
            yield group if reader.hosted_tools(value_at(view.body, group[:2])) else group[:2]

    def visible(self, entry: Json) -> Json | None:
        if self.role(entry) in ("tool", "function"):
            return None
        hidden = (*_PROTOCOL, *reader.SERVER_STEPS, "thinking")
        parts = [
            without(part, *both("thoughtSignature"))
            for part in map(as_object, as_list(entry.get("parts")))
            if self.part_kind(part) not in hidden and part.get("thought") is not True and part.get("text") != ""
        ]
        return {**entry, "parts": parts} if parts else None


API = Gemini()
