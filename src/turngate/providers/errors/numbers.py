"""This module reads the quantities in an error, and the sizes in one that says a request is too large."""

import re
from collections.abc import Mapping

from turngate.model.provider_error import Overflow, plain

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]{0,3}(?:ary|ber)|ch|il|e|y|ust|t)?\b\.?"
_NOT_QUANTITIES = re.compile(
    "|".join(
        (
            r"https?://\S+",
            rf"\b(?:\d\d? )?{_MONTH} (?:\d\d?(?:st|nd|rd|th)?\b,? ?)?(?:\d{{4}}\b)?",
            r"\b(?:since|until|before|after|in|copyright|draft) 20[23]\d\b(?! tokens)",
            r"\b20\d\d-\d\d\b[\d-]*",
            r"\b\d+ validation error",
            r"\[\d+\]",  # This is an index.
            r"\b(?:line|column|col|row|char|pos|position|offset|index|idx|version|id|code|status|http|port|errno"
            r"|attempt|attempt count|item|message|block|claude|opus|sonnet|haiku|gemini|gemma|gpt|llama|grok|qwen)"
            r"(?: ?[=#] ?| |(?<!message): )\d+\b",
            r"\b[45]\d\d (?:bad request|internal server|not found|unprocessable|invalid_argument)",
            r"^\W{0,2}\d+(?:\W?$|: )|\(\d{4}\)$",  # Z.ai's and MiniMax's codes stand here.
        )
    ),
    re.IGNORECASE | re.MULTILINE,
)
# A token is a number with all that clings to it. Only a whole number, a range or a size is a quantity.
_TOKEN = re.compile(r"(?:(?<!\.)[.-])?\w++(?:(?:[./@-]|(?<=\d):)\w++)*+", re.ASCII)
_QUANTITY = re.compile(r"(?:(\d{1,12})-)?(\d{1,12})(?:px|[KMG]i?B)?", re.ASCII)
_THOUSANDS = re.compile(r"(?<![\d,\[{])\d{1,3}(?:,\d{3}){1,3}(?!\d)")
_BOUND_FOLLOWS = re.compile(r"(?:\b(?:of|than|most|to|is|limit|maximum|max):?|[<>]=?) \Z", re.IGNORECASE)

# In each list the first pattern that matches gives the number, which N stands for.
_LIMIT = (
    r"maximum (?:context|prompt|input|model) length (?:is|of) N",
    r"(?:context (?:size|length|window)|tokens allowed|allowed length)(?: is only| is| of only| of)? \(?N",
    r"(?:>|<=) N",
    r"model with N maximum",
    r"\[1, ?N\]",
    r"(?:limit|maximum)(?: of| is|:)? \(?N",
)
_INPUT = (
    r"N (?:tokens )?(?:in the messages|in your prompt|from the input|input tokens)",
    r"N \+ \d+ >",
    r"(?:too long:|token count(?: of)?|contains(?: at least)?|resulted in|length is(?<=current length is)) \(?N",
    r"(?:request|input|prompt|input length|prompt length) \(N",
)
_OUTPUT = (r"N (?:tokens )?(?:in|for) the (?:completion|output)", r"\+ N >", r"N output tokens", r"is too large: N")
_TOTAL = (r"requested:? (?:about |a total of )?N",)


def _without_separators(text: str) -> str:
    return _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)


def quantities(text: str, status: int) -> tuple[int, ...]:
    text = _without_separators(_NOT_QUANTITIES.sub(" ", text))
    found: list[int] = []
    for token in _TOKEN.finditer(text):
        if not (quantity := _QUANTITY.fullmatch(token[0])):
            continue
        number = int(quantity[2])
        if number == status and not _BOUND_FOLLOWS.search(text, max(token.start() - 12, 0), token.start()):
            continue
        if quantity[1]:
            found.append(int(quantity[1]))
        found.append(number - 1 if text.startswith(" (exclusive)", token.end()) else number)
    return tuple(dict.fromkeys(found))


def _first(patterns: tuple[str, ...], text: str) -> int | None:
    matches = (re.search(pattern.replace("N", r"\b(\d{1,12})(?![\d.]?\d)"), text) for pattern in patterns)
    return next((int(match[1]) for match in matches if match), None)


def overflow_in(words: str, status: int, counts: Mapping[str, int]) -> Overflow:
    text = _without_separators(plain(words))
    used, limit, output, total = (_first(patterns, text) for patterns in (_INPUT, _LIMIT, _OUTPUT, _TOTAL))
    if used is None and total is not None and total > (output or 0):
        used = total - (output or 0)
    if re.search(r"\bpages\b", text):
        return Overflow("pages", used, limit)
    is_in_bytes = status == 413 or re.search(r"bytes|payload|entity|\d ?mi?b\b|request_too_large|maximum size", text)
    if is_in_bytes and not re.search("token|context", text):
        megabytes = re.search(r"(?:limit|maximum|max)\D{1,20}(\d{1,6}) ?mi?b\b", text)
        return Overflow("bytes", None, int(megabytes[1]) * 10**6) if megabytes else Overflow("bytes", used, limit)
    return Overflow("tokens", counts.get("n_prompt_tokens", used), counts.get("n_ctx", limit), output)
