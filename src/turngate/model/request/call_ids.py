"""Knows the forms of call ids, and makes new ids that are the same each time that a history is repaired."""

import hashlib
import re

IDENTIFIER = re.compile(r"[A-Za-z0-9_-]+")
NINE_ALPHANUMERICS = re.compile(r"[A-Za-z0-9]{9}")  # Mistral requires this form.
NUMBERED = re.compile(r".+:[0-9]+")  # Kimi numbers its calls afresh in each turn.
UNNAMED = "unknown_tool"  # A past call that has no name is given this one.
_SAFE_LENGTH = 40


def new_id(old: str, occasion: object) -> str:
    """Returns an id that is valid wherever the old one was: Mistral's nine characters, or OpenAI's forty."""
    digest = hashlib.sha256(f"{occasion} {old}".encode(errors="replace")).hexdigest()
    return digest[:9] if NINE_ALPHANUMERICS.fullmatch(old) else f"{old[: _SAFE_LENGTH - 9]}_{digest[:8]}"


def plain_id(old: str) -> str:
    """Returns an id that every provider accepts. Equal ids stay equal, and different ones stay different."""
    return hashlib.sha256(old.encode(errors="backslashreplace")).hexdigest()[:9]
