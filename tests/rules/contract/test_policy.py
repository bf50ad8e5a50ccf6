import pytest

from tests.support.shorthand import (
    chat,
    responses,
)
from tests.support.sites import Site, assert_site
from turngate.apis.chat.examples import round_trip
from turngate.apis.messages.examples import tool_result
from turngate.engine.check import Checker
from turngate.model.examples import ASK, say, text
from turngate.model.request.policy import Policy
from turngate.model.request.route import Facts

MODELS = (("policy", Policy(models=("my-*",))),)
CAP = (("policy", Policy(max_output_tokens=100)),)
PIN = (("policy", Policy(pin={"temperature": 0})),)
PUBLIC = (("history", "public"),)
SITES = [
    Site(
        "policy_violation",
        "chat",
        "generic",
        {"messages": [ASK]},
        "model",
        "the request names none",
        chat(),
        options=MODELS,
    ),
    Site(
        "policy_violation",
        "chat",
        "generic",
        chat(model="other"),
        "model",
        'the model "other" is not among those allowed: my-*.',
        chat(stop=None),
        options=MODELS,
    ),
    Site(
        "policy_violation",
        "chat",
        "generic",
        chat(extra_body={"model": 1}),
        "extra_body.model",
        "the model value is not among",
        chat(extra_body={"mood": 1}),
        options=MODELS,
    ),
    Site(
        "policy_violation",
        "chat",
        "generic",
        chat(),
        "max_tokens",
        "sets no limit. Set max_tokens or max_completion_tokens to 100 or less.",
        chat(max_completion_tokens=100),
        options=CAP,
    ),
    Site(
        "policy_violation",
        "chat",
        "generic",
        chat(max_tokens=101),
        "max_tokens",
        "a token limit from 1 to 100",
        chat(max_tokens=100),
        options=CAP,
    ),
    Site(
        "policy_violation",
        "chat",
        "generic",
        chat(),
        "temperature",
        "pins this field to 0.",
        chat(temperature=0),
        options=PIN,
    ),
    Site(
        "policy_violation",
        "chat",
        "generic",
        chat(temperature=1),
        "temperature",
        "pins this field to 0.",
        chat(temperature=0.0),
        options=PIN,
    ),
    Site(
        "policy_violation",
        "chat",
        "generic",
        chat(user="b"),
        "user",
        "pins this field to one value.",
        chat(user="a"),
        options=(("policy", Policy(pin={"user": "a"})),),
    ),
    Site(
        "tool_protocol_not_allowed",
        "chat",
        "generic",
        chat(*round_trip()),
        "messages[1].tool_calls[0]",
        'history = "public", and this is a tool call',
        chat(ASK, say("assistant", "Yes.", tool_calls=[]), ASK),
        options=PUBLIC,
    ),
    Site(
        "tool_protocol_not_allowed",
        "chat",
        "generic",
        chat(say("user", [tool_result()])),
        "messages[0]",
        "this is a tool result",
        chat(say("user", [text("tool_result")])),
        options=PUBLIC,
    ),
    Site(
        "tool_protocol_not_allowed",
        "chat",
        "generic",
        chat(ASK, say("Observation ", "rain")),
        "messages[1]",
        "this is a tool result",
        chat(ASK, say("critic", "rain")),
        options=PUBLIC,
    ),
    Site(
        "projection_not_possible",
        "responses",
        "generic",
        responses(previous_response_id="resp_1"),
        "input",
        "held by the provider",
        responses(),
        options=(("history", "projected"),),
    ),
]


@pytest.mark.parametrize("site", SITES, ids=repr)
def test_site(site):
    assert_site(site)


@pytest.mark.parametrize(("model", "places"), [("other", ["model"]), ("my-own", [])])
def test_a_model_in_the_path_is_held_to_the_policy(model, places):
    report = Checker(**dict(MODELS)).check({"messages": [ASK]}, "chat", Facts(model=model)).report
    assert [finding.param for finding in report.findings] == places
