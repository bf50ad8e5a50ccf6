import base64
import copy
import io
import itertools
import json

import pytest
from PIL import Image

import turngate
from tests.support.long_talks import (
    PROFILES,
    SYSTEM,
    answer,
    compact,
    entries_of,
    filler,
    group,
    loop,
    media,
    noise,
    talk,
    user,
)
from turngate.engine.check import Checker
from turngate.model.edits import shrinking

every_api = pytest.mark.parametrize("api", PROFILES)


def trim(api, body, **limits):
    """Trim, and check what holds of every result."""
    options, before = dict(zip(("profile", "model"), PROFILES[api], strict=True)), copy.deepcopy(body)
    result = turngate.trim(body, api, **limits, **options)
    assert result.report.ok, result.report
    assert body == before
    assert turngate.check(result.body, api, **options).ok
    assert turngate.trim(result.body, api, **limits, **options).edits == []
    text = compact(result.body)
    assert len(text.encode()) <= limits.get("max_bytes", len(text.encode()))
    assert SYSTEM in text
    return text


@every_api
def test_a_request_that_fits_is_left_alone(api):
    body = loop(api, 5)
    assert trim(api, body, max_bytes=len(compact(body))) == compact(body)


@every_api
def test_the_oldest_results_give_way_to_notes_and_their_calls_stay(api):
    text = trim(api, loop(api, 20), max_bytes=30_000)
    assert "result0-start" not in text
    assert "This result, of 2,017 characters, was left out" in text
    assert all(f"file{number}" in text for number in range(20))
    assert filler("result18", 2000) in text


@every_api
def test_groups_are_dropped_only_when_notes_are_not_enough(api):
    text = trim(api, loop(api, 100), max_bytes=12_000)
    kept = [number for number in range(100) if f'file{number}\\"' in text or f'file{number}"' in text]
    assert kept == [0, *range(kept[1], 100)]
    assert f"({kept[1] - 1} old tool calls, and their results, were left out" in text
    assert filler("result99", 2000) in text
    assert "Read every file." in text
    if api == "responses":
        assert [number for number in range(100) if f'"rs_{number}"' in text] == kept


@every_api
def test_a_giant_result_loses_its_middle_and_nothing_else_is_touched(api):
    text = trim(api, loop(api, 2, then=group(api, 9, filler("giant", 300_000))), max_tokens=20_000)
    assert all(one in text for one in ("giant-start", "characters were left out here", "giant-end"))
    assert filler("result0", 2000) in text


@every_api
def test_a_giant_message_is_cut_last_and_other_words_stay(api):
    words = filler("other", 3000)
    entries = [*user(api, words), *answer(api), *user(api, filler("giant", 300_000))]
    text = trim(api, talk(api, entries), max_bytes=60_000)
    assert all(one in text for one in (words, "giant-start", "giant-end"))
    assert len(text) > 30_000


@every_api
def test_a_giant_message_stays_if_results_can_go_instead(api):
    words = filler("giant", 30_000)
    assert words in trim(api, loop(api, 20, then=[*answer(api), *user(api, words)]), max_bytes=45_000)


def test_input_that_is_one_string_is_cut_too():
    assert "giant-end" in trim("responses", talk("responses", filler("giant", 90_000)), max_bytes=9000)


@every_api
def test_long_old_arguments_become_notes_and_short_ones_stay(api):
    writes = (group(api, n, "ok", {"path": f"file{n}", "text": filler(f"text{n}", 5000)}) for n in range(6))
    text = trim(api, talk(api, [*user(api, "Write."), *itertools.chain(*writes)]), max_bytes=25_000)
    assert ("text0-start" in text, "file0" in text, "text5-end" in text) == (False, True, True)


@pytest.mark.parametrize(
    ("api", "flag"), [("messages", '"is_error":true'), ("gemini", '"error":"(This'), ("converse", '"status":"error"')]
)
def test_a_note_keeps_the_error_flag(api, flag):
    entries = [*user(api, "Go."), *group(api, 0, filler("bad", 900), failed=True), *group(api, 1, "ok")]
    body = talk(api, entries)
    text = trim(api, body, max_bytes=len(compact(body)) - 100)
    assert flag in text
    assert "bad-start" not in text


def pictures(api, count, side=300):
    turns = (user(api, f"Look at {n}.", media(api, noise(side, n))) + answer(api) for n in range(count))
    return talk(api, list(itertools.chain(*turns))[:-1])


@every_api
def test_images_are_shrunk_before_any_is_dropped(api):
    text = trim(api, pictures(api, 4), max_bytes=1_000_000)
    assert "/9j/" in text
    assert "left out" not in text
    assert noise(300, 3) in text


@every_api
def test_without_pillow_the_oldest_images_give_way_to_notes(api, monkeypatch):
    monkeypatch.setattr(shrinking, "find_spec", lambda name: None)
    text = trim(api, pictures(api, 4), max_bytes=1_000_000)
    assert [noise(300, n) in text for n in range(4)] == [False, False, True, True]
    assert "An image was left out here" in text
    assert "Look at 0." in text


@every_api
def test_an_image_is_not_counted_as_text(api):
    body = pictures(api, 4)
    assert trim(api, body, max_tokens=8000) == compact(body)


def test_media_beside_a_gemini_result_is_shrunk_or_left_out():
    body = loop("gemini", 3, 100)
    body["contents"][2]["parts"][0]["functionResponse"]["parts"] = [media("gemini", noise(300))]
    assert "/9j/" in trim("gemini", body, max_bytes=700_000 // 2)
    text = trim("gemini", body, max_bytes=5000)
    assert "result0-end" in text
    assert "inlineData" not in text


def test_a_group_that_declares_tools_or_holds_a_summary_stays():
    body = loop("messages", 60, 100)
    body["messages"][21]["content"].insert(0, {"type": "compaction", "content": "So far."})
    body["messages"][30]["content"][0]["content"] = [{"type": "tool_reference", "tool_name": "read"}]
    text = trim("messages", body, max_bytes=6000)
    assert all(one in text for one in ("So far.", "tool_reference", "old tool calls"))


def test_calls_whose_results_hold_no_text_are_dropped_with_a_note():
    shot = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{noise(60)}"}
    steps = (
        [
            {"type": "computer_call", "call_id": f"c{n}", "action": {"type": "screenshot"}},
            {"type": "computer_call_output", "call_id": f"c{n}", "output": shot},
        ]
        for n in range(6)
    )
    text = trim("responses", talk("responses", [*user("responses", "Go."), *itertools.chain(*steps)]), max_bytes=50_000)
    assert "old tool calls" in text
    assert '"c0"' not in text
    assert compact(shot) in text


@every_api
def test_what_cannot_fit_comes_back_whole_and_says_why(api):
    body = talk(api, [entry for n in range(40) for entry in (*user(api, filler(n, 500)), *answer(api))][:-1])
    result = turngate.trim(body, api, max_tokens=1000)
    assert (result.report.ok, result.body, result.edits) == (False, body, [])
    assert result.report.findings[0].rule == "request_too_large"
    assert "the limit is 1,000. Its largest parts are" in result.report.findings[0].message


@pytest.mark.parametrize("count", [len, lambda text: len(text.split()), lambda text: text.count("e")])
def test_the_callers_tokenizer_decides(count):
    body = loop("chat", 40)
    limit = count(compact(body)) // 3
    assert limit // 2 < count(trim("chat", body, max_tokens=limit, count=count)) <= limit


def test_a_broken_request_is_repaired_too():
    body = loop("chat", 20)
    del body["messages"][5]
    rules = {edit.rule for edit in turngate.trim(body, max_tokens=5000).edits}
    assert rules == {"unanswered_tool_call", "request_too_large"}


@pytest.mark.parametrize("limits", [{}, {"max_tokens": 0}, {"max_bytes": "9"}, {"max_tokens": True}])
def test_a_bad_limit_is_named(limits):
    with pytest.raises(ValueError, match="max_tokens, max_bytes or both"):
        turngate.trim(loop("chat", 1), **limits)


def test_a_growing_conversation_keeps_its_prefix_on_most_turns():
    api = "chat"
    sent = [entries_of(api, turngate.trim(loop(api, n, 500), api, max_bytes=14_000).body) for n in range(30, 80)]
    changed = sum(later[: len(earlier)] != earlier for earlier, later in itertools.pairwise(sent))
    assert 0 < changed <= len(sent) / 5


def test_the_work_grows_with_the_size_alone(monkeypatch):
    """Ten times the entries are read no more often."""
    reads, read = [], Checker.read
    monkeypatch.setattr(Checker, "read", lambda *arguments: reads.append(1) or read(*arguments))
    counts = []
    for calls in (40, 400):
        reads.clear()
        assert turngate.trim(json.dumps(loop("messages", calls, 500)), max_bytes=calls * 100).edits
        counts.append(len(reads))
    assert counts[1] <= counts[0] + 5


@pytest.mark.parametrize("level", ["warn", "reject"])
def test_an_image_over_the_providers_limit_is_shrunk_though_its_tokens_fit(level):
    Image.new("RGB", (9000, 90)).save(out := io.BytesIO(), "PNG")
    body = talk("messages", user("messages", "See.", media("messages", base64.b64encode(out.getvalue()).decode())))
    options = {"max_tokens": 100_000, "profile": "anthropic", "rules": {"image_too_large": level}}
    trimmed = turngate.trim(body, **options)
    assert ([edit.message for edit in trimmed.edits], trimmed.report.findings) == (["shrank this image."], [])
    assert turngate.trim(trimmed.body, **options).edits == []
    assert turngate.trim(body, max_tokens=100_000, profile="openai").edits == []


@pytest.mark.parametrize(
    "text",
    ["\x1b[0m" * 20_000, '"\n' * 30_000, "漢" * 9000 + "a" * 90_000 + "漢" * 9000, "a" + " " * 90_000],
    ids=["colours", "quotes", "dense ends", "padding"],
)
def test_a_giant_message_fits_however_its_characters_are_written(text):
    assert "Go." in trim(
        "chat", talk("chat", [*user("chat", text), *answer("chat"), *user("chat", "Go.")]), max_bytes=7000
    )


@pytest.mark.parametrize("count", [str.split, lambda _: None, lambda _: -1, lambda _: float("nan")])
def test_a_count_that_gives_no_number_of_tokens_is_refused(count):
    with pytest.raises(ValueError, match="count must return a number of tokens"):
        turngate.trim(loop("chat", 3), max_tokens=100, count=count)


def test_the_newest_image_is_shrunk_as_far_as_it_can_be(monkeypatch):
    body = talk("messages", user("messages", "See.", media("messages", noise(400))))
    assert "/9j/" in trim("messages", body, max_bytes=100_000)
    monkeypatch.setattr(shrinking, "find_spec", lambda name: None)
    assert "With the extra `images`" in turngate.trim(body, max_bytes=100_000).report.findings[0].message


def test_base64_in_lines_is_not_counted_as_text():
    data = base64.encodebytes(base64.b64decode(noise(200))).decode()
    assert turngate.trim(talk("messages", user("messages", "See.", media("messages", data))), max_tokens=2000).report.ok
