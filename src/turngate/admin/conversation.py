"""A transcript as the rows of a conversation, the same for all three APIs. Unlike an outline, it holds the text."""

from turngate.engine.outline import steps_at
from turngate.model.decoding import as_list, as_object, as_text, encode
from turngate.model.findings import Json
from turngate.model.view import CALL, RESULT, WHOLE, Step, View

_MAX_TEXT = 20_000


def _text(value: object) -> str:
    parts = (
        as_text(as_object(part).get("text")) or f"[{as_text(as_object(part).get('type'))}]" for part in as_list(value)
    )
    text = "\n".join(parts) if type(value) is list else as_text(value) or ("" if not value else encode(value).decode())
    return text if len(text) <= _MAX_TEXT else text[:_MAX_TEXT] + "..."


def _tool_row(step: Step) -> Json:
    if step.kind == CALL:
        return {"kind": "call", "index": step.index, "id": step.id, "name": step.name, "text": _text(step.arguments)}
    result = step.raw.get("content", step.raw.get("output"))
    return {"kind": "result", "index": step.index, "id": step.id, "text": _text(result)}


def rows(view: View) -> list[Json]:
    """A message that says nothing, such as one that only carries calls, gets no row of its own."""
    steps = steps_at(view, range(len(view.items)))
    made: list[Json] = []
    if opening := _text(view.body.get("system") or view.body.get("instructions")):
        made.append({"kind": "message", "index": None, "role": "system", "text": opening})
    for index, item in enumerate(view.items):
        own, content = steps[index], item.get("content")
        taken = {id(step.raw) for step in own}
        if type(content) is list:
            hidden = ("thinking", "redacted_thinking")
            content = [part for part in content if id(part) not in taken and as_object(part).get("type") not in hidden]
        is_result = any(step.kind == RESULT and step.slot == WHOLE for step in own)
        text = "" if is_result or not item.get("role") else _text(content or item.get("refusal"))
        made += [_tool_row(step) for step in own if step.kind == RESULT and item.get("role") != "assistant"]
        if text.strip():
            made.append({"kind": "message", "index": index, "role": as_text(item["role"]), "text": text})
        made += [_tool_row(step) for step in own if step.kind == CALL or item.get("role") == "assistant"]
    return made
