"""Converse's own rules, and the shared ones in its form."""

import pytest

import turngate
from tests.support import native
from tests.support.shorthand import PNG
from tests.support.sites import Site, assert_site
from turngate.model.request.route import Facts

B = "converse"
CALL, RESULT = native.call(B), native.result(B)
POINT = {"cachePoint": {"type": "default"}}


def user(*blocks):
    return native.entry(B, "user", *blocks)


def assistant(*blocks):
    return native.entry(B, "assistant", *blocks)


def asks(*entries, **fields):
    return native.body(B, *(entries or [user("Hi")]), **fields)


def replied(*blocks, **fields):
    return asks(user("Hi"), assistant(CALL), user(*blocks), **fields)


def answered(**fields):
    return replied({"toolResult": {"toolUseId": "f", **fields}})


def thought(**fields):
    return asks(
        user("Hi"), assistant({"reasoningContent": {"reasoningText": {"text": "Hm.", **fields}}}, "Yes."), user("So?")
    )


def documents(*names):
    return asks(user("Hi", *({"document": {"name": name, "source": {"text": "x"}}} for name in names)))


def image(kind):
    return asks(user({"image": {"format": kind, "source": {"bytes": PNG}}}))


def with_id(call_id):
    return asks(user("Hi"), assistant(native.call(B, id=call_id)), user(native.result(B, id=call_id)))


def thinking(**fields):
    return asks(**native.forcing(B, "f", "f"), additionalModelRequestFields={"thinking": fields})


def site(rule, bad, param, says, near, *, on=native.MODELS[B], **more):
    return Site(rule, B, "bedrock", bad, param, says, near, facts=Facts(on), **more)


def mends(rule, bad, param, says, mended, **more):
    return site(rule, bad, param, says, mended, mended=mended, **more)


CONTENT = "messages[2].content[0].toolResult.content"
VAGUE = {"error": "Bad request"}
RETIRED = {"name": "f", "description": "No longer available. Do not call it."}
RETIRED["inputSchema"] = {"json": {"type": "object", "properties": {}}}
SITES = [
    mends(
        "tool_result_malformed",
        answered(),
        CONTENT,
        "is empty",
        answered(content=[{"text": "The tool gave no output."}]),
    ),
    mends("tool_result_malformed", answered(content="rain"), CONTENT, "is a string", replied(RESULT)),
    mends(
        "tool_result_malformed",
        answered(content=[{"json": [1]}]),
        f"{CONTENT}[0].json",
        "is a list",
        answered(content=[{"json": {"output": [1]}}]),
        **VAGUE,
    ),
    site("tool_result_malformed", answered(content=[], status="error"), CONTENT, "is empty", answered(content=[])),
    mends(
        "block_before_results",
        replied("So.", RESULT),
        "messages[2].content[0]",
        "before a tool result",
        replied(RESULT, "So."),
        **VAGUE,
    ),
    site(
        "reasoning_unsigned",
        thought(),
        "messages[1].content[0].reasoningContent",
        "has no signature",
        thought(signature="c2ln"),
        mended=asks(user("Hi"), assistant("Yes."), user("So?")),
        **VAGUE,
    ),
    mends(
        "duplicate_document_name",
        documents("a", "a"),
        "messages[0].content[2].document.name",
        "has this name",
        documents("a", "a (2)"),
        **VAGUE,
    ),
    mends(
        "tool_config_empty_field",
        asks(**native.tools(B, "f", description="")),
        "toolConfig.tools[0].toolSpec.description",
        "is empty",
        asks(**native.tools(B, "f")),
    ),
    mends(
        "tool_config_empty_field", asks(**native.tools(B)), "toolConfig", "lists no tool", {"messages": [user("Hi")]}
    ),
    mends(
        "tool_history_without_tools",
        replied(RESULT, toolConfig=None),
        "toolConfig",
        "no tool is declared",
        replied(RESULT, toolConfig={"tools": [{"toolSpec": RETIRED}]}),
    ),
    site(
        "tool_call_id_pattern",
        with_id("a|b"),
        "messages[1].content[0].toolUse.toolUseId",
        "., :, _ and -",
        with_id("a.b:0"),
        on="nova",
    ),
    mends(
        "image_type_mismatch", image("jpeg"), "messages[0].content[0]", "its bytes are image/png", image("png"), **VAGUE
    ),
    mends(
        "empty_text_block",
        asks(user("", POINT)),
        "messages[0].content[0].text",
        "is empty",
        asks(user("(empty)", POINT)),
        **VAGUE,
    ),
    mends(
        "forced_tool_choice_with_thinking",
        thinking(type="enabled", budget_tokens=1024),
        "toolConfig.toolChoice",
        "while thinking is on",
        thinking(type="disabled"),
        **VAGUE,
    ),
    mends(
        "parameter_unsupported",
        asks(inferenceConfig={"temperature": 0.5, "topP": 0.5}),
        "inferenceConfig.topP",
        "only one of temperature and topP",
        asks(inferenceConfig={"temperature": 0.5}),
        **VAGUE,
    ),
    mends(
        "part_refused",
        answered(content=[{"video": {"format": "mp4", "source": {"bytes": "AAAA"}}}]),
        f"{CONTENT}[0]",
        '"video"',
        answered(content=[{"text": '(A part of type "video" stood here, which this model could not take.)'}]),
        error="This model doesn't support the video content block that you provided.",
    ),
]


@pytest.mark.parametrize("case", SITES, ids=repr)
def test_site(case):
    assert_site(case)


def test_cache_points_go_when_the_model_refuses_them():
    refused, error = (
        asks(user("Hi", POINT), system=[{"text": "Be brief."}, POINT]),
        "Your request did not allow prompt caching.",
    )
    repaired = turngate.repair(refused, api=B, error=error)
    assert repaired.body == asks(system=[{"text": "Be brief."}])
    assert [(edit.rule, edit.param) for edit in repaired.edits] == [
        ("cache_point_refused", "system[1]"),
        ("cache_point_refused", "messages[0].content[1]"),
    ]
    assert turngate.repair(repaired.body, api=B, error=error).edits == []


def test_a_cache_point_may_come_before_a_result():
    body = asks(user("Hi"), assistant(CALL), user(POINT, RESULT), modelId="anthropic.claude-opus-4-6-v1")
    assert "block_before_results" not in {one.rule for one in turngate.check(body, B, profile="bedrock").findings}
