"""Parses curl commands as a POSIX shell splits them, and as browsers copy them for bash and for Windows' cmd."""

import re
from collections.abc import Iterator

from turngate.formats import exchanges, forms, paths
from turngate.formats.entries import Entry, Foreign, NotRead, Saved, Skipped
from turngate.formats.json_values import parsed
from turngate.model.findings import Api
from turngate.model.json.decoding import wire_bytes

_START = r"^[ \t]*(?:[$%>] )?curl(?:\.exe)?(?=\s)"
# shlex knows neither $'...' nor continued lines, and its time grows faster than a word's length.
_PIECE = re.compile(
    r"""(?P<gap>[ \t]+|[\\`][ \t]*\r?\n)|'(?P<single>[^']*)'|\$'(?P<escaped>(?:[^'\\]|\\.)*+)'"""
    r"""|"(?P<double>(?:[^"\\]|\\.)*+)"|\\(?P<one>.)|<<-?[ \t]*['"]?(?P<here>\w+)['"]?|(?P<bare>[^\s'"\\|;$<]+|[$<])""",
    re.DOTALL,
)
# cmd escapes with a caret: before a line's end, or before a quote that opens a word and so ends no JSON string.
_FOR_CMD = re.compile(r'\s\^(?:\r?\n|"[^\s,:}\]])')
_ESCAPE = re.compile(r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|.)", re.DOTALL)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_DATA = ("-d", "--data", "--data-raw", "--data-binary", "--data-ascii", "--json")


def fits(head: bytes) -> bool:
    return re.search(_START.encode(), head, re.MULTILINE) is not None


def requests(text: str, api: Api | None, line: int) -> Iterator[Entry]:
    if _FOR_CMD.search(text):
        text = re.sub(r"\^(?:\r?\n|(.))", lambda found: found[1] or "\\\n", text.replace("^\n\n", "\n"))
    start, at, counted = re.compile(_START, re.MULTILINE), 0, 0
    while found := start.search(text, at):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        words, given, at = _command(text, found.end(), line)
        before = text.count("\n", counted, max(text.find("{", counted, at), counted))
        yield _request(words, given, api, line, before)


def _command(text: str, at: int, line: int) -> tuple[list[str], str | None, int]:
    """Returns a command's words, its here-document, and where it ends."""
    words: list[list[str]] = [[]]
    marker = None
    while piece := _PIECE.match(text, at):
        kind, at = piece.lastgroup or "", piece.end()
        if kind == "gap":
            words.append([])
        elif kind == "here":
            marker = piece[kind]
        elif kind == "escaped":
            words[-1].append(_ESCAPE.sub(_unescaped, piece[kind]))
        elif kind == "double":
            words[-1].append(re.sub(r'\\(?:\n|([$`"\\]))', r"\1", piece[kind]))
        else:
            words[-1].append(piece[kind])
    if text.startswith(("'", '"'), at):
        raise NotRead(f"looks like a curl command, but a quote is never closed in the one on line {line}")
    given = None
    if marker and (start := text.find("\n", at) + 1):
        end = re.compile(rf"^[ \t]*{marker}\r?$|\Z", re.MULTILINE).search(text, start)
        given, at = text[start : end.start() if end else None], end.end() if end else len(text)
    return ["".join(word) for word in words if word], given, at


def _unescaped(found: re.Match[str]) -> str:
    code = found[0][1:]
    if len(code) > 1:
        return chr(int(code[1:], 16))
    return _CONTROLS.get(code, code if code in "\\'\"?" else found[0])


def _arguments(words: list[str]) -> Iterator[tuple[str, str]]:
    """Yields the options that matter with their values, and any other word with an empty name."""
    rest = iter(words)
    for word in rest:
        if word in (*_DATA, "-H", "--header"):
            yield word, next(rest, "")
        elif (joined := word.partition("="))[0] in (*_DATA[1:], "--header"):
            yield joined[0], joined[2]
        elif re.fullmatch(r"-[sSLkvifN]+[dH]", word):
            yield f"-{word[-1]}", next(rest, "")
        else:
            yield (word[:2], word[2:]) if word.startswith(("-d", "-H")) else ("", word)


def _request(words: list[str], given: str | None, api: Api | None, line: int, before: int) -> Entry:
    """`before` is the number of the command's lines that come before the body."""
    arguments = list(_arguments(words))
    data = "&".join(value for name, value in arguments if name in _DATA)
    data = given if data == "@-" and given is not None else data
    if not data:
        return Skipped()
    if data.startswith(("@", "$")):
        raise NotRead(f"has a curl command on line {line} whose body is in a file or a variable. Check that instead")
    document = parsed(wire_bytes(data), exact=True, line=line + before)
    saved = Saved(line, document, api, form="a curl command", converted=True)
    lines = (value.partition(":") for name, value in arguments if name in ("-H", "--header"))
    headers = [(name.strip(), value.strip()) for name, _, value in lines]
    urls = [value for name, value in arguments if not name and "/" in value]
    if found := next(filter(None, (exchanges.sent_to(saved, url, headers) for url in urls)), None):
        return found
    # The URL may be a variable, or a gateway's own route.
    if isinstance(document, str):
        return saved
    if form := forms.foreign_form(document.value):
        return Foreign(form, line, None, None)
    return saved if paths.suggestions(document.value) else Skipped()
