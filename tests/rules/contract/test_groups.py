import pytest

from tests.support.shorthand import (
    chat,
    mended,
    responses,
)
from turngate.apis.chat.examples import calls, result, round_trip
from turngate.apis.responses.examples import OUTPUT, function_call
from turngate.model.edits.fixes import UNKNOWN_OUTCOME
from turngate.model.examples import ASK, say
from turngate.model.request.call_ids import new_id
from turngate.rules.contract.groups import LATE_RESULT

YES = say("assistant", "Yes.")


def both(first, second):
    return {
        "role": "assistant",
        "tool_calls": [*calls(first, name="one")["tool_calls"], *calls(second, name="two")["tool_calls"]],
    }


def again(place, words):
    fresh = new_id("call_1", f"late {place} -1")
    return calls(fresh, content=LATE_RESULT.format(id='"call_1"')), {**result(fresh), "content": words}


def test_names_show_which_result_is_whose():
    second = new_id("a", "1 1")
    body = chat(ASK, both("a", "a"), {**result("a"), "name": "two"}, {**result("a"), "name": "one"}, *round_trip())
    assert mended(body) == chat(
        ASK, both("a", second), {**result(second), "name": "two"}, {**result("a"), "name": "one"}, *round_trip()
    )


def test_one_result_for_two_different_calls_is_not_guessed_at():
    assert mended(chat(ASK, both("a", "a"), result("a"))) is None


def test_a_late_second_result_stays_behind_the_results_of_its_turn():
    before = (*round_trip(), calls("call_2"))
    body = chat(*before, {**result("call_1"), "content": "snow"}, result("call_2"))
    assert mended(body) == chat(*before, result("call_2"), *again(4, "snow"))


def test_a_result_does_not_move_back_past_the_assistants_words():
    body = chat(ASK, calls("call_1"), YES, result("call_1"))
    assert mended(body) == chat(
        ASK, calls("call_1"), {**result("call_1"), "content": UNKNOWN_OUTCOME}, YES, *again(3, "rain")
    )


def test_every_result_of_a_renamed_call_follows_it():
    call, output = function_call(call_id=new_id("call_1", 1)), {**OUTPUT, "call_id": new_id("call_1", 1)}
    body = responses(ASK, function_call(), OUTPUT, function_call(), OUTPUT, {**OUTPUT, "output": "snow"})
    assert mended(body, "responses") == responses(
        ASK, function_call(), OUTPUT, call, output, {**output, "output": "snow"}
    )


@pytest.mark.parametrize("first", ["a", ""])
def test_a_result_without_an_id_is_not_given_to_one_of_two_calls_by_a_guess(first):
    assert mended(chat(ASK, both(first, "b"), say("tool", "rain"))) is None


def test_a_result_without_an_id_goes_to_the_call_that_it_names():
    after = mended(chat(ASK, both("a", "b"), say("tool", "rain", name="two")))
    assert after == chat(
        ASK, both("a", "b"), {**result("b"), "name": "two"}, {**result("a"), "content": UNKNOWN_OUTCOME}
    )
