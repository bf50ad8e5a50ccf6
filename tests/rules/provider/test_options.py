import pytest

from tests.support.shorthand import (
    VAGUE,
    chat,
    claude,
    mended,
)
from tests.support.sites import Site, assert_site
from turngate.model.examples import ASK
from turngate.model.request.route import Facts

SOL, SONNET = "gpt-5.6-sol", "claude-sonnet-4-5"
SITES = [
    Site(
        "sampling_out_of_range",
        "chat",
        "openai",
        chat(temperature=-1, top_p=2),
        "temperature",
        "temperature in the range from 0 to 2",
        chat(temperature=2),
        chat(temperature=0, top_p=1),
    ),
    Site(
        "parameter_unsupported",
        "chat",
        "openai",
        chat(model=SOL, stop=["."]),
        "stop",
        f'"{SOL}" does not take stop',
        chat(model=SOL, stop=["."], reasoning_effort="none"),
        chat(model=SOL),
    ),
    Site(
        "parameter_unsupported",
        "chat",
        "openai",
        {"messages": [ASK], "top_p": 0},
        "top_p",
        f'"{SOL}" does not take top_p',
        {"messages": [ASK], "top_p": 1},
        facts=Facts(model=SOL),
    ),
    Site(
        "parameter_unsupported",
        "messages",
        "anthropic",
        claude(model=SONNET, temperature=0, top_p=1),
        "top_p",
        "only one of temperature and top_p",
        claude(model=SONNET, top_p=1),
        claude(model=SONNET, temperature=0),
        VAGUE,
    ),
    Site(
        "unknown_top_level_field",
        "chat",
        "openai",
        chat(extra_body={"mood": 1}),
        "extra_body",
        "refuses the field extra_body. Only Python SDKs",
        chat(extra_body=None),
        chat(),
    ),
    Site(
        "unknown_top_level_field",
        "chat",
        "openai",
        chat(mood=1),
        "mood",
        'not known to take the field "mood"',
        chat(seed=1),
        chat(),
        "Unknown parameter: 'mood'",
    ),
    Site(
        "token_limit_too_high",
        "chat",
        "generic",
        chat(max_tokens=384000),
        "max_tokens",
        "above the model's own",
        chat(max_tokens=65536),
        chat(max_tokens=65536),
        "max_tokens is too large: 384000. This model writes at most 65,536 tokens.",
    ),
    Site(
        "token_limit_too_high",
        "chat",
        "generic",
        chat(max_tokens=32000),
        "max_tokens",
        "above the model's own",
        chat(),
        chat(max_tokens=8192),
        "Range of max_tokens should be [1,8192]",
    ),
]


@pytest.mark.parametrize("site", SITES, ids=repr)
def test_site(site):
    assert_site(site)


@pytest.mark.parametrize(
    ("fields", "left"),
    [
        ({"store": False}, chat()),
        ({"store": True}, None),
        ({"max_completion_tokens": 9, "max_tokens": 20}, chat(max_tokens=9)),
    ],
)
def test_only_a_hint_goes_without_a_lossy_fix(fields, left):
    assert mended(chat(**fields), "chat", "mistral", lossy=False) == left


def test_a_field_that_we_do_not_know_stays_after_a_vague_error():
    assert mended(chat(mood=1), profile="openai", error=VAGUE) is None
