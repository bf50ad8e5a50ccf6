"""Detects the markup in which models write calls. A server that fails to parse it passes it on as text."""

import re

_MARKUP = (
    # Qwen, Hermes, GLM, Llama and others.
    *("<tool_call>", "<function=", "<minimax:tool_call>", "<seed:tool_call>"),
    *("<|python_tag|>", "<|tool_call|>", "<|tool_call>", "<|tool_call_start|>"),  # Llama, Granite, Gemma, LFM.
    *("<|tool_calls_section_begin|>", "<|tool_call_begin|>"),  # Kimi.
    *(
        "<\uff5ctool\u2581calls\u2581begin\uff5c>",
        "<\uff5ctool\u2581call\u2581begin\uff5c>",
        "<\uff5cDSML\uff5c",
    ),  # DeepSeek.
    *("<|channel|>commentary to=", "<|call|>"),  # OpenAI's Harmony.
    *("<function_calls>", '<invoke name="'),  # Claude.
    "TOOL_CALLS]",  # Mistral's marker is listed without its opening bracket, which most events of a stream contain.
)
_FOUND = re.compile("|".join(map(re.escape, _MARKUP)))
_STARTS = frozenset(mark[:size] for mark in _MARKUP for size in range(1, len(mark)))
_LONGEST = max(map(len, _MARKUP))
_LESS_THAN = ord("<")


def markup_in(text: str) -> str | None:
    found = _FOUND.search(text)
    return found[0] if found else None


def may_begin_in(data: bytes) -> bool:
    """Tells whether markup could begin in this JSON. Servers written in Go escape the angle bracket."""
    return _LESS_THAN in data or data.find(b"\\u003") >= 0 or data.find(b"TOOL") >= 0


class Gist:
    """Keeps what the rules need of a streamed text in a few bytes: whether it is blank, and any markup in it."""

    __slots__ = ("begun", "text")

    def __init__(self) -> None:
        self.text = ""  # The rules read this in place of the whole text.
        self.begun = ""  # This is the end of the text so far, if it may be the start of markup.

    def add(self, piece: str) -> None:
        if len(self.text) > 1:
            return
        recent = self.begun + piece
        if found := markup_in(recent):
            self.text, self.begun = found, ""
            return
        self.text = self.text or piece.lstrip()[:1]
        ends = (recent[start:] for start in range(max(len(recent) - _LONGEST, 0), len(recent)))
        self.begun = next((end for end in ends if end in _STARTS), "")
