"""Implements OpenAI's Responses API."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from turngate.apis import paths
from turngate.apis.responses import id_rules, item_rules, plain, reader, tool_rules
from turngate.apis.responses.compaction import CompactionWriter, RepliesOrCompactions
from turngate.apis.responses.display import ResponsesDisplay
from turngate.apis.responses.socket import ResponsesSocket
from turngate.apis.responses.writer import ResponsesWriter
from turngate.model.api.recognising import Likeness
from turngate.model.api.wire_api import WireApi
from turngate.model.edits.draft import Draft
from turngate.model.findings import Fault, Json, Level, Path
from turngate.model.json.decoding import as_list, as_object, as_text, without
from turngate.model.reply.socket import SocketForm
from turngate.model.request import images
from turngate.model.request.pairing import Interruption
from turngate.model.request.projection import visible_message
from turngate.model.request.route import Route
from turngate.model.request.view import RESULT, Image, Step, View
from turngate.model.rule import rules_in

_ROUTE = re.compile(paths.OWNER + r"/responses(/compact)?\Z")
# This is the path of an agent on Azure's Foundry.
_AGENT = re.compile(r"/(?:agents|applications)/[^/]+/(?:[^/]+/){0,3}protocols/openai/")
_OWN_FIELDS = ("input", "previous_response_id", "conversation", "instructions", "prompt")
_OUTPUT_TYPES = {"function_call": "function_call_output", "custom_tool_call": "custom_tool_call_output"}
_HIDDEN_ITEMS = ("thinking", "redacted_thinking", "reasoning", "additional_tools", "program")


class Responses(WireApi):
    name = "responses"
    title = "Responses"
    short_title = "Responses"
    position = 2
    usual_path = "/v1/responses"
    rules = rules_in(tool_rules, id_rules, item_rules)
    rewrites = plain.REWRITES
    replies = RepliesOrCompactions()
    writer = ResponsesWriter()
    display = ResponsesDisplay()
    socket: ClassVar[SocketForm | None] = ResponsesSocket()
    contract_levels: ClassVar[Mapping[str, Level]] = {"duplicate_tool_result": "warn"}  # No refusal is on record.

    transcript_key = "input"
    results_adjoin = False
    result_form = "an output item with this call_id"
    token_limits = ("max_output_tokens",)
    output_formats = (("text", "format"),)
    reply_format = (("text", "format"), ("background",))
    stores_by_default = strict_by_default = True
    essential_fields = (
        "instructions",
        "previous_response_id",
        "conversation",
        "prompt",
        "agent",
        "agent_reference",
        "type",
    )

    # Recognising

    def match(self, path: str) -> Route | None:
        folded = path.casefold()
        if (found := _ROUTE.search(folded)) is None:
            return None
        api = COMPACT if found[1] else self
        return Route(api, paths.deployment(path), bool(_AGENT.search(folded)), compacts=api is COMPACT)

    def likeness_of_entry(self, entry: Json) -> Likeness:
        if "call_id" in entry or ("role" not in entry and "type" in entry):
            return Likeness.CERTAIN
        kinds = [as_object(part).get("type") for part in as_list(entry.get("content"))]
        return Likeness.LIKELY if "input_text" in kinds or "output_text" in kinds else Likeness.NONE

    def likeness_of_body(self, body: Json) -> Likeness:
        own = body.get("messages") is None and any(body.get(name) is not None for name in _OWN_FIELDS)
        return Likeness.CERTAIN if own else Likeness.NONE

    def has_own_mark(self, body: Json) -> bool:
        return type(body.get("input")) is list

    def holds_protocol(self, entry: Json) -> bool:
        return "call_id" in entry and "role" not in entry

    # Layout

    def id_keys(self, step: Step) -> tuple[str, ...]:
        return ("call_id",)

    def name_keys(self, call: Step) -> tuple[str, ...] | None:
        return ("name",) if call.raw["type"] in _OUTPUT_TYPES else None

    def arguments_keys(self, call: Step) -> tuple[str, ...] | None:
        return ("arguments",) if call.raw["type"] == "function_call" else None

    # Reading

    def listed(self, body: Json) -> Json:
        return {**body, "input": [self.message("user", body["input"])]} if type(body.get("input")) is str else body

    def read(self, view: View) -> None:
        reader.read(view)

    def is_known(self, entry: Json) -> bool:
        return reader.is_known(entry)

    def is_assistants(self, entry: Json) -> bool:
        return reader.is_generated(entry) or entry.get("type") == "reasoning"

    def image(self, part: Json) -> Image | None:
        if part.get("type") != "input_image" or part.get("file_id") or type(part.get("image_url")) is dict:
            return None
        return images.from_url(as_text(part.get("image_url")), ("image_url",))

    def all_parts(self, view: View) -> Iterator[tuple[Path, Json]]:
        yield from super().all_parts(view)
        for step in view.steps:
            output = step.raw.get("output") if step.kind == RESULT else None
            if type(output) is list and step.raw["type"] in _OUTPUT_TYPES.values():
                for slot, part in enumerate(output):
                    if type(part) is dict:
                        yield ("input", step.index, "output", slot), part

    def reasoning(self, view: View) -> Iterator[Path]:
        return (("input", index) for index, _ in view.entries_where("type", "reasoning"))

    def compactions(self, view: View) -> Iterator[Path]:
        return (
            ("input", index)
            for index, item in enumerate(view.items)
            if as_text(item.get("type")).startswith("compaction")
        )

    def choice_faults(self, view: View, forms: Sequence[str]) -> Iterator[Fault]:
        choice = as_object(view.body.get("tool_choice"))
        if choice.get("type") == "function" and choice.get("name") is None:
            remedy = 'Use {"type": "function", "name": ...}.'
            yield Fault(("tool_choice",), "a function choice has no top-level name.", remedy)

    # Editing

    def explicit_message(self, role: str, text: str) -> Json:
        """llama.cpp cannot tell the type of an assistant's item by itself."""
        return {**({"type": "message"} if role == "assistant" else {}), **self.message(role, text)}

    def text_part(self, text: str, *, by_assistant: bool = False) -> Json:
        return {"type": "output_text" if by_assistant else "input_text", "text": text}

    def declaration(self, name: str, description: str) -> Json:
        return {
            "type": "function",
            "name": name,
            "description": description,
            "parameters": {"type": "object", "properties": {}},
        }

    def new_result(self, call: Step, text: str) -> Json | None:
        kind = _OUTPUT_TYPES.get(call.raw["type"])
        caller = {"caller": call.raw["caller"]} if call.raw.get("caller") else {}
        return {"type": kind, "call_id": call.id, **caller, "output": text} if kind else None

    def entries_of_call(self, view: View, call: Step, note: str, new_id: str) -> list[Json]:
        return [self.message("assistant", note), {**without(call.raw, "id"), "call_id": new_id}]

    def join_split_turns(self, draft: Draft, interruptions: Mapping[int, Interruption]) -> Iterator[int]:
        """One reply may hold a call and then a message. Its message goes first, and the results stay where they are."""
        items = draft.view.items
        for turn, (between, late) in interruptions.items():
            said = range(between.index, late[0][1].index)
            if reader.is_generated(items[between.index - 1]) and all(
                items[at].get("role") == "assistant" for at in said
            ):
                draft.insert(("input", turn), *items[said.start : said.stop])
                for index in said:
                    draft.remove_entry(index)
                yield turn

    def drop_reasoning(self, draft: Draft, path: Path) -> None:
        id_rules.drop_reasoning(draft, int(path[1]))

    def stranded(self, view: View, dropped_calls: Sequence[int]) -> Iterator[int]:
        """Reasoning goes with a dropped call, unless an item that was generated with it stays and needs it."""
        items, dropped = view.items, set(dropped_calls)
        for index in dropped_calls:
            first = after = index
            while first and items[first - 1].get("type") == "reasoning":
                first -= 1
            while first < index and after in dropped:
                after += 1
            if after == len(items) or not reader.is_generated(items[after]):
                yield from range(first, index)

    def visible(self, entry: Json) -> Json | None:
        if reader.is_tool_item(entry) or entry.get("type") in _HIDDEN_ITEMS:
            return None
        if entry.get("type") not in (None, "message") or entry.get("role") is None:
            return entry
        return visible_message(without(entry, "id"))  # OpenAI refuses a stored message whose reasoning item is gone.


class Compact(Responses):
    """/responses/compact takes the same history, and only over HTTP."""

    writer = CompactionWriter()
    socket = None

    def __reduce__(self) -> str:
        return "COMPACT"


API, COMPACT = Responses(), Compact()
