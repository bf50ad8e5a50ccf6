import json
import os
import pty
import subprocess
import tracemalloc

import pytest

from tests.support.bodies import APIS, BAD, GOOD, request, transcript
from tests.support.processes import COMMAND, run
from turngate.rules import shipped


def verdicts(done):
    return [
        (line["line"], [found["rule"] for found in line["findings"]])
        for line in map(json.loads, done.stdout.splitlines())
    ]


def test_the_report_draws_the_fault(cli, write):
    path = write("one.json", json.dumps(request("chat", "u a u a u c:a u r:a a u a u"), indent=2))
    done = cli("check", path)
    assert done.exit_code == 1
    assert done.stdout.splitlines()[:2] == [f"{path}:1", "error[interrupted_tool_group] at messages[6]"]
    assert done.stdout.splitlines()[4:] == [
        "              | ... 3 more",
        "  messages[3] | assistant",
        "  messages[4] | user",
        "  messages[5] | assistant  calls weather (a)",
        "  messages[6] | user",
        "              | ^^^^ interrupted_tool_group",
        "  messages[7] | tool       answers a",
        "  messages[8] | assistant",
        "  messages[9] | user",
        "              | ... 2 more",
        "",
        "Checked 1 request: 1 would be rejected.",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("indent", [None, 2])
def test_how_a_file_was_saved_changes_nothing(cli, tmp_path, encoding, indent):
    text = "\n\n".join(
        json.dumps({**body, "x": "\u00e9\u2028"}, indent=indent, ensure_ascii=False) for body in (GOOD, BAD)
    )
    (tmp_path / "f").write_bytes(f"\n{text}\n\n".replace("\n", "\r\n").encode(encoding))
    assert [rules for _, rules in verdicts(cli("check", tmp_path / "f", "--format=json"))] == [
        [],
        ["interrupted_tool_group"],
    ]


@pytest.mark.parametrize(
    "junk", ['{"messages": [', "oops", '{"a": "\\x"}', '{"messages": [{"role": "user", "content": "cut']
)
@pytest.mark.parametrize("at", [0, 1, 2])
def test_an_unreadable_line_is_reported_and_the_rest_checked(cli, write, junk, at):
    lines = [GOOD, GOOD]
    lines.insert(at, junk)
    done = cli("check", write("f.jsonl", *lines), "--format=json")
    assert verdicts(done) == [(number + 1, ["invalid_json"] * (number == at)) for number in range(3)]


@pytest.mark.parametrize("api", APIS)
def test_a_stored_conversation_may_end_on_a_call_and_a_request_may_not(cli, write, api):
    waiting = transcript(api, "u c:a,b r:a")
    assert cli("check", write("list.json", waiting), write("lines.jsonl", *waiting)).exit_code == 0
    assert cli("check", write("passed.json", transcript(api, "u c:a u"))).exit_code == 1
    assert cli("check", write("request.jsonl", request(api, "u c:a"))).exit_code == 1


def test_fine_tuning_lines(cli, write):
    lines = [{"messages": transcript("chat", spec)} for spec in ("u c:a", "u a", "u r:a")]
    done = cli("check", write("train.jsonl", *lines, {"input": lines[2]}), "--format=json", "--profile=anthropic")
    assert verdicts(done) == [(1, []), (2, []), (3, ["orphan_tool_result"]), (4, ["orphan_tool_result"])]


def test_batch_lines(cli, write):
    path = write(
        "batch.jsonl",
        {"custom_id": "one", "url": "/v1/embeddings", "body": {"input": [1]}},
        {"custom_id": "two", "url": "/v1/responses", "body": request("responses", "u c:a")},
        '{"url": "/v1/chat/completions", "body": {"messages": [], "messages": []}}',
        {"custom_id": "four", "params": request("messages", "u r:a")},
    )
    assert verdicts(cli("check", path, "--format=json")) == [
        (2, ["unanswered_tool_call"]),
        (3, ["ambiguous_key", "empty_messages"]),
        (4, ["orphan_tool_result"]),
    ]
    assert f"{path}:2 (two)" in cli("check", path).stdout


def test_a_har_export_takes_each_profile_from_its_host(cli, write):
    def entry(url, method="POST"):
        return {"request": {"method": method, "url": url, "postData": {"text": json.dumps(request(temperature=9))}}}

    urls = (
        "https://api.openai.com/v1/chat/completions",
        "http://localhost/v1/chat/completions",
        "https://example.com/",
    )
    path = write("f.har", json.dumps({"log": {"entries": [*map(entry, urls), entry(urls[0], "OPTIONS")]}}, indent=1))
    assert verdicts(cli("check", path, "--format=json")) == [(1, ["sampling_out_of_range"]), (1, [])]


def test_exit_codes_and_standard_input(cli, write, tmp_path):
    assert run("check", "-", input=json.dumps([GOOD, GOOD])).stdout == "Checked 2 requests: no findings.\n"
    assert cli("check", write("a.json", GOOD), "--history=public").exit_code == 1
    done = cli("check", tmp_path / "absent", write("prose", "Hello."), write("empty", ""), write("b.json", BAD))
    assert (done.exit_code, len(done.stderr.splitlines())) == (2, 3)
    assert "interrupted_tool_group" in done.stdout


def test_json_lines_are_not_held(cli, write):
    path = write("big.jsonl", "broken", *[request(pad="x" * 50_000)] * 800)
    tracemalloc.start()
    done = cli("check", path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "Checked 801 requests" in done.stdout
    assert peak < path.stat().st_size / 2


def test_a_terminal_gets_a_progress_bar(write):
    reading, writing = pty.openpty()
    subprocess.run(
        [*COMMAND, "check", write("big.jsonl", *[request(pad="x" * 50_000)] * 100)], stderr=writing, check=True
    )
    assert b"%" in os.read(reading, 4096)
    os.close(reading)
    os.close(writing)


def test_repair_prints_the_request_and_the_edits_apart(cli, write):
    done = cli("repair", write("f.json", '{"n": 1e400, ' + json.dumps(BAD)[1:]))
    assert done.stdout.startswith('{"n":1e400,')
    assert json.loads(done.stdout)["messages"] == transcript("chat", "u c:a r:a u")
    assert (done.exit_code, "interrupted_tool_group at messages[2]" in done.stderr) == (0, True)
    assert json.loads(cli("repair", write("list.json", BAD["messages"])).stdout) == transcript("chat", "u c:a r:a u")
    done = cli("repair", write("f.json", request("chat", "u c:a,a r:a R:a r:a")))
    assert (done.exit_code, done.stdout, "duplicate_tool_call_id" in done.stderr) == (1, "", True)


def test_repair_loses_no_line_of_a_batch(cli, write):
    lines = [
        json.dumps(GOOD),
        '{"url": "/v1/embeddings", "body": {}}',
        "broken",
        json.dumps(request(tool_choice="required")),
    ]
    done = cli("repair", write("f.jsonl", *lines, {"custom_id": "x", "url": "/v1/chat/completions", "body": BAD}))
    assert (done.exit_code, done.stdout.splitlines()[:4]) == (1, lines)
    assert json.loads(done.stdout.splitlines()[4])["custom_id"] == "x"


def test_project(cli, write):
    done = cli("project", write("f.json", request("messages", "u c:a r:a a", tools=[])))
    assert json.loads(done.stdout) == request("messages", "u a")
    assert "2 of 4 messages left; also removed tools" in done.stderr


def test_rules_and_explain(cli):
    assert "too_many_tools" not in cli("rules").stdout
    assert "too_many_tools" in cli("rules", "--profile", "openai").stdout
    assert all(rule.remedy[:12] in cli("explain", rule.id).stdout for rule in shipped().rules.values())
    done = cli("explain", "orphan")
    assert (done.exit_code, "orphan_tool_result" in done.stderr) == (2, True)


def test_repair_takes_each_profile_from_a_har_exports_host(cli, write):
    sent = {"method": "POST", "url": "https://api.openai.com/v1/chat/completions"}
    path = write(
        "f.har", {"log": {"entries": [{"request": {**sent, "postData": {"text": json.dumps(request(temperature=9))}}}]}}
    )
    done = cli("repair", path)
    assert (done.exit_code, "sampling_out_of_range" in done.stderr) == (1, True)
    assert cli("repair", path, "--profile=generic").exit_code == 0


def test_joined_files_and_bad_bytes_spoil_no_other_line(cli, tmp_path):
    line = (json.dumps(GOOD) + "\n").encode("utf-8-sig")
    (tmp_path / "f").write_bytes(line + b'{"model": "\xe9"}\n' + line)
    assert verdicts(cli("check", tmp_path / "f", "--format=json")) == [(1, []), (2, ["invalid_json"]), (3, [])]
