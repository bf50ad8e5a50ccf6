"""Transcripts in a larger document, in a folder, and in a HAR export with their replies."""

import base64
import json
import random

import pytest

from tests.formats.sessions import chained, use
from tests.fuzz import files as fuzz
from tests.support.bodies import BAD, GOOD, request, transcript
from turngate.formats import paths

FINE, BROKEN = transcript("chat", "u a"), transcript("chat", "u c:a u")


@pytest.mark.parametrize(
    ("document", "path"),
    [
        ({"runs": [{"traj": FINE}, {"traj": BROKEN}]}, "runs[*].traj"),
        ([{"id": 1, "traj": FINE}, {"id": 2, "traj": BROKEN}], "[*].traj"),
        ({"model": "m", "input": "A task", "log": {"a.b": json.dumps(BROKEN)}}, 'log["a.b"]'),
        ({f"task {n}": {"messages": FINE if n else BROKEN} for n in range(9)}, "[*].messages"),
        ({"request": {"payload": request("chat", "u c:a u")}}, "request.payload.messages"),
    ],
)
def test_the_suggested_path_finds_the_fault(cli, found, write, document, path):
    file = write("f.json", document)
    done = cli("check", file)
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert path in done.stderr
    assert found(file, "--path", path) == [("unanswered_tool_call", 1)]
    assert path in cli("check", file, "--path", "nowhere").stderr


def test_a_match_is_named_by_its_line_and_path(cli, printed, write):
    path = write("f.json", f'{{"runs": [\n{json.dumps(FINE)},\n{json.dumps(BROKEN)}]}}')
    assert cli("check", path, "--path", "$.runs.*").stdout.startswith(f"{path}:3 (runs[1])")
    assert printed(path, "--path", ".runs[-2]") == {"messages": FINE}


def test_a_path_to_something_else_is_not_clean(cli, write):
    path = write("f.json", {"runs": [{"score": 1}], "name": "x"})
    assert [cli("check", path, "--path", one).exit_code for one in ("runs", "name", "runs[", "runs[0]")] == [2] * 4
    assert paths.parse("a[]['b c'].*[0]") == ("a", None, "b c", None, 0)


def test_a_folder(cli, write, tmp_path):
    assert "found no conversation" in cli("check", tmp_path).stderr
    (tmp_path / "deep").mkdir()
    broken = write("deep/s.jsonl", *chained(("user", "Go"), ("assistant", use("a")), ("user", "Stop")))
    write("good.json", GOOD)
    for name, value in {"settings.json": {"model": "m"}, "a.txt": "Hello", "b.log": "", "s.jsonl.bak": BAD}.items():
        write(name, value)
    done = cli("check", tmp_path)
    assert (done.exit_code, done.stderr, done.stdout.splitlines()[0]) == (1, "", f"{broken}:2")
    assert "Checked 2 requests: 1 would be rejected." in done.stdout
    assert "Skipped 4 files with no conversation." in done.stdout


CALLS = [{"index": n, "id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}} for n in (0, 1)]
WHOLE = json.dumps(
    {"choices": [{"message": {"role": "assistant", "tool_calls": CALLS}, "finish_reason": "tool_calls"}]}
)
STREAM = f"data: {WHOLE.replace('message', 'delta')}\n\ndata: [DONE]\n\n"


@pytest.mark.parametrize(
    "content",
    [{"text": WHOLE}, {"text": STREAM}, {"text": base64.b64encode(STREAM.encode()).decode(), "encoding": "base64"}],
)
def test_the_replies_of_a_har_export(cli, write, content):
    sent = {"method": "POST", "url": "http://localhost/v1/chat/completions", "postData": {"text": json.dumps(GOOD)}}
    entries = [{"request": sent, "response": {"status": status, "content": content}} for status in (200, 400)]
    path = write("f.har", {"log": {"entries": entries}})
    done = cli("check", path)
    assert (done.exit_code, "error[reply_duplicate_call_id]" in done.stdout) == (1, True)
    assert "Checked 2 requests and 1 reply: 1 with a broken reply." in done.stdout
    first, second = map(json.loads, cli("check", path, "--format=json").stdout.splitlines())
    assert (first["ok"], first["reply"]["ok"], second["reply"]) == (True, False, None)


def test_no_damage_to_a_file_raises():
    chance, seeds = random.Random(1), fuzz.seeds()
    for _ in range(600):
        fuzz.files(fuzz.damaged(chance.choice(seeds), chance))


def test_a_request_whose_model_stood_in_the_path_may_not_end_on_a_call(found, write):
    call = {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {}}}]}
    contents = [{"role": "user", "parts": [{"text": "Hi"}]}, call]
    assert ("unanswered_tool_call", 1) in found(write("f.jsonl", {"contents": contents}))
    assert ("unanswered_tool_call", 1) not in found(write("list.json", contents))
