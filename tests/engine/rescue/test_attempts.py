"""What the state machine sends, and in which order."""

import json

import pytest

from tests.support.bodies import request
from tests.support.rescue import BARE, new_memory, refusing, rescue
from tests.support.shorthand import chat, picture
from turngate.apis.chat import examples
from turngate.engine.rescue import budget
from turngate.engine.rescue.attempts import Deliver
from turngate.model.examples import ASK, say, text

RICH = {"type": "object", "properties": {"link": {"type": "string", "format": "uri"}}}
# Each of these is a fault, with the step that takes it out.
FAULTS = {
    '"call.1"': "plain_spelling",
    '"system"': "plain_order",
    '"temperature"': "plain_options",
    '"reasoning_content"': "plain_history",
    '"format": "uri"': "plain_schemas",
    "sky.png": "plain_media",
}


def everything():
    """A valid request that gives every step something to rewrite."""
    asked, called, answered = examples.round_trip("call.1")
    history = [say("user", [text("Hi"), picture()]), {**called, "reasoning_content": "Hm."}, answered]
    return chat(
        *history,
        say("assistant", "Rain."),
        say("system", "Be brief."),
        asked,
        temperature=0,
        tools=[examples.tool(parameters=RICH)],
    )


def bare(*faults):
    return refusing(*((fault, BARE) for fault in faults))


@pytest.mark.parametrize(("fault", "step"), FAULTS.items())
def test_a_bare_error_costs_only_the_step_that_was_needed(fault, step):
    done = rescue(everything(), "chat", bare(fault))
    assert (done.rules, done.step) == ({step}, Deliver(first=False))
    assert [other in json.dumps(done.final) for other in FAULTS] == [other != fault for other in FAULTS]


def test_two_faults_that_cost_nothing_are_mended_before_anything_is_given_up():
    done = rescue(everything(), "chat", bare('"call.1"', '"system"'))
    assert (len(done.sent), done.rules) == (4, {"plain_spelling", "plain_order"})


@pytest.mark.parametrize("attempts", [2, 5, 10])
def test_the_last_try_has_every_step(attempts):
    done = rescue(everything(), "chat", bare(*FAULTS), attempts=attempts)
    assert (done.accepted, len(done.sent), done.rules) == (True, attempts, set(FAULTS.values()))


def test_a_smaller_limit_is_tried_before_the_attempts_run_out():
    body = chat(*examples.round_trip("call.1"), ASK, temperature=0, max_tokens=9000)
    assert rescue(body, "chat", bare("9000"), attempts=9).final == {**body, "max_tokens": 4096}


def test_one_attempt_is_no_rescue():
    assert len(rescue(everything(), "chat", bare("sky.png"), attempts=1).sent) == 1


def test_a_step_is_kept_if_the_error_changes():
    done = rescue(everything(), "chat", refusing(('"call.1"', "It hurts."), ('"temperature"', "It is too warm.")))
    assert done.rules == {"plain_spelling", "plain_options"}


def test_a_step_that_brings_an_error_of_its_own_is_undone_in_the_end():
    body = chat(*examples.round_trip("call.1"), temperature=0)

    def provider(sent):
        return "The id is not mine." if "call.1" not in json.dumps(sent) else BARE if "temperature" in sent else None

    assert rescue(body, "chat", provider).rules == {"plain_options"}


def test_a_step_can_be_turned_off():
    assert not rescue(everything(), "chat", bare("sky.png"), rules={"plain_media": "off"}).accepted


def test_words_that_find_nothing_do_not_block_the_warnings():
    body = chat(*examples.round_trip(arguments="[1]"))
    done = rescue(body, "chat", refusing(('[1]"}}]}', "System message must be at the beginning.")), attempts=2)
    assert done.rules == {"arguments_not_json"}


def test_a_tool_gets_a_plain_schema_before_it_is_left_out():
    body = chat(tools=[examples.tool("a"), examples.tool("b", parameters=RICH)])
    assert rescue(body, "chat", refusing(('"format": "uri"', "tools.1: no"))).rules == {"plain_schemas"}
    assert rescue(body, "chat", refusing(('"b"', "tools.1: no"))).final["tools"] == body["tools"][:1]


def test_the_older_half_of_the_media_goes_first():
    images = [picture(f"https://example.com/{number}.png") for number in range(4)]
    done = rescue(chat(say("user", images)), "chat", bare("0.png"))
    assert done.final["messages"][0]["content"][2:] == images[2:]


@pytest.mark.parametrize(
    "error",
    [
        (502, '<html><img src="/images/logo.png">Bad gateway: failed to load image</html>'),
        (500, "CUDA out of memory while the image was encoded"),
        (401, "JWT signature verification failed"),
        (400, "Signature expired: 20261226T000000Z is now earlier than 20261226T001000Z"),
        (
            400,
            '{"error": {"code": "tool_use_failed", "failed_generation": "Invalid schema: get_weather"}}',
        ),
        (400, '{"error": {"code": "invalid_prompt", "message": "Request blocked."}}'),
        (400, "The request was rejected because it was considered high risk"),
        (400, "prompt is too long: 213462 tokens > 200000 maximum"),
        (400, "No models loaded. Please load a model"),
        (400, "Failed to load model"),
        (404, "The model `m` does not exist"),
    ],
    ids=lambda error: error[1][:24],
)
def test_an_error_that_is_not_about_the_content_gets_one_call(error):
    assert len(rescue(everything(), "chat", lambda body: error).sent) == 1


@pytest.mark.parametrize("error", ["Previous response with id 'resp_1' not found.", "Invalid `previous_response_id`."])
def test_an_error_with_no_cure_gets_no_blind_step(error):
    body = request("responses", temperature=0, previous_response_id="resp_1")
    done = rescue(body, "responses", lambda body: error)
    assert (len(done.sent), done.attempts.cause.rule) == (1, "previous_response_not_found")


def test_a_template_without_a_tool_role_is_named_once_the_order_is_plain():
    done = rescue(chat(ASK, *examples.round_trip()), "chat", lambda body: "Conversation roles must alternate")
    assert (done.step, done.attempts.cause.rule) == (Deliver(first=True), "tools_unsupported")


def test_the_callers_own_names_do_not_turn_rescue_off():
    body = chat(tools=[examples.tool("list_payments", parameters=RICH), examples.tool("check_permissions")])
    assert rescue(body, "chat", refusing(('"format": "uri"', "Invalid schema for function 'list_payments'"))).accepted


def test_an_error_is_read_with_care():
    assert rescue(
        chat(reasoning_effort="low", seed=1), "chat", refusing(("effort", "Not supported: reasoningEffort"))
    ).final == chat(seed=1)
    error = "max_tokens is too large for the release of 2026-01-05"
    assert 2026 not in [
        one["max_tokens"]
        for one in rescue(chat(max_tokens=9000), "chat", refusing(("9000", error))).sent
        if "max_tokens" in one
    ]


@pytest.mark.parametrize(
    ("second", "first"),
    [((429, "Slow down"), False), ((503, "Busy"), False), ((400, "prompt is too long"), False), ((401, "No"), True)],
)
def test_the_caller_gets_the_later_error_if_it_can_act_on_that(second, first):
    done = rescue(everything(), "chat", refusing(('"call.1"', BARE), ("", second)))
    assert (len(done.sent), done.step) == (2, Deliver(first))


def test_an_upstream_that_refuses_everything_is_not_flooded_and_successes_refill_the_budget():
    memory = new_memory()
    calls = [len(rescue(everything(), "chat", bare(""), memory=memory).sent) for _ in range(12)]
    assert (calls[0], calls[-1], sum(calls) / len(calls) < 3) == (10, 1, True)
    assert rescue(chat(seed=1), "chat", refusing(("seed", "Unknown parameter: 'seed'")), memory=memory).accepted
    for _ in range(round(1 / budget.REFILL)):
        rescue(chat(), "chat", bare(), memory=memory)
    assert rescue(everything(), "chat", bare('"call.1"'), memory=memory).accepted


def test_an_edits_place_holds_no_key_of_the_callers_data():
    body = request("messages", "u c:a r:a")
    body["messages"][1]["content"][0]["input"] = {"SECRET": "a\0"}
    edits = rescue(body, "messages", bare("u0000")).attempts.tries[-1].edits
    assert (edits[-1].param, "SECRET" in repr(edits)) == ("messages[1].content[0].input", False)


def test_a_union_at_the_root_goes_at_the_first_try_and_the_root_keeps_its_type():
    union = {"type": "object", "properties": {"a": {"type": "string"}}, "anyOf": [{"required": ["a"]}]}
    error = "when using anyOf, type should be defined in anyOf items instead of the parent schema"
    done = rescue(chat(tools=[examples.tool(parameters=union)]), "chat", refusing(('"anyOf": [', error)), "moonshot")
    schema = done.final["tools"][0]["function"]["parameters"]
    assert (len(done.sent), schema) == (2, {"type": "object", "properties": union["properties"], "required": ["a"]})


def test_a_templates_complaint_about_the_transcript_leaves_the_tools_alone():
    schema = {"type": "object", "properties": {"n": {"type": "integer", "exclusiveMinimum": 0}}}
    tools = [{"type": "function", "function": {"name": "count", "parameters": schema}}]
    messages = [{"role": role, "content": "Hi."} for role in ("user", "assistant", "system", "user")]
    error = "Unable to generate parser for this template. Jinja Exception: System message must be at the beginning."
    done = rescue({"model": "m", "messages": messages, "tools": tools}, "chat", refusing(('"system"', error)))
    assert done.final["tools"] == tools


def test_an_option_that_a_gateway_made_from_several_costs_no_tries_on_the_transcript():
    body = request("messages", "u u a u", thinking={"type": "adaptive"}, output_config={"effort": "low"})
    error = "UnsupportedParamsError: this model doesn't support `reasoning.effort`."
    done = rescue(body, "messages", refusing(('"thinking"', error), ('"effort"', error)))
    assert (len(done.sent), done.rules) == (3, {"plain_options"})
