"""Trimming as a part of rescue's state machine, against providers that are plain functions."""

import base64
import itertools
import json
import re

import pytest

from tests.support import rescue as driver
from tests.support.long_talks import (
    PDF,
    PROFILES,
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
from tests.support.rescue import new_memory
from turngate.engine.rescue.attempts import Deliver
from turngate.model.edits import shrinking

every_api = pytest.mark.parametrize("api", PROFILES)


def rescue(api, body, provider, trim="always", **options):
    profile, model = PROFILES[api]
    return driver.rescue(body, api, provider, profile, model=model, trim=trim, **options)


def window(limit, words="prompt is too long: {} tokens > {} maximum", per_token=5):
    """This provider's tokens are longer than turngate's estimate has them."""
    return lambda body: (used := len(compact(body)) // per_token) > limit and words.format(used, limit)


def with_output(limit):
    def provider(body):
        used = len(compact(body)) // 4
        asked = {**body, **body.get("generationConfig", {}), **body.get("inferenceConfig", {})}
        output = next(value for key, value in asked.items() if key.startswith("max"))
        words = f"input length and `max_tokens` exceed context limit: {used} + {output} > {limit}"
        return used + output > limit and words

    return provider


def at_most(size, error):
    return lambda body: len(compact(body)) > size and error


def pictures(api, count, side=300):
    turns = (user(api, f"Look at {n}.", media(api, noise(side, n))) + answer(api) for n in range(count))
    return talk(api, list(itertools.chain(*turns))[:-1])


@every_api
def test_with_trim_off_the_overflow_is_named_and_passed_on(api):
    body = loop(api, 3, then=group(api, 9, filler("giant", 50_000)))
    done = rescue(api, body, window(8000), "off")
    assert (done.sent, done.step) == ([body], Deliver(first=True))
    size, cause = done.attempts.size, done.attempts.cause
    assert (size.unit, size.size, size.limit, len(size.largest)) == ("tokens", len(compact(body)) // 5, 8000, 3)
    assert size.largest[0][0].endswith(f"[{len(entries_of(api, body)) - 1}]")
    assert 9900 < size.largest[0][1] < 10_100
    assert cause.rule == "request_too_large"
    assert all(one in cause.message for one in ("its limit is 8,000", size.largest[0][0], 'trim = "stuck"'))


def test_the_rule_can_be_turned_off():
    assert not rescue("chat", loop("chat", 30), window(8000), rules={"request_too_large": "off"}).accepted


@every_api
@pytest.mark.parametrize("per_token", [2, 6])
def test_the_errors_numbers_give_one_deep_cut(api, per_token):
    done = rescue(api, loop(api, 60), window(8000, per_token=per_token))
    assert len(done.sent) == 2
    assert 3000 < len(compact(done.final)) // per_token < 5600
    assert done.rules == {"request_too_large"}


@every_api
@pytest.mark.parametrize("error", ["Input is too long for requested model", (413, "failed to parse request")])
def test_an_error_without_numbers_is_met_by_ratios(api, error):
    done = rescue(api, loop(api, 60), at_most(30_000, error))
    assert len(done.sent) <= 4
    assert filler("result59", 2000) in compact(done.final)


@every_api
def test_the_output_limit_is_lowered_if_a_useful_one_is_left(api):
    body = loop(api, 20, output=16_000)
    done = rescue(api, body, with_output(16_000))
    assert len(done.sent) == 2
    assert entries_of(api, done.final) == entries_of(api, body)


def test_an_output_limit_under_the_thinking_budget_is_of_no_use():
    turns = [*user("messages", "Go."), *group("messages", 0, filler("old", 60_000)), *answer("messages")]
    body = talk("messages", [*turns, *user("messages", "More.")], 8000)
    done = rescue("messages", {**body, "thinking": {"type": "enabled", "budget_tokens": 6000}}, with_output(20_000))
    assert (done.final["max_tokens"], done.final["thinking"]["budget_tokens"]) == (8000, 6000)


@every_api
def test_stuck_passes_the_first_overflow_on_and_trims_the_next(api):
    memory = new_memory()
    first = rescue(api, loop(api, 30), window(8000), "stuck", memory=memory)
    assert (len(first.sent), first.accepted) == (1, False)
    assert 'trim = "always"' in first.attempts.cause.message
    assert rescue(api, loop(api, 31), window(8000), "stuck", memory=memory).accepted


def test_after_the_agent_has_compacted_its_next_overflow_is_a_first_one():
    memory, provider = new_memory(), window(8000)
    assert [rescue("chat", loop("chat", 30), provider, "stuck", memory=memory).accepted for _ in "12"] == [False, True]
    summary = [*answer("chat", "So far, so good."), *user("chat", "Go on.")]
    compacted = loop("chat", 2, then=summary)
    assert rescue("chat", compacted, provider, "stuck", memory=memory).sent == [compacted]
    more = itertools.chain(*(group("chat", 100 + n, filler(n, 2000)) for n in range(40)))
    assert not rescue("chat", loop("chat", 2, then=[*summary, *more]), provider, "stuck", memory=memory).accepted


def test_another_conversation_with_the_same_opening_is_not_stuck():
    memory = new_memory()
    for word in ("one", "two"):
        body = talk("responses", [*user("responses", "Context."), *user("responses", filler(word, 90_000))])
        assert not rescue("responses", body, window(8000), "stuck", memory=memory).accepted


@every_api
def test_a_request_for_a_summary_gets_through_at_once(api):
    ask = "Your task is to create a detailed summary of the conversation so far."
    done = rescue(api, loop(api, 30, then=[*answer(api), *user(api, ask)]), window(8000), "stuck")
    assert ask in compact(done.final)


def test_so_does_one_that_a_reminder_follows():
    ask = [*user("chat", "Summarise our conversation."), {"role": "system", "content": "Be brief."}]
    assert rescue("chat", loop("chat", 30, then=[*answer("chat"), *ask]), window(8000), "stuck").accepted


def test_so_does_one_that_holds_the_history_in_one_message():
    text = filler("history", 90_000) + "\nThe messages above are a conversation to summarize."
    assert rescue("chat", talk("chat", user("chat", text)), window(8000), "stuck").accepted


@pytest.mark.parametrize("api", ["responses", "gemini"])
def test_replicas_make_the_same_cut_and_seldom_a_new_one(api):
    memories, stored, accepted, calls = [new_memory(), new_memory()], {}, [], 0
    for turn in range(10, 55):
        done = rescue(api, loop(api, turn, 600), window(3000), memory=memories[turn % 2], stored=stored)
        accepted.append(entries_of(api, done.final))
        calls += len(done.sent) - 1
    changed = sum(later[: len(earlier)] != earlier for earlier, later in itertools.pairwise(accepted))
    assert 0 < changed <= len(accepted) / 5
    assert calls <= 2 * changed
    assert "lorem" not in json.dumps([list(rows.values()) for rows in stored.values()])


def test_another_replica_knows_that_the_conversation_is_stuck():
    stored = {}
    assert [rescue("chat", loop("chat", 30), window(8000), "stuck", stored=stored).accepted for _ in "12"] == [0, 1]


def test_a_cut_is_not_repeated_once_trim_is_off_or_the_user_has_rewound():
    memory, anything = new_memory(), lambda body: None
    assert rescue("chat", loop("chat", 30), window(8000), memory=memory).accepted
    assert rescue("chat", loop("chat", 31), anything, memory=memory).final != loop("chat", 31)
    assert rescue("chat", loop("chat", 31), anything, "off", memory=memory).final == loop("chat", 31)
    assert rescue("chat", loop("chat", 25), anything, memory=memory).final == loop("chat", 25)


def test_a_trimmed_request_is_still_rescued_and_both_are_remembered():
    def provider(body):
        return window(8000)(body) or ("rs_29" in compact(body) and "The encrypted content could not be verified.")

    memory = new_memory()
    assert len(rescue("responses", loop("responses", 30), provider, memory=memory).rules) == 2
    later = rescue("responses", loop("responses", 31), provider, memory=memory)
    assert (len(later.sent), later.accepted) == (1, True)


def test_what_cannot_be_cut_gets_the_providers_own_error():
    body = {**talk("messages", user("messages", "Hello.")), "system": filler("rules", 90_000)}
    done = rescue("messages", body, window(8000))
    assert (done.sent, done.attempts.size.largest[0][0]) == ([body], "system")


@every_api
def test_too_many_pages_cost_the_old_pdf_and_nothing_else(api):
    turns = [*user(api, "See.", media(api, noise(20)), media(api, PDF, "application/pdf")), *answer(api)]
    provider = driver.refusing((PDF, "A maximum of 100 PDF pages may be provided."))
    done = rescue(api, talk(api, [*turns, *user(api, "And?")]), provider)
    assert len(done.sent) == 2
    assert noise(20) in compact(done.final)
    assert done.attempts.size[:4] == ("pages", 150, True, 100)


@every_api
def test_a_bare_refusal_of_much_media_is_taken_for_an_overflow(api):
    done = rescue(api, pictures(api, 5), at_most(1_500_000, '{"detail": "Bad Request"}'), "stuck")
    assert [one.strategy for one in done.attempts.tries] == ["first", "trim"]
    assert noise(300, 4) in compact(done.final)
    assert done.attempts.size.size == len(compact(pictures(api, 5)))


def test_a_guess_that_does_not_help_is_undone():
    body = {**pictures("chat", 5), "temperature": 0.5}
    done = rescue("chat", body, driver.refusing(("temperature", "Bad Request")))
    assert [one.strategy for one in done.attempts.tries[:3]] == ["first", "trim", "plain"]
    assert all(noise(300, n) in compact(done.final) for n in range(5))
    assert done.attempts.size is None


@pytest.mark.parametrize(("has_pillow", "sign"), [(True, "image/jpeg"), (False, "stood here")])
def test_rescue_shrinks_an_image_that_is_too_large(has_pillow, sign, monkeypatch):
    monkeypatch.setattr(shrinking, "find_spec", lambda name: has_pillow or None)
    body = talk("messages", user("messages", "See.", media("messages", noise(1200))))
    error = "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum: 5760000 bytes > 5242880 bytes"
    done = rescue("messages", body, at_most(5_242_880, error), "off")
    assert done.rules == {"image_too_large"}
    assert sign in compact(done.final)


def test_an_estimate_under_the_limit_is_not_called_too_many():
    body = talk("messages", user("messages", "Read.", media("messages", "JVBERi0xLjQK", "application/pdf")))
    message = rescue("messages", body, lambda _: "A maximum of 100 PDF pages may be provided.", "off").attempts.cause
    assert "counted more pages than turngate's estimate of 1, and its limit is 100." in message.message


@every_api
@pytest.mark.parametrize(("calls", "loses_history"), [(10, False), (60, True)])
def test_a_requested_total_includes_the_output_limit(api, calls, loses_history):
    def provider(body):
        total = len(compact(body)) // 4 + int(re.search(r'"max\w+":(\d+)', compact(body))[1])
        return total > 16_000 and f"Your request exceeded model token limit: 16000 (requested: {total})"

    body = loop(api, calls, output=32_000)
    done = rescue(api, body, provider)
    assert (len(done.sent), entries_of(api, done.final) != entries_of(api, body)) == (2, loses_history)


@every_api
def test_many_short_pdfs_give_way_too(api):
    short = base64.b64encode(b"%PDF-1.4\n" + b"<< /Type /Page >>\n" * 5).decode()
    turns = [*user(api, "See.", media(api, short, "application/pdf")), *answer(api)] * 21
    error = "A maximum of 100 PDF pages may be provided."
    done = rescue(api, talk(api, turns[:-1]), lambda body: compact(body).count(short) > 20 and error)
    assert (len(done.sent), compact(done.final).count(short)) == (2, 11)


@pytest.mark.parametrize("trim", ["off", "always"])
def test_a_bare_refusal_that_nothing_cures_is_named_as_a_possible_overflow(trim):
    body = talk("chat", user("chat", "Read.", media("chat", "JVBERi0x" * 200_000, "application/pdf")))
    done = rescue("chat", body, lambda _: "Bad Request", trim)
    assert (done.attempts.cause.rule, done.attempts.size.largest[0][0]) == ("request_too_large", "messages[1]")
    assert "mostly media, may be too many" in done.attempts.cause.message
