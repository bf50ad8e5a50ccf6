"""Holds provider rules on the blocks and tools of a Converse request."""

from collections.abc import Iterator, Sequence
from itertools import count

from turngate.apis.converse.examples import (
    QUESTION,
    converse,
    converse_round_trip,
    result_block,
    says,
    tool_config,
    use_block,
)
from turngate.apis.converse.reader import block_kind
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import DROPS_REASONING, has_stray_words, removes, writes
from turngate.model.findings import Fault, Json
from turngate.model.json.decoding import as_list, as_object, as_text, value_at
from turngate.model.request.view import RESULT, View
from turngate.model.rule import Change, Context, Topic, rule
from turngate.model.text import kind_of, quote

_CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"


@rule(
    Topic.CONTENT,
    needs="calls or results",
    explanation="A result's `content` is absent or is not a list of blocks, or its `json` is not an object. An empty "
    "list with `status: error` is only a warning.",
    remedy='Send a list with something in it, such as [{"text": ...}].',
    bad=converse(*converse_round_trip(content="rain")),
    good=converse(*converse_round_trip()),
    evidence="`ToolResultBlock` in botocore 1.45's model of the service, and quoted errors in public reports.",
    fixes=[writes("the result as a list of blocks, with a short text where it was empty")],
)
def tool_result_malformed(view: View, context: Context) -> Iterator[Fault]:
    for step in [step for step in view.steps if step.kind == RESULT]:
        result = as_object(step.raw["toolResult"])
        content, failed = result.get("content"), result.get("status") == "error"
        if type(content) is list and (content or not failed):
            for slot, block in enumerate(content):
                if (value := as_object(block).get("json")) is not None and type(value) is not dict:
                    path = (*view.path(step, "toolResult", "content"), slot, "json")
                    yield Fault(
                        path, f"this json is {kind_of(value)}, not an object.", mild=True, detail={"output": value}
                    )
            continue
        path = view.path(step, "toolResult", "content")
        if content in (None, []) or (type(content) is str and not content.strip()):
            note = "The tool failed, and gave no message." if failed else "The tool gave no output."
            filled = None if has_stray_words(result, "content") else [{"text": note}]
            yield Fault(path, f"the result for {quote(step.id)} is empty.", mild=content == [], detail=filled)
        else:
            block = {"text": content} if type(content) is str else {"json": {"output": content}}
            yield Fault(path, f"the content of this result is {kind_of(content)}, not a list.", detail=[block])


@rule(
    Topic.ENTRIES,
    needs="calls or results",
    explanation="Another block comes before a tool result in the same message. Claude requires the results first.",
    remedy="Put the results first.",
    bad=converse(QUESTION, says("assistant", use_block()), says("user", "Here.", result_block()), modelId=_CLAUDE),
    good=converse(QUESTION, says("assistant", use_block()), says("user", result_block(), "Here."), modelId=_CLAUDE),
    evidence="The rule of Claude's own API, which Bedrock quotes in its errors.",
)
def block_before_results(view: View, context: Context) -> Iterator[Fault]:
    last_results = {step.index: step.slot for step in view.steps if step.kind == RESULT and step.slot}
    for index, last in last_results.items():
        before = map(as_object, view.items[index]["content"][:last])
        others = (slot for slot, block in enumerate(before) if block_kind(block) not in ("toolResult", "cachePoint"))
        if (slot := next(others, None)) is not None:
            yield Fault(("messages", index, "content", slot), "this block comes before a tool result.")


@block_before_results.fix("Moves the results to the front of their message.")
def _results_first(draft: Draft, fault: Fault) -> str | None:
    blocks = draft.at(fault.path[:-1])
    draft.set(fault.path[:-1], sorted(blocks, key=lambda block: block_kind(as_object(block)) != "toolResult"))
    return "moved the results before this."


def _thought(**signature: str) -> list[Json]:
    thought = {"reasoningContent": {"reasoningText": {"text": "Clouds.", **signature}}}
    return [QUESTION, says("assistant", thought, "Yes."), QUESTION]


@rule(
    Topic.CONTENT,
    needs="structured content",
    explanation="Replayed reasoning has no signature, as when another model wrote it. Claude takes back only its own.",
    remedy="Send the block back exactly as it came, or remove it.",
    bad=converse(*_thought(), modelId=_CLAUDE),
    good=converse(*_thought(signature="c2lnbmVk"), modelId=_CLAUDE),
    evidence="Quoted errors in public reports, and workarounds in other projects.",
    fixes=[DROPS_REASONING],
)
def reasoning_unsigned(view: View, context: Context) -> Iterator[Fault]:
    for path, block in view.all_parts():
        thought = value_at(block, ("reasoningContent", "reasoningText")) if "reasoningContent" in block else None
        if thought is not None and not as_object(thought).get("signature"):
            yield Fault((*path, "reasoningContent"), "this reasoning has no signature.")


def _document(name: str) -> Json:
    return {"document": {"format": "txt", "name": name, "source": {"bytes": "cmFpbg=="}}}


@rule(
    Topic.CONTENT,
    needs="structured content",
    explanation="Two documents have one name, as when a file is attached again in a later turn.",
    remedy="Give each document a name of its own.",
    bad=converse(says("user", "Compare.", _document("notes"), _document("notes"))),
    good=converse(says("user", "Compare.", _document("notes"), _document("plans"))),
    evidence="Quoted errors in public reports.",
)
def duplicate_document_name(view: View, context: Context) -> Iterator[Fault]:
    seen = set()
    for path, block in view.all_parts():
        if "document" in block and (name := as_text(value_at(block, ("document", "name")))):
            if name in seen:
                yield Fault((*path, "document", "name"), "an earlier document has this name.")
            seen.add(name)


@duplicate_document_name.fix_all("Numbers the later ones.")
def _number_documents(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    for number, fault in zip(count(2), faults):
        draft.set(fault.path, f"{draft.at(fault.path)} ({number})")
        yield fault.path, "added a number to the name."


@rule(
    Topic.TOOLS,
    explanation="A tool's `description` is an empty string, or `toolConfig` lists no tool. Both may be left out.",
    remedy="Leave the field out.",
    bad=converse(toolConfig=tool_config(description="")),
    good=converse(toolConfig=tool_config(description="The weather in a city.")),
    evidence="The minimum lengths in botocore 1.45's model of the service.",
    fixes=[removes("the empty field")],
)
def tool_config_empty_field(view: View, context: Context) -> Iterator[Fault]:
    if value_at(view.body, ("toolConfig", "tools")) == []:
        yield Fault(("toolConfig",), "toolConfig lists no tool.")
    for tool in view.tools:
        if tool.spec.get("description") == "":
            yield Fault((*tool.path, "description"), f"the description of {quote(tool.name)} is empty.")


@rule(
    Topic.REFUSAL,
    explanation="The model has no prompt cache, or none for tools, and the request has a `cachePoint`.",
    remedy="Leave the cache points out for this model.",
    bad=converse(says("user", "Hi", {"cachePoint": {"type": "default"}})),
    good=converse(),
    evidence="Quoted errors in public reports.",
    fixes=[removes("the cache point")],
)
def cache_point_refused(view: View, context: Context) -> Iterator[Fault]:
    for place in (("system",), view.api.tools_path, *(("messages", index, "content") for index in view.structured)):
        for slot, block in enumerate(as_list(value_at(view.body, place))):
            if block_kind(as_object(block)) == "cachePoint":
                yield Fault((*place, slot), "the provider does not take this cache point.")
