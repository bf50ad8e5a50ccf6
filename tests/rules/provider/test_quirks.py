import pytest

from tests.support.shorthand import (
    VAGUE,
    chat,
    claude,
    mended,
    responses,
)
from tests.support.sites import Site, assert_site
from turngate.model.examples import ASK, say, text


def searched(kind):
    return responses(
        ASK, {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": kind}}, ASK
    )


def said(words):
    return chat(say("user", words))


def capped(limit):
    return chat(model="deepseek-v4-flash", max_tokens=limit)


SITES = [
    Site(
        "value_refused",
        "responses",
        "chatgpt",
        responses(store=True),
        "store",
        "stores nothing",
        responses(store=False),
        responses(store=False),
        VAGUE,
    ),
    Site(
        "value_refused",
        "chat",
        "llamacpp",
        said("a <|end|> b"),
        "messages[0].content",
        "control tokens",
        said("a <|other|> b"),
        said("a < |end|> b"),
        VAGUE,
    ),
    Site(
        "value_refused",
        "chat",
        "ollama",
        capped(65537),
        "max_tokens",
        "caps this model's output",
        capped(65536),
        capped(65536),
        VAGUE,
    ),
    Site(
        "value_refused",
        "messages",
        "openrouter",
        claude(system=[text("x-anthropic-billing-header: 1"), text("Hi")]),
        "system[0].text",
        "some backends refuse this line",
        claude(),
        claude(system=[text("Hi")]),
        VAGUE,
    ),
    Site(
        "value_refused",
        "responses",
        "openai",
        searched("other"),
        "input[1].action.type",
        "no such search action",
        searched("search"),
        responses(ASK, say("assistant", '(An earlier web_search_call step: {"action":{"type":"other"}})'), ASK),
        VAGUE,
    ),
]


@pytest.mark.parametrize("site", SITES, ids=repr)
def test_site(site):
    assert_site(site)


def test_a_lossy_change_is_not_made_as_a_safe_one():
    assert mended(capped(65537), "chat", "ollama", VAGUE, lossy=False) is None
