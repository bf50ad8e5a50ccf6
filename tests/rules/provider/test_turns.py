"""The rules that only a refusal shows, and that no plain step covers or can cure."""

import pytest

from tests.support import native
from tests.support.bodies import APIS, key, request
from tests.support.shorthand import chat, claude, mended, note_for, picture, repaired, responses
from turngate.apis.chat.examples import round_trip, tool
from turngate.model.examples import ASK, say, text

REPETITIVE = "Repetitive tool calls detected in the conversation history."
ALTERNATE = "Conversation roles must alternate user/assistant/user/assistant/..."
UNREADABLE = "The encrypted content for item {} could not be verified."


def causes(*arguments, **options):
    result = repaired(*arguments, **options)
    assert result.edits == []
    return [(finding.rule, finding.param) for finding in result.report.findings if finding.severity == "reject"]


@pytest.mark.parametrize("api", APIS)
def test_a_run_of_identical_calls_is_folded_once_the_user_has_spoken(api):
    run = "u c:a r:a c:b r:b c:c r:c"
    assert mended(request(api, run), api, error=REPETITIVE) is None
    after = str(mended(request(api, f"{run} c:d R:d u"), api, error=REPETITIVE)[key(api)])
    assert (after.count("SECRET-RESULT r"), after.count("SECRET-RESULT R"), after.count("made 3 times")) == (1, 1, 1)


@pytest.mark.parametrize("spec", ["u c:a r:a u c:b r:b u", "u c:a,b r:a r:b c:c,d r:c r:d u"])
def test_calls_that_are_no_run_stay(spec):
    assert mended(request("chat", spec), error=REPETITIVE) is None


def test_text_and_calls_are_parted_on_converse():
    asked, call, result = native.entry("converse", "user", "Hi"), native.call("converse"), native.result("converse")
    body = native.body(
        "converse", asked, native.entry("converse", "assistant", "Hm.", call), native.entry("converse", "user", result)
    )
    error = "messages.1.content: Conversation blocks and tool use blocks cannot be provided in the same turn."
    contents = [one["content"] for one in mended(body, "converse", error=error)["messages"]]
    assert contents[1:] == [[{"text": "Hm."}], [{"text": "(Go on.)"}], [call], [result]]


def test_a_model_without_tools_is_named_and_left():
    assert causes(chat(tools=[tool()]), error="llama:latest does not support tools") == [("tools_unsupported", "tools")]
    assert causes(chat(*round_trip()), error=ALTERNATE) == [("tools_unsupported", "messages[2]")]
    assert [edit.rule for edit in repaired(chat(ASK, *round_trip()), error=ALTERNATE).edits] == [
        "roles_not_alternating"
    ]


def test_a_summary_that_the_provider_cannot_read_is_named_and_left():
    summary = {"type": "compaction", "id": "cmp_1", "encrypted_content": "gAAAA"}
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAAA"}
    body = responses(summary, thought, say("assistant", "Yes."), ASK)
    assert causes(body, "responses", error=UNREADABLE.format("cmp_1")) == [("compaction_refused", "input[0]")]
    assert mended(body, "responses", error=UNREADABLE.format("rs_1")) == responses(
        summary, say("assistant", "Yes."), ASK
    )


def test_clearing_thinking_that_is_not_on():
    error = "`clear_thinking_20251015` strategy requires `thinking` to be enabled"
    asked = {"context_management": {"edits": [{"type": "clear_thinking_20251015"}]}}
    assert mended(claude(**asked), "messages", error=error) == claude(context_management={"edits": []})
    assert mended(claude(**asked, thinking={"type": "adaptive"}), "messages", error=error, lossy=False) is None


@pytest.mark.parametrize(
    "error",
    ["request contains 11 images, exceeding the maximum of 8 allowed per request", "No more than 8 images, please."],
)
def test_the_oldest_images_go_by_the_errors_own_number(error):
    images = [picture(f"https://example.com/{number}.png") for number in range(11)]
    after = mended(chat(say("user", images)), error=error)
    assert after == chat(say("user", [*[text(note_for("image_url"))] * 4, *images[4:]]))


def test_the_last_tools_go_by_the_errors_own_number():
    tools = [tool(name) for name in ("a", "b", "c", "d", "get_weather")]
    forced = {"type": "function", "function": {"name": "d"}}
    after = mended(chat(*round_trip(), tools=tools, tool_choice=forced), error="This model takes at most 3 tools.")
    assert after["tools"] == [tools[0], *tools[3:]]
