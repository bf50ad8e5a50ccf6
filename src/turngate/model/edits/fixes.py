"""Holds fixes that rules of several kinds share."""

import re
from collections.abc import Callable, Iterator, Sequence

from turngate.model.api.wire_api import WireApi
from turngate.model.edits.draft import Draft
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text, encode
from turngate.model.request.media import holds_media
from turngate.model.request.options import is_token_limit
from turngate.model.request.view import Tool, View
from turngate.model.rule import Change, Context, Fix, one_by_one
from turngate.model.text import quote

UNKNOWN_OUTCOME = "No result was recorded for this call, so its outcome is unknown. The tool may have run."
NOTHING_SAID = "(empty)"
_THINKING_OPTIONS = ("thinking", "reasoning_effort", "reasoning")
_WITH_AUTHORITY = ("user", "system", "developer")
# This is the base64 of a PNG, JPEG, GIF, WebP or PDF, which a model cannot read as text.
BASE64_FILE = re.compile(r"(?:data:[^,]{1,99},)?(?:iVBORw0K|/9j/|R0lGOD|UklGR|JVBERi)[\w+/=-]{256,}")
_RESULT_KEYS = (
    *("toolResult", "functionResponse", "function_response", "toolResponse", "tool_response"),
    *("codeExecutionResult", "code_execution_result"),
)
# APIs and frameworks keep what a user or a tool said under these names.
_FOR_WORDS = ("content", "parts", "text", "message", "output", "result", "response", "error")
_BOOKKEEPING = (
    "type",
    "id",
    "status",
    "call_id",
    "tool_use_id",
    "cache_control",
    "signature",
    "thoughtSignature",
    "thought_signature",
)


def removes(what: str, *, lossy: bool = False, order: int = 10) -> Fix:
    def remove(draft: Draft, fault: Fault) -> str:
        draft.remove(fault.path)
        return f"removed {what}."

    return Fix(f"Removes {what}.", one_by_one(remove), lossy, order)


def writes(what: str, *, lossy: bool = False, order: int = 10) -> Fix:
    """Makes a fix that writes each fault's `detail` at its path. A fault without a `detail` is left alone."""

    def write(draft: Draft, fault: Fault) -> str | None:
        if fault.detail is None:
            return None
        draft.set(fault.path, fault.detail)
        return f"wrote {what}."

    return Fix(f"Writes {what}.", one_by_one(write), lossy, order)


def has_stray_words(holder: Json, content_key: str) -> bool:
    """Tells whether an empty message or result has its words in another field, as {"role": "user", "text": "Hi"} has.

    No fix fills it in. The provider might then accept it, and the model would never read those words.
    """
    return any(holder.get(key) for key in _FOR_WORDS if key != content_key)


def drops_or_fills(
    description: str, filled: Callable[[WireApi, str], Json], filling: str, *, fault_is: str = "empty"
) -> Fix:
    """Mends blank messages. An assistant's is dropped, and any other gets the fields that `filled` gives for its role.

    A fault that covers several messages lists their indexes in its `detail`.
    """

    def mend(draft: Draft, fault: Fault) -> str | None:
        view, indexes = draft.view, fault.detail or [int(fault.path[1])]
        role = view.api.role(draft.at(fault.path[:2]))
        if role != "assistant" and any(has_stray_words(view.items[index], view.api.content_key) for index in indexes):
            return None
        for index in indexes:
            if role == "assistant":
                draft.remove_entry(index)
            else:
                draft.set((view.key, index), {**view.items[index], **filled(view.api, role)})
        return f"dropped the {fault_is} message." if role == "assistant" else f"wrote {filling}."

    return Fix(description, one_by_one(mend))


def remove_option(draft: Draft, fault: Fault) -> str | None:
    """Removes an option. A token limit moves to the API's other name for it, since removing it would raise it."""
    view, name = draft.view, fault.path[0]
    if fault.path[1:] or not is_token_limit(name):
        draft.remove(fault.path)
        return "removed the field."
    other = next((one for one in view.api.token_limits if one != name), None)
    if other is None:
        return None
    limits = [value for key in (name, other) if (value := draft.at((key,))) is not None]
    if not limits or any(type(limit) is not int for limit in limits):
        return None
    draft.remove(fault.path)
    draft.set((other,), min(limits))
    return f"moved the limit to {other}."


def _drop_stranded_turn(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    """Drops the turn that ends at the fault's entry, or just before it."""
    view = draft.view
    for fault in faults:
        index = int(fault.path[1])
        if not view.api.is_assistants(view.items[index]):
            index -= 1
        while index >= 0 and view.api.is_assistants(view.items[index]):
            draft.remove_entry(index)
            yield (view.key, index), "dropped the rest of the assistant's broken turn."
            index -= 1


def _drop_reasoning(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    blamed = {fault.path[:length] for fault in faults for length in range(2, len(fault.path) + 1)}
    for path in draft.view.api.reasoning(draft.view):
        if path in blamed:
            draft.view.api.drop_reasoning(draft, path)
            yield path, "dropped this reasoning."


def thinking_edits(body: Json) -> Iterator[Path]:
    """Yield the place of each edit of `context_management` that clears thinking."""
    for position, edit in enumerate(as_list(as_object(body.get("context_management")).get("edits"))):
        if as_text(as_object(edit).get("type")).startswith("clear_thinking"):
            yield "context_management", "edits", position


def turn_thinking_off(draft: Draft) -> None:
    for path in ((*draft.view.api.vendor_fields, name) for name in _THINKING_OPTIONS):
        if not path[1:] or draft.at(path) is not None:
            draft.remove(path)
    for path in thinking_edits(draft.view.body):  # Anthropic refuses to clear thinking that is not on.
        draft.remove(path)


def _turn_thinking_off(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    """A fault's `detail` holds the fields that say "off", for a model that thinks unless it is told not to."""
    turn_thinking_off(draft)
    for name, value in as_object(faults[0].detail).items():
        draft.set((*draft.view.api.vendor_fields, name), value)
    yield faults[0].path, "turned thinking off."


def _tools_by_entry(view: View) -> dict[Path, Tool]:
    return {tool.entry: tool for tool in view.tools}


def tool_at(view: View, path: Path) -> Tool | None:
    """Returns the innermost tool that holds this place."""
    tools = view.cached(_tools_by_entry)
    return next((tools[path[:end]] for end in range(len(path), 0, -1) if path[:end] in tools), None)


def tools_at(view: View, faults: Sequence[Fault]) -> list[Tool]:
    return list({tool.path: tool for fault in faults if (tool := tool_at(view, fault.path))}.values())


def drop_tools(draft: Draft, tools: Sequence[Tool]) -> Iterator[Change]:
    view = draft.view
    dropped = {tool.entry: tool for tool in tools}
    for entry, tool in dropped.items():
        draft.remove(entry)
        yield entry, f"left out the tool {quote(tool.name)}."
    for path in view.api.left_by_tools(view, dropped):
        draft.remove(path)


def _drop_the_tool(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    return drop_tools(draft, tools_at(draft.view, faults))


def _relax_the_tool(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    for tool in tools_at(draft.view, faults):
        if tool.spec.get("strict") is True:
            draft.set((*tool.path, "strict"), False)
            yield (*tool.path, "strict"), f"turned strict off for the tool {quote(tool.name)}."


def _relax_every_tool(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    return _relax_the_tool(draft, context, [faults[0]._replace(path=tool.path) for tool in draft.view.tools])


def readable(value: object) -> object:
    """Leave out what a model cannot read as text."""
    if type(value) is list:
        return list(map(readable, value))
    if type(value) is not dict:
        return "(binary data)" if type(value) is str and BASE64_FILE.fullmatch(value) else value
    return {key: readable(child) for key, child in value.items() if not key.startswith("encrypted_")}


def _note_of(block: Json, kind: str) -> str:
    """Returns a replayed block or item as text, so that its content survives when its form is refused."""
    said = {key: value for key, value in block.items() if key not in _BOOKKEEPING and value}
    return f"(An earlier {kind} step: {encode(readable(said)).decode()})" if said else f"(An earlier {kind} step.)"


def is_a_result(part: object) -> bool:
    """Recognises a result in any API's form, since gateways accept one API's parts on another's route."""
    block = as_object(part)
    return as_text(block.get("type")).endswith("tool_result") or any(map(block.get, _RESULT_KEYS))


def words_for(part: Json, api: WireApi | None = None) -> str:
    """Returns the readable content of a part as text. An image, a file or a sound becomes a note."""
    kind = api.part_kind(part) if api else as_text(part.get("type"))
    if holds_media(part) or (api and api.is_media(part)):
        return f"(A part of type {quote(kind)} stood here, which this model could not take.)"
    return as_text(part.get("text")) or _note_of(part, kind)


def _reasoning(view: View) -> set[Path]:
    return set(view.api.reasoning(view))


def replace_part(draft: Draft, fault: Fault) -> str | None:
    """Replaces a part with text. A tool's result is left alone if it would then pass for user or system text."""
    view, path = draft.view, fault.path
    part, entry = as_object(draft.at(path)), view.items[int(path[1])]
    kind = view.api.part_kind(part)
    if kind.endswith(("thinking", "reasoning")):
        if path in view.cached(_reasoning):
            view.api.drop_reasoning(draft, path)
        else:  # This is another API's form, so nothing else in the request depends on it.
            draft.remove(path)
        return "dropped this reasoning."
    if is_a_result(part) and len(path) == 4 and view.api.role(entry) in _WITH_AUTHORITY:
        return None
    if len(path) == 2:
        draft.set(path, view.api.message("assistant", _note_of(part, kind)))
        return f"put the {quote(kind)} item into words."
    draft.set(path, view.api.text_part(words_for(part, view.api), by_assistant=view.api.is_assistants(entry)))
    return f"put text in place of the {quote(kind)} part."


STRANDED = Fix(
    "Drops the rest of an assistant's broken turn, where other fixes have left it in this place.",
    _drop_stranded_turn,
    aftermath=True,
)
DROPS_REASONING = Fix("Drops the reasoning.", _drop_reasoning, lossy=True)
TURNS_THINKING_OFF = Fix("Turns thinking off.", _turn_thinking_off, lossy=True)
RELAXES_THE_TOOL = Fix("Turns `strict` off for the tool.", _relax_the_tool, lossy=True, order=20)
RELAXES_EVERY_TOOL = Fix("Turns `strict` off for every tool.", _relax_every_tool, lossy=True)
DROPS_THE_TOOL = Fix(
    "Leaves the tool out, unless `tool_choice` names it or it is the last one.", _drop_the_tool, lossy=True, order=30
)
REPLACES_THE_PART = Fix("Puts its text, or else a short note, in its place.", one_by_one(replace_part), lossy=True)
