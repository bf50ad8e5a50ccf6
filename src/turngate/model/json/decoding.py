"""Converts between bytes and JSON values without loss, and reports what parsers would read differently."""

import codecs
import json
import math
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal, InvalidOperation
from itertools import islice
from typing import Any, NamedTuple, NoReturn

import jiter
import pydantic_core

from turngate.model.findings import MAX_FINDINGS, Path

MAX_DEPTH = 200  # This is also the fixed limit of jiter.
_WORTH_SHARING = 256 * 1024
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_BETWEEN_VALUES = re.compile(r"[\s,:\ufeff]*")
_MAX_INT_DIGITS = 4000  # Python refuses to convert integers of over 4,300 digits.
# This turns the text of a number into its outline: 0 for a digit or a point, e for an exponent, a space around them.
_OUTLINES = dict.fromkeys(b"0123456789.", b"0") | dict.fromkeys(b"eE", b"e") | dict.fromkeys(b"+-:,[]} \t\r\n", b" ")
_OUTLINE = b"".join(_OUTLINES.get(byte, b"x") for byte in range(256))
_LONG_NUMBER, _LONG_EXPONENT = b" " + b"0" * 16, re.compile(rb"0e ?000+ ")
_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


class Unreadable(ValueError):
    """The bytes are not JSON. The text names the cause and never quotes the input."""


class TooDeep(Unreadable):
    def __init__(self, limit: int) -> None:
        super().__init__(f"the body is nested more than {limit} levels deep.")


class Document(NamedTuple):
    value: Any
    repeated_keys: tuple[Path, ...] = ()
    surrogates: bool = False  # A string may hold half of a surrogate pair.
    size: int | None = None  # The value was parsed from this many bytes, if that is known.


class ExactNumber:
    """Keeps a number as it was written, because Python's own types would round or refuse it.

    It must not be a dataclass or a tuple, which `encode_quickly` would write as an object or a list.
    """

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ExactNumber) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return f"ExactNumber({self.text!r})"


class _Repeating(dict[str, Any]):
    """Marks an object in which `key` was written more than once."""

    key: str


def decode(data: bytes, max_depth: int = MAX_DEPTH, *, exact: bool = False, quickly: bool = True) -> Document:
    """Parse UTF-8 JSON. With `exact`, every number keeps its value through `encode`.

    Turn `quickly` off if memory may run out: jiter then aborts the process, where the standard library raises.
    """
    data = data.removeprefix(codecs.BOM_UTF8)
    if quickly and max_depth >= MAX_DEPTH:
        try:
            value = _decode_quickly(data)
            return Document(decode_again(data) if exact else value, size=len(data))
        except ValueError:
            pass  # The JSON may still be valid: jiter refuses lone surrogates, which agents send after cutting text.
    return _decode_slowly(data, max_depth, exact)


def decode_again(data: bytes) -> Any:
    """Decodes bytes exactly that `decode` has already accepted, and skips its checks of depth and repeated keys."""
    return _EXACT.decode(data.decode("utf-8-sig"))


def may_round(data: bytes) -> bool:
    """Returns False only if `decode` keeps every number of this JSON object exact. It costs a fraction of a parse.

    A float holds any number that has at most 15 digits, and at most two in its exponent.
    """
    outline = data.translate(_OUTLINE)
    return _LONG_NUMBER in outline or _LONG_EXPONENT.search(outline) is not None


def exact_value_at(text: str, start: int) -> tuple[Any, int]:
    """Decodes exactly the one value that begins at `start`. Returns it, and the position at which it ends."""
    return _EXACT.raw_decode(text, start)


def past_separators(text: str, at: int) -> int:
    """Returns the position of the next value or closing bracket, in text that is known to be JSON."""
    gap = _BETWEEN_VALUES.match(text, at)
    return gap.end() if gap else at


def _decode_quickly(data: bytes) -> Any:
    """Decodes with jiter's string cache, since roles and names repeat. No caller's text may stay in that cache."""
    share = len(data) > _WORTH_SHARING
    try:
        # jiter allows an empty container one level past its limit, so an outer list uses that level up.
        (value,) = jiter.from_json(
            b"[%b]" % data, allow_inf_nan=False, cache_mode="all" if share else "keys", catch_duplicate_keys=True
        )
    finally:
        if share:
            jiter.cache_clear()
    return value


def _decode_slowly(data: bytes, max_depth: int, exact: bool) -> Document:
    if not data.strip():
        raise Unreadable("the body is empty.")
    repeating: list[_Repeating] = []

    def make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        made = dict(pairs)
        if len(made) == len(pairs):
            return made
        marked, seen = _Repeating(made), set()
        for key, _ in pairs:
            if key in seen:
                marked.key = key
                break
            seen.add(key)
        repeating.append(marked)
        return marked

    try:
        value = json.loads(
            data.decode(),
            object_pairs_hook=make_object,
            parse_constant=_refuse_constant,
            parse_int=_exact_int,
            parse_float=_exact_float if exact else None,
        )
    except UnicodeDecodeError as error:
        raise Unreadable(f"the body is not UTF-8 (byte {error.start}).") from None
    except json.JSONDecodeError as error:
        cause = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
        raise Unreadable(f"the body is not JSON: {cause} at line {error.lineno}, column {error.colno}.") from None
    except RecursionError:
        raise TooDeep(max_depth) from None
    _check_depth(value, max_depth)
    surrogates = _SURROGATE_ESCAPE.search(data) is not None
    if not repeating:
        return Document(value, (), surrogates)
    holder = [value]
    paths = _unmark(holder, 0, [])
    first = tuple(islice(paths, MAX_FINDINGS))
    for _ in paths:
        pass
    return Document(holder[0], first, surrogates)


def _refuse_constant(name: str) -> NoReturn:
    raise Unreadable(f"the body holds {name}, which JSON does not have.")


def _exact_int(text: str) -> int | ExactNumber:
    return int(text) if len(text) < _MAX_INT_DIGITS else ExactNumber(text)


def _exact_float(text: str) -> float | ExactNumber:
    number = float(text)
    try:
        return number if Decimal(repr(number)) == Decimal(text) else ExactNumber(text)
    except InvalidOperation:
        return ExactNumber(text)


_EXACT = json.JSONDecoder(parse_constant=_refuse_constant, parse_int=_exact_int, parse_float=_exact_float)


def _check_depth(value: object, limit: int) -> None:
    level: list[Any] = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        level = [
            child
            for node in level
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return
    raise TooDeep(limit)


def _unmark(parent: Any, key: str | int, path: list[str | int]) -> Iterator[Path]:
    """Turn each marked object below `parent[key]` into a plain one, and yield the place of its repeated key."""
    node = parent[key]
    if isinstance(node, _Repeating):
        yield (*path, node.key)
        node = parent[key] = dict(node)
    for name, child in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(child, (dict, list)):
            path.append(name)
            yield from _unmark(node, name, path)
            path.pop()


def encode(value: object) -> bytes:
    """Returns compact JSON in the order of the keys. Lone surrogates go back into the escapes that they came from."""
    try:
        text = _COMPACT.encode(value)
    except TypeError:
        text = "".join(_exact_pieces(value))
    return text.encode("utf-8", "backslashreplace")


def encode_quickly(value: object) -> bytes:
    """Is five times as quick as `encode`. It spells some floats differently, so no stored digest may come from it."""
    try:
        return pydantic_core.to_json(value)
    except ValueError:  # The value holds an ExactNumber or a lone surrogate.
        return encode(value)


def _exact_pieces(value: object) -> Iterator[str]:
    if isinstance(value, ExactNumber):
        yield value.text
    elif isinstance(value, dict):
        yield "{"
        for position, (key, child) in enumerate(value.items()):
            yield f"{',' if position else ''}{json.dumps(key, ensure_ascii=False)}:"
            yield from _exact_pieces(child)
        yield "}"
    elif isinstance(value, list):
        yield "["
        for position, child in enumerate(value):
            yield "," if position else ""
            yield from _exact_pieces(child)
        yield "]"
    else:
        yield json.dumps(value, ensure_ascii=False)


def wire_bytes(body: object) -> bytes:
    """Returns the bytes that an SDK would send for `body`, so that a dict and its bytes get the same verdict."""
    if isinstance(body, bytes | bytearray | memoryview):
        return bytes(body)
    if isinstance(body, str):
        return body.encode("utf-8", "backslashreplace")
    try:
        return json.dumps(body, default=_plain).encode()
    except RecursionError:
        raise TooDeep(MAX_DEPTH) from None
    except (TypeError, ValueError) as error:
        raise Unreadable(f"the body cannot be written as JSON: {error}.") from None


def _plain(value: Any) -> object:
    if hasattr(value, "model_dump"):  # Agents append the SDK's own reply objects to their history.
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise TypeError(f"it holds an object of type {type(value).__name__}")


def same_value(left: object, right: object) -> bool:
    """Compares two values as JSON does, where true is not 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(map(same_value, left.values(), map(right.get, left)))
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same_value, left, right))
    if isinstance(left, ExactNumber) != isinstance(right, ExactNumber):
        return as_number(left) == as_number(right)
    return left == right and isinstance(left, bool) == isinstance(right, bool)


def as_object(value: object) -> dict[str, Any]:
    """Returns `value` if it is an object, or else an empty one, so that a malformed field can be read safely."""
    return value if type(value) is dict else {}


def as_list(value: object) -> list[Any]:
    return value if type(value) is list else []


def as_text(value: object) -> str:
    return value if type(value) is str else ""


def as_number(value: object) -> float | None:
    """Returns the number that a provider would read, whether or not the body was decoded exactly."""
    if type(value) is ExactNumber:
        return float(value.text)
    return value if type(value) is int or type(value) is float else None


def with_python_numbers(value: Any) -> Any:
    """Converts the exact numbers in a value to Python's own types, but never to infinity, which JSON cannot hold."""
    if type(value) is dict:
        return {key: with_python_numbers(child) for key, child in value.items()}
    if type(value) is list:
        return list(map(with_python_numbers, value))
    if type(value) is not ExactNumber:
        return value
    if math.isfinite(number := float(value.text)):
        return number
    try:
        exact = Decimal(value.text)
    except InvalidOperation:
        return value
    return int(exact) if exact.adjusted() < _MAX_INT_DIGITS and exact == exact.to_integral_value() else exact


def value_at(value: Any, path: Path) -> Any:
    """Returns the value at `path`, or None if there is no such place."""
    for key in path:
        if isinstance(key, int):
            value = value[key] if type(value) is list and key < len(value) else None
        elif type(value) is dict:
            value = value.get(key)
        else:
            return None
    return value


def without(holder: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in holder.items() if key not in keys}
