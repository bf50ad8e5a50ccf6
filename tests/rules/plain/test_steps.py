"""What each way of each plain step writes. A second run must change nothing."""

import json

import pytest

from tests.support import native
from tests.support.rescue import rewritten
from tests.support.shorthand import PNG, chat, claude, mended, note_for, picture, responses
from turngate.apis.chat.examples import calls, result, round_trip, tool
from turngate.apis.messages.examples import tool_result, tool_use
from turngate.model.examples import ASK, say, text
from turngate.model.request.call_ids import plain_id
from turngate.model.rule import Topic
from turngate.rules import shipped

STEPS = {way.name: rule.id for rule in shipped().rules.values() for way in rule.ways}
ID, OTHER, MARK = "a1B2c3D4e", "f5G6h7I8j", {"type": "ephemeral"}
YES, UNDERSTOOD, GO_ON = say("assistant", "Yes."), say("assistant", "(Understood.)"), say("user", "(Go on.)")
TRIP = round_trip(ID)
FUNCTION = {"type": "function", "name": "feed", "parameters": {"type": "object", "properties": {}}}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
INLINE = {"inlineData": {"mimeType": "image/png", "data": PNG}}
MOVED = "(An image or a file of this result follows in a message of its own.)"
LABEL = '(This came with the result of the tool "get_weather". It is not from the user.)'


def message(role, content, **fields):
    return {**say(role, content, **fields), "type": "message"}


def call(call_id=ID, **fields):
    return {"type": "function_call", "call_id": call_id, "name": "feed", "arguments": "{}", **fields}


def output(call_id=ID, said="Fed.", **fields):
    return {"type": "function_call_output", "call_id": call_id, "output": said, **fields}


def gemini(*entries, **fields):
    return {"contents": [native.entry("gemini", *one) for one in entries], **fields}


def converse(*entries, **fields):
    return {"messages": [native.entry("converse", *one) for one in entries], **fields}


def answered(content):
    return [ASK, calls(ID), {**result(ID), "content": content}]


def using(*results, before=()):
    return [ASK, say("assistant", [*before, tool_use(id=ID)]), say("user", list(results))]


G_CALL, G_RESULT = native.call("gemini"), native.result("gemini")
C_CALL, C_RESULT = native.call("converse", id=ID), native.result("converse", id=ID)
SEARCH = {"type": "web_search_call", "id": "ws_1", "action": {"query": "fish"}}
CASES = [
    ("spelling", "chat", chat(say("user", [text("a"), text("b", cache_control=MARK)])), chat(say("user", "a\nb"))),
    ("spelling", "chat", chat(say("developer", "Be brief."), ASK), chat(say("system", "Be brief."), ASK)),
    ("spelling", "chat", chat(*round_trip("call.1")), chat(*round_trip(plain_id("call.1")))),
    ("spelling", "chat", chat(*answered([text("a"), text("b")])), chat(*answered("a\nb"))),
    ("spelling", "chat", chat(*answered("")), chat(*answered("(empty)"))),
    ("spelling", "chat", chat(*answered("a\0\ud83d")), chat(*answered("a\ufffd\ufffd"))),
    ("spelling", "chat", chat(ASK, {**YES, "refusal": None, "seen": 1}, ASK), chat(ASK, YES, ASK)),
    ("spelling", "chat", chat(ASK, calls(ID, content=[]), result(ID)), chat(*TRIP)),
    ("spelling", "chat", chat(tools=[{"function": tool()["function"]}]), chat(tools=[tool()])),
    ("spelling", "chat", chat({"role": "system", "tools": [tool()]}, ASK), chat(tools=[tool()])),
    (
        "spelling",
        "responses",
        responses({"type": "additional_tools", "role": "developer", "tools": [FUNCTION]}, ASK),
        responses(message(**ASK), tools=[FUNCTION]),
    ),
    (
        "spelling",
        "responses",
        responses(ASK, {"type": "configuration_update", "reasoning": {"effort": "low"}}, reasoning={"summary": "auto"}),
        responses(message(**ASK), reasoning={"summary": "auto", "effort": "low"}),
    ),
    (
        "spelling",
        "responses",
        responses(ASK, call(id="fc_1", status="completed"), output(said={"fed": 3})),
        responses(message(**ASK), call(), output(said='{"fed":3}')),
    ),
    (
        "spelling",
        "messages",
        claude(*using(tool_result(tool_use_id=ID, content=[text("a")], mood=1, cache_control=MARK))),
        claude(*using(tool_result(tool_use_id=ID, content="a", cache_control=MARK))),
    ),
    ("spelling", "gemini", {"contents": [{"parts": [{"text": "Hi", "id": 1}, {}]}]}, gemini(("user", "Hi"))),
    (
        "spelling",
        "converse",
        converse(
            ("user", "Hi"),
            ("assistant", C_CALL),
            ("user", {"toolResult": {"toolUseId": ID, "content": [{"json": {"a": 1}}]}}),
        ),
        converse(("user", "Hi"), ("assistant", C_CALL), ("user", native.result("converse", id=ID, said='{"a":1}'))),
    ),
    (
        "spelling",
        "chat",
        chat(tool_choice="auto", n=1, stop=[], user=None, response_format={"type": "text"}, store=False, mood=[]),
        chat(store=False, mood=[]),
    ),
    (
        "spelling",
        "responses",
        responses(message(**ASK), prompt={"id": "a"}, tool_choice="auto", user=None),
        responses(message(**ASK), prompt={"id": "a"}, tool_choice="auto"),
    ),
    (
        "spelling",
        "messages",
        claude(ASK, say("assistant", [tool_use(id=ID, input={"a": ["\0", 1]})]), using(tool_result(tool_use_id=ID))[2]),
        claude(
            ASK, say("assistant", [tool_use(id=ID, input={"a": ["\ufffd", 1]})]), using(tool_result(tool_use_id=ID))[2]
        ),
    ),
    ("labels", "chat", chat(user="a", metadata={"user_id": "a", "b": "c"}), chat(metadata={"b": "c"})),
    ("options", "chat", chat(prompt_cache_retention="24h"), chat()),
    ("options", "chat", chat(prompt_cache_retention="in_memory", seed=1), chat(prompt_cache_retention="in_memory")),
    ("media moved", "chat", chat(*answered([text("a")])), chat(*answered([text("a")]))),
    ("old limit name", "chat", chat(max_completion_tokens=9), chat(max_tokens=9)),
    ("new limit name", "chat", chat(max_tokens=9), chat(max_completion_tokens=9)),
    ("full spelling", "chat", chat(*TRIP), chat(ASK, calls(ID, content=""), TRIP[2])),
    ("full spelling", "responses", {"model": "m", "input": "Hi"}, {"model": "m", "input": [say("user", "Hi")]}),
    ("reasoning field", "chat", chat(*TRIP), chat(ASK, {**TRIP[1], "reasoning_content": " "}, TRIP[2])),
    ("JSON results", "chat", chat(*answered("rain")), chat(*answered('{"output":"rain"}'))),
    (
        "order",
        "chat",
        chat(say("system", "a"), say("system", "b"), say("user", "c"), say("system", "d"), YES, YES, ASK),
        chat(say("system", "a\n\nb"), say("user", "c\n\nd"), say("assistant", "Yes.\n\nYes."), ASK),
    ),
    (
        "order",
        "chat",
        chat(ASK, calls(ID, OTHER, content="Hm."), result(OTHER), result(ID), ASK),
        chat(ASK, calls(ID, content="Hm."), result(ID), calls(OTHER, content=None), result(OTHER), UNDERSTOOD, ASK),
    ),
    (
        "order",
        "responses",
        responses(say("developer", "b"), ASK, call(), call(OTHER), YES, output(), ASK, output(OTHER), instructions="a"),
        responses(ASK, YES, call(), output(), call(OTHER), output(OTHER), UNDERSTOOD, ASK, instructions="a\n\nb"),
    ),
    (
        "order",
        "messages",
        claude(
            ASK,
            say("assistant", [tool_use(id=ID), tool_use(id=OTHER)]),
            say("user", [tool_result(tool_use_id=ID), tool_result(tool_use_id=OTHER), text("Hi")]),
        ),
        claude(
            *using(tool_result(tool_use_id=ID)),
            say("assistant", [tool_use(id=OTHER)]),
            say("user", [tool_result(tool_use_id=OTHER)]),
            UNDERSTOOD,
            say("user", [text("Hi")]),
        ),
    ),
    (
        "order",
        "messages",
        claude(
            ASK,
            say("system", "a", output_config={"effort": "low"}),
            YES,
            say("system", [], output_config={"effort": "high"}),
            ASK,
        ),
        claude(say("user", [text(ASK["content"]), text("a")]), YES, ASK, output_config={"effort": "high"}),
    ),
    (
        "order",
        "gemini",
        gemini(
            ("user", "a"),
            ("user", "b"),
            ("assistant", G_CALL, native.call("gemini", "g")),
            ("user", G_RESULT, native.result("gemini", "g")),
        ),
        gemini(
            ("user", "a", "b"),
            ("assistant", G_CALL),
            ("user", G_RESULT),
            ("assistant", native.call("gemini", "g")),
            ("user", native.result("gemini", "g")),
        ),
    ),
    (
        "order",
        "converse",
        converse(("assistant", "a"), ("user", "b")),
        converse(("user", "(The start of this conversation was left out.)"), ("assistant", "a"), ("user", "b")),
    ),
    ("user last", "chat", chat(ASK, YES), chat(ASK, YES, GO_ON)),
    (
        "text apart",
        "chat",
        chat(ASK, calls(ID, content="Yes."), TRIP[2]),
        chat(ASK, YES, GO_ON, calls(ID, content=None), TRIP[2]),
    ),
    (
        "options",
        "chat",
        chat(
            temperature=0,
            reasoning_effort="high",
            max_tokens=99_999,
            topP=1,
            stop=["."],
            store=False,
            mood=1,
            tools=[tool()],
        ),
        chat(max_tokens=16_384, stop=["."], store=False, mood=1, tools=[tool()]),
    ),
    (
        "options",
        "responses",
        responses(include=["a"], prompt_cache_key="k", text={"verbosity": "low"}, parallel_tool_calls=False),
        responses(parallel_tool_calls=False),
    ),
    (
        "options",
        "messages",
        claude(
            say("user", [text("Hi", cache_control=MARK)]),
            thinking={"type": "adaptive"},
            context_management={"edits": [{"type": "clear_thinking_20251015"}]},
            inference_geo="eu",
        ),
        claude(say("user", [text("Hi")]), context_management={"edits": []}, inference_geo="eu"),
    ),
    (
        "options",
        "gemini",
        gemini(("user", "Hi"), generation_config={"top_k": 3, "thinkingConfig": {}, "responseMimeType": "text/plain"}),
        gemini(("user", "Hi"), generation_config={"responseMimeType": "text/plain"}),
    ),
    (
        "options",
        "converse",
        converse(
            ("user", "Hi"), inferenceConfig={"topP": 1, "maxTokens": 9}, additionalModelRequestFields={"top_k": 1}
        ),
        converse(("user", "Hi"), inferenceConfig={"maxTokens": 9}),
    ),
    ("small limit", "messages", claude(max_tokens=8000), claude(max_tokens=4096)),
    (
        "history",
        "chat",
        chat(ASK, say("assistant", "<think>Hm.</think> Yes.<|end|>", reasoning_content="Hm."), ASK),
        chat(ASK, say("assistant", "Yes.(end)"), ASK),
    ),
    (
        "history",
        "chat",
        chat(
            ASK,
            {
                "role": "assistant",
                "tool_calls": [{"id": ID, "type": "custom", "custom": {"name": "get_weather", "input": "a"}}],
            },
            TRIP[2],
        ),
        chat(*round_trip(ID, arguments='{"input":"a"}')),
    ),
    (
        "history",
        "chat",
        chat(
            ASK,
            {"role": "assistant", "function_call": TRIP[1]["tool_calls"][0]["function"]},
            say("function", "rain", name="get_weather"),
        ),
        chat(*round_trip(plain_id("function 2"))),
    ),
    (
        "history",
        "responses",
        responses(
            ASK,
            {"type": "reasoning", "summary": []},
            SEARCH,
            {"type": "custom_tool_call", "call_id": ID, "name": "feed", "input": "a"},
            {"type": "custom_tool_call_output", "call_id": ID, "output": "Fed."},
            {"type": "shell_call", "call_id": OTHER, "action": {"commands": ["ls"]}},
            {"type": "shell_call_output", "call_id": OTHER, "output": [{"stdout": "a.txt"}]},
        ),
        responses(
            ASK,
            say("assistant", '(An earlier web_search_call step: {"action":{"query":"fish"}})'),
            call(arguments='{"input":"a"}'),
            output(),
            call(OTHER, name="shell", arguments='{"action":{"commands":["ls"]}}'),
            output(OTHER, '{"output":[{"stdout":"a.txt"}]}'),
        ),
    ),
    (
        "history",
        "messages",
        claude(
            say("user", [IMAGE]),
            say("assistant", [{"type": "redacted_thinking", "data": "a"}, text("Yes.", citations=[{}])]),
            ASK,
        ),
        claude(say("user", [IMAGE]), say("assistant", [text("Yes.")]), ASK),
    ),
    (
        "history",
        "gemini",
        gemini(("user", "Hi"), ("assistant", {"text": "Hm.", "thought": True}, "Yes."), ("user", "Ho")),
        gemini(("user", "Hi"), ("assistant", "Yes."), ("user", "Ho")),
    ),
    (
        "media moved",
        "chat",
        chat(ASK, calls(ID, OTHER), {**result(ID), "content": [text("a"), picture()]}, result(OTHER)),
        chat(
            ASK,
            calls(ID, OTHER),
            {**result(ID), "content": f"a\n{MOVED}"},
            result(OTHER),
            say("user", [text(LABEL), picture()]),
        ),
    ),
    (
        "media moved",
        "messages",
        claude(*using(tool_result(tool_use_id=ID, content=[IMAGE]))),
        claude(*using(tool_result(tool_use_id=ID, content=MOVED), text(LABEL), IMAGE)),
    ),
    (
        "media moved",
        "gemini",
        gemini(
            ("user", "Hi"),
            ("assistant", G_CALL),
            ("user", {"functionResponse": {**G_RESULT["functionResponse"], "parts": [INLINE]}}),
        ),
        gemini(
            ("user", "Hi"),
            ("assistant", G_CALL),
            ("user", G_RESULT),
            ("user", "(This came with a function's response. It is not from the user.)", INLINE),
        ),
    ),
    (
        "media",
        "chat",
        chat(say("user", [text("a"), picture()])),
        chat(say("user", [text("a"), text(note_for("image_url"))])),
    ),
    ("media", "gemini", gemini(("user", "a", INLINE)), gemini(("user", "a", note_for("inlineData")))),
]


@pytest.mark.parametrize(("way", "api", "before", "after"), CASES, ids=lambda one: one if type(one) is str else "")
def test_a_way(way, api, before, after):
    assert rewritten(before, api, STEPS[way], way) == after
    assert rewritten(after, api, STEPS[way], way) == after


@pytest.mark.parametrize(
    "rule", [one for one in shipped().rules.values() if one.topic == Topic.PLAIN], ids=lambda one: one.id
)
def test_the_examples_of_each_step(rule):
    def changes(example):
        ways = (way.name for way in rule.ways if not way.rare)
        return any(rewritten(example.body, example.api, rule.id, way) != example.body for way in ways)

    assert (changes(rule.bad), changes(rule.good)) == (True, False)


def schema_of(schema, **fields):
    body = chat(tools=[tool(parameters=schema, **fields), {"type": "web_search"}])
    after = rewritten(body, "chat", "plain_schemas", "schemas")
    assert rewritten(after, "chat", "plain_schemas", "schemas") == after
    assert (after["tools"][0]["function"]["name"], after["tools"][1]) == ("get_weather", {"type": "web_search"})
    return after["tools"][0]["function"]


def told(kind, description="", **constraints):
    note = f"Constraints: {json.dumps(constraints, separators=(',', ':'))}"
    return {"type": kind, "description": f"{description} {note}".lstrip()}


@pytest.mark.parametrize(
    ("rich", "plain"),
    [
        ({"type": "string", "format": "uri", "description": "A link."}, told("string", "A link.", format="uri")),
        ({"type": ["integer", "null"]}, told("integer", type=["integer", "null"])),
        ({"anyOf": [{"type": "number"}, {"type": "null"}]}, told("number", nullable=True)),
        (
            {"oneOf": [{"type": "number"}, {"type": "string"}]},
            told("number", oneOf=[{"type": "number"}, {"type": "string"}]),
        ),
        ({"enum": [1, 2]}, told("number", enum=[1, 2])),
        ({"enum": ["a"], "title": "A"}, {"type": "string", "enum": ["a"]}),
        ({"type": "array"}, {"type": "array", "items": {"type": "string"}}),
        ({"$ref": "#/$defs/flag"}, {"type": "boolean"}),
        ("integer", {"type": "integer"}),
    ],
)
def test_a_constraint_that_goes_is_told(rich, plain):
    root = {"type": "object", "properties": {"a": rich}, "required": ["a", "b"], "$defs": {"flag": {"type": "boolean"}}}
    assert schema_of(root)["parameters"] == {"type": "object", "properties": {"a": plain}, "required": ["a"]}


def test_a_union_at_the_root_keeps_every_property_and_is_no_longer_strict():
    branches = [{"properties": {name: {"type": "string"}}, "required": [name]} for name in "ab"]
    spec = schema_of({"anyOf": branches}, strict=True)
    assert (list(spec["parameters"]["properties"]), "strict" in spec, '"anyOf"' in spec["description"]) == (
        ["a", "b"],
        False,
        True,
    )


def test_references_that_unfold_without_end_stay_small():
    many = {f"p{number}": {"$ref": f"#/$defs/d{number}"} for number in range(30)}
    defs = {f"d{number}": {"type": "object", "properties": many, "allOf": list(many.values())} for number in range(30)}
    after = rewritten(
        chat(tools=[tool(parameters={"properties": many, "$defs": defs})]), "chat", "plain_schemas", "schemas"
    )
    assert "$defs" not in after["tools"][0]["function"]["parameters"]
    assert len(json.dumps(after)) < 1_000_000


def test_each_mcp_server_and_custom_tool_is_moved_to_tools():
    crm, wiki, mail = ({"type": "mcp", "server_label": label} for label in ("crm", "wiki", "mail"))
    body = responses({"type": "additional_tools", "role": "developer", "tools": [crm, wiki, mail]}, ASK, tools=[crm])
    assert rewritten(body, "responses", "plain_spelling", "spelling")["tools"] == [crm, wiki, mail]
    customs = [{"type": "custom", "custom": {"name": name}} for name in ("patch", "shell")]
    body = chat({"role": "system", "tools": customs}, ASK)
    assert rewritten(body, "chat", "plain_spelling", "spelling") == chat(tools=customs)


def test_a_request_that_only_warms_up_never_becomes_one_that_generates():
    warming = responses(prompt_cache_options={"prewarm": True})
    assert rewritten({**warming, "temperature": 0}, "responses", "plain_options", "options") == warming
    assert mended(responses(generate=False), "responses", error="Unsupported parameter: 'generate'") is None
