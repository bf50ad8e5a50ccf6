"""Makes up a string that matches a regular expression. It never runs the expression, which is a caller's."""

import re._parser as parser  # type: ignore[import-not-found]  # The standard library has no public parser.
import string
import warnings
from typing import Any

_MAX_LENGTH = 2000
_CANDIDATES = string.ascii_lowercase + string.digits + string.ascii_uppercase + string.punctuation + " "
_CATEGORIES = {"DIGIT": string.digits, "WORD": string.ascii_letters + string.digits + "_", "SPACE": " "}


def text_for(pattern: str, length: int) -> str | None:
    """Repeats grow until the text has `length` characters. It ignores lookarounds, and returns None if it fails."""
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = parser.parse(pattern)
        return _Writer(length - len(_Writer(0).write(parsed))).write(parsed)
    except (parser.error, RecursionError, OverflowError, ValueError):
        return None


class _Writer:
    def __init__(self, spare: int) -> None:
        self._spare = min(spare, _MAX_LENGTH)

    def write(self, nodes: Any) -> str:
        text = "".join(self._node(str(kind), value) for kind, value in nodes)
        if len(text) > _MAX_LENGTH:
            raise OverflowError
        return text

    def _node(self, kind: str, value: Any) -> str:
        if kind == "LITERAL":
            return chr(value)
        if kind in ("ANY", "NOT_LITERAL"):
            return "b" if value == ord("a") else "a"
        if kind == "IN":
            return _member([(str(name), item) for name, item in value])
        if kind in ("BRANCH", "SUBPATTERN"):
            return self.write(value[1][0] if kind == "BRANCH" else value[3])
        if kind.endswith("_REPEAT"):
            least, most, inner = value
            one = _Writer(0).write(inner)
            more = max(0, min(most - least, -(-self._spare // (len(one) or 1))))
            self._spare -= more * len(one)
            return one * min(least + more, _MAX_LENGTH + 1)
        return ""


def _member(items: list[tuple[str, Any]]) -> str:
    def holds(kind: str, item: Any, char: str) -> bool:
        if kind == "CATEGORY":
            return (char in _CATEGORIES[str(item).rpartition("_")[2]]) != ("_NOT_" in str(item))
        return bool(item[0] <= ord(char) <= item[1] if kind == "RANGE" else item == ord(char))

    negated = items[0][0] == "NEGATE"
    own = (chr(item[0] if kind == "RANGE" else item) for kind, item in items if kind in ("RANGE", "LITERAL"))
    fitting = (char for char in (*_CANDIDATES, *own) if any(holds(*item, char) for item in items) != negated)
    return next(fitting, "")
