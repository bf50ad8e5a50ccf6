import pytest

from tests.support.shorthand import (
    VAGUE,
    chat,
    repaired,
)
from tests.support.sites import Site, assert_site
from turngate.apis.chat.examples import tool
from turngate.model.examples import SCHEMA

CLOSED = {**SCHEMA, "required": ["city"], "additionalProperties": False}
ROOT = "tools[0].function.parameters"


def declared(strict=True, **changes):
    return chat(tools=[tool(parameters={**CLOSED, **changes}, strict=strict)])


def pair(first, second):
    return chat(tools=[tool("one", CLOSED, strict=first), tool("two", CLOSED, strict=second), tool()])


SITES = [
    Site(
        "strict_required_incomplete",
        "chat",
        "openai",
        declared(required=[]),
        f"{ROOT}.required",
        '"city" is not required',
        declared(False, required=[]),
        declared(False, required=[]),
    ),
    Site(
        "strict_required_incomplete",
        "chat",
        "openai",
        declared(required=["city", "day"]),
        f"{ROOT}.required",
        'requires "day", which is not a property',
        declared(),
        declared(False, required=["city", "day"]),
        VAGUE,
    ),
    Site(
        "strict_additional_properties",
        "chat",
        "openai",
        declared(additionalProperties=True),
        f"{ROOT}.additionalProperties",
        "allows additional properties",
        declared(additionalProperties={"type": "string"}),
        declared(False, additionalProperties=True),
    ),
    Site(
        "strict_schema_refused",
        "chat",
        "generic",
        pair(True, True),
        "tools[0].function.strict",
        "cannot make this tool strict",
        pair(False, False),
        pair(False, False),
        "The compiled grammar is too large",
    ),
    Site(
        "strict_schema_refused",
        "chat",
        "generic",
        pair(True, True),
        "tools[1].function.strict",
        "cannot make this tool strict",
        pair(False, False),
        pair(True, False),
        "The schema of 'two' is too complex",
    ),
]


@pytest.mark.parametrize("site", SITES, ids=repr)
def test_site(site):
    assert_site(site)


def test_the_form_of_the_reply_is_left():
    body = chat(response_format={"type": "json_schema", "json_schema": {"name": "a", "strict": True, "schema": SCHEMA}})
    outcome = repaired(body, "chat", "openai")
    assert (outcome.body, outcome.report.ok) == (body, False)
