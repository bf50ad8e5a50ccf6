"""Gemini, Converse, and Claude's body on other platforms: routes, pairing, policy and projection."""

import copy
import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turngate
from tests.support.native import KEYS, MODELS, NATIVE, PROFILES, body, call, entry, forcing, request, result, tools
from turngate import apis
from turngate.engine.check import Checker
from turngate.model.request.policy import Policy
from turngate.model.request.route import Facts
from turngate.providers.errors import parse

G, B = NATIVE
VERTEX = "/v1/projects/p/locations/global/publishers"
ARN = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-opus-4-8"


def found(request, api=None, **options):
    return [(finding.rule, finding.param) for finding in turngate.check(request, api, **options).findings]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/v1beta/models/gemini-3-pro:generateContent", (G, "gemini-3-pro", False)),
        ("/gemini/v1//models/gemini-3-pro%3AstreamGenerateContent/", (G, "gemini-3-pro", True)),
        (f"{VERTEX}/google/models/gemini-3-pro:generateContent", (G, "gemini-3-pro", False)),
        ("/v1beta/tunedModels/mine:generateContent", (G, "tunedModels/mine", False)),
        ("/model/amazon.nova-lite-v1%3A0/converse", (B, "amazon.nova-lite-v1:0", False)),
        (f"/model/{ARN.replace('/', '%2F')}/converse-stream", (B, ARN, True)),
        (f"/model/{ARN}/invoke-with-response-stream", ("messages", ARN, True)),
        (
            f"{VERTEX}/anthropic/models/claude-opus-4-8@default:streamRawPredict",
            ("messages", "claude-opus-4-8@default", None),
        ),
        (f"{VERTEX}/anthropic/models/count-tokens:rawPredict", None),
        (f"{VERTEX}/mistralai/models/mistral-large:rawPredict", ("chat", "mistral-large", None)),
        (f"{VERTEX}/mistralai/models/mistral-small-2503:streamRawPredict", ("chat", "mistral-small-2503", None)),
        (f"{VERTEX}/mistralai/models/mistral-ocr-2505:rawPredict", None),
        (f"{VERTEX}/mistralai/models/codestral-2:rawPredict", None),
        ("/backend-api/codex/responses/compact", ("responses", None, None)),
        ("/openai/deployments/mine/responses/compact", ("responses", "mine", None)),
        ("/v1beta/cachedContents", None),
        ("/model/amazon.titan-embed-text-v2:0/invoke", None),
        ("/model/anthropic.claude-v2/invoke", None),
        ("/v1beta/models/gemini-3-pro:countTokens", None),
        ("/v1internal:generateContent", None),
    ],
)
def test_routes(path, expected):
    route = apis.route(path)
    assert (route and (route.api.name, route.model, route.streams)) == expected
    assert pickle.loads(pickle.dumps(route)) == route


@pytest.mark.parametrize("api", NATIVE)
def test_the_path_for_a_model_leads_back_to_it(api):
    assert apis.route(apis.APIS[api].path_for(ARN))[:2] == (apis.APIS[api], ARN)


@pytest.mark.parametrize(
    "shape",
    [
        "u c:f r:f a u c:f r:f",
        "u c:f,g r:g,f",
        "u c:f,f,g r:f r:g,f u",
        "u c:f c:g r:f,g",
        "u c:f a r:f",
        "u c:f=1,f=2 r:f,f",
        "u c:f,f r:f=1,f=2",
        "u c:f=f r:f=f c:f=f r:f=f",
    ],
)
def test_gemini_pairs_by_id_or_by_name_and_order(shape):
    assert found(request(G, shape), profile="gemini") == []


@pytest.mark.parametrize(
    ("shape", "rule", "param"),
    [
        ("u c:f u", "unanswered_tool_call", "contents[1].parts[0]"),
        ("u c:f,g r:g", "unanswered_tool_call", "contents[1].parts[0]"),
        ("u c:f,f r:f", "unanswered_tool_call", "contents[1].parts[1]"),
        ("u c:f c:f r:f", "unanswered_tool_call", "contents[1].parts[0]"),
        ("u c:f u c:f r:f", "unanswered_tool_call", "contents[1].parts[0]"),
        ("u r:f c:f r:f", "orphan_tool_result", "contents[1].parts[0]"),
        ("u c:f r:f,g", "orphan_tool_result", "contents[2].parts[1]"),
        ("u c:f=1 r:f=1,f=2", "orphan_tool_result", "contents[2].parts[1].functionResponse.id"),
        ("u c:f u r:f", "interrupted_tool_group", "contents[2].parts[0]"),
        ("u c:f u a u c:g r:g,f", "interrupted_tool_group", "contents[2].parts[0]"),
        ("u c:f=1,g=1 r:g=1,f=1", "duplicate_tool_call_id", "contents[1].parts[1].functionCall.id"),
    ],
)
def test_gemini_faults_are_named_and_mended(shape, rule, param):
    broken = request(G, shape)
    assert found(broken) == [(rule, param)]
    repaired = turngate.repair(broken)
    assert repaired.report.findings == []
    assert ('"id"' in json.dumps(repaired.body)) == ("=" in shape)


def test_a_response_before_its_call_is_not_thrown_away():
    broken = request(G, "u r:f c:f")
    assert found(broken) == [("orphan_tool_result", "contents[1].parts[0]")]
    assert turngate.repair(broken).edits == []


def test_gemini_takes_either_spelling_lone_objects_and_nulls():
    asked = {"parts": {"text": "Hi", "function_call": None}}
    called = {"role": "MODEL", "parts": {"text": None, "function_call": {"name": "f"}}}
    loose = {"contents": [asked, called], "tools": {"function_declarations": {"name": "f"}}, "toolConfig": None}
    before = copy.deepcopy(loose)
    assert found(loose, profile="gemini") == [("unanswered_tool_call", "contents[1].parts[0]")]
    assert turngate.repair(loose).body["contents"][2]["parts"][0]["functionResponse"]["name"] == "f"
    assert loose == before
    checked = Checker(history="projected").check({"contents": asked})
    assert (checked.report.findings, checked.projected) == ([], False)


def test_what_the_provider_holds_excuses_what_is_missing():
    assert found(request(G, "r:f", cachedContent="cachedContents/1")) == []
    assert found({"promptVariables": {}}) == []
    assert found({}, B, model="arn:aws:bedrock:us-east-1:123456789012:prompt/ABCDEFGHIJ") == []
    assert found({}, B) == [("invalid_shape", "messages")]


@pytest.mark.parametrize("api", NATIVE)
def test_results_may_stand_among_other_blocks(api):
    answers = entry(api, "user", "Here.", result(api), "And.", result(api, "g"), "Done.")
    assert found(body(api, entry(api, "user", "Hi"), entry(api, "assistant", call(api), call(api, "g")), answers)) == []


@pytest.mark.parametrize("api", NATIVE)
def test_a_forced_tool_must_be_supplied_and_no_fix_touches_it(api):
    (finding,) = turngate.check(request(api, **forcing(api, "wether", "weather"))).findings
    assert (finding.rule, 'Did you mean "weather"?' in finding.message) == ("forced_tool_not_supplied", True)
    options = {"profile": PROFILES[api], "lossy": True}
    forced = request(api, **forcing(api, "f", "f", "no good"))
    assert turngate.repair(forced, **options).body == request(api, **forcing(api, "f", "f"))
    assert not turngate.repair(request(api, **forcing(api, "no good", "no good")), **options).report.ok


def test_no_fix_takes_away_a_forced_call():
    forced = request(G, **tools(G, "no good"), toolConfig={"functionCallingConfig": {"mode": "ANY"}})
    assert turngate.repair(forced, profile="gemini", lossy=True).edits == []
    error = "Invalid value at 'toolConfig.functionCallingConfig.mode'"
    assert turngate.repair({**forced, **tools(G, "f")}, lossy=True, error=error).edits == []


POLICY = Policy(models=("gemini-2*", "*nova*"), max_output_tokens=100, pin={"temperature": 0})
WITHIN = {"maxOutputTokens": 100, "temperature": 0}
BOUNDED = {"inferenceConfig": {"maxTokens": 100, "temperature": 0}}


@pytest.mark.parametrize(
    ("api", "fields", "params"),
    [
        (G, {"generationConfig": WITHIN, "model": "models/gemini-2.5-flash"}, []),
        (G, {"generation_config": {"max_output_tokens": 100, "temperature": 0.0}}, []),
        (G, {}, ["generationConfig.maxOutputTokens", "generationConfig.temperature"]),
        (
            G,
            {"max_output_tokens": 5, "temperature": 0},
            ["generationConfig.maxOutputTokens", "generationConfig.temperature"],
        ),
        (
            G,
            {"generation_config": {"max_output_tokens": "999", "temperature": 0}},
            ["generation_config.max_output_tokens"],
        ),
        (G, {"generationConfig": {**WITHIN, "temperature": 1}}, ["generationConfig.temperature"]),
        (G, {"generationConfig": {**WITHIN, "max_output_tokens": 999}}, ["generationConfig.max_output_tokens"]),
        (G, {"generationConfig": WITHIN, "generation_config": None}, ["generation_config"]),
        (G, {"generationConfig": WITHIN, "model": "models/gemini-3-pro"}, ["model"]),
        (B, BOUNDED, []),
        (B, {"inferenceConfig": {"maxTokens": 101, "temperature": 0}}, ["inferenceConfig.maxTokens"]),
        (
            B,
            {**BOUNDED, "additionalModelRequestFields": {"max_tokens": 999}},
            ["additionalModelRequestFields.max_tokens"],
        ),
        (
            B,
            {**BOUNDED, "additionalModelRequestFields": {"temperature": 1}},
            ["additionalModelRequestFields.temperature"],
        ),
        (
            B,
            {**BOUNDED, "additionalModelRequestFields": {"inferenceConfig": {"maxTokens": 999}}},
            ["additionalModelRequestFields.inferenceConfig.maxTokens"],
        ),
    ],
)
def test_policy_finds_nested_limits_and_pins(api, fields, params):
    model = {G: "gemini-2.5-flash", B: "amazon.nova-pro"}[api]
    findings = Checker(policy=POLICY).check(request(api, **fields), api, Facts(model)).report.findings
    assert [finding.param for finding in findings if finding.severity == "reject"] == params


@pytest.mark.parametrize("api", NATIVE)
def test_public_history_and_projection(api):
    thought = {"text": "Hm.", "thought": True} if api == G else {"reasoningContent": {"redactedContent": "eA=="}}
    hi, bye = entry(api, "user", "Hi"), entry(api, "user", "Bye")
    whole = body(
        api,
        hi,
        entry(api, "assistant", thought, "Wait.", call(api)),
        entry(api, "user", result(api), "Bye"),
        entry(api, "assistant", call(api, "g")),
        **forcing(api, "f", "f"),
    )
    assert ("tool_protocol_not_allowed", "{}[1].{}[2]".format(*KEYS[api])) in found(whole, history="public")
    assert turngate.project(whole) == {KEYS[api][0]: [hi, entry(api, "assistant", "Wait."), bye]}


def test_betas_in_the_body_count_as_the_header_does():
    thinks = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2000}
    thinks["thinking"] = {"type": "enabled", "budget_tokens": 4000}
    options = {"api": "messages", "profile": "bedrock", "model": MODELS[B]}
    assert not turngate.check(thinks, **options).ok
    assert turngate.check({**thinks, "anthropic_beta": ["interleaved-thinking-2025-05-14"]}, **options).ok


def test_the_kind_of_a_providers_error_is_read():
    assert parse(b'[{"error": {"code": 400, "status": "INVALID_ARGUMENT"}}]').code == "400"
    assert parse(b'{"__type": "ValidationException", "message": "No."}').code == "ValidationException"


STEPS = st.lists(st.sampled_from(["f", "g", "f=1", "g=2", "f=3"]), min_size=1, max_size=3).map(",".join)
SHAPES = st.lists(st.sampled_from("ua") | STEPS.map("c:".__add__) | STEPS.map("r:".__add__), max_size=7).map(" ".join)


@settings(max_examples=150)
@given(st.sampled_from(NATIVE), SHAPES)
def test_repair_settles_and_keeps_the_users_words(api, shape):
    broken, options = request(api, f"u {shape}"), {"api": api, "profile": PROFILES[api], "model": MODELS[api]}
    repaired = turngate.repair(broken, **options)
    assert turngate.check(repaired.body, **options).ok == repaired.report.ok
    assert turngate.repair(repaired.body, **options).edits == []
    for index, word in enumerate(["u", *shape.split()]):
        assert word != "u" or f"words {index}" in json.dumps(repaired.body)


def _places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _places(child, (*path, key))


@pytest.mark.parametrize("api", NATIVE)
def test_any_value_may_have_any_type(api):
    whole = request(api, "u c:f=1,g r:f=1 u", **forcing(api, "f", "f", "g"))
    options = {"api": api, "profile": PROFILES[api], "model": "gemini-3-pro" if api == G else MODELS[B]}
    for *way, last in list(_places(whole))[1:]:
        for odd in (None, 7, "x", [None], {}):
            holder = bad = copy.deepcopy(whole)
            for key in way:
                holder = holder[key]
            holder[last] = odd
            repaired = turngate.repair(bad, lossy=True, error="Bad request", **options)
            assert not repaired.report.ok or turngate.check(repaired.body, **options).ok
