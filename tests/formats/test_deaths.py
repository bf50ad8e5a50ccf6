"""Conversations that ended on an error which the agent saved."""

import base64
import json
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.formats.sessions import META, asks, call, chained, claude, codex, output, result, text, use

SIGNATURE = "API Error: 400 messages.1.content.0: Invalid `signature` in `thinking` block"
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01" + bytes(4_000_000)).decode()
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
ANSWER = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes."}]}


def error_line(uuid, parent, words, **more):
    line = claude(uuid, parent, "assistant", text(words), isApiErrorMessage=True, **more)
    return {**line, "message": {**line["message"], "model": "<synthetic>"}}


def claude_ending_on(words, **more):
    said = chained(("user", "Hi"), ("assistant", [THOUGHT, text("Hello.")]), ("user", "Go on"))
    return [*said, error_line("e", "u2", words, **more)]


def failed(message, name="other"):
    return codex({"type": "task_complete", "error": {"message": message, "codex_error_info": name}}, "event_msg")


def refused(words):
    return failed(json.dumps({"error": {"message": words, "type": "invalid_request_error"}}))


def codex_ending_on(*ending):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAAA"}
    return [META, *map(codex, (asks("Hi"), thought, call("a"), output("a"), ANSWER, asks("Go on"))), *ending]


LOST = refused("The encrypted content for item rs_1 could not be verified.")
LIMITED = failed("exceeded retry limit, last status: 429 Too Many Requests", {"response_too_many_failed_attempts": {}})


@pytest.fixture
def save(tmp_path):
    def save(lines, name="s.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
        return str(tmp_path / name)

    return save


@pytest.fixture
def dead(cli):
    def dead(path, *options):
        done = cli("check", path, "--format=json", *options)
        line = json.loads(done.stdout.splitlines()[0])
        assert (done.exit_code, line["ok"]) == ((1, False) if line["dead"] else (0, True))
        return line["dead"]

    return dead


@pytest.mark.parametrize(
    ("lines", "gone"),
    [
        (claude_ending_on(SIGNATURE), "c2ln"),
        (claude_ending_on("Something else", errorDetails=SIGNATURE, apiErrorStatus=400), "c2ln"),
        ([*claude_ending_on(SIGNATURE), claude("n", "e", "user", "Hello?")], "c2ln"),
        ([*claude_ending_on(SIGNATURE), claude("n", "e", "user", "?"), error_line("f", "n", "API Error: 529")], "c2ln"),
        (codex_ending_on(LOST), "gAAAA"),
        (codex_ending_on(LOST, codex(asks("Hello?")), LIMITED), "gAAAA"),
        (chained(("user", [IMAGE, text("Go on")]), ("assistant", "Nice.")), PNG),
        (chained(("user", "Go on"), ("assistant", use("a")), ("user", result("a", [IMAGE]))), PNG),
        ([*chained(("user", [IMAGE, text("Go on")])), error_line("e", "u0", "Image was too large. Go back.")], PNG),
    ],
    ids=range(9),
)
def test_the_command_that_check_gives_cures_the_conversation(cli, save, dead, lines, gone):
    path = save(lines, "it's $here.jsonl")
    command = shlex.split(dead(path)["command"])
    assert command == ["turngate", "repair", path, "--write", "--lossy"]
    assert cli(*command[1:-1]).exit_code == 1
    assert cli(*command[1:]).exit_code == 0
    mended = Path(path).read_text()
    assert (gone in mended, "Go on" in mended, dead(path)) == (False, True, None)
    assert "needs no repair" in cli(*command[1:]).stderr


@pytest.mark.parametrize(
    "lines",
    [
        [*claude_ending_on(SIGNATURE), claude("n", "e", "user", "Again"), claude("r", "n", "assistant", "Back.")],
        [*claude_ending_on(SIGNATURE), claude("n", "u1", "user", "Instead")],
        claude_ending_on("API Error: 529 Overloaded", apiErrorStatus=529),
        claude_ending_on("You've hit your limit, resets 3pm", error="rate_limit"),
        claude_ending_on("Request timed out"),
        claude_ending_on("Not logged in. Please run /login", error="authentication_failed"),
        claude_ending_on("Credit balance is too low", apiErrorStatus=400),
        claude_ending_on("An image was removed.", apiError="media_removed", apiErrorStatus=400),
        [
            *chained(("user", [IMAGE])),
            error_line("e", "u0", "Image base64 size (9.5MB) exceeds API limit (5MB)."),
            claude("n", "e", "user", "Again"),
            claude("r", "n", "assistant", "Back."),
        ],
        codex_ending_on(LIMITED),
        codex_ending_on(refused("The 'gpt-5' model is not supported when using Codex with a ChatGPT account.")),
        codex_ending_on(failed("stream disconnected before completion")),
        codex_ending_on(failed("unexpected status 401 Unauthorized: no")),
        codex_ending_on(LOST, codex(asks("Again")), codex(ANSWER)),
        codex_ending_on(LOST, codex({"type": "thread_rolled_back", "num_turns": 1}, "event_msg")),
        codex_ending_on(LOST, codex({"message": "A summary."}, "compacted")),
        codex_ending_on(codex({"type": "task_complete", "error": 7}, "event_msg")),
    ],
    ids=range(17),
)
def test_an_error_that_passes_or_was_got_over_is_no_death(cli, save, dead, lines):
    path = save(lines)
    assert dead(path) is None
    assert "needs no repair" in cli("repair", path, "--write", "--lossy").stderr


@pytest.mark.parametrize(
    "lines",
    [
        claude_ending_on("Prompt is too long"),
        claude_ending_on("Request too large (max 32MB). Go back."),
        codex_ending_on(failed("Codex ran out of room.", "context_window_exceeded")),
    ],
)
def test_an_overflow_is_trimmed_and_repair_does_not_claim_to_cure_it(cli, save, dead, lines):
    path = save(lines)
    assert shlex.split(dead(path)["command"])[:4] == ["turngate", "trim", path, "--to"]
    done = cli("repair", path, "--write", "--lossy")
    assert (done.exit_code, "still cannot go on" in done.stderr) == (1, True)


def test_the_size_to_trim_to_follows_the_errors_numbers(save, dead):
    def tokens(used):
        error = error_line("e", "u0", f"prompt is too long: {used} tokens > 200000 maximum")
        return int(dead(save([*chained(("user", "word " * 70_000)), error]))["command"].split()[-2])

    assert (tokens(200_001), tokens(400_000)) == (70_000, 35_000)


def test_an_edit_that_misses_the_cause_leaves_the_error_in_the_file(cli, save, dead):
    lines = chained(("user", "Hi"), ("assistant", [THOUGHT, use("a:1")]), ("user", result("a:1")), ("user", "Go on"))
    path = save([*lines, error_line("e", "u3", SIGNATURE)])
    assert dead(path)["command"].endswith("--lossy")
    assert cli("repair", path, "--write").exit_code == 0
    assert dead(path)["command"].endswith("--lossy")


@pytest.mark.parametrize("ending_on", [lambda said: codex_ending_on(refused(said)), claude_ending_on])
def test_a_warning_does_not_hide_an_error_that_names_no_fault(cli, save, dead, ending_on):
    path = save(ending_on("API Error: 400 Computer says no."))
    found = dead(path)
    assert ("Computer says no." in found["cause"], found["cause"].endswith("is a guess)")) == (True, True)
    assert "error[" not in cli("check", path).stdout


def test_a_folder_lists_the_dead_newest_first(cli, save, tmp_path):
    def on(day, lines):
        return [{**line, "timestamp": f"2026-03-{day}T12:00:00Z"} for line in lines]

    filtered = failed("Flagged.", "invalid_prompt")
    odd = save(on(11, [META, codex(asks("Hi")), refused("Computer says\x1b[2J no.")]), "a.jsonl")
    save(on(13, codex_ending_on(filtered, codex(asks("Why?")), filtered)), "b.jsonl")
    save(on(14, codex_ending_on(LIMITED)), "c.jsonl")
    broken = save(on(12, chained(("user", "Hi"), ("assistant", use("a:1")), ("user", result("a:1")))), "d.jsonl")
    done = cli("check", tmp_path)
    heading, *entries, summary = done.stdout.split("\n\n")[-5:]
    assert (done.exit_code, heading) == (1, "3 conversations cannot go on, newest first:")
    assert summary.startswith("Checked 4 requests: 3 would be rejected")
    assert [entry.splitlines()[2].strip() for entry in entries] == [
        'In the agent, go back to before your message on line 7, "Go on".',
        f"turngate repair {broken} --write",
        f"turngate diagnose {odd}",
    ]
    assert "tool_call_id_pattern" in entries[1]
    assert "refused: Computer says\\x1b[2J no." in entries[2]
    lines = [json.loads(line) for line in cli("check", tmp_path, "--format=json").stdout.splitlines()]
    assert [Path(line["file"]).stem for line in lines] == ["c", "b", "d", "a"]
    assert lines[1]["dead"] == {
        "time": "2026-03-13T12:00:00+00:00",
        "kind": "policy",
        "cause": "stopped by a content filter: Flagged.",
        "error_line": 10,
        "command": None,
        "go_back_to_line": 7,
    }


def test_the_command_keeps_the_options_and_names_any_file(save, dead):
    path = save(claude_ending_on(SIGNATURE), "a\n\x1b'é.jsonl")
    command = dead(path, "--profile", "bedrock", "--rule", "empty_text_block=off")["command"]
    assert command.isprintable()
    words = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command}"], text=True).split("\0")
    assert words[2:-1] == [path, "--write", "--lossy", "--profile", "bedrock", "--rule", "empty_text_block=off"]


def test_the_providers_words_are_shown_even_if_the_agents_prefix_is_longer(dead, save):
    said = 'API Error: 400 {"type": "error", "error": {"message": "Bad request"}}'
    assert dead(save(claude_ending_on(said)))["cause"].startswith("refused: Bad request")
