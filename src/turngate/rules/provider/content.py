"""Holds provider rules on empty, untyped and foreign content that hold on more than one API."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import groupby

from turngate.apis.chat.examples import calls, chat, round_trip, tool
from turngate.apis.messages.examples import claude
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import (
    NOTHING_SAID,
    REPLACES_THE_PART,
    drops_or_fills,
    is_a_result,
    removes,
    words_for,
    writes,
)
from turngate.model.edits.moving_media import MOVES_MEDIA_OUT
from turngate.model.edits.rewrites import substitutions
from turngate.model.examples import ASK, say, text
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_object, as_text, encode, value_at, without
from turngate.model.provider_error import ProviderError
from turngate.model.request.roles import is_prefill, silent_entries, system_blocks, turns
from turngate.model.request.view import RESULT, View
from turngate.model.rule import Change, Context, Example, Topic, rule
from turngate.model.text import quote

_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_CONTENT = ("type", "text", "id", "cache_control", "citations", "annotations")
_IMAGE = {"type": "image_url", "image_url": {"url": "https://example.com/sky.png"}}


def _has_only_other_blocks(view: View, holder: Path) -> bool:
    """Tells whether this content has a block that is not text, and no text but whitespace."""
    blocks = list(map(as_object, value_at(view.body, holder)))
    has_text = any(as_text(block.get("text")).strip() for block in blocks)
    return not has_text and any(view.api.part_kind(block) != "text" for block in blocks)


@rule(
    Topic.ENTRIES,
    needs="structured content",
    explanation="A content part has no `type`: most often a list of messages or strings put where parts belong. "
    "A list or an object as its type is a warning.",
    remedy='Write each part as an object with a type, such as {"type": "text", "text": ...}.',
    bad=chat(say("user", [{"text": "Hi"}])),
    good=chat(say("user", [text("Hi")])),
    evidence="A recorded 400 from OpenAI; `type` is required in both providers' specifications.",
)
def content_part_missing_type(view: View, context: Context) -> Iterator[Fault]:
    for path, part in view.parts():
        if type(part) is not dict or part.get("type") is None:
            yield Fault((*path, "type"), "this content part has no type.", detail=part)
    if {list, dict}.isdisjoint(map(type, view.part_column("type"))):
        return
    for path, part in view.all_parts():
        if type(part.get("type")) in (list, dict):
            yield Fault((*path, "type"), "the type of this content part is not a string.", mild=True, detail=part)


@content_part_missing_type.fix("Makes a text part of a bare string, or of an object with `text`.")
def _type_as_text(draft: Draft, fault: Fault) -> str | None:
    part = {"text": fault.detail} if type(fault.detail) is str else as_object(fault.detail)
    if type(part.get("text")) is not str:
        return None
    draft.set(fault.path[:-1], {**part, "type": "text"})
    return "made a text part of this."


@rule(
    Topic.CONTENT,
    on_any_api=True,
    explanation="A text block has empty or missing `text`. A final assistant message is exempt. It is only a warning "
    "in system text or inside a tool result, and for whitespace next to other kinds of block.",
    remedy="Remove the block.",
    bad=claude(say("user", [text(""), text("Hi")])),
    good=claude(say("user", [text("Hi")])),
    evidence="Quoted error: https://github.com/vercel/ai/issues/5576",
)
def empty_text_block(view: View, context: Context) -> Iterator[Fault]:
    kind = view.api.part_kind
    textless: dict[Path, bool] = {}  # This is worked out once for each message, however many blank blocks it has.
    for path, block in (*system_blocks(view), *view.all_parts()):
        words = block.get("text")
        if words is None:
            lacks_text = block.get("type") == "text"
        else:
            lacks_text = not words or (type(words) is str and words.isspace())
        if not lacks_text or kind(block) != "text" or (path[0] == view.key and is_prefill(view, path[1])):
            continue
        in_a_message = len(path) == 4  # Otherwise it is in system text, or inside a result.
        if not words:
            yield Fault((*path, "text"), "this text block is empty.", mild=not in_a_message)
        elif in_a_message:
            if (holder := path[:-1]) not in textless:
                textless[holder] = _has_only_other_blocks(view, holder)
            if textless[holder]:  # Beside real text, whitespace is known to pass.
                yield Fault((*path, "text"), "this text block is blank.", mild=True)


def _holds_more(block: Json) -> bool:
    """Tells whether a block has content under another name, as in {"type": "text", "content": "Hi"}."""
    return any(value and type(value) in (str, list, dict) for value in without(block, *_NOT_CONTENT).values())


@empty_text_block.fix_all(
    "Removes the block, and moves its `cache_control` to the block before. If it is a user message's only block, "
    "writes a short note in it. Leaves a block that has content in another field."
)
def _remove_empty_blocks(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    view = draft.view
    removable = (fault for fault in faults if not _holds_more(draft.at(fault.path[:-1])))
    for holder, group in groupby(removable, lambda fault: fault.path[:-2]):
        blocks, empty = draft.at(holder), [int(fault.path[-2]) for fault in group]
        others = sorted(set(range(len(blocks))).difference(empty))
        spoken = [slot for slot in others if view.api.says_something({view.api.content_key: [blocks[slot]]})]
        # Only an assistant's message can go whole, and not with signed thinking in it.
        if not spoken and (others or len(holder) != 3 or not view.api.is_assistants(view.items[int(holder[1])])):
            draft.set((*holder, last := empty.pop(), "text"), NOTHING_SAID)
            yield (*holder, last), "wrote a note in the empty block."
        markable = [slot for slot in spoken if type(blocks[slot]) is dict]
        for slot in empty:
            marker, earlier = blocks[slot].get("cache_control"), bisect_left(markable, slot) - 1
            if marker and earlier >= 0 and not blocks[markable[earlier]].get("cache_control"):
                draft.set((*holder, markable[earlier], "cache_control"), marker)
            draft.remove((*holder, slot))
            yield (*holder, slot), "removed the empty block."


@rule(
    Topic.CONTENT,
    on_any_api=True,
    explanation="A user turn has empty content. An empty assistant turn before the end is a warning.",
    remedy="Give the message some content, or remove it.",
    bad=claude(say("user", "")),
    good=claude(),
    evidence="Quoted error: https://github.com/anthropics/claude-code/issues/6774",
    fixes=[
        drops_or_fills(
            "Drops an empty assistant message. Writes a short note in any other.",
            lambda api, role: api.message(role, NOTHING_SAID),
            "a note in the empty message",
        )
    ],
)
def empty_message_content(
    view: View, context: Context, *, roles: Sequence[str] = ("user", "assistant")
) -> Iterator[Fault]:
    if not (silent := {index for index in silent_entries(view) if not is_prefill(view, index)}):
        return
    for role, turn in turns(view):
        if role in roles and (empty := [index for index in turn if index in silent]):
            path, mild = (view.key, empty[0], view.api.content_key), role == "assistant" or len(empty) < len(turn)
            yield Fault(path, f"this {role} message is empty.", mild=mild, detail=empty)


@rule(
    Topic.ENTRIES,
    explanation="The model or the server does not take this kind of part: an image for a text model, another "
    "provider's thinking or server-tool blocks, or an image's URL on Ollama.",
    remedy="Remove the part, or use a model that takes it.",
    bad=chat(say("user", [_IMAGE]), model="deepseek-v4-flash"),
    good=chat(say("user", [text("Hi")]), model="deepseek-v4-flash"),
    evidence="Recorded 400s from DeepSeek; Ollama's source: https://github.com/ollama/ollama",
    fixes=[REPLACES_THE_PART],
    needs="structured content",
)
def content_part_unsupported(
    view: View, context: Context, *, takes: Sequence[str] = (), refused: Sequence[str] = (), fetches: bool = True
) -> Iterator[Fault]:
    for path, part in view.all_parts():
        kind = as_text(part.get("type"))
        if kind in refused or (takes and kind not in takes and not kind.endswith("_text")):
            yield Fault(path, f"this model takes no part of type {quote(kind)}.")
        elif not fetches and (image := view.api.image(part)) and image.text.startswith(("http://", "https://")):
            yield Fault(path, "this provider does not fetch images.", "Send the image as a data: URL.")


@rule(
    Topic.CONTENT,
    on_any_api=True,
    explanation="A string holds half of a surrogate pair, as text that was cut in the middle of an emoji does.",
    remedy="Cut text between characters, or replace the half with U+FFFD.",
    bad=Example(
        b'{"model": "my-model", "max_tokens": 64, "messages": [{"role": "user", "content": "Hi \\ud83d"}]}', "messages"
    ),
    good=claude(),
    evidence="Quoted errors from Anthropic in public reports.",
    fixes=[writes("U+FFFD for the half")],
)
def lone_surrogate(view: View, context: Context) -> Iterator[Fault]:
    if context.document.surrogates:
        for path, value in substitutions(_SURROGATE, "\ufffd", view.body, ()):
            yield Fault(path, "this text holds half of a surrogate pair.", detail=value)


def _joined(parts: list[object]) -> str:
    def words(part: object) -> str:
        said = part.get("text", part) if type(part) is dict else part
        if type(said) is str:
            return said
        return words_for(part) if type(part) is dict and "type" in part else encode(part).decode()

    return "\n".join(map(words, parts))


def _is_text(part: object) -> bool:
    return type(part) is str or type(as_object(part).get("text")) is str


def _of_that_role(view: View, error: ProviderError, faults: Sequence[Fault]) -> list[Fault]:
    """Picks the faults of the role that the error points at or names, or else those that can be fixed without loss."""
    places = [place[:2] for place in error.places]
    roles = {fault.kind for fault in faults if fault.path[:2] in places}
    roles = roles or {fault.kind for fault in faults if error.says(str(fault.kind))}
    if roles:
        return [fault for fault in faults if fault.kind in roles]
    return [fault for fault in faults if fault.kind == "tool" or all(map(_is_text, value_at(view.body, fault.path)))]


@rule(
    Topic.REFUSAL,
    blames=_of_that_role,
    explanation="The provider accepts only a string as the content of this role (most often a tool result), and the "
    "request has a list of parts.",
    remedy="Join the parts into one string.",
    bad=chat(ASK, calls("call_1"), say("tool", [text("rain")], tool_call_id="call_1")),
    good=chat(*round_trip()),
    evidence="Public reports, and workarounds in other projects.",
    fixes=[MOVES_MEDIA_OUT, writes("the text of its parts as one string", lossy=True)],
)
def content_list_refused(view: View, context: Context) -> Iterator[Fault]:
    holders = {view.path(step): (step.raw, "tool") for step in view.steps if step.kind == RESULT}
    with_blocks = {step.index for step in view.steps if step.kind == RESULT or view.api.content_key in view.path(step)}
    for index, item in enumerate(view.items):
        if index not in with_blocks and "role" in item:
            holders[view.key, index] = item, as_text(item["role"])
    for path, (holder, role) in holders.items():
        key = "output" if "output" in holder else "content"
        if type(holder.get(key)) is list:
            # Once joined, a result among a user's parts would pass for the user's words.
            poses = role not in ("tool", "assistant") and any(map(is_a_result, holder[key]))
            joined = None if poses else _joined(holder[key])
            yield Fault((*path, key), "this content is a list of parts.", detail=joined, subject=role, kind=role)


@rule(
    Topic.CONTENT,
    explanation="A field of a tool, or of an item in the history, is null, as Pydantic's `model_dump()` leaves unset "
    "fields. Some servers require a value, or no field at all.",
    remedy="Leave null fields out, with exclude_none=True for instance.",
    bad=chat(tools=[tool(description=None)]),
    good=chat(tools=[tool()]),
    evidence="Quoted errors from llama.cpp and xAI in public reports.",
    fixes=[removes("the field")],
)
def null_field(view: View, context: Context) -> Iterator[Fault]:
    items = (((view.key, index), item) for index, item in enumerate(view.items) if "role" not in item)
    for path, holder in (*((declared.path, declared.spec) for declared in view.tools), *items):
        for key, value in holder.items():
            if value is None:
                yield Fault((*path, key), "this field is null.")
