"""Turns a transcript of any API into the rows of a session's replay, with their text."""

import re
from collections.abc import Iterable, Iterator

from turngate import apis
from turngate.engine.outline import steps_at
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_text, encode
from turngate.model.request.display import Display, Outcome, Piece
from turngate.model.request.view import CALL, RESULT, WHOLE, Step, View

_MAX_TEXT = 20_000
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{1000,}={0,2}")
_HELD = "The provider holds part of this conversation, so some messages are not shown."
_MAY_BE_HELD = "Turns that continue with previous_response_id are held by the provider, and are not shown."


def rows(view: View) -> list[Json]:
    """In the order of the conversation. Empty parts get no row."""
    view = apis.read(view.api.listed(view.body), view.api.name)
    display, steps = view.api.display, steps_at(view, range(len(view.items)))
    made: list[Json] = [{"kind": "note", "index": None, "text": _HELD}] if view.server_state else []
    made += _said(display, _pieces(display, display.instructions(view.body)), None, "system")
    for index, entry in enumerate(view.items):
        made += _entry_rows(view, index, entry, steps[index])
    return made


def caveat(view: View) -> str | None:
    """The journal keeps no turn that the provider holds, so only the last whole request shows that some may follow."""
    if view.server_state or view.body.get("store") is False:
        return None
    continued = apis.read({**view.body, view.key: [], "previous_response_id": "resp_1"}, view.api.name)
    return _MAY_BE_HELD if continued.server_state else None


def _entry_rows(view: View, index: int, entry: Json, steps: list[Step]) -> Iterator[Json]:
    api, display = view.api, view.api.display
    role = "assistant" if api.is_assistants(entry) else api.role(entry) or "user"
    is_step = any(step.slot == WHOLE and (step.kind == RESULT or "role" not in entry) for step in steps)
    in_content = {step.slot: step for step in steps if step.slot != WHOLE and api.slot_key == api.content_key}
    if not is_step:
        content, waiting = entry.get(api.content_key), list(display.beside_content(entry))
        for slot, part in enumerate(as_list(content) or [content]):
            if slot in in_content:
                yield from _said(display, waiting, index, role)
                yield from _tool_rows(display, in_content[slot])
                waiting = []
            else:
                waiting += _pieces(display, [part])
        yield from _said(display, waiting, index, role)
    for step in steps:
        if step.slot not in in_content:
            yield from _tool_rows(display, step)


def _pieces(display: Display, content: object) -> Iterator[Piece]:
    for part in content if type(content) is list else [content]:
        if piece := display.of_part(part) if type(part) is dict else Piece("text", part):
            yield piece


def _said(display: Display, pieces: Iterable[Piece], index: int | None, role: str) -> list[Json]:
    """Neighbouring parts of one kind share a row, since a citation cuts a sentence into several."""
    runs: list[tuple[str, list[str]]] = []
    for piece in pieces:
        kind, text = "text" if piece.kind == "attachment" else piece.kind, _piece_text(display, piece)
        if not text:
            continue
        if not runs or runs[-1][0] != kind:
            runs.append((kind, []))
        runs[-1][1].append(text)
    made = []
    for run_kind, texts in runs:
        row: Json = {"kind": "reasoning" if run_kind == "reasoning" else "message", "index": index, "role": role}
        if (text := _joined(texts)).strip():
            made.append({**row, "text": _cut(text), **({"refusal": True} if run_kind == "refusal" else {})})
    return made


def _joined(texts: list[str]) -> str:
    joined = [texts[0]]
    for text in texts[1:]:
        runs_on = joined[-1][-1].isspace() or text[0].isspace() or text[0] in ".,;:"
        joined.append(text if runs_on else f"\n{text}")
    return "".join(joined)


def _piece_text(display: Display, piece: Piece) -> str:
    return f"[{as_text(piece.value)}]" if piece.kind == "attachment" else _text(display, piece.value)


def _text(display: Display, value: object) -> str:
    if type(value) is list:
        return "\n".join(filter(None, (_piece_text(display, piece) for piece in _pieces(display, value))))
    return _plain(value)


def _plain(value: object) -> str:
    return "" if value is None else value if type(value) is str else encode(value).decode()


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}... ({len(text) - _MAX_TEXT:,} more characters)"


def _tool_text(text: str) -> str:
    return _cut(_BASE64.sub(lambda found: f"[{len(found[0]):,} encoded characters]", text))


def _tool_rows(display: Display, step: Step) -> Iterator[Json]:
    place = {"index": step.index, "id": step.id}
    outcome: Outcome | None
    if step.kind == CALL:
        yield {"kind": "call", **place, "name": step.name, "text": _tool_text(_plain(display.arguments(step)))}
        outcome = display.own_outcome(step)
    else:
        outcome = display.outcome(step)
    if outcome is not None:
        yield {"kind": "result", **place, "text": _tool_text(_text(display, outcome.value)), "error": outcome.failed}
