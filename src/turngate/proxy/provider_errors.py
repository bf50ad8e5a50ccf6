"""Reads the code and the place out of a provider's error. Its message may quote the request, so that is never kept."""

import re

from turngate.model.json.decoding import Unreadable, as_list, as_object, as_text, decode

MAX_ERROR_BYTES = 64 * 1024  # A longer error is not read.
_WORD = re.compile(r"[\w.\[\]-]{1,120}", re.ASCII)
_LEADING_PATH = re.compile(r"([a-z_]+(?:\.[\w-]+)*):", re.ASCII)  # Anthropic has no param, and opens with the path.


def _word(value: object) -> str | None:
    text = str(value) if type(value) is int else as_text(value)
    return text if _WORD.fullmatch(text) else None


def code_and_param(body: bytes) -> tuple[str | None, str | None]:
    try:
        value = decode(body).value
    except Unreadable:
        return None, None
    outer = as_object((as_list(value) or [value])[0])  # Gemini puts a list around it.
    error = as_object(outer.get("error")) or outer  # Mistral, Cerebras and xAI put nothing around it.
    param = _word(error.get("param"))
    if param is None and outer.get("type") == "error" and (path := _LEADING_PATH.match(as_text(error.get("message")))):
        param = _word(path[1])
    return _word(error.get("code")) or _word(error.get("type")) or _word(outer.get("__type")), param
