"""This module finds what a provider said, inside whatever an SDK, a stream or a gateway has wrapped it in."""

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

_MAX_TEXT = 16 * 1024
_MAX_DEPTH = 12
_MAX_VALUES = 4096
# These fields echo the request, hold the model's output, or differ on every request.
_NOT_SAID = frozenset(
    ("input", "failed_generation", "flagged_input", "user_id", "url", "headers", "event_id", "ResponseMetadata")
)
_CODE_FIELDS = ("code", "type", "status", "__type", "reason", "Code", "error_type", "status_code", "statusCode")
_ERROR_FIELDS = frozenset(("error", "errors", "message", "Message", "msg", "detail", "response", "base_resp"))
_REQUEST_ID_FIELDS = ("request_id", "requestId", "RequestId")
_COUNT_FIELDS = ("n_prompt_tokens", "n_ctx")  # llama.cpp sends these.

_OBJECT = re.compile(r"""\{\s{0,64}(["'])""")
_PYTHON_TOKEN = re.compile(r"""(['"])((?:(?!\1)[^\\]|\\.)*+)\1?|\w+|.""", re.DOTALL)
_AS_JSON = {"None": "null", "True": "true", "False": "false", "(": "[", ")": "]"}
_DECODER = json.JSONDecoder(strict=False)

_EVENT = re.compile(r"\s*(?:event|data):")
_PAGE = re.compile(r"<(?:!doctype html|html[ >])", re.IGNORECASE)
_REQUEST_ID = re.compile(r"request[ _]id\W{1,4}([\w-]{8,120})", re.IGNORECASE | re.ASCII)
_ID = re.compile(r"[\w.:-]{1,120}", re.ASCII)
# After these words, llama.cpp and Ollama quote the model's output or the request.
_QUOTE_FOLLOWS = re.compile(r"(?<=parse input at pos )\d+\b|(?=; last read: |; (?:tools|messages) = |: raw=')")
_ECHOED_VALUE = re.compile(r"input_value=.{0,200}?, (?=input_type=)")  # Pydantic shortens the value that it echoes.
# llama.cpp prints the template's source around the error: its own engine before the message, and minja after it.
_TEMPLATE_SOURCE = re.compile(
    r"(?<=in source:)(?:\n|\\n).{0,400}?\^(?=\n|\\n|\s{1,9}Error)|(?<=\d):(?:\n|\\n)(?=.{0,400}?\{[%{]).*", re.DOTALL
)


class Unwrapped:
    """The sentences, codes and status of one error."""

    def __init__(self, error: object, status: int | None) -> None:
        self.status = status if status and status >= 400 else None
        self.in_stream = status == 200
        self.body: Mapping[str, Any] = {}  # This is the outermost object.
        self.codes: list[str] = []  # The outermost comes first.
        self.counts: dict[str, int] = {}
        self.request_id: str | None = None
        self._sentences: dict[str, None] = {}
        self._values_left = _MAX_VALUES
        self._read(error, _MAX_DEPTH)

        self.text_with_template = self._joined(list(self._sentences))
        self.text = self._joined([_TEMPLATE_SOURCE.sub("", one[:_MAX_TEXT]) for one in self._sentences])
        self.is_page = _PAGE.search(self.text, 0, 256) is not None
        if self.request_id is None and (written := _REQUEST_ID.search(self.text)):
            self.request_id = written[1]

    @staticmethod
    def _joined(sentences: list[str]) -> str:
        return "\n".join(sentences)[:_MAX_TEXT].replace('\\"', '"')

    def _read(self, value: object, depth: int) -> None:
        self._values_left -= 1
        if not depth or self._values_left < 0:
            return
        if isinstance(value, Mapping):
            self._read_object(value, depth - 1)
        elif isinstance(value, list | tuple):
            for child in value[:_MAX_VALUES]:
                self._read(child, depth - 1)
        elif isinstance(value, BaseException):
            self._read_exception(value, depth - 1)
        elif isinstance(value, bytes | bytearray):
            self._read(value.decode("utf-8-sig", "replace"), depth)
        elif isinstance(value, str):
            self.in_stream |= depth == _MAX_DEPTH and _EVENT.match(value) is not None
            self._read_text(value, depth - 1)

    def _read_object(self, fields: Mapping[str, Any], depth: int) -> None:
        if isinstance(response := fields.get("response"), Mapping) and "error" in response:
            self.in_stream = True
            fields = {"error": response["error"]}  # The rest of a failed response repeats the request.
        self.body = self.body or fields
        self.codes += (str(code) for key in _CODE_FIELDS if _is_code(code := fields.get(key)))
        for key, child in fields.items():
            if key in _REQUEST_ID_FIELDS:
                self.request_id = self.request_id or (child if type(child) is str and _ID.fullmatch(child) else None)
            elif key in _COUNT_FIELDS and type(child) is int:
                self.counts[key] = child
            elif key == "loc" and isinstance(child, list | tuple):
                self._say(".".join(str(step) for step in child if _is_code(step)))
            elif key == "param" and isinstance(child, str):
                self._say(f"'{child}'")
            elif key not in _NOT_SAID:
                self._read(child, depth)

    def _read_exception(self, error: BaseException, depth: int) -> None:
        """OpenAI's and Anthropic's SDKs have `body`, Google's has `details`, and botocore and HTTPX have `response`."""
        response = _attribute(error, "response")
        metadata = response.get("ResponseMetadata") if isinstance(response, Mapping) else None
        statuses = (
            *(_attribute(error, "status_code"), _attribute(error, "code"), _attribute(response, "status_code")),
            _attribute(metadata, "HTTPStatusCode"),
        )
        status = next((one for one in statuses if isinstance(one, int) and 200 <= one < 600), None)
        body = _attribute(error, "body")
        self.in_stream |= status == 200 or (status is None and bool(body))
        self.status = self.status or (int(status) if status and status >= 400 else None)
        said = body or _attribute(error, "details") or _attribute(response, "Error") or _attribute(response, "text")
        if not isinstance(said, str | bytes | Mapping | list):
            with contextlib.suppress(Exception):
                said = str(error)
        self._read(said, depth)
        self.codes.append(type(error).__name__)
        self._read({"request_id": _attribute(error, "request_id") or _attribute(metadata, "RequestId") or None}, depth)

    def _read_text(self, text: str, depth: int) -> None:
        """A gateway quotes the provider's whole reply, often between words of its own."""
        text, at = _ECHOED_VALUE.sub("", text), 0
        while self._values_left > 0 and (opening := _OBJECT.search(text, at)):
            start = opening.start()
            if _QUOTE_FOLLOWS.search(text, at, start):
                break
            try:
                inner, end = _DECODER.raw_decode(text, start) if opening[1] == '"' else _python_object(text, start)
            except (ValueError, RecursionError):
                break
            before = text[at:start].strip("[], \n" if at else "[ \n")
            if before:
                self._say(before)
            is_alone = not before and len(text) - end < 8
            # Any other object is a piece of the request, such as a schema.
            self._read(inner if is_alone or not _ERROR_FIELDS.isdisjoint(inner) else None, depth)
            at = end
        if rest := text[at:].strip("] \n") if at else text:
            self._say(rest)

    def _say(self, sentence: str) -> None:
        sentence = sentence[:_MAX_TEXT]
        if quote := _QUOTE_FOLLOWS.search(sentence):
            sentence = sentence[: quote.end()]
        self._sentences[sentence] = None


def _is_code(value: object) -> bool:
    return type(value) is str or (type(value) is int and abs(value) < 10**9)


def _attribute(holder: object, name: str) -> object:
    """Any property may raise, as HTTPX's `text` does for a reply that was not read."""
    with contextlib.suppress(Exception):
        return holder[name] if isinstance(holder, Mapping) else getattr(holder, name)
    return None


def _python_object(text: str, start: int) -> tuple[Any, int]:
    """Decode a dictionary as Python prints it, and return where it ends. `ast` would need that end beforehand."""
    pieces: list[str] = []
    depth = 0
    for token in _PYTHON_TOKEN.finditer(text, start):
        if token[1]:
            unescaped = re.sub(r"\\(.)", lambda escape: "\n" if escape[1] == "n" else escape[1], token[2])
            pieces.append(json.dumps(unescaped))
            continue
        if token[0] == ")" and pieces[-1] == ",":
            pieces.pop()
        # The name of a class is left out, so that ValueError('no') reads as a list.
        pieces.append(_AS_JSON.get(token[0], "" if token[0].isidentifier() else token[0]))
        depth += (token[0] == "{") - (token[0] == "}")
        if not depth:
            return _DECODER.decode("".join(pieces)), token.end()
    raise ValueError("the dictionary does not end")
