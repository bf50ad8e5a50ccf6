"""The reply rules, through `turngate.check_reply`: a case and a near miss for each finding."""

import difflib
import json

import pytest

import turngate
from tests.support.bodies import APIS, SCHEMA, forcing, request, tool
from turngate.model.rule import Topic
from turngate.rules import reference, shipped
from turngate.rules.reply import argument_schemas

REPLY_RULES = [rule for rule in shipped().rules.values() if rule.topic == Topic.REPLY]
GOOD = '{"city": "SECRET"}'
SCHEMAS = {"reply_arguments_violate_schema": "reject"}
FINISHES = {
    "chat": {"normal": "stop", "length": "length", "other": "content_filter"},
    "messages": {"normal": "end_turn", "length": "max_tokens", "other": "refusal"},
}


def call(name="weather", arguments=GOOD, id="call_1"):
    return name, arguments, id


def reply(api, *calls, text="", finish="normal"):
    if api == "chat":
        made = [{"id": id_, "function": {"name": name, "arguments": given}} for name, given, id_ in calls]
        return {"choices": [{"message": {"content": text, "tool_calls": made}, "finish_reason": FINISHES[api][finish]}]}
    if api == "messages":
        made = [{"type": "tool_use", "id": id_, "name": name, "input": json.loads(given)} for name, given, id_ in calls]
        return {
            "content": [*made, *[{"type": "text", "text": text}] * bool(text)],
            "stop_reason": FINISHES[api][finish],
        }
    made = [{"type": "function_call", "call_id": id_, "name": name, "arguments": given} for name, given, id_ in calls]
    said = [{"type": "message", "content": [{"type": "output_text", "text": text}]}] * bool(text)
    reason = {"reason": "max_output_tokens" if finish == "length" else "content_filter"}
    ending = {"status": "completed"} if finish == "normal" else {"status": "incomplete", "incomplete_details": reason}
    return {"output": made + said, **ending}


def place(api, slot=0):
    return {"chat": "choices[0].message.tool_calls", "responses": "output", "messages": "content"}[api] + f"[{slot}]"


def check(api, answer, spec="u", profile="generic", rules=None, **fields):
    body = request(api, spec, **{"tools": [tool(api), tool(api, "time")], **fields})
    findings = turngate.check_reply(body, answer, api, profile=profile, rules=rules).findings
    assert "SECRET" not in str(findings)
    return findings


def only(findings, rule, words, severity="reject"):
    assert [(one.rule, one.severity) for one in findings] == [(rule, severity)]
    assert words in findings[0].message
    return findings[0].param


@pytest.mark.parametrize("rule", REPLY_RULES, ids=lambda rule: rule.id)
def test_every_example_at_every_level(rule):
    def found(example, **rules):
        report = turngate.check_reply(example.body, example.reply, rules=rules)
        return [(one.rule, one.severity) for one in report.findings]

    assert found(rule.bad) == [(rule.id, rule.level)] * (rule.level != "off")
    for level in ("reject", "warn", "off"):
        assert found(rule.bad, **{rule.id: level}) == [(rule.id, level)] * (level != "off")
        assert found(rule.good, **{rule.id: level}) == []
    assert "for replies on every API" in reference.scope(rule, shipped())
    assert "and its reply:" in reference.shown(rule.bad)


@pytest.mark.parametrize("api", APIS)
def test_ids(api):
    assert check(api, reply(api, call(), call(id="call_2")), "u c:a r:a") == []
    assert only(check(api, reply(api, call(), call())), "reply_duplicate_call_id", '"call_1"') == place(api, 1)
    assert only(check(api, reply(api, call(id=""))), "reply_missing_call_id", "has no id", "warn") == place(api)
    assert [one.rule for one in check(api, reply(api, call(id=""), call(id="")))] == ["reply_missing_call_id"] * 2
    reused = check(api, reply(api, call(id="a")), "u c:a r:a")
    assert only(reused, "reply_reused_call_id", 'the id "a"', "warn") == place(api)


@pytest.mark.parametrize("api", APIS)
def test_names(api):
    assert only(check(api, reply(api, call(""))), "reply_tool_name_invalid", "no name") == place(api)
    only(check(api, reply(api, call("multi_tool_use.parallel"))), "reply_tool_name_invalid", "multi_tool_use.parallel")
    only(check(api, reply(api, call("grep SECRET"))), "reply_tool_name_invalid", '"grep..."')
    only(check(api, reply(api, call("x" * 201))), "reply_tool_name_invalid", "no valid name")
    assert check(api, reply(api, call("get weather")), tools=[tool(api, "get weather")]) == []
    assert only(check(api, reply(api, call("wether"))), "reply_unknown_tool", '"weather"', "warn") == place(api)
    assert "nearest" not in check(api, reply(api, call("zzz")))[0].message


def test_a_name_is_invalid_if_this_provider_would_not_take_it_back():
    dotted = reply("chat", call("functions.weather"))
    only(check("chat", dotted), "reply_unknown_tool", "functions.weather", "warn")
    only(check("chat", dotted, profile="openai"), "reply_tool_name_invalid", "functions.weather")


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("responses", {"previous_response_id": "resp_1"}),
        ("responses", {"prompt": {"id": "pmpt_1"}}),
        ("responses", {"tools": [{"type": "mcp", "server_label": "crm"}]}),
        ("responses", {"input": [{"type": "additional_tools", "tools": [tool("responses", "find")]}]}),
        ("messages", {"mcp_servers": [{"name": "crm"}]}),
    ],
)
def test_tools_that_the_list_does_not_show_may_be_called(api, fields):
    assert check(api, reply(api, call("find")), **fields) == []


@pytest.mark.parametrize("api", APIS)
def test_arguments(api):
    rule = "reply_arguments_not_json"
    assert check(api, reply(api, call(arguments="{}"))) == []
    assert only(check(api, reply(api, call(arguments='["SECRET"]'))), rule, "a list, not an object") == place(api)
    only(check(api, reply(api, call(arguments=json.dumps(GOOD)))), rule, "a string, not an object")
    only(check(api, reply(api, call(arguments="null"))), rule, "empty or null", "warn")
    if api != "messages":
        only(check(api, reply(api, call(arguments=""))), rule, "empty or null", "warn")
        only(check(api, reply(api, call(arguments='{"city": "SECRET'))), rule, "not JSON: unterminated string")


@pytest.mark.parametrize("api", APIS)
def test_the_token_limit(api):
    cut = call(arguments="{}" if api == "messages" else '{"city": "SEC', id="call_2")
    found = check(api, reply(api, call(), cut, finish="length"), rules=SCHEMAS)
    assert only(found, "reply_call_truncated", 'inside the call of "weather"') == place(api, 1)
    assert check(api, reply(api, call(), text="And then", finish="length")) == []


@pytest.mark.parametrize("api", APIS)
def test_tool_choice(api):
    rule, forced = "reply_ignored_tool_choice", forcing(api, "weather")
    required, none = ({"type": "any"}, {"type": "none"}) if api == "messages" else ("required", "none")
    only(check(api, reply(api, text="No."), tool_choice=forced), rule, 'forced a call of "weather"')
    only(check(api, reply(api, text="No."), tool_choice=required), rule, "forced a call,")
    assert only(check(api, reply(api, call("time")), tool_choice=forced), rule, 'only "weather"') == place(api)
    assert only(check(api, reply(api, call()), tool_choice=none), rule, "allowed no calls") == place(api)
    assert check(api, reply(api, call()), tool_choice=forced) == []
    assert check(api, reply(api, text="No."), tool_choice=none) == []
    for finish in ("length", "other"):
        assert check(api, reply(api, text="No.", finish=finish), tool_choice=forced) == []


def test_a_tool_that_the_provider_runs_meets_a_forced_choice():
    search = {"tools": [{"type": "web_search"}], "tool_choice": "required"}
    assert check("responses", {"status": "completed", "output": [{"type": "web_search_call"}]}, **search) == []
    only(check("chat", reply("chat", text="Rain."), **search), "reply_ignored_tool_choice", "forced", "warn")
    searched = {"stop_reason": "end_turn", "content": [{"type": "server_tool_use", "name": "web_search"}]}
    assert check("messages", searched, tool_choice={"type": "any"}) == []


@pytest.mark.parametrize("api", APIS)
def test_text(api):
    only(check(api, reply(api, text=" \n")), "reply_empty", "nothing in it", "warn")
    assert check(api, reply(api, finish="length")) == []
    leaked = 'SECRET <tool_call>{"name": "weather"}'
    only(check(api, reply(api, text=leaked)), "reply_call_as_text", "markup of a call", "warn")
    assert check(api, reply(api, call(), text=leaked)) == []
    assert check(api, reply(api, text=leaked), tools=None) == []
    assert check(api, reply(api, text="Use <tool> or a tool_call.")) == []


def test_what_is_not_empty():
    assert check("responses", reply("responses"), generate=False) == []
    assert check("responses", {"status": "queued", "output": []}, tool_choice="required") == []
    assert check("chat", {"choices": [{"message": {"audio": {"id": "a"}}, "finish_reason": "stop"}]}) == []
    assert check("chat", {"choices": [{"message": {"refusal": "No."}, "finish_reason": "stop"}]}) == []


def test_calls_of_other_kinds_need_no_json_id_or_name():
    legacy = {"function_call": {"name": "weather", "arguments": "{}"}}
    custom = {"tool_calls": [{"id": "a", "type": "custom", "custom": {"name": "weather", "input": "SELECT"}}]}
    for message in (legacy, custom):
        assert check("chat", {"choices": [{"message": message, "finish_reason": "stop"}]}) == []
    assert check("responses", {"status": "completed", "output": [{"type": "shell_call", "call_id": "a"}]}) == []


def test_each_choice_is_judged_alone_and_rejections_come_first():
    choices = [reply("chat", *calls)["choices"][0] for calls in ([call("wether")], [call()], [call(arguments="[]")])]
    assert [(one.rule, one.param[:10]) for one in check("chat", {"choices": choices}, n=3)] == [
        ("reply_arguments_not_json", "choices[2]"),
        ("reply_unknown_tool", "choices[0]"),
    ]


@pytest.mark.parametrize("api", APIS)
def test_schemas(api):
    rule = "reply_arguments_violate_schema"
    assert check(api, reply(api, call()), rules=SCHEMAS) == []
    wrong = reply(api, call(arguments='{"city": ["SECRET"]}'))
    assert only(check(api, wrong, rules=SCHEMAS), rule, "properties.city.type") == place(api)
    only(check(api, reply(api, call(arguments='{"SECRET": 1}')), rules=SCHEMAS), rule, '"city" is missing')


def test_a_schema_that_cannot_be_used_is_not_called_clean_and_nothing_is_fetched(upstream):
    for schema in ({"$ref": f"{upstream.url}/schema.json"}, {"type": "dict"}, {"$ref": "#"}, {**SCHEMA, "required": 7}):
        findings = check("chat", reply("chat", call()), rules=SCHEMAS, tools=[tool("chat", schema=schema)])
        assert only(findings, "unreadable_reply", "the schema cannot be used", "warn") == place("chat")
    assert upstream.connections == 0


def test_a_call_with_no_one_schema_or_no_readable_arguments_is_not_called_clean():
    twins = [tool("chat"), tool("chat", schema={"type": "object"})]
    only(check("chat", reply("chat", call()), rules=SCHEMAS, tools=twins), "unreadable_reply", "several tools", "warn")
    deep = reply("chat", call(arguments='{"a":' * 5000 + "1" + "}" * 5000))
    only(check("chat", deep, rules=SCHEMAS), "unreadable_reply", "nested too deeply", "warn")
    assert check("chat", reply("chat", call("other")), rules=SCHEMAS | {"reply_unknown_tool": "off"}) == []


def gemini_reply(reason, *parts):
    return {"candidates": [{"finishReason": reason, "content": {"role": "model", "parts": list(parts)}}]}


@pytest.mark.parametrize(
    ("api", "answer", "severity"),
    [
        ("gemini", gemini_reply("MALFORMED_RESPONSE"), "reject"),
        ("gemini", gemini_reply("UNEXPECTED_TOOL_CALL", {"text": "Well"}), "reject"),
        ("gemini", gemini_reply("MISSING_THOUGHT_SIGNATURE"), "reject"),
        ("gemini", gemini_reply("TOO_MANY_TOOL_CALLS"), "warn"),
        ("gemini", gemini_reply("SAFETY"), None),
        ("gemini", gemini_reply("STOP", {"audioTranscription": {"text": "Hello."}}), None),
        ("gemini", gemini_reply("STOP", {"text": "", "audioTranscription": {"text": "Hello."}}), None),
        ("converse", {"output": {"message": {"content": []}}, "stopReason": "malformed_model_output"}, "reject"),
        ("messages", {"content": [], "stop_reason": "schema_enforcement_failed"}, "reject"),
        ("chat", {"choices": [{"message": {}, "finish_reason": "a_filter: MALFORMED_FUNCTION_CALL"}]}, "reject"),
    ],
)
def test_a_reply_that_the_provider_calls_failed(api, answer, severity):
    streamed = [b"data: %b\n\n" % json.dumps(answer).encode()] * (api == "gemini")
    for given in (answer, *streamed):
        findings = turngate.check_reply({"model": "m"}, given, api).findings
        assert [(one.rule, one.severity) for one in findings] == [("reply_failed", severity)] * bool(severity)


def test_a_prewarm_needs_no_answer():
    assert check("responses", reply("responses"), tool_choice="required", prompt_cache_options={"prewarm": True}) == []
    only(check("responses", reply("responses"), prompt_cache_options={"prewarm": False}), "reply_empty", "", "warn")


@pytest.mark.parametrize(("level", "most"), [("warn", 40), ("off", 0)])
def test_many_misspelt_calls_take_few_comparisons(monkeypatch, level, most):
    compared, ratio = [], difflib.SequenceMatcher.ratio
    monkeypatch.setattr(difflib.SequenceMatcher, "ratio", lambda self: compared.append(1) or ratio(self))
    tools = [tool("chat", f"look_up_record_{number}") for number in range(128)]
    answer = reply("chat", *(call(f"look_up_recrod_{number}", id=f"c{number}") for number in range(100, 850)))
    findings = check("chat", answer, tools=tools, rules={"reply_unknown_tool": level})
    assert len(compared) <= most
    assert level == "off" or (len(findings), 'is "look_up_record_100"' in findings[0].message) == (50, True)


def test_the_schema_rule_says_which_extra_it_needs(monkeypatch):
    monkeypatch.setattr(argument_schemas, "find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r"turngate\[schema\]"):
        check("chat", reply("chat", call()), rules=SCHEMAS)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (b"", "nor a stream that reaches its end"),
        (b'{"choices": [', "not JSON"),
        ({"output": []}, "no answer"),
        (b'data: {"choices": [{"delta": {"content": "Pa"}}]}\n\n', "nor a stream that reaches its end"),
        (b'data: {"error": {"message": "SECRET"}}\n\n', "ends in an error"),
    ],
)
def test_what_was_not_read_is_not_called_clean(answer, words):
    assert only(check("chat", answer), "unreadable_reply", words, "warn") is None


def test_the_request_must_be_readable_and_the_api_known():
    only(turngate.check_reply(b"[", reply("chat", text="Hi")).findings, "unreadable_reply", "its request", "warn")
    with pytest.raises(ValueError, match="unknown api"):
        turngate.check_reply(request(), {}, "chta")
