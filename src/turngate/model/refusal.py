"""A provider's refusal, read through whatever gateways have wrapped it in. It may quote the request: never keep it."""

import functools
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from turngate.model.findings import Json, Path
from turngate.model.json.decoding import value_at

CONTENT_STATUSES = (400, 422)  # With these a provider refuses what a request says.
_MAX_TEXT = 16 * 1024
_MAX_WRAPPINGS = 12
_MAX_PLACES = 64
_NOT_SAID = ("input", "request_id", "requestId", "user_id", "url")  # Validators echo the request under `input`.
_DECODER = json.JSONDecoder()
_QUOTES = str.maketrans("", "", "'\"`\\")
_LOCATION = re.compile(r"""\bloc['"]?\s*[:=]\s*[\[(]([^\])]{1,400})""")
_PATH = re.compile(r"[A-Za-z_][\w$-]*(?:\.?\[\d{1,9}\]|[./][\w$-]+)+")
_NAME = re.compile(
    r"""['"`]([\w$.-]+)['"`]|\b(?:[Pp]aram(?:eter)?s?|[Ff]ields?|[Aa]rguments?|[Pp]roperty|supplied|type)\W{1,3}(\w+)"""
    r"|\b(\w+_\w+|[Tt]emperature|logprobs|verbosity|seed)\b|^(\w+): ",
    re.MULTILINE,
)
_VARYING = re.compile(r"""\S*\d\S*|'[^']{17,}'|"[^"]{17,}\"""")
_NOT_OURS_TO_MEND = {
    "a key": r"api[ _-]?key|unauthori[sz]ed|credential|token (?:has )?expired"
    r"|authenticat(?:ion|e\b|ing)|(?:un|not |be )authenticated",
    "access": r"permission|access denied|not authori[sz]ed|not have access|organi[sz]ation (?:must|has been|is)",
    "a region": r"location is not supported|unsupported.country",
    "a quota": r"quota|(?:rate|usage|spend\w*)[ _-]?limit|too many requests|overloaded|out of (?:extra )?usage",
    "money": r"billing(?!-header)|payment|arrearage|credit balance|sufficient[ _](?:balance|credits|funds)",
    "the context": r"context[ _-](?:length|window|size|limit)|maximum (?:prompt|input) length|model token limit",
    "the length": r"(?:prompt|input|conversation) (?:is )?too (?:long|large)|input (?:length|token count)"
    r"|too many (?:input )?tokens|reduce the length",
    "a policy": r"content[ _-](?:policy|filter|management|moderation|exists risk)|usage polic|policy[ _]violation",
    "a filter": r"safety (?:system|polic|filter)|flagged|moderation_blocked|data_?inspection_?failed|guardrail"
    r"|(?:inappropriate|sensitive|prohibited|harmful)[ _]content",
    "the model": r"model_not_found|(?:unknown|invalid|no such) model\b|not a valid model|deploymentnotfound"
    r"|model \S+ (?:does not exist|not found)",
    "in Chinese: money, rate, length, filter, key": "余额|额度|限流|频率|超长|上下文|敏感|不安全|令牌|密钥",
}
_FINAL = re.compile("|".join(_NOT_OURS_TO_MEND.values()))


class Refusal:
    def __init__(self, error: object, status: int = 400) -> None:
        """`error` is the reply's body as bytes, as text or decoded, or an SDK's exception."""
        self.status = status
        said = error.decode(errors="replace") if isinstance(error, bytes) else error
        self.text = "\n".join(dict.fromkeys(_sentences(said, _MAX_WRAPPINGS)))[:_MAX_TEXT].replace('\\"', '"')
        self._plain = plain(self.text)

    def says(self, *fragments: str) -> bool:
        """Whether it holds any of them, whatever the case and the quotes. `...` in a fragment stands for anything."""
        return any(self._holds(plain(fragment).split(" ... ")) for fragment in fragments)

    def _holds(self, pieces: list[str]) -> bool:
        at = 0
        for piece in pieces:
            if (at := self._plain.find(piece, at)) < 0:
                return False
            at += len(piece)
        return True

    @property
    def is_final(self) -> bool:
        """Whether it is for something that no edit answers."""
        return self.status in (402, 403, 408, 429) or _FINAL.search(self._plain) is not None

    @property
    def is_about_content(self) -> bool:
        """Under any other status, only words that we know show that the request's content was refused."""
        return self.status in CONTENT_STATUSES

    @property
    def digest(self) -> str:
        """The same for one error on every turn, though its indexes and ids change."""
        return hashlib.sha256(_VARYING.sub("", self.text).encode(errors="replace")).hexdigest()[:16]

    @functools.cached_property
    def names(self) -> frozenset[str]:
        """The words that may be the names of fields."""
        found = {name for match in _NAME.findall(self.text) for name in match if name}
        return frozenset({*found, *map(str.lower, found), *(str(path[-1]) for path in self._paths)})

    @functools.cached_property
    def _paths(self) -> list[Path]:
        written = dict.fromkeys((*_LOCATION.findall(self.text), *_PATH.findall(self.text)))
        parts = (re.findall(r"[\w$-]+", one) for one in list(written)[:_MAX_PLACES])
        return [tuple(int(part) if re.fullmatch(r"[0-9]{1,9}", part) else part for part in one) for one in parts if one]

    def places(self, body: Json) -> list[Path]:
        """What it points at in `body`, as far as each of its paths can be followed."""
        return list(dict.fromkeys(found for path in self._paths if len(found := _followed(body, path)) > 1))


def plain(text: str) -> str:
    return " ".join(text.translate(_QUOTES).lower().split())


def _sentences(value: object, depth: int) -> Iterator[str]:
    if not depth:
        return
    if isinstance(value, Mapping):
        for key, child in value.items():
            if key == "loc" and isinstance(child, list):
                yield ".".join(map(str, child))
            elif key == "param" and isinstance(child, str):
                yield f"'{child}'"
            elif key not in _NOT_SAID:
                yield from _sentences(child, depth - 1)
    elif isinstance(value, list):
        yield from (sentence for child in value for sentence in _sentences(child, depth - 1))
    elif isinstance(value, BaseException):
        yield from _sentences(getattr(value, "body", None) or str(value), depth - 1)
    elif isinstance(value, str):
        start = value.find("{")
        try:  # A gateway quotes the provider's whole reply, often behind words of its own.
            inner, end = _DECODER.raw_decode(value, max(start, 0))
        except (ValueError, RecursionError):
            inner, end = None, 0
        if isinstance(inner, dict) and (said := list(_sentences(inner, depth - 1))):
            yield from filter(None, (value[:start].strip("[ \n"), *said, value[end:].strip("] \n")))
        else:
            yield value


def _followed(body: Json, path: Path) -> Path:
    """Validators put the names of their own types between the steps, as in messages.1.content.0.thinking.signature."""
    parts = list(path[1:] if path[0] in ("body", "request") else path)
    if not parts or parts[0] not in body:
        return ()
    value: Any = body
    found: list[str | int] = []
    for position, part in enumerate(parts, 1):
        child = value_at(value, (part,))
        is_a_field = type(value) is dict and part in value and (position == len(parts) or type(child) in (dict, list))
        if is_a_field or (isinstance(part, int) and child is not None):
            value = child
            found.append(part)
        elif isinstance(part, int):
            break
    return tuple(found)
