import base64
import json
import pprint
import shlex

import pytest

from tests.support.bodies import request

BODY = request("chat", "u c:a r:a u", stream=False, user=None)
BODY["messages"][0]["content"] = 'It\'s "$HOME" <b> é\n\\ ```'
ONE, LONG = json.dumps(BODY), json.dumps(BODY, indent=2)
URL = "https://llm.example/v1/chat/completions"


def escaped(text, characters, by="\\"):
    return "".join(by + one if one in characters else one for one in text)


FOR_CMD = escaped('"' + escaped(ONE, '"\\') + '"', '"\\{}[]<>$', "^")
PASTED = [
    ("curl", f"curl {URL} \\\n  -H 'a: b' \\\n  -d {shlex.quote(LONG)} | jq ."),
    ("curl", "I ran this:\n$ curl $BASE --json \"" + escaped(ONE, '"\\$`') + '"'),
    ("curl", f"curl '{URL}' --data-raw $'" + escaped(ONE, "'\\") + "'"),
    ("curl", f"curl {URL} --data={shlex.quote(ONE)}"),
    ("curl", f"curl {URL} -sd @- <<'EOF'\n{ONE}\nEOF"),
    ("curl", f'curl ^"{URL}^" ^\n  --data-raw {FOR_CMD}'),
    ("Python repr", repr(BODY)),
    ("Python repr", "body = " + pprint.pformat(BODY, width=20)),
    ("Python repr", LONG.replace("false", "False").replace("null", "None")),
    ("debug log", f"[t] go\nRequest options: {{'url': '/chat/completions', 'f': <function f.<locals>.g at 0x1>, "
     f"'timeout': Timeout(connect=5.0), 'x': NOT_GIVEN, 'json_data': {BODY!r}}}\nDEBUG Sending"),
    ("fenced", f"It fails:\n```\nError 400\n```\nfor\n```json\n{LONG}\n```\nThanks"),
    ("fenced", f"~~~sh\ncurl {URL} -d {shlex.quote(ONE)}"),
]  # fmt: skip


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(("name", "text"), PASTED, ids=range(len(PASTED)))
def test_pasted_text_gives_the_same_body(cli, printed, write, name, text, ending):
    path = write("f.txt", text.replace("\n", ending))
    assert printed(path) == BODY
    assert name in cli("check", path).stdout


PRINTED_OBJECTS = [
    "[HumanMessage(content='a'), AIMessage(content='', tool_calls=[{'name': 'w', 'args': {}, 'id': 'a'}]), "
    "HumanMessage('b')]",
    "[ModelResponse(parts=[ToolCallPart(tool_name='w', tool_call_id='a')], timestamp=datetime.datetime(2026, 1, 1,"
    " tzinfo=datetime.timezone.utc)), ModelRequest(parts=[UserPromptPart(content='b')])]",
    "[{'role': 'user', 'content': 'a'}, ChatCompletionMessage(content=None, role='assistant', audio=None, "
    "tool_calls=[Call(id='a', function=Function(arguments='{}', name='w'), type='function')]), "
    "{'role': <Role.USER: 'user'>, 'content': 'b'}]",
]


@pytest.mark.parametrize("text", PRINTED_OBJECTS)
def test_printed_objects(found, write, text):
    assert found(write("f.txt", text)) == [("unanswered_tool_call", 1)]


def test_curl_takes_the_profile_from_its_host(found, write):
    body = shlex.quote(json.dumps(request(temperature=9)))
    commands = (f"curl https://{host}/v1/chat/completions -d {body}" for host in ("llm.example", "api.openai.com"))
    assert found(write("f.txt", *commands)) == [("sampling_out_of_range", 2)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{'model': 'm',\n 'messages': open('made', 'w')}", "line 2 cannot be read: it holds code"),
        ("{'messages': [{'role': 'user'}, ...]}", "something left out"),
        ("{'messages': [{'role': 'us", "line 1 cannot be read"),
        pytest.param("{'a': -0x" + "f" * 5000 + "}", "a number is too long", id="a long number"),
        ("{'a': " + "[" * 500, "Python repr"),
        (f'curl {URL} -d "$(touch made)"', "a file or a variable"),
        (f"curl {URL} -d @made", "a file or a variable"),
        (f"curl {URL} -d '{{", "quote is never closed"),
        pytest.param("```a\n" * 2000, "holds no request", id="fences in fences"),
        ("```\nprint(1)\n```", "holds no request"),
    ],
)
def test_nothing_is_run_or_guessed(cli, write, tmp_path, monkeypatch, text, words):
    monkeypatch.chdir(tmp_path)
    done = cli("check", write("f.txt", text))
    assert (done.exit_code, done.stderr.count("\n"), (tmp_path / "made").exists()) == (2, 1, False)
    assert words in done.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"model": "m,]",\n "messages": [1,\n]}', "a trailing comma on line 2"),
        ('{"model": "a//b",\n // Why?\n "messages": []}', "a comment on line 2"),
        (f'{ONE}\n{{"model": "m",}}', "a trailing comma on line 2"),
        (f"/* Mine */\n{LONG}", "a comment on line 1"),
        ('Look:\n```\n{\n"messages": [], # none\n}\n```', "a comment on line 4"),
        (f"curl {URL} \\\n -d '{{\n\"model\": 1,\n}}'", "a trailing comma on line 3"),
    ],
)
def test_a_slip_is_named_with_its_line(cli, write, text, words):
    done = cli("check", write("f.txt", text))
    assert done.exit_code != 0 and words in done.output


def test_a_caret_at_the_end_of_a_text_is_no_escape_of_cmd(printed, write):
    body = {"model": "m", "messages": [{"role": "user", "content": "x^2 fails here ^"}]}
    assert printed(write("f.txt", f"curl {URL} -d {shlex.quote(json.dumps(body))}")) == body


def test_a_debug_log_that_is_not_utf8_is_not_misread(cli, tmp_path):
    options = {"url": "/chat/completions", "json_data": request("chat", "u:café")}
    (path := tmp_path / "f.txt").write_text(f"Request options: {options!r}\n", encoding="cp1252")
    result = cli("repair", path)
    assert (result.exit_code != 0, "caf\ufffd" in result.stdout, "not UTF-8" in result.output) == (True, False, True)


def test_printed_bytes_of_a_file_are_read_as_base64(printed, write):
    def body(data):
        document = {"document": {"format": "pdf", "name": "a", "source": {"bytes": data}}}
        return {"modelId": "m", "messages": [{"role": "user", "content": [{"text": "Read it."}, document]}]}

    data = b"%PDF-1.4\n\xe2\xe3"
    assert printed(write("f.txt", repr(body(data)))) == body(base64.b64encode(data).decode())
