"""This module reads the two fields of an error that are safe to log: its code, and the path that it is about."""

import re
from collections.abc import Mapping
from typing import Any

from turngate.model.json.decoding import as_object, as_text
from turngate.model.request.view import View

_WORD = re.compile(r"[\w.\[\]-]{1,120}", re.ASCII)
_LEADING_PATH = re.compile(r"([a-z_]+(?:\.[\w-]+)*):", re.ASCII)  # Anthropic has no param, and opens with the path.
# The caller chose the keys below these fields. At the top, `input` is the transcript, and an index follows it.
_CALLERS_DATA = re.compile(
    r"(?:^|[.\[])(?:arguments|args|response|json|results?|outputs?|\w*(?:[Mm]etadata|[Vv]ariables)|labels)\]?(?=[.\[])"
    r"|[.\[]input\]?(?=[.\[])|^input(?=\.?\[?[^\d.\[])(?=[.\[])"
)


def _word(value: object) -> str | None:
    text = str(value) if type(value) is int and abs(value) < 10**18 else as_text(value)
    return text if _WORD.fullmatch(text) else None


def _is_an_argument(name: str, view: View) -> bool:
    if name in view.body or name in view.item_keys:
        return False
    given = (call.arguments for call in view.calls)
    return any(f'"{name}"' in one if type(one) is str else name in as_object(one) for one in given)


def code_and_param(outer: Mapping[str, Any], view: View | None) -> tuple[str | None, str | None]:
    error = as_object(outer.get("error")) or outer  # Mistral, Cerebras and xAI put nothing around it.
    param = _word(error.get("param"))
    if param is None and outer.get("type") == "error" and (path := _LEADING_PATH.match(as_text(error.get("message")))):
        param = _word(path[1])
    if param and (data := _CALLERS_DATA.search(param)):
        param = param[: data.end()]
    if param and view and _is_an_argument(re.split(r"[.\[]", param)[0], view):
        param = None
    codes = (error.get("code"), error.get("type"), outer.get("__type"), outer.get("Code"))
    return next(filter(None, map(_word, codes)), None), param
