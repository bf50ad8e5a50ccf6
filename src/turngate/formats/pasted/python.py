"""Parses dicts and lists as Python prints them, including the objects of SDKs and frameworks."""

import ast
import base64
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

from turngate.formats.entries import NotRead
from turngate.formats.json_values import Value, parsed
from turngate.model.json.decoding import encode

_OPENING = re.compile(rb"\s*+(?:[\[\s]*+\{\s*'|\[\s*[A-Z]\w*\(|[A-Z]\w*\(\s*\w+=|\w+ ?= ?[\[{])")
_CONSTANT = re.compile(rb'"(?:[^"\\]|\\.)*+"?|:\s*(None|True|False)\b')
_STRING = r"""'(?:[^'\\\n]|\\.)*+'?|"(?:[^"\\\n]|\\.)*+"?"""
# This matches a string, which stays, or an object with no literal: <function f at 0x1>, <Role.USER: 'user'>.
_OPAQUE = re.compile(_STRING + r"|<[\w.]+: ('[^'\n]*')>|(<(?:[^<>\n]|<[^<>\n]*+>)++>)")
_TOKEN = re.compile(_STRING + r"|[][(){}]")
_NESTING = {**dict.fromkeys("[({", 1), **dict.fromkeys("])}", -1)}
_DEEP = 100  # The parser's stack holds nearly twice as many levels of brackets.
_ABSENT = ("NOT_GIVEN", "NotGiven", "Omit", "omit", "_OPAQUE")
_GONE = object()
_BINARY_FIELDS = ("bytes", "redactedContent", "data", "thought_signature")  # SDKs send their raw bytes as base64.
_MAX_INT_BITS = 13_000  # Python writes no integer of over 4,300 digits, though it reads one in hexadecimal.


def fits(head: bytes) -> bool:
    """Text with double quotes counts as Python only if it has a constant that JSON lacks. JSON Lines never do."""
    if _OPENING.match(head):
        return True
    if not re.match(rb'[\[\s]*+\{\s*"', head) or not re.search(rb":\s*(?:None|True|False)\b", head):
        return False
    return not re.search(rb"\}\s*\n\{", head) and any(found[1] for found in _CONSTANT.finditer(head))


def values(text: str, first: int) -> Iterator[Value]:
    """Yields each expression or assignment as JSON, or raises NotRead."""
    for line, value in literals(text, first):
        data = encode(value)
        yield Value(line, data, parsed(data, exact=True), True)


def literals(text: str, first: int) -> list[tuple[int, Any]]:
    source = _OPAQUE.sub(lambda found: found[1] or ("_OPAQUE" if found[2] else found[0]), text)
    before = first - 1 + source.count("\n", 0, len(source) - len(source.lstrip()))
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(source.strip()).body
        return [(before + one.lineno, _statement(one)) for one in statements]
    except SyntaxError as error:
        cause = re.sub(r" \(detected at line.*", "", error.msg)
        raise NotRead(
            f"looks like a Python repr, but line {before + (error.lineno or 1)} cannot be read: {cause}"
        ) from None
    except ValueError:
        raise NotRead("looks like a Python repr, but is not UTF-8 text") from None
    except (RecursionError, MemoryError) as error:
        # Python's parser also raises MemoryError when its own stack is full.
        if isinstance(error, MemoryError) and not _is_deep(source):
            raise
        raise NotRead("looks like a Python repr, but is nested too deeply") from None


def _is_deep(source: str) -> bool:
    steps = (_NESTING.get(found[0], 0) for found in _TOKEN.finditer(source))
    return any(depth > _DEEP for depth in accumulate(steps))


def _statement(node: ast.stmt) -> Any:
    value = _value(node.value if isinstance(node, ast.Expr | ast.Assign) else node)
    return None if value is _GONE else value


def _value(node: ast.AST) -> Any:
    match node:
        case ast.Constant(int() as number) if number.bit_length() > _MAX_INT_BITS:
            raise SyntaxError("a number is too long", ("", node.lineno, 0, ""))
        case ast.Constant(str() | int() | float() | None as constant):
            return constant
        case ast.Constant(bytes() as data):
            return data.decode(errors="replace")
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float()) as operand):
            return -_value(operand)
        case ast.List(members) | ast.Tuple(members) | ast.Set(members):
            return [None if value is _GONE else value for value in map(_value, members)]
        case ast.Dict(keys, members) if all(isinstance(key, ast.Constant) for key in keys):
            fields = _fields((str(_value(key)), member) for key, member in zip(keys, members, strict=True) if key)
            return {key: value for key, value in fields.items() if value is not _GONE}
        case ast.Name("true" | "false" | "null" as name):
            return {"true": True, "false": False}.get(name)
        case ast.Name(name) | ast.Call(ast.Name(name)) if name in _ABSENT:
            return _GONE
        case ast.Call(ast.Attribute(ast.Name("datetime"))):
            return _GONE
        case ast.Call(ast.Name(name), arguments, keywords) if name[0].isupper() and all(one.arg for one in keywords):
            return _object(name, list(map(_value, arguments)), _fields((str(one.arg), one.value) for one in keywords))
    what = (
        "... stands for something left out" if isinstance(node, ast.Constant) else "it holds code, which is never run"
    )
    raise SyntaxError(what, ("", getattr(node, "lineno", 1), 0, ""))


def _fields(pairs: Iterable[tuple[str, ast.expr]]) -> dict[str, Any]:
    def value(key: str, node: ast.expr) -> Any:
        if key in _BINARY_FIELDS and isinstance(node, ast.Constant) and type(node.value) is bytes:
            return base64.b64encode(node.value).decode()
        return _value(node)

    return {key: value(key, node) for key, node in pairs}


def _object(name: str, arguments: list[Any], given: dict[str, Any]) -> Any:
    """An object prints the fields that nobody set as None, and LangChain and pydantic-ai tell the kind by the class."""
    fields = {key: value for key, value in given.items() if value is not None and value is not _GONE}
    if arguments and arguments[0] is not _GONE:
        fields["content"] = arguments[0]
    if name.endswith(("Message", "MessageChunk")) and ("role" not in fields or name == "ChatMessage"):
        return {"lc": 1, "id": [name], "kwargs": fields}
    if name in ("ModelRequest", "ModelResponse"):
        return {**fields, "kind": name.removeprefix("Model").lower()}
    if name.endswith("Part") and "type" not in fields:
        return {**fields, "part_kind": re.sub(r"(?<!^)(?=[A-Z])", "-", name.removesuffix("Part")).lower()}
    return fields
