import pytest

from tests.support.shorthand import (
    chat,
    claude,
    drafted,
    mended,
    responses,
)
from turngate.apis.chat.examples import calls, tool
from turngate.apis.messages.examples import tool_result
from turngate.model.edits import fixes
from turngate.model.examples import ASK, say, text
from turngate.model.findings import Fault

HI = text("Hi")


def applied(fix, body, path, api="chat"):
    draft, context = drafted(body, api)
    changes = list(fix.apply(draft, context, [Fault(path, "")]))
    after = draft.body()
    assert bool(changes) == (after != body)
    return after


@pytest.mark.parametrize(
    ("body", "api", "name"),
    [
        (claude(), "messages", "max_tokens"),
        (chat(max_tokens="9"), "chat", "max_tokens"),
        (chat(max_tokens=5.0, max_completion_tokens=900), "chat", "max_tokens"),
        (claude(system="Be brief."), "messages", "system"),
    ],
)
def test_a_limit_that_cannot_move_and_an_essential_field_stay(body, api, name):
    assert mended(body, api, error=f"Unsupported parameter: '{name}'") is None


def test_the_rest_of_a_broken_turn_goes():
    body = chat(ASK, say("assistant", "Let me look."), calls("call_1", content="Now."))
    assert mended(body, "chat", "mistral", unanswered="drop", lossy=False) == chat(ASK)


def test_only_the_blamed_reasoning_goes():
    signed = say("assistant", "Yes.", reasoning_details=[{"data": "a"}])
    after = applied(fixes.DROPS_REASONING, chat(ASK, signed, ASK, signed), ("messages", 3, "reasoning_details", 0))
    assert after == chat(ASK, signed, ASK, say("assistant", "Yes."))


def test_the_clearing_of_thinking_goes_with_thinking():
    edits = [{"type": "clear_thinking_20251015"}, {"type": "clear_tool_uses_20250919"}]
    body = claude(thinking={"type": "adaptive"}, context_management={"edits": edits})
    assert applied(fixes.TURNS_THINKING_OFF, body, ("thinking",), "messages") == claude(
        context_management={"edits": edits[1:]}
    )


def test_every_tool_is_relaxed():
    body = chat(tools=[tool("a", strict=True), tool("b", strict=True), tool("c")])
    after = applied(fixes.RELAXES_EVERY_TOOL, body, ("tools",))
    assert after == chat(tools=[tool("a", strict=False), tool("b", strict=False), tool("c")])


@pytest.mark.parametrize(
    ("part", "words"),
    [
        ({"type": "input_text", "text": "Hi"}, "Hi"),
        ({"type": "mark", "id": "a"}, "(An earlier mark step.)"),
        (
            {"type": "document", "source": {"type": "text", "data": "Hi"}},
            '(An earlier document step: {"source":{"type":"text","data":"Hi"}})',
        ),
        (
            {"type": "web_search_tool_result", "content": [{"title": "Rain", "encrypted_content": "a"}]},
            '(An earlier web_search_tool_result step: {"content":[{"title":"Rain"}]})',
        ),
    ],
)
def test_what_can_be_read_of_a_part_stays(part, words):
    after = applied(
        fixes.REPLACES_THE_PART, claude(ASK, say("assistant", [part])), ("messages", 1, "content", 0), "messages"
    )
    assert after == claude(ASK, say("assistant", [text(words)]))


@pytest.mark.parametrize(("make", "api", "key"), [(chat, "chat", "messages"), (responses, "responses", "input")])
def test_a_part_of_reasoning_goes_without_the_text_beside_it(make, api, key):
    body = make(ASK, say("assistant", [{"type": "thinking", "thinking": "Clouds."}, HI]))
    assert applied(fixes.REPLACES_THE_PART, body, (key, 1, "content", 0), api) == make(ASK, say("assistant", [HI]))


def test_a_result_does_not_become_a_users_words():
    body = chat(say("user", [tool_result()]))
    assert applied(fixes.REPLACES_THE_PART, body, ("messages", 0, "content", 0)) == body


def test_a_note_keeps_text_and_leaves_a_files_bytes_out():
    item = {"type": "image_generation_call", "revised_prompt": "A" * 300, "result": "iVBORw0K" + "A" * 300}
    said = f'{{"revised_prompt":"{"A" * 300}","result":"(binary data)"}}'
    assert fixes.words_for(item) == f"(An earlier image_generation_call step: {said})"
