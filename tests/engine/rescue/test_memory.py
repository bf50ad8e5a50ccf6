"""What is remembered is exact, ages, and is the same on every worker."""

import json

import pytest

from tests.support.rescue import BARE, Clock, new_memory, refusing, rescue
from tests.support.shorthand import chat, picture
from turngate.apis.chat.examples import round_trip, tool
from turngate.engine.rescue import memory as remembering
from turngate.model.examples import ASK, say, text

YES = say("assistant", "Yes.")


def pdf(name):
    return {"type": "file", "file": {"file_data": f"data:application/pdf;base64,{name}"}}


def calls(memory, provider, *bodies, **options):
    """Return how many calls each of these requests took."""
    done = [rescue(body, "chat", provider, memory=memory, **options) for body in bodies]
    assert all(one.accepted for one in done)
    return [len(one.sent) for one in done]


def growing(body, turns, *more):
    return [{**body, "messages": [*body["messages"], *[*(more or [YES]), ASK] * turn]} for turn in range(turns)]


def test_a_lesson_is_about_that_file_and_no_other():
    memory, provider = new_memory(), refusing(("LOCKED", "messages.0.content.1: the PDF is password protected"))
    locked, good = (chat(say("user", [text("Read it."), pdf(name)])) for name in ("LOCKED", "GOOD"))
    assert calls(memory, provider, *growing(locked, 3)) == [2, 1, 1]
    assert rescue(good, "chat", provider, memory=memory).sent == [good]
    later = {**locked, "messages": [*locked["messages"], YES, good["messages"][0]]}
    assert ["GOOD" in json.dumps(one) for one in rescue(later, "chat", provider, memory=memory).sent] == [True]


def test_what_was_only_a_suspect_is_kept_where_the_others_are_absent():
    memory, provider = new_memory(), refusing(("bad.png", "Could not process image"))
    good = picture("https://example.com/good.png")
    calls(memory, provider, chat(say("user", [good, picture("https://example.com/bad.png")])))
    assert rescue(chat(say("user", [good])), "chat", provider, memory=memory).sent == [chat(say("user", [good]))]


def test_what_is_new_since_the_last_accepted_request_is_blamed_first():
    memory, provider = new_memory(), refusing(("bad.png", "Could not process image"))
    first = chat(say("user", [picture("https://example.com/good.png")]), temperature=0)
    second = {**first, "messages": [*first["messages"], YES, say("user", [picture("https://example.com/bad.png")])]}
    for error in ("Could not process image", BARE):
        calls(memory := new_memory(), provider, first)
        done = rescue(second, "chat", refusing(("bad.png", error)), memory=memory)
        assert (len(done.sent), done.final["messages"][0], done.attempts.decision.changes) == (
            2,
            first["messages"][0],
            (2, False, False),
        )


def test_a_corrected_tool_comes_back():
    memory, provider = new_memory(), refusing(("WRONG", "Invalid tool: tools.1"))
    wrong, right = (chat(tools=[tool("a"), tool("b", description=words)]) for words in ("WRONG", "Right."))
    assert calls(memory, provider, wrong, wrong) == [2, 1]
    assert rescue(right, "chat", provider, memory=memory).sent == [right]


def test_an_options_value_is_remembered_for_the_model_and_another_value_is_not():
    memory, provider = new_memory(), refusing(('"stop": [""]', "Invalid value for 'stop'"))
    bodies = [chat(say("user", "a"), stop=[""]), chat(say("user", "b"), stop=[""]), chat(stop=[""], model="other")]
    assert calls(memory, provider, *bodies) == [2, 1, 2]
    assert rescue(chat(say("user", "a"), stop=["."]), "chat", provider, memory=memory).final["stop"] == ["."]


def test_a_lower_limit_is_not_raised_to_the_cap():
    memory, provider = (
        new_memory(),
        refusing(("99999", "max_tokens is too large: 99999. This model supports at most 8192")),
    )
    sent = [rescue(chat(max_tokens=asked), "chat", provider, memory=memory).sent for asked in (99999, 20000, 100)]
    assert [[body["max_tokens"] for body in one] for one in sent] == [[99999, 8192], [8192], [100]]


def test_a_step_that_loses_nothing_serves_new_conversations_that_have_the_fault():
    memory, provider = new_memory(), refusing(('"call.1"', BARE))
    assert calls(memory, provider, chat(*round_trip("call.1")), chat(say("user", "b"), *round_trip("call.1")[1:])) == [
        2,
        1,
    ]
    untouched = chat(say("user", [text("Hi")]))
    assert rescue(untouched, "chat", provider, memory=memory).sent == [untouched]


def test_a_conversation_that_works_is_not_rewritten_for_what_another_has_learnt():
    memory, provider = new_memory(), refusing(('"call.1"', BARE))
    before, after = growing(chat(say("user", "b"), *round_trip("call_1")[1:]), 2)
    calls(memory, provider, before, chat(*round_trip("call.1")))
    assert rescue(after, "chat", provider, memory=memory).sent == [after]


def test_a_loss_found_blind_is_kept_once_it_has_been_needed_twice():
    turns = growing(chat(say("user", [text("Hi"), picture()]), temperature=0), 4)
    assert calls(new_memory(), refusing(("sky.png", BARE)), *turns) == [3, 2, 1, 1]
    memory = new_memory()
    calls(memory, refusing(("sky.png", BARE)), turns[0])
    assert [rescue(turn, "chat", refusing(), memory=memory).sent for turn in turns[1:]] == [
        [turn] for turn in turns[1:]
    ]


@pytest.mark.parametrize(
    ("error", "counts"),
    [(BARE, [1, 2, 3, 1, 1]), ("Unknown field: 'reasoning_content'", [1, 2, 1, 1, 1])],
)
def test_a_fault_that_each_turn_brings_anew_soon_costs_nothing(error, counts):
    turns = [
        chat(ASK, *(one for at in range(count) for one in ({**YES, "reasoning_content": f"Hm {at}."}, ASK)))
        for count in range(5)
    ]
    assert calls(new_memory(), refusing(('"reasoning_content"', error)), *turns) == counts


def test_use_does_not_renew_a_lesson():
    clock, provider, body = Clock(), refusing(("seed", "Unknown parameter: 'seed'")), chat(seed=1)
    memory, counts = remembering.Memory(clock), []
    for _ in range(4):
        counts += calls(memory, provider, body)
        clock.now += remembering.MAX_AGE / 1000 * 0.4
    assert counts == [2, 1, 1, 2]


def test_the_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(remembering, "MAX_DIGESTS", 100)
    memory = new_memory()
    calls(memory, refusing(), *(chat(say("user", str(number))) for number in range(50)))
    assert len(memory.recall(b"s").pages) == 10


def test_the_store_gets_no_text_and_a_row_that_cannot_be_read_is_passed_over():
    stored, provider = {}, refusing(("SECRET", "messages.0.content.1: the PDF is password protected"))
    body = chat(say("user", [text("Read it."), pdf("SECRET")]))
    calls(new_memory(), provider, body, stored=stored)
    assert "SECRET" not in repr(stored)
    for rows in stored.values():
        rows[b"odd"] = '{"rule": 1}'
    done = rescue(body, "chat", provider, stored=stored)
    assert [one.strategy for one in done.attempts.tries] == ["first", "remembered"]


def test_an_option_that_went_along_with_the_cure_is_not_taken_from_other_conversations():
    memory, provider = new_memory(), refusing(('"uri"', BARE), ("reasoning_content", BARE))
    rich = tool(parameters={"type": "object", "properties": {"link": {"type": "string", "format": "uri"}}})
    body = chat(ASK, {**YES, "reasoning_content": "Hm."}, ASK, reasoning_effort="high", tools=[rich])
    assert calls(memory, provider, *growing(body, 3))[1:] == [2, 1]
    other = chat(say("user", "b"), reasoning_effort="high")
    assert rescue(other, "chat", provider, memory=memory).sent == [other]


def refusing_once():
    errors = iter([BARE])
    return lambda body: next(errors, None)


def test_two_chance_refusals_of_different_values_teach_nothing():
    memory = new_memory()
    for temperature in (0, 1):
        calls(memory, refusing_once(), chat(say("user", str(temperature)), temperature=temperature))
    assert rescue(chat(temperature=1), "chat", refusing(), memory=memory).sent == [chat(temperature=1)]


@pytest.mark.parametrize(("between", "kept"), [(0, True), (1, False)])
def test_an_option_that_has_worked_between_two_chance_refusals_is_kept(between, kept):
    options = {"memory": new_memory(), "stored": {}}
    for name, provider, temperature in (
        ("a", refusing_once(), 0),
        ("b", refusing(), between),
        ("c", refusing_once(), 0),
    ):
        rescue(chat(say("user", name), temperature=temperature), "chat", provider, **options)
    assert ("temperature" in rescue(chat(temperature=0), "chat", refusing(), **options).final) == kept


def test_a_conversation_that_works_keeps_its_prefix_when_it_comes_to_resemble_a_refused_one():
    memory, provider = new_memory(), refusing(('"mood"', BARE))
    calls(memory, provider, chat(*round_trip("call_1"), {**YES, "mood": 1}, ASK))
    before, after = growing(chat(say("user", "b"), *round_trip("call_2")[1:]), 2, {**YES, "annotations": []})
    assert [rescue(one, "chat", provider, memory=memory).sent for one in (before, after)] == [[before], [after]]


@pytest.mark.parametrize(
    ("option", "beside", "error"),
    [
        ({"reasoning_effort": "high"}, {"tools": [tool()]}, "Function tools with reasoning_effort are not supported."),
        ({"temperature": 0}, {"thinking": {"type": "enabled"}}, "`temperature` may only be 1 if thinking is enabled."),
        ({"logprobs": True}, {"stream": True}, "logprobs is not supported with streaming"),
    ],
)
def test_an_option_that_is_refused_beside_another_field_is_kept_in_other_conversations(option, beside, error):
    memory, provider = new_memory(), refusing((f'"{next(iter(option))}"', error))
    assert calls(memory, provider, *growing(chat(**option, **beside), 2)) == [2, 1]
    other = chat(say("user", "b"), **option)
    assert rescue(other, "chat", refusing(), memory=memory).sent == [other]
