import pytest

import turngate
from tests.support.shorthand import (
    VAGUE,
    chat,
    claude,
    drafted,
    mended,
)
from tests.support.sites import Site, assert_site
from turngate.apis.chat.examples import round_trip
from turngate.apis.messages.examples import claude_round_trip, tool_result
from turngate.model.examples import ASK, say, text
from turngate.rules.provider.order import user_after_result

BRIEF, YES = say("system", "Be brief."), say("assistant", "Yes.")
OPENING, UNDERSTOOD = say("user", "(The start of this conversation was left out.)"), say("assistant", "(Understood.)")
QWEN, GEMMA, DEVSTRAL, OPUS = ({"model": name} for name in ("qwen3.6", "gemma-3", "devstral", "claude-opus-4-6"))
TRIP = round_trip("a1B2c3D4e")
SITES = [
    Site("empty_messages", "chat", "openai", {"messages": []}, "messages", "the list is empty", chat()),
    Site(
        "assistant_speaks_first",
        "chat",
        "gemini",
        chat(BRIEF, *TRIP[1:]),
        "messages[1]",
        "makes a call before any user has spoken",
        chat(YES, *TRIP),
        chat(BRIEF, OPENING, *TRIP[1:]),
        "function call turn comes immediately after a user turn",
    ),
    Site(
        "user_turn_missing",
        "chat",
        "generic",
        chat(BRIEF, **QWEN),
        "messages",
        "has no user message",
        chat(BRIEF, ASK, **QWEN),
        chat(BRIEF, OPENING, **QWEN),
        VAGUE,
    ),
    Site(
        "system_not_first",
        "chat",
        "generic",
        chat(ASK, BRIEF, **QWEN),
        "messages[1].role",
        "is not the first message",
        chat(BRIEF, ASK, **QWEN),
        chat(ASK, say("user", "Be brief."), **QWEN),
        VAGUE,
    ),
    Site(
        "roles_not_alternating",
        "chat",
        "generic",
        chat(ASK, ASK, **GEMMA),
        "messages[1]",
        "second user message in a row",
        chat(ASK, YES, ASK, **GEMMA),
        chat(say("user", f"{ASK['content']}\n\n{ASK['content']}"), **GEMMA),
        VAGUE,
    ),
    Site(
        "roles_not_alternating",
        "chat",
        "gemini",
        chat(ASK, YES, *TRIP[1:]),
        "messages[2]",
        "second assistant message in a row",
        chat(ASK, YES, YES, ASK),
        chat(ASK, {**TRIP[1], "content": "Yes."}, TRIP[2]),
        VAGUE,
    ),
    Site(
        "user_after_result",
        "chat",
        "generic",
        chat(*TRIP, ASK, **DEVSTRAL),
        "messages[3]",
        "directly follows a tool result",
        chat(*TRIP, YES, ASK, **DEVSTRAL),
        chat(*TRIP, UNDERSTOOD, ASK, **DEVSTRAL),
        VAGUE,
    ),
    Site(
        "trailing_assistant",
        "chat",
        "mistral",
        chat(ASK, YES),
        "messages[1]",
        "cannot continue from a final assistant message",
        chat(ASK, {**YES, "prefix": True}),
    ),
    Site(
        "trailing_assistant",
        "messages",
        "anthropic",
        claude(ASK, YES, **OPUS),
        "messages[1]",
        "cannot continue",
        claude(ASK, YES, fallback_credit_token="t", **OPUS),
    ),
    Site(
        "trailing_assistant", "chat", "llamacpp", chat(ASK, YES, YES), "messages[2]", "cannot continue", chat(ASK, YES)
    ),
    Site(
        "role_unsupported",
        "chat",
        "deepseek",
        chat(say("developer", "Be brief."), ASK),
        "messages[0].role",
        'refuses the role "developer"',
        chat(BRIEF, ASK),
        chat(BRIEF, ASK),
    ),
    Site(
        "role_unsupported",
        "chat",
        "openai",
        chat(say("developer", "Be brief."), model="o1-mini"),
        "messages[0].role",
        'refuses the role "developer"',
        chat(say("developer", "Be brief.")),
        chat(say("user", "Be brief."), model="o1-mini"),
    ),
]


@pytest.mark.parametrize("site", SITES, ids=repr)
def test_site(site):
    assert_site(site)


def test_a_prefill_that_the_caller_wrote_is_not_dropped():
    assert mended(chat(ASK, YES), "chat", "mistral", lossy=False) is None
    assert mended(chat(ASK, YES), "chat", "mistral") == chat(ASK, YES, say("user", "(Go on.)"))
    assert mended(chat(ASK, say("assistant", '{"rain": [')), "chat", "mistral") is None


@pytest.mark.parametrize(
    ("first", "second", "after"),
    [
        (say("user", "Hi", name="a"), say("user", "Ho", name="b"), None),
        (say("user", "Hi", name="a"), say("user", "Ho"), None),
        (say("user", "Hi", name="a"), say("user", "Ho", name="a"), [say("user", "Hi\n\nHo", name="a")]),
        (say("user", "Hi"), say("user", [text("Ho")]), [say("user", [text("Hi"), text("Ho")])]),
        (
            say("assistant", "Hi", reasoning_content="a"),
            say("assistant", "Ho", reasoning_content="b"),
            [say("assistant", "Hi\n\nHo", reasoning_content="a\n\nb")],
        ),
    ],
)
def test_neighbours_are_merged_unless_that_would_lose_something(first, second, after):
    opening = [ASK] if first["role"] == "assistant" else []
    fixed = mended(chat(*opening, first, second), error="roles must alternate")
    assert fixed == chat(*opening, *(after or [first, UNDERSTOOD, second]))


def test_a_run_of_neighbours_becomes_one_message():
    fixed = mended(chat(*(say("user", word) for word in "abc")), error="roles must alternate")
    assert fixed == chat(say("user", "a\n\nb\n\nc"))


def test_words_that_share_a_message_with_results_are_parted_from_them():
    draft, context = drafted(claude(*claude_round_trip()[:2], say("user", [tool_result(), text("Hi")])), "messages")
    changes = user_after_result.fixes[0].apply(draft, context, list(user_after_result.check(draft.view, context)))
    assert [path for path, _ in changes] == [("messages", 2, "content", 1)]
    assert draft.body() == claude(*claude_round_trip(), UNDERSTOOD, say("user", [text("Hi")]))


def test_a_request_that_asks_for_no_reply_may_be_empty():
    assert [finding.rule for finding in turngate.check({"input": []}).findings] == ["empty_messages"]
    assert turngate.check({"input": [], "generate": False}).findings == []
