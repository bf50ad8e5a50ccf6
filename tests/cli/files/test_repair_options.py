"""--lossy, --error and --model, and what the library says of a body that it did not read."""

import json

import pytest

import turngate

ASK = {"role": "user", "content": "Hi"}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
SIGNED = {
    "model": "claude-sonnet-4-5",
    "max_tokens": 2048,
    "messages": [ASK, {"role": "assistant", "content": [THOUGHT, {"type": "text", "text": "Yes?"}]}, ASK],
}
BAD_SIGNATURE = "messages.1.content.0: Invalid `signature` in `thinking` block"


def test_lossy_mends_what_the_error_confirms(cli, write):
    result = cli("repair", write("a.json", SIGNED), "--lossy", "--error", BAD_SIGNATURE)
    assert result.exit_code == 0 and "(lossy)" in result.stderr
    assert json.loads(result.stdout) == turngate.repair(SIGNED, lossy=True, error=BAD_SIGNATURE).body != SIGNED


def test_a_confirmed_fault_without_an_allowed_fix_is_named(cli, write):
    result = cli("repair", write("a.json", SIGNED), "--error", BAD_SIGNATURE)
    rule = turngate.repair(SIGNED, error=BAD_SIGNATURE).report.findings[0].rule
    assert (result.exit_code, result.stdout) == (1, "") and f"error[{rule}]" in result.stderr
    assert "--lossy allows a fix" in result.stderr


def test_an_overflow_leads_to_trim(cli, write):
    result = cli("repair", write("a.json", SIGNED), "--error", "prompt is too long: 210000 tokens > 200000 maximum")
    assert "turngate trim FILE" in result.stderr


def test_an_error_that_leads_to_no_edit_says_so(cli, write):
    result = cli("repair", write("a.json", SIGNED), "--lossy", "--error", "Your credit balance is too low")
    assert (result.exit_code, json.loads(result.stdout)) == (0, SIGNED)
    assert "nothing was changed" in result.stderr


def test_model_selects_the_rules(cli, write):
    path = write("a.json", {"model": "my-deployment", "messages": [ASK], "max_tokens": 9})
    assert "max_tokens" not in cli("check", path, "--api", "chat", "--profile", "openai").stdout
    named = ("--api", "chat", "--profile", "openai", "--model", "o3")
    assert "max_tokens" in cli("check", path, *named).stdout
    assert json.loads(cli("repair", path, *named).stdout)["max_completion_tokens"] == 9
    assert json.loads(cli("project", path, "--model", "o3").stdout)["messages"] == [ASK]


VERCEL = {"role": "assistant", "content": [{"type": "tool-call", "toolCallId": "c", "toolName": "f", "input": {}}]}
CHAT_CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
MIXED = [
    {"role": "assistant", "tool_calls": [CHAT_CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "ok"},
    {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "f", "input": {}}]},
]


@pytest.mark.parametrize(("middle", "named"), [([VERCEL], "Vercel AI SDK"), (MIXED, "holds calls or results in")])
def test_the_library_calls_no_unread_body_clean(middle, named):
    body = {"model": "m", "messages": [ASK, *middle, ASK]}
    repaired = turngate.repair(body)
    with pytest.raises(turngate.RequestRejected) as raised:
        turngate.project(body)
    for report in (turngate.check(body), repaired.report, raised.value.report):
        assert not report.ok and any(one.rule == "invalid_shape" and named in one.message for one in report.findings)
    assert (repaired.body, repaired.edits) == (body, [])
    assert not any(named in one.message for one in turngate.check(body, "chat").findings)
