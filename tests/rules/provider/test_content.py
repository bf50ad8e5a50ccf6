import pytest

import turngate
from tests.support.shorthand import (
    PNG,
    VAGUE,
    chat,
    claude,
    mended,
    note_for,
    picture,
    responses,
)
from tests.support.sites import Site, assert_site
from turngate.apis.chat.examples import calls, round_trip, tool
from turngate.apis.messages.examples import claude_round_trip, tool_result, tool_use
from turngate.apis.responses.examples import OUTPUT, function_call
from turngate.model.examples import ASK, say, text

HI, MARK = text("Hi"), {"type": "ephemeral"}
THOUGHT = {"type": "thinking", "thinking": "Clouds.", "signature": "c2lnbmVk"}
IMAGE = {"type": "image", "source": {"type": "url", "url": "https://example.com/sky.png"}}
FLASH = "deepseek-v4-flash"
WANTS_STRING = "content: Input should be a valid string"


def user(*parts):
    return say("user", list(parts))


def between(content):
    return claude(ASK, say("assistant", content), ASK)


def answered(content, ask=ASK):
    return chat(ask, calls("call_1"), say("tool", content, tool_call_id="call_1"))


SITES = [
    Site(
        "content_part_missing_type",
        "chat",
        "openai",
        chat(user("Hi", {"text": "Ho"})),
        "messages[0].content[0].type",
        "has no type",
        chat(user(HI)),
        chat(user(HI, text("Ho"))),
    ),
    Site(
        "empty_text_block",
        "messages",
        "anthropic",
        claude(user(HI, text("", cache_control=MARK))),
        "messages[0].content[1].text",
        "is empty",
        claude(ASK, say("assistant", [text("")])),
        claude(user(text("Hi", cache_control=MARK))),
    ),
    Site(
        "empty_text_block",
        "messages",
        "anthropic",
        claude(user(text(""), text(""))),
        "messages[0].content[0].text",
        "is empty",
        claude(user(HI, text(" "))),
        claude(user(text("(empty)"))),
    ),
    Site(
        "empty_text_block",
        "messages",
        "anthropic",
        between([text("")]),
        "messages[1].content[0].text",
        "is empty",
        between([HI]),
        claude(ASK, ASK),
    ),
    Site(
        "empty_text_block",
        "messages",
        "anthropic",
        between([THOUGHT, text("")]),
        "messages[1].content[1].text",
        "is empty",
        between([THOUGHT, HI]),
        between([THOUGHT, text("(empty)")]),
    ),
    Site(
        "empty_text_block",
        "messages",
        "anthropic",
        claude(system=[text(""), HI]),
        "system[0].text",
        "is empty",
        claude(system=[HI]),
        claude(system=[HI]),
        VAGUE,
    ),
    Site(
        "empty_text_block",
        "messages",
        "anthropic",
        claude(user(IMAGE, text(" "))),
        "messages[0].content[1].text",
        "is blank",
        claude(user(IMAGE, text(" "), HI)),
        claude(user(IMAGE)),
        VAGUE,
    ),
    Site(
        "empty_message_content",
        "messages",
        "anthropic",
        claude(say("user", "")),
        "messages[0].content",
        "this user message is empty",
        claude(ASK, say("assistant", "")),
        claude(say("user", "(empty)")),
    ),
    Site(
        "empty_message_content",
        "messages",
        "anthropic",
        between([]),
        "messages[1].content",
        "this assistant message is empty",
        between("Yes."),
        claude(ASK, ASK),
        VAGUE,
    ),
    Site(
        "content_part_unsupported",
        "chat",
        "deepseek",
        chat(user(HI, picture()), model=FLASH),
        "messages[0].content[1]",
        'takes no part of type "image_url"',
        chat(user(HI), model=FLASH),
        chat(user(HI, text(note_for("image_url"))), model=FLASH),
        VAGUE,
    ),
    Site(
        "content_part_unsupported",
        "chat",
        "ollama",
        chat(user(picture())),
        "messages[0].content[0]",
        "does not fetch images. Send the image as a data: URL.",
        chat(user(picture(f"data:image/png;base64,{PNG}"))),
        chat(user(text(note_for("image_url")))),
        VAGUE,
    ),
    Site(
        "lone_surrogate",
        "messages",
        "anthropic",
        claude(say("user", "Hi \ud83d")),
        "messages[0].content",
        "half of a surrogate pair",
        claude(say("user", "Hi \U0001f600")),
        claude(say("user", "Hi \ufffd")),
    ),
    Site(
        "content_list_refused",
        "chat",
        "generic",
        answered([HI, HI], user(HI)),
        "messages[2].content",
        "is a list of parts",
        answered("Hi"),
        answered("Hi\nHi", user(HI)),
        f"messages.2.{WANTS_STRING}",
    ),
    Site(
        "content_list_refused",
        "chat",
        "generic",
        answered([HI], user(HI, picture())),
        "messages[2].content",
        "is a list of parts",
        answered("Hi", user(HI, picture())),
        answered("Hi", user(HI, picture())),
        WANTS_STRING,
    ),
    Site(
        "content_list_refused",
        "chat",
        "generic",
        chat(user("Hi", text("Ho"), 7, {"rain": True})),
        "messages[0].content",
        "is a list of parts",
        chat(),
        chat(say("user", 'Hi\nHo\n7\n{"rain":true}')),
        f"user {WANTS_STRING}",
    ),
    Site(
        "null_field",
        "chat",
        "llamacpp",
        chat(tools=[tool(description=None)]),
        "tools[0].function.description",
        "is null",
        chat(tools=[tool(description="")]),
        chat(tools=[tool()]),
        VAGUE,
    ),
    Site(
        "null_field",
        "responses",
        "xai",
        responses(ASK, function_call(status=None), OUTPUT),
        "input[1].status",
        "is null",
        responses(ASK, function_call(), OUTPUT),
        responses(ASK, function_call(), OUTPUT),
        VAGUE,
    ),
]


@pytest.mark.parametrize("site", SITES, ids=repr)
def test_site(site):
    assert_site(site)


def test_a_part_without_text_gets_no_type():
    assert mended(chat(user({"image_url": {"url": "https://example.com/sky.png"}})), "chat", "openai") is None


def test_a_message_with_calls_is_not_empty():
    assert mended(chat(*round_trip()), error="content cannot be empty") is None


def test_a_result_is_not_joined_into_a_users_words():
    assert mended(chat(user(HI, tool_result())), error=f"messages.0.{WANTS_STRING}") is None


def test_a_type_that_is_a_list_is_mended_inside_a_result():
    def body(kind):
        return claude(*claude_round_trip(content=[{"type": kind, "text": "rain"}]), model="claude-sonnet-4-5")

    rule, param = "content_part_missing_type", "messages[2].content[0].content[0].type"
    assert_site(
        Site(rule, "messages", "openrouter", body(["text"]), param, "not a string", body("text"), body("text"), VAGUE)
    )


@pytest.mark.parametrize("block", [{"type": "text", "content": "Oslo"}, {**text(""), "value": "Oslo"}])
def test_a_text_block_whose_words_are_in_another_field_is_not_removed(block):
    assert mended(claude(user(block, HI)), "messages", "anthropic") is None
    assert mended(claude(user(text("", index=1), HI)), "messages", "anthropic") == claude(user(HI))


def test_whitespace_in_system_text_passes():
    assert turngate.check(claude(system=[text(" ")]), profile="anthropic").findings == []


def test_many_blank_blocks_beside_text_pass():
    """Looking through the message again for each block would take minutes."""
    report = turngate.check(claude(user(*[text(" ")] * 30_000, HI)), profile="anthropic")
    assert [finding.rule for finding in report.findings] == ["giant_entry"]


def test_an_image_in_a_result_that_has_to_be_a_string_moves_to_a_user_message():
    *_, result, shown = mended(answered([HI, picture()]), error=f"messages.2.{WANTS_STRING}")["messages"]
    assert (result["content"].partition("\n")[0], shown["role"], shown["content"][1]) == ("Hi", "user", picture())


def test_the_place_of_a_lone_surrogate_names_no_key_of_the_arguments():
    def body(note):
        return claude(ASK, say("assistant", [tool_use(input={"ada@example.com": note})]), user(tool_result()))

    repaired = turngate.repair(body("Hi \ud83d"), profile="anthropic")
    assert ([edit.param for edit in repaired.edits], repaired.body) == (
        ["messages[1].content[0].input"],
        body("Hi \ufffd"),
    )
