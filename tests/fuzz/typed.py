"""Targets for what people hand to the commands and the web page: pasted requests, scripts, logs, queries and names."""

import asyncio
import contextlib
import functools
import io
import json
import re
import shlex
import tempfile
from urllib.parse import unquote

from click.testing import CliRunner

from tests.fuzz.targets import APIS, ASKED
from tests.support.bodies import BAD, request
from turngate import apis
from turngate.admin.app import Configured, application
from turngate.cli import main
from turngate.cli.records import log_lines
from turngate.engine.check import Checker
from turngate.formats import files, paths
from turngate.mock import script
from turngate.mock.answers import answers
from turngate.model.findings import finding_json
from turngate.model.json.decoding import Unreadable, as_list, decode, encode
from turngate.model.reply.writer import Author
from turngate.providers.models import normal_name
from turngate.proxy import headers
from turngate.runtime.access import Hosts
from turngate.settings import Settings
from turngate.settings.upstreams import resolve_upstreams
from turngate.store import record_table
from turngate.store.clients import name_and_version
from turngate.store.pool import Pool
from turngate.store.schema import open_store
from turngate.telemetry.metrics import Metrics
from turngate.telemetry.record import Record, now, timestamp

_CHECKER = Checker()
_FINDING = finding_json(_CHECKER.check(BAD).report.findings[0])
_RECORD = Record.model_validate(
    {
        "event": "rejected",
        "timestamp": timestamp(now()),
        "request_id": "tg_1",
        "trace_id": "a" * 32,
        "client": "bot/2",
        "model": "m",
        "rule": _FINDING["rule"],
        "param": _FINDING["param"],
        "findings": [_FINDING],
        "shape": [{"index": 1, "role": "assistant", "calls": [{"id": "a", "name": "f"}]}],
    }
)


def pasted(data):
    """Whatever a message says, its request comes back unchanged from each way of pasting it."""
    body = {"model": "m", "messages": [{"role": "user", "content": data.decode(errors="replace")}]}
    written = json.dumps(body, ensure_ascii=False)
    curl = "curl https://llm.example/v1/chat/completions -d"
    for text in (
        written,
        repr(body),
        f"{curl} {shlex.quote(written)}",
        f"{curl} @- <<'EOF'\n{written}\nEOF",
        f"It fails:\n```json\n{json.dumps(body, indent=1)}\n```",
        f"It fails:\n```python\n{body!r}\n```",
        f"DEBUG Request options: { ({'url': '/chat/completions', 'json_data': body})!r}",
    ):
        (saved,) = files.read(io.BytesIO(text.encode()), files.Options(exact=True))
        assert saved.document.value == body, text


def pasted_seeds():
    return [b"x^2 ^", b'It\'s "$HOME" \\', b"```\ncurl x", b"<f at 0x1>: None", b"Request options: {", b"EOF"]


def mock(data):
    """A script is refused or played. Any valid request, whatever its schemas, gets a reply that is JSON."""
    written, _, body = data[1:].partition(b"\n")
    try:
        replies = script.parse(as_list(decode(written).value))
    except ValueError as error:
        assert isinstance(error, Unreadable) or str(error).startswith("reply ")
        return
    checked = _CHECKER.check(body, APIS[data[0] % len(APIS)])
    if not checked.report.ok:
        return
    view, author = checked.view, Author(1, lambda prefix: prefix + "1", {})
    for scripted in (None, *replies):
        reply = view.api.writer.whole(view, answers(view, scripted, author), author)
        assert decode(encode(reply)).value == reply
        assert view.api.writer.stream(view, reply)


def mock_seeds():
    played = ["Hi", {"calls": [{"name": "f", "arguments": {"a": 1}, "id": "c"}], "truncated": True}, {"status": 429}]
    properties = {
        "n": {"type": "number", "exclusiveMinimum": 1, "maximum": 9, "multipleOf": 0.5},
        "s": {"anyOf": [{"type": "null"}, {"type": "string", "minLength": 9, "format": "date"}]},
        "l": {"type": "array", "minItems": 2, "items": {"$ref": "#"}, "allOf": [{"prefixItems": [{"enum": [1]}]}]},
    }
    tool = {"type": "function", "function": {"name": "f", "parameters": {"type": "object", "properties": properties}}}
    bodies = [*ASKED.items(), ("chat", request("chat", "u", tools=[tool]))]
    return [bytes([APIS.index(api)]) + encode(played) + b"\n" + encode(body) for api, body in bodies]


def logs(data):
    """No saved log makes a command fail or puts control characters on the terminal, and junk hides no later record."""
    after_junk = io.BytesIO(data + b"\n" + encode(_RECORD.as_json()))
    assert list(log_lines.records(after_junk, lambda number: None))[-1] == _RECORD
    for command in (["logs"], ["logs", "tg_1"], ["logs", "--summary"], ["report"]):
        done = CliRunner().invoke(main, [*command, "--from", "-"], input=data, color=True, catch_exceptions=False)
        assert re.sub(r"\n|\x1b\[\d+m", "", done.output).isprintable()  # Our own colours aside.


def logs_seeds():
    line = encode(_RECORD.as_json())
    return [line, b"gate-1 {1} | " + line, encode({"log": line.decode()}), b"[%b,%b]" % (line, line)]


@functools.cache
def _page():
    """The admin application on a store with one record, and the folder that must outlive it."""
    folder = tempfile.TemporaryDirectory()
    with contextlib.closing(open_store(location := f"{folder.name}/db")) as database:
        record_table.insert(database, [record_table.Entry(_RECORD)])
    settings = Settings(upstream="http://provider.example/v1")
    upstreams = resolve_upstreams(settings, {})
    configured = Configured(settings, upstreams, dict.fromkeys(upstreams, "http://localhost/v1"))
    return application(lambda: configured, Metrics(upstreams), Pool(location), lambda: True), folder


def page(data):
    """No query and no body makes the page's API fail. The input is METHOD PATH, and the body on the next lines."""
    line, _, body = data.partition(b"\n")
    method, _, target = line.partition(b" ")
    if method not in (b"GET", b"POST", b"PUT", b"DELETE") or not all(32 < byte < 127 for byte in target):
        return
    path, _, query = (b"/api/" + target).partition(b"?")
    scope = {"type": "http", "method": method.decode(), "headers": [(b"host", b"localhost")], "query_string": query}
    sent = []

    async def receive():
        return {"type": "http.request", "body": body}

    async def send(message):
        sent.append(message)

    asyncio.run(_page()[0]({**scope, "raw_path": path, "path": unquote(path.decode())}, receive, send))
    assert sent[0]["status"] < 500
    if (b"content-type", b"application/json") in sent[0]["headers"]:
        json.loads(sent[1]["body"])


def page_seeds():
    where = "minutes=60&event=rejected&rule=r&model=m&client=bot&upstream=u&limit=5&offset=1"
    lists = ("problems", "summary", "records", "report", "causes", "conversations", "timeline", "top/rule", "sessions")
    asked = [
        *(f"GET {name}?{where}" for name in lists),
        *("GET records/tg_1", "GET records/tg_1/body", "GET causes/a", f"GET search?q={'a' * 32}"),
        *("GET sessions/s", "GET sessions/s?view=export", "DELETE sessions/s?owner=o"),
        f"POST search\nturngate: {_FINDING['rule']} at {_FINDING['param']}: {_FINDING['message']} [tg_2]",
        f"POST check?mode=repair&profile=openai&client=bot/2\n{BAD!r}",
    ]
    for api, body in ASKED.items():
        routes = ("POST check?mode=rescue&", "POST compose?add=call&", "POST compose?add=result&", "PUT sessions/s?")
        asked += (f"{route}api={api}\n{json.dumps(body)}" for route in routes)
    return list(map(str.encode, asked))


def names(data):
    """Short texts: a client's or a model's name, a route, a Host, a query with keys, and the value of --path."""
    text = data.decode(errors="replace")
    name, version = name_and_version(text)
    assert text.startswith(name) and version in text[len(name) :]
    assert normal_name(f"vendor/{text[:99]}") == normal_name(text[:99]) or text != text.lstrip()
    route = apis.route(text)
    assert route is None or route.api.name in APIS
    assert (Hosts(()).complaint(data, data) or "").isprintable()
    assert not headers.keys_in_query(headers.query_without_keys(data))
    try:
        pattern = paths.parse(text)
    except ValueError:
        return
    shown = paths.show(pattern)
    assert shown.endswith("...") or paths.parse(shown) == pattern


def names_seeds():
    return [
        *(b"OpenAI/Python 2.8.1", b"bot@3fa9c1d", b"us.anthropic.claude-opus-4-6-v1:0", b"[::1]:8485", b"a=1&key=k"),
        *(b"/model/arn:a/b/converse", b"/v1/models/m:generateContent", b"$.runs[*]['a b'][-1][\"c\"].d"),
    ]
