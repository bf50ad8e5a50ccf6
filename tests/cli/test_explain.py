import pytest


@pytest.mark.parametrize(
    ("text", "rule", "fix"),
    [
        ("empty_text_block", "empty_text_block", "Safe fix:"),
        ("Error code: 400 - messages: text content blocks must be non-empty", "empty_text_block", "Safe fix:"),
        (
            '{"error": {"metadata": {"raw": "{\\"message\\": \\"Invalid `signature` in `thinking` block\\"}"}}}',
            "reasoning_refused",
            "Lossy fix:",
        ),
        ("400 turngate: orphan_tool_result at messages[1]: ...", "orphan_tool_result", "Safe fix:"),
    ],
)
def test_a_rule_is_found_by_its_id_or_an_error(cli, text, rule, fix):
    done = cli("explain", text)
    assert (done.exit_code, done.stdout.partition(":")[0], fix in done.stdout) == (0, rule, True)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("The moon is full.", "no rule is known"),
        ("The moon is full.", "`turngate diagnose FILE`"),
        ("You exceeded your current quota", "no edit helps"),
        ("orphan_result", "nearest"),
        ("upstream_unreachable", "docs/relay.md"),
    ],
)
def test_no_rule_is_guessed(cli, text, said):
    done = cli("explain", text)
    assert (done.exit_code, done.stdout, said in done.stderr) == (2, "", True)


@pytest.mark.parametrize("error", ["prompt is too long", "413 Request Entity Too Large", "context_length_exceeded"])
def test_an_overflow_is_explained(cli, error):
    said = cli("explain", error).stdout
    assert said.startswith("request_too_large")
    assert "turngate trim" in " ".join(said.split())
