"""Nothing that was not read is called clean."""

import json

import pytest

from tests.support.bodies import GOOD, request, transcript
from tests.support.cases import labelled, needs_cases, recorded
from turngate.formats.forms import foreign_form

ASK = {"role": "user", "content": "Time?"}


def said(**fields):
    return {"role": "assistant", **fields}


VERCEL = [ASK, said(content=[{"type": "tool-call", "toolCallId": "k", "toolName": "clock"}]), ASK]
DOCUMENTS = [
    ("reply", {"object": "response", "model": "m", "instructions": "Be brief.", "output": []}),
    ("streamed reply", 'data: {"choices": []}'),
    ("ShareGPT", {"conversations": [{"from": "human", "value": "Time?"}]}),
    ("is in a form", [{"type": "ToolCallRequestEvent", "source": "agent"}]),
    ("is in a form", [said(blocks=[{"block_type": "tool_call"}])]),
    ("is in a form", [said(parts=[{"kind": "call"}])]),
    ("is in a form", {"name": "a-package"}),
    ("From line 1, it is not JSON", "Some prose,\nand more."),
]
SESSIONS = [
    ("Claude Code's output", [{"type": "user", "session_id": "s", "uuid": "u", "message": ASK}]),
    ("is in a form", [{"level": "info"}] * 1500),
]
UNKNOWN = [said(toolCalls=[{"id": "k"}])]
CHAT_CALL, MESSAGES_CALL = transcript("chat", "u c:a r:a"), transcript("messages", "c:b u")
MIXED = {"model": "m", "messages": CHAT_CALL + MESSAGES_CALL}


@pytest.fixture(params=["check", "repair", "project", "import"])
def command(request, tmp_path):
    return ("sessions", "import", "--store", tmp_path / "db", "s") if request.param == "import" else (request.param,)


@pytest.mark.parametrize(("name", "lines"), [*((name, [value]) for name, value in DOCUMENTS), *SESSIONS])
def test_a_file_in_another_form_gets_one_line(cli, write, command, name, lines):
    done = cli(*command, write("f", *lines))
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert name in done.stderr
    assert "does not read" in done.stderr


def test_a_foreign_line_among_requests_is_reported_by_number(cli, write):
    path = write("f.jsonl", "oops", GOOD, {"messages": UNKNOWN}, {"level": "info"}, GOOD)
    done = cli("check", path)
    assert (done.exit_code, f"{path}:3 is in a form" in done.stderr) == (2, True)
    assert all(f"{path}:{number}\n" in done.stdout for number in (1, 4))
    assert "Checked 4 requests: 2 would be rejected, 1 more not read." in done.stdout
    done = cli("repair", path)
    assert (done.exit_code, done.stdout) == (2, path.read_text())


def test_the_summary_counts_a_file_that_was_not_read(cli, write):
    assert cli("check", write("a", GOOD), write("b", UNKNOWN)).stdout == "Checked 1 request: 1 more not read.\n"


def test_a_request_that_is_cut_short_is_still_a_broken_request(cli, write):
    done = cli("check", write("f.json", json.dumps(GOOD, indent=1)[:-9]))
    assert (done.exit_code, "invalid_json" in done.stdout) == (1, True)


def test_what_is_merely_new_passes(cli, write):
    messages = [
        {"role": "narrator", "content": [{"type": "hologram"}, {"text": "Hi."}], "additional_kwargs": {}},
        {**ASK, "parts": [{"type": "text", "text": "Time?"}]},
    ]
    extras = {"sessionId": "s", "type": "x", "payload": {}, "contents": [], "modelId": "m"}
    novel = {"model": "m", "input": [{"type": "hologram"}]}
    done = cli("check", write("f.jsonl", {"model": "m", "messages": messages, **extras}, messages, novel))
    assert (done.exit_code, "Checked 3 requests" in done.stdout) == (0, True)


@needs_cases
def test_no_real_request_is_foreign():
    assert [case["id"] for case in (*labelled(), *recorded()) if foreign_form(case["body"])] == []


def test_as_request_takes_the_bytes_as_the_proxy_would(cli, write):
    assert cli("check", "--as-request", write("f", {"model": "m", "messages": VERCEL})).exit_code == 0
    assert "invalid_json" in cli("check", "--as-request", write("f", GOOD, GOOD)).stdout


def test_two_apis_fit_and_their_verdicts_differ(cli, write):
    path = write("f.json", request("chat", "s u"))
    done = cli("check", path, "--profile=anthropic")
    assert "fits both Chat and Messages, and was read as Chat. As Messages it would be rejected" in done.stdout
    assert (done.exit_code, "no findings" in done.stdout) == (0, False)
    (other,) = json.loads(cli("check", path, "--profile=anthropic", "--format=json").stdout)["other_apis"]
    assert (other["api"], other["ok"], other["unread"]) == ("messages", False, False)
    for options in ((), ("--profile=anthropic", "--api=chat"), ("--profile=openai",)):
        assert cli("check", path, *options).stdout == "Checked 1 request: no findings.\n"


@pytest.mark.parametrize(
    ("value", "api"),
    [
        (MIXED, "messages"),
        (MIXED["messages"], "messages"),
        ({"model": "m", "input": transcript("chat", "u c:a u")}, "chat"),
        ({**GOOD, "input": transcript("responses", "u c:a u")}, "responses"),
    ],
)
def test_a_mix_of_two_tool_protocols_is_not_clean(cli, write, value, api):
    done = cli("check", write("f.json", value))
    assert (done.exit_code, "were not checked" in done.stdout, "no findings" in done.stdout) == (2, True, False)
    (other,) = json.loads(cli("check", write("f.json", value), "--format=json").stdout)["other_apis"]
    assert (other["api"], other["ok"], other["unread"]) == (api, False, True)


def test_a_mix_needs_its_api_named(cli, write, command):
    assert cli(*command, write("f.json", MIXED)).exit_code == 2
    assert cli(*command, write("f.json", MIXED), "--api=chat").exit_code == 0
