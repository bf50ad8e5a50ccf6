"""Saved conversations. Those in saved/ are the real agents' own, against the strict provider, with long strings cut."""

import json
from pathlib import Path

import pytest

from tests.formats.sessions import META, asks, call, chained, claude, codex, output, result, text, use

SAVED = Path(__file__).with_name("saved")
DANGLING = (("user", "Go"), ("assistant", use("a")), ("user", "Stop"), ("assistant", text("Yes.")))


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("claude_code.jsonl", "a Claude Code session"),
        ("codex.jsonl", "a Codex session"),
        ("gemini_cli.jsonl", "a Gemini CLI session"),
        ("pi.jsonl", "a pi session"),
        ("opencode.json", "an opencode session"),
    ],
)
def test_a_healthy_real_conversation_has_no_finding(cli, tmp_path, name, form):
    assert cli("check", SAVED / name).stdout == f"Checked 1 request: no findings. Read as {form}.\n"
    done = cli("repair", SAVED / name)
    assert f"read {form}, and printed a" in done.stderr
    assert cli("check", "-", input=done.stdout).exit_code == 0
    assert "Imported" in cli("sessions", "import", "--store", tmp_path / "db", "s", SAVED / name).stdout


def test_claude_code_results_beside_the_branch_are_found(found, printed, write):
    path = write(
        "s.jsonl",
        {"type": "brand-new"},
        claude("1", None, "user", "Go"),
        claude("2", "1", "assistant", use("a"), "m"),
        claude("3", "2", "assistant", use("b"), "m"),
        claude("4", "3", "user", result("b")),
        claude("5", "2", "user", result("a")),
        claude("6", "5", "assistant", use("dead")),
        claude("7", "6", "user", "A branch that was left"),
        claude("8", "5", "assistant", use("last")),
    )
    assert found(path) == []
    assert [one["content"] for one in printed(path)["messages"]] == [
        [text("Go")],
        [use("a"), use("b")],
        [result("b"), result("a")],
        [use("last")],
    ]


def test_claude_code_findings_point_at_the_line_of_the_block(cli, found, write):
    said = (("user", "Go"), ("assistant", use("a"), "m"), ("assistant", use("b"), "m"), ("user", result("a")))
    path = write("s.jsonl", *chained(*said, ("assistant", text("Done."))))
    assert found(path) == [("unanswered_tool_call", 3)]
    report = cli("check", path).stdout
    assert report.startswith(f"{path}:3\n") and "(line 3 in the file)" in report and "| line 4  user" in report


def test_what_claude_code_mends_is_a_note(cli, found, write):
    path = write("s.jsonl", *chained(*DANGLING, version="2.1.358"))
    assert found(path) == []
    assert "fixes this by itself on resume: unanswered_tool_call on line 2" in cli("check", path).stdout
    assert found(path, "--rule=unanswered_tool_call=reject") == [("unanswered_tool_call", 2)]


@pytest.mark.parametrize(
    "kept",
    [
        {"preservedMessages": {"anchorUuid": "s", "uuids": ["u3"]}},
        {"preservedSegment": {"anchorUuid": "s", "headUuid": "u3", "tailUuid": "u3"}},
    ],
)
def test_claude_code_compaction_keeps_what_it_names(printed, write, kept):
    boundary = {"type": "system", "subtype": "compact_boundary", "uuid": "b", "parentUuid": None}
    after = claude("s", "b", "user", "Summary", isCompactSummary=True), claude("n", "s", "user", "Next")
    path = write("s.jsonl", *chained(*DANGLING), {**boundary, "compactMetadata": kept}, *after)
    assert [one["content"] for one in printed(path)["messages"]] == [[text("Summary")], [text("Yes.")], [text("Next")]]


def test_subagents_are_apart(cli, found, printed, write):
    main = (
        claude("1", None, "user", "Go"),
        claude("2", "1", "assistant", use("t")),
        claude("3", "2", "user", result("t")),
    )
    path = write("s.jsonl", *main[:2], *chained(*DANGLING, isSidechain=True), main[2])
    assert found(path) == [("unanswered_tool_call", 4)]
    assert "(subagent u0)" in cli("check", path).stdout
    assert len(printed(path)["messages"]) == 3


def test_a_lost_parent_or_a_loop_hides_nothing(found, write):
    lines = chained(*DANGLING)
    lines[2]["parentUuid"], lines[0]["parentUuid"] = "lost", "u3"
    assert found(write("s.jsonl", *lines)) == [("unanswered_tool_call", 2)]


def test_lines_that_cannot_be_read_are_warnings(cli, found, write):
    first, second = chained(("user", "Go"), ("assistant", text("Yes.")))
    path = write("s.jsonl", first, "{oops", second, '{"parentUuid": "u1", "ty')
    assert found(path) == [("invalid_json", 2), ("invalid_json", 4)]
    done = cli("check", path)
    assert (done.exit_code, done.stdout.count("half written")) == (0, 1)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ({"type": "summary", "leafUuid": "x"}, "with no messages"),
        ({"type": "user", "uuid": "1", "parentUuid": None, "message": {"parts": []}}, "no message that can be read"),
    ],
)
def test_a_session_without_messages_is_not_clean(cli, write, line, words):
    done = cli("check", write("s.jsonl", line))
    assert (done.exit_code, words in done.stderr) == (2, True)


def test_codex_compaction_rollback_and_local_items(found, printed, write):
    path = write(
        "s.jsonl",
        META,
        *map(codex, (asks("Old"), call("a"), call("a"))),
        codex({"message": "", "replacement_history": [asks("Summary")]}, "compacted"),
        *map(codex, (asks("Kept"), {"type": "ghost_snapshot"}, asks("Undone"), call("b"), call("b"))),
        codex({"type": "thread_rolled_back", "num_turns": 1}, "event_msg"),
        codex({}, "brand-new"),
    )
    assert (found(path), printed(path)["input"]) == ([], [asks("Summary"), asks("Kept")])
    early = write("e.jsonl", *map(codex, (asks("Old"), call("a"))), codex({"message": "Summary"}, "compacted"))
    assert printed(early)["input"] == [asks("Old"), asks("Summary")]


def test_codex_mends_a_missing_output_and_not_a_reused_id(found, write):
    items = asks("Go"), call("a"), asks("Stop"), output("x"), call("b"), output("b"), call("b"), output("b")
    assert found(write("s.jsonl", META, *map(codex, items))) == [("reused_tool_call_id", 8)]


def pi(own, parent, role, content, **more):
    return {"type": "message", "id": own, "parentId": parent, "message": {"role": role, "content": content, **more}}


def test_pi(found, printed, write):
    calling = [{"type": "toolCall", "id": "a", "name": "read", "arguments": {}}]
    lines = [
        {"type": "session", "id": "s", "cwd": "."},
        pi("1", None, "toolResult", [], toolCallId="compacted away"),
        pi("2", "1", "user", "Kept"),
        {"type": "compaction", "id": "3", "parentId": "2", "summary": "Summary", "firstKeptEntryId": "2"},
        pi("4", "3", "toolResult", [], toolCallId="on a dead branch"),
        pi("5", "3", "assistant", calling, stopReason="aborted"),
    ]
    assert found(write("s.jsonl", *lines)) == []
    assert [one["content"] for one in printed(write("s.jsonl", *lines))["messages"]] == ["Summary", "Kept"]
    late = pi("6", "5", "toolResult", [text("ok")], toolCallId="a")
    assert found(write("s.jsonl", *lines, late)) == [("orphan_tool_result", 7)]


def test_gemini_cli_replays_its_records(printed, write):
    def said(own, kind, content, **more):
        return {"id": own, "timestamp": "t", "type": kind, "content": content, **more}

    calls = [{"id": "a", "name": "ls", "args": {}}]
    path = write(
        "s.jsonl",
        {"sessionId": "s", "projectHash": "h"},
        said("0", "user", "Replaced"),
        {"$set": {"messages": [said("1", "user", "Go"), said("2", "user", "/help"), said("i", "info", "Hi")]}},
        said("3", "gemini", ""),
        said("3", "gemini", "", toolCalls=calls),
        {"$patch": {"id": "3", "toolCalls": [{"id": "a", "result": "two files"}]}},
        said("4", "user", "Undone"),
        {"$rewindTo": "4"},
    )
    assert [one["parts"] for one in printed(path)["contents"]] == [
        [{"text": "Go"}],
        [{"functionCall": calls[0]}],
        [{"functionResponse": {"id": "a", "name": "ls", "response": {"output": "two files"}}}],
    ]


def test_opencode_after_compaction_with_the_lines_of_its_document(found, write):
    def message(own, role, *parts, **info):
        return {"info": {"id": own, "role": role, **info}, "parts": list(parts)}

    def tool(call_id, note):
        return {"type": "tool", "tool": "ls", "callID": call_id, "state": {"status": "running", "input": {}}, "n": note}

    messages = [
        message("1", "assistant", tool("x", 1), tool("x", 2)),
        message("2", "assistant", tool("a", 3)),
        message("3", "user", {"type": "compaction", "tail_start_id": "2"}),
        message("4", "assistant", text("Summary"), parentID="3", summary=True, finish="stop"),
        message("5", "assistant", tool("a", 4), error={"name": "APIError"}),
        message("6", "assistant", tool("a", 5)),
    ]
    document = json.dumps({"info": {}, "messages": messages}, indent=1)
    line = document[: document.rindex('"type": "tool"')].count("\n")
    assert found(write("s.json", document)) == [("reused_tool_call_id", line)]
