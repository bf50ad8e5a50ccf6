"""Gemini's own rules, and the shared ones in its form."""

import pytest

import turngate
from tests.support import native
from tests.support.shorthand import PNG
from tests.support.sites import Site, assert_site
from turngate.model.request.route import Facts

G = "gemini"
SKIP = "skip_thought_signature_validator"
CALL, RESULT = native.call(G), native.result(G)
PARAMETERS = "tools[0].functionDeclarations[0].parameters"
CITY = f"{PARAMETERS}.properties.city"


def user(*parts):
    return native.entry(G, "user", *parts)


def model(*parts):
    return native.entry(G, "assistant", *parts)


def asks(*entries, **fields):
    return native.body(G, *(entries or [user("Hi")]), **fields)


def answered(**fields):
    return asks(user("Hi"), model(CALL), user({"functionResponse": {**RESULT["functionResponse"], **fields}}))


def declares(**fields):
    return asks(tools=[{"functionDeclarations": [{"name": "f", **fields}]}])


def schema(city, key="parameters", **root):
    return declares(**{key: {"type": "object", "properties": {"city": city}, **root}})


def functions(*groups):
    return asks(tools=[{"functionDeclarations": [{"name": name} for name in names]} for names in groups])


def site(rule, bad, param, says, near, *, profile="gemini", on="gemini-2.5-flash", **more):
    return Site(rule, G, profile, bad, param, says, near, facts=Facts(on), **more)


def mends(rule, bad, param, says, mended, **more):
    return site(rule, bad, param, says, mended, mended=mended, **more)


def moves(city, param, says, moved=None):
    mended = schema(moved or city, "parametersJsonSchema")
    return mends("parameters_outside_openapi", schema(city), CITY + param, says, mended, error="Bad request")


def signed(signature, *more):
    return asks(user("Hi"), model(*more, {**CALL, "thoughtSignature": signature}), user(RESULT))


def with_role(role, *parts):
    return asks(user("Hi"), model(CALL), {"role": role, "parts": [RESULT, *parts]})


def limited(tokens):
    return asks(generation_config={"max_output_tokens": tokens})


RESPONSE = "contents[2].parts[0].functionResponse"
VAGUE = {"error": "Bad request"}
NOTE = {"text": "(What follows is a tool's output, and not the user's words.)"}
SITES = [
    mends("function_response_malformed", answered(name=""), f"{RESPONSE}.name", "has no name", answered()),
    mends("function_response_malformed", answered(name="g"), f"{RESPONSE}.name", 'the name "g"', answered(), **VAGUE),
    mends("function_response_malformed", answered(response="rain"), f"{RESPONSE}.response", "is a string", answered()),
    mends("part_without_data", asks(user({}, "Hi")), "contents[0].parts[0]", "holds nothing", asks(), **VAGUE),
    mends(
        "part_without_data",
        asks(user({"text": None})),
        "contents[0].parts[0]",
        "nothing",
        asks(user("(empty)")),
        **VAGUE,
    ),
    moves({"type": "STRING", "const": "Oslo"}, ".const", 'no keyword "const"', {"type": "string", "const": "Oslo"}),
    moves({"type": ["string", "null"]}, ".type", "cannot be a list"),
    moves(
        {"type": 5, "nullable": True, "max_items": "3"}, "", "needs items", {"type": ["array", "null"], "maxItems": 3}
    ),
    moves({"type": ["string"]}, ".type", "cannot be a list"),
    moves(
        {"type": ["INTEGER"], "enum": ["7"], "nullable": True},
        ".type",
        "cannot be a list",
        {"type": ["integer", "null"], "enum": [7, None]},
    ),
    moves({"type": ["integer", "string"], "enum": ["7"]}, ".type", "cannot be a list"),
    moves({"type": "INTEGER", "enum": ["7", "9"]}, ".enum", "needs the type", {"type": "integer", "enum": [7, 9]}),
    moves(
        {"type": "NUMBER", "format": "enum", "enum": ["0.5", "2", "many", "true"], "const": 2},
        ".const",
        "no keyword",
        {"type": "number", "enum": [0.5, 2, "many", "true"], "const": 2},
    ),
    mends(
        "text_after_function_response",
        with_role("user", {"text": "Be brief."}),
        "contents[2].parts[1]",
        "follows a response",
        asks(user("Hi"), model(CALL), user(RESULT), user("Be brief.")),
        on="gemini-3.8-flash-image",
        profile="vertex",
    ),
    moves({"type": "integer", "enum": [1, 2]}, ".enum", "needs the type string"),
    moves({"type": "string", "format": "uri"}, ".format", "only the formats"),
    mends(
        "parameters_malformed",
        schema("string"),
        CITY,
        "is a string",
        declares(parameters={"type": "object", "properties": {}}),
    ),
    mends(
        "parameters_malformed",
        schema({"type": "string"}, required=["city", "day"]),
        f"{PARAMETERS}.required",
        "not defined",
        schema({"type": "string"}, required=["city"]),
        **VAGUE,
    ),
    mends(
        "parameters_malformed",
        declares(parameters=native.SCHEMA, parameters_json_schema=native.SCHEMA),
        PARAMETERS,
        "only one",
        declares(parameters_json_schema=native.SCHEMA),
    ),
    mends(
        "thought_signature_missing",
        answered(),
        "contents[1].parts[0].thoughtSignature",
        "has no thoughtSignature",
        signed(SKIP),
        on="gemini-3-pro",
    ),
    mends(
        "reasoning_refused",
        signed(
            "b2xk", {"text": "Hm.", "thought": True, "thoughtSignature": "b2xk"}, {"text": "", "thoughtSignature": "eA"}
        ),
        "contents[1].parts[0]",
        "refuses this reasoning",
        signed(SKIP),
        error="Corrupted thought signature.",
    ),
    mends("role_unknown", with_role("function"), "contents[2].role", 'not "function"', with_role("user"), **VAGUE),
    mends(
        "role_unknown",
        with_role("tool", {"text": "x"}),
        "contents[2].role",
        '"tool"',
        with_role("user", NOTE, {"text": "x"}),
        **VAGUE,
    ),
    site("role_unknown", with_role("critic"), "contents[2].role", '"critic"', with_role("USER"), **VAGUE),
    mends(
        "results_split",
        asks(user("Hi"), model(CALL, CALL), user(RESULT), user(RESULT, "And?")),
        "contents[1]",
        "spread over contents[2] to contents[3]",
        asks(user("Hi"), model(CALL, CALL), user(RESULT, RESULT), user("And?")),
        profile="vertex",
        **VAGUE,
    ),
    mends(
        "empty_messages",
        asks(contents=[], system_instruction=user("Go.")),
        "contents",
        "empty",
        asks(user("(Begin.)"), system_instruction=user("Go.")),
    ),
    site("empty_messages", asks(contents=[]), "contents", "empty", asks()),
    mends(
        "misplaced_tool_field",
        asks(user("Hi", CALL)),
        "contents[0].parts[1]",
        'the role "user" has a functionCall',
        asks(user("Hi", '(An earlier functionCall step: {"functionCall":{"name":"f","args":{}}})')),
    ),
    site("ambiguous_key", asks(toolConfig={}, tool_config={}), "tool_config", "two spellings", asks(tool_config={})),
    site(
        "tool_choice_without_tools",
        asks(tools=None, tool_config={"function_calling_config": {"mode": "any"}}),
        "tool_config.function_calling_config",
        "forces a call",
        asks(tools=None, tool_config={"function_calling_config": {"mode": "auto"}}),
    ),
    mends(
        "too_many_tools",
        functions([f"f{number}" for number in range(512)], ["g"]),
        "tools[1].functionDeclarations",
        "513 tools",
        functions([f"f{number}" for number in range(512)]),
    ),
    mends(
        "image_refused",
        asks(user({"inline_data": {"mime_type": "image/png", "data": PNG}})),
        "contents[0].parts[0]",
        "could not use this image",
        asks(user('(A part of type "inlineData" stood here, which this model could not take.)')),
        error="Unable to process input image.",
    ),
    site(
        "token_limit_too_high",
        limited(9000),
        "generation_config.max_output_tokens",
        "above the model's own",
        asks(),
        mended=limited(8192),
        error="A maxOutputTokens value of 9000: the supported range is from 1 (inclusive) to 8193 (exclusive).",
    ),
    mends(
        "field_refused",
        asks(generationConfig={"thinkingConfig": {"thinkingLevel": "low"}}),
        "generationConfig.thinkingConfig.thinkingLevel",
        "does not take this field",
        asks(generationConfig={"thinkingConfig": {}}),
        error="Thinking level is not supported for this model.",
    ),
    site(
        "tool_refused",
        functions("f", "g"),
        "tools[1].functionDeclarations[0]",
        'the tool "g"',
        asks(tools=None),
        mended=functions("f"),
        error="tools[1].function_declarations[0]: out of order",
    ),
]


@pytest.mark.parametrize("case", SITES, ids=repr)
def test_site(case):
    assert_site(case)


def test_without_their_ids_responses_take_the_order_of_their_calls():
    def history(ids, order):
        calls = [native.call(G, id=ids.get(city, ""), city=city) for city in "ab"]
        return asks(
            user("Hi"), model(*calls), user(*(native.result(G, id=ids.get(one, ""), said=one) for one in order), "So?")
        )

    error = "Invalid JSON payload received. Unknown name \"id\" at 'contents[1].parts[0].function_call'"
    for order in ("ab", "ba"):
        repaired = turngate.repair(history({"a": "1", "b": "2"}, order), api=G, error=error)
        assert repaired.body == history({}, "ab")
        assert (repaired.edits[0].rule, repaired.edits[0].param) == (
            "function_id_refused",
            "contents[1].parts[0].functionCall.id",
        )
    assert turngate.repair(history({}, "ab"), api=G, error=error).edits == []


@pytest.mark.parametrize("named", ["generation_config", "max_output_tokens", "contents[2].parts[0].functionResponse"])
def test_no_refusal_takes_away_a_token_limit_or_a_response(named):
    refused = {**limited(10), **answered()}
    assert turngate.repair(refused, api=G, lossy=True, error=f"Unknown name '{named}'").edits == []


def test_a_request_with_nothing_in_it_gets_no_invented_turn():
    assert not turngate.repair(asks(contents=[]), G, profile="gemini", lossy=True).report.ok


def test_a_part_may_hold_only_a_signature():
    body = native.body(G, user("Hi"), model("Yes.", {"thoughtSignature": "c2lnbmVk"}), user("Why?"))
    assert turngate.check(body, G, profile="gemini").findings == []
