"""Parses and follows a `--path` such as `runs[*].messages`, and suggests paths that lead to messages."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from turngate.formats import forms
from turngate.formats.json_values import opened
from turngate.formats.records import Record
from turngate.model.findings import Path
from turngate.model.json.decoding import as_list, as_object
from turngate.model.text import inert, quote

Pattern = tuple[str | int | None, ...]  # None stands for every member.

_STEP = re.compile(
    r"""\.?\[(?:(?P<index>-?[0-9]{1,9})|\*?|(?P<json>"(?:[^"\\]|\\.)*")|'(?P<quoted>[^']*)')\]|(?:^|\.)(?P<name>[^.\[\]]+)"""
)
_MAX_SUGGESTIONS = 3
_MAX_MEMBERS = 200  # The search for suggestions looks at this many members of each list or object.
_MAX_DEPTH = 12


def parse(text: str) -> Pattern:
    """Raises ValueError. A leading `$` or `.`, and `[]`, are taken as JSONPath and jq take them."""
    rest = re.sub(r"^\$(?=[.\[]|$)", "", text.strip())
    steps: list[str | int | None] = []
    at = 0
    while at < len(rest) and rest != ".":
        if (step := _STEP.match(rest, at)) is None:
            raise ValueError(
                f"the path {quote(text)} cannot be read from {quote(rest[at:])} on. Write it as runs[*].messages"
            )
        name = json.loads(step["json"]) if step["json"] else step["quoted"] or step["name"]
        steps.append(int(step["index"]) if step["index"] else None if step["name"] == "*" else name)
        at = step.end()
    return tuple(steps)


def show(pattern: Pattern | Path) -> str:
    def written(step: str | int | None) -> str:
        if isinstance(step, str):
            return f".{step}" if re.fullmatch(r"[\w-]+", step) else f"[{json.dumps(step)}]"
        return "[*]" if step is None else f"[{step}]"

    return inert("".join(map(written, pattern)).removeprefix(".") or ".", 240)


def matches(record: Record, pattern: Pattern) -> Iterator[Record]:
    if not pattern:
        yield record
        return
    record, step = record._replace(value=opened(record.value)), pattern[0]
    size = len(as_list(record.value))
    keys: list[str | int]
    if step is None:
        keys = [*record.fields, *range(size)]
    elif isinstance(step, int):
        keys = [step % size] if -size <= step < size else []
    else:
        keys = [step] if step in record.fields else []
    for key in keys:
        yield from matches(record.child(key), pattern[1:])


def suggestions(value: object) -> tuple[str, ...]:
    """Returns the paths with the most transcripts."""
    counts = Counter(pattern for pattern in _search(value, ()) if pattern)
    return tuple(show(pattern) for pattern, _ in counts.most_common(_MAX_SUGGESTIONS))


def _is_message(value: object) -> bool:
    item = as_object(value)
    speaks = "role" in item and not item.keys().isdisjoint(("content", "parts", "tool_calls"))
    return speaks or item.keys() >= {"type", "call_id"} or forms.message_form(item) is not None


def _search(value: object, pattern: Pattern) -> Iterator[Pattern]:
    value = opened(value)
    members = as_list(value)[:_MAX_MEMBERS]
    if any(map(_is_message, members)):
        yield pattern
    elif len(pattern) < _MAX_DEPTH:
        for member in members:
            yield from _search(member, (*pattern, None))
        fields = islice(as_object(value).items(), _MAX_MEMBERS)
        found = [(key, path) for key, child in fields for path in _search(child, (*pattern, key))]
        if len({key for key, _ in found}) > _MAX_SUGGESTIONS:  # Its keys are ids, such as those of tasks.
            found = [(key, (*pattern, None, *path[len(pattern) + 1 :])) for key, path in found]
        yield from (path for _, path in found)
