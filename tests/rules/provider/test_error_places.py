import json

import pytest

from tests.support.shorthand import (
    chat,
    claude,
    mended,
    note_for,
    picture,
    responses,
)
from tests.support.sites import Site, assert_site
from turngate.apis.chat.examples import calls, result, round_trip, tool
from turngate.apis.messages.examples import claude_round_trip, tool_result, tool_use
from turngate.apis.responses.examples import FUNCTION
from turngate.model.examples import ASK, say, text

HI, MARK = text("Hi"), {"type": "ephemeral"}
SOUND = {"type": "input_audio", "input_audio": {"data": "UklG"}}
SEARCH = {"type": "web_search"}
TWO = chat(tools=[tool("one"), tool("two")])


def field(bad, param, error, after, api="chat"):
    return Site("field_refused", api, "generic", bad, param, "does not take this field", after, after, error)


def part(bad, param, error, kind, after):
    return Site("part_refused", "chat", "generic", bad, param, f'does not take this "{kind}"', chat(), after, error)


def second_tool(error):
    return Site(
        "tool_refused",
        "chat",
        "generic",
        TWO,
        "tools[1]",
        'does not take the tool "two"',
        chat(tools=[tool("one")]),
        chat(tools=[tool("one")]),
        error,
    )


def user(*parts):
    return chat(say("user", list(parts)))


def city(schema, **more):
    return chat(tools=[tool(parameters={"type": "object", "properties": {"city": schema}, **more})])


def indexed(**more):
    return chat(
        ASK, {"role": "assistant", "tool_calls": [{**calls("call_1")["tool_calls"][0], **more}]}, result("call_1")
    )


def custom(words):
    call = {"type": "custom_tool_call", "call_id": "call_1", "name": "patch", "input": words}
    return responses(ASK, call, {"type": "custom_tool_call_output", "call_id": "call_1", "output": "Done."})


def using(arguments):
    return claude(ASK, say("assistant", [tool_use(input=arguments)]), say("user", [tool_result()]))


def arguments(api, make, said, left, param):
    error, near = f"Invalid '{param}': string too long.", make(type(said)())
    return Site("arguments_refused", api, "generic", make(said), param, "these arguments", near, make(left), error)


LEFT_OUT = {"note": "The arguments of this call were left out, as the provider refused them."}
AS_TEXT = json.dumps(LEFT_OUT, separators=(",", ":"))
DEFS = {"$defs": {"a": {"type": "string", "description": "Any."}}}
SITES = [
    arguments("responses", custom, "*** Begin", AS_TEXT, "input[1].input"),
    arguments("messages", using, {"city": "Oslo"}, LEFT_OUT, "messages[1].content[0].input"),
    field(chat(verbosity="low"), "verbosity", "Unknown parameter: 'verbosity'.", chat()),
    field(chat(service_tier="flex"), "service_tier", "'flex' is not available.", chat()),
    field(
        chat(reasoning={"type": "a", "effort": "low", "summary": "auto"}),
        "reasoning.summary",
        "reasoning.summary is unsupported",
        chat(reasoning={"type": "a", "effort": "low"}),
    ),
    field(
        chat(say("user", "Hi", name="a"), say("user", "Ho", name="b")),
        "messages[0].name",
        "messages.0.name: Extra inputs are not permitted",
        chat(say("user", "Hi"), say("user", "Ho")),
    ),
    field(
        indexed(mood=0), "messages[1].tool_calls[0].mood", "messages[1].tool_calls[0].mood is unsupported", indexed()
    ),
    field(
        claude(system=[text("Hi", cache_control=MARK)]),
        "system[0].cache_control",
        "Unknown field cache_control",
        claude(system=[HI]),
        "messages",
    ),
    field(
        claude(*claude_round_trip(mood=1)),
        "messages[2].content[0].mood",
        "messages.2.content.0.mood: not permitted",
        claude(*claude_round_trip()),
        "messages",
    ),
    Site(
        "field_refused",
        "responses",
        "generic",
        responses(prompt={"id": "pmpt_1"}),
        "prompt",
        "does not take this field",
        responses(),
        error="Unsupported parameter: 'prompt'",
    ),
    Site(
        "schema_keyword_refused",
        "chat",
        "generic",
        city({"type": "string", "format": "uri"}),
        "tools[0].function.parameters.properties.city.format",
        'does not take the keyword "format"',
        city({"type": "string"}),
        city({"type": "string"}),
        "The schema has 'format'",
    ),
    Site(
        "schema_keyword_refused",
        "chat",
        "generic",
        city({"$ref": "#/$defs/a", "description": "Own."}, **DEFS),
        "tools[0].function.parameters.properties.city.$ref",
        'the keyword "$ref"',
        city({"type": "string"}),
        city({"type": "string", "description": "Own."}, **DEFS),
        "The schema has '$ref'",
    ),
    part(
        user(HI, SOUND),
        "messages[0].content[1]",
        "messages.0.content.1: no",
        "input_audio",
        user(HI, text(note_for("input_audio"))),
    ),
    part(
        user(picture(), SOUND),
        "messages[0].content[1]",
        "Unknown variant `input_audio`, expected `text` or `image_url`",
        "input_audio",
        user(picture(), text(note_for("input_audio"))),
    ),
    part(
        user(picture(), SOUND),
        "messages[0].content[1]",
        "Unsupported modality",
        "input_audio",
        user(picture(), text(note_for("input_audio"))),
    ),
    part(
        user(picture()),
        "messages[0].content[0]",
        "Unsupported modality",
        "image_url",
        user(text(note_for("image_url"))),
    ),
    second_tool("tools.1: no"),
    second_tool("function_declarations[1]: no"),
    second_tool("Bad schema for 'two'"),
    Site(
        "tool_refused",
        "responses",
        "generic",
        responses(tools=[FUNCTION, SEARCH]),
        "tools[1]",
        'the tool "web_search"',
        responses(tools=[FUNCTION]),
        responses(tools=[FUNCTION]),
        "No such tool type: 'web_search'",
    ),
]


@pytest.mark.parametrize("site", SITES, ids=repr)
def test_site(site):
    assert_site(site)


def test_an_error_that_quotes_the_request_blames_no_field():
    assert mended(chat(a=1, b=1, c=1, d=1, e=1), error="Invalid: 'a' 'b' 'c' 'd' 'e'") is None


def test_only_the_arguments_that_the_error_objects_to_go():
    def history(first):
        return chat(*round_trip(arguments=first), *round_trip("call_2", arguments='{"city": "Rome"}'))

    bad, place = history('{"city": "Oslo"}'), "messages[1].tool_calls[0].function.arguments"
    assert mended(bad, error=f"Invalid property name in '{place}'") == history(AS_TEXT)
    assert mended(bad, error=f"Lost the connection near '{place}'") is None


def test_an_option_goes_whole_when_the_error_points_at_its_type():
    assert mended(chat(mood={"type": "calm"}), error="mood.type: invalid") == chat()


def test_what_a_server_side_call_returned_is_no_optional_field():
    step = {"type": "code_interpreter_call", "code": "1 + 1", "outputs": [{"type": "logs", "logs": "2"}]}
    words = '(An earlier code_interpreter_call step: {"code":"1 + 1","outputs":[{"type":"logs","logs":"2"}]})'
    after = mended(responses(ASK, step, ASK), "responses", error="Unknown parameter: 'input[1].outputs'")
    assert after == responses(ASK, say("assistant", words), ASK)
