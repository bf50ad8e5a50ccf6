"""Pretty-prints JSON for the playground, and makes a line diff of two bodies."""

import difflib
import re

from turngate.model.findings import Json
from turngate.model.json.decoding import encode

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|\[\]|\{\}|[^\[\]{},:"]+|.', re.DOTALL)
_CONTEXT = 3
_MAX_COMPARED = 3000  # Lines of each body. difflib's time grows with their square.
_MAX_SHOWN = 400
_MAX_WIDTH = 300


def indented(value: object) -> str:
    """Like json.dumps with indent=2, but it keeps each number exactly as it was written."""
    pieces, depth = [], 0
    for token in _TOKEN.findall(encode(value).decode()):
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if token in ("[", "{", ","):
            pieces.append(f"{token}\n{'  ' * depth}")
        elif token in ("]", "}"):
            pieces.append(f"\n{'  ' * depth}{token}")
        else:
            pieces.append(": " if token == ":" else token)
    return "".join(pieces)


def difference(before: str, after: str) -> list[Json]:
    """Each line has a `sign`: "-", "+", " " for context, or "gap" for lines that are left out."""
    old, new = before.split("\n"), after.split("\n")
    start = max(
        0, next((at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), 0) - _CONTEXT
    )
    is_whole = max(len(old), len(new)) <= start + _MAX_COMPARED
    old, new = old[start : start + _MAX_COMPARED], new[start : start + _MAX_COMPARED]
    lines: list[tuple[str, str]] = []
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        if not is_whole and (group[-1][2] == len(old) or group[-1][4] == len(new)):
            break  # Cutting both bodies short makes false differences at the cut.
        if lines:
            lines.append(("gap", ""))
        for tag, old_from, old_to, new_from, new_to in group:
            lines += [(" " if tag == "equal" else "-", line) for line in old[old_from:old_to]]
            lines += [("+", line) for line in new[new_from:new_to] if tag != "equal"]
    if len(lines) > _MAX_SHOWN or not is_whole:
        lines = [*lines[:_MAX_SHOWN], ("gap", "Later changes, if any, are in the list of edits.")]
    return [
        {"sign": sign, "text": f"{text[:_MAX_WIDTH]}..." if len(text) > _MAX_WIDTH else text} for sign, text in lines
    ]
