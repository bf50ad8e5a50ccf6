import json
import lzma
import pickle
import random

import httpx
import openai
import pytest

from tests.support.cases import CASES, needs_cases
from turngate.apis import read
from turngate.model.provider_error import Overflow
from turngate.providers.errors import Wording, Wordings, parse, shipped
from turngate.providers.errors.wordings import load


def body(message, **fields):
    return json.dumps({"error": {"message": message, **fields}}).encode()


def view(*tools, properties=(), text="Hi", **fields):
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in properties}}
    declared = [{"type": "function", "function": {"name": name, "parameters": schema}} for name in tools]
    return read({"model": "m", "messages": [{"role": "user", "content": text}], "tools": declared, **fields}, "chat")


@pytest.mark.parametrize(
    "name",
    ["list_payments", "check_permissions", "quota", "get-api-key", "content_filter", "signature", "RateLimitError"],
)
@pytest.mark.parametrize("has_view", [True, False])
def test_a_tools_name_does_not_change_what_an_error_means(name, has_view):
    message = f"Invalid schema for function '{name}': In context=('properties', 'ids'), array schema missing items."
    error = parse(body(message), 400, view(name) if has_view else None)
    assert error.kind == "content"
    assert error.rules == parse(message.replace(name, "lookup")).rules
    assert "schema_array_missing_items" in error.rules
    assert name in error.names
    assert not error.says(name)


def test_the_view_hides_names_that_stand_without_quotes():
    message = "Duplicate function declaration found: unauthorized. See get_billing."
    error = parse(body(message), 400, view("unauthorized", "get_billing"))
    assert (error.kind, error.rules) == ("content", ("duplicate_tool_name",))
    assert {"unauthorized", "get_billing"} <= error.names
    assert not error.says("unauthorized", "billing")
    assert not parse("vision-7b:q4 failed", 400, view(model="vision-7b:q4")).says("vision")


def test_a_property_that_is_named_like_a_field_does_not_hide_the_field():
    request = view("write", properties=["content", "signature", "thinking", "max_tokens"])
    assert parse("messages[0].content must be a string", 400, request).rules[0] == "content_list_refused"
    assert parse("Invalid `signature` in `thinking` block", 400, request).rules == ("reasoning_refused",)
    assert parse("max_tokens is too large: 9000", 400, request).rules == ("token_limit_too_high",)
    assert not parse("tools.0.input_schema.properties.signature: bad", 400, request).says("signature")


def test_a_quotation_of_the_callers_text_is_not_the_providers_words():
    message = body("Invalid value: 'my API key hit its rate limit'.")
    assert parse(message, 400).kind == "key"
    assert parse(message, 400, view(text="Help, my API key hit its rate limit today.")).kind == "content"


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (502, '<html><body><img src="/images/logo.png">Invalid image</body></html>', "outage"),
        (400, "<!DOCTYPE html><title>Bad Request</title>", "outage"),
        (413, "<html><title>413 Request Entity Too Large</title></html>", "too_large"),
        (500, body("failed to process image: CUDA out of memory"), "outage"),
        (500, body("failed to fetch the image"), "outage"),
        (500, body("the signature of forward() has changed"), "outage"),
        (500, body("Expecting value: line 1 column 1 (char 0)"), "outage"),
        (503, body("Jinja Exception: System role not supported"), "outage"),
        (500, body("Jinja Exception: Something that no rule knows."), "content"),
        (401, body("JWT signature verification failed"), "key"),
        (400, body("Signature expired: 20260101T000000Z is now earlier than 20260101T000500Z"), "key"),
        (400, body("No.", code="tool_use_failed", failed_generation="tools[0] has an invalid schema"), "slip"),
        (500, body('Failed to parse input at pos 3: {"message": "rate limit"}'), "slip"),
        (400, body("Invalid image.", code="invalid_prompt"), "policy"),
        (403, body("No.", code="content_policy_violation"), "policy"),
        (400, body("Invalid image.", code="moderation_blocked"), "policy"),
        (400, body("Invalid image: moderation_blocked"), "policy"),
        (400, body("No.", code="data_inspection_failed"), "policy"),
        (400, body("Stopped by the content-filter."), "policy"),
        (400, body("Blocked: PROHIBITED_CONTENT"), "policy"),
        (400, body("输入包含不安全内容"), "policy"),
        (400, body("输入超长"), "too_large"),
        (400, body("max_tokens must be less than or equal to 8192, which is less than the context_window"), "content"),
        (400, body("Unauthorized"), "key"),
        (400, body("Missing api_key."), "key"),
        (400, body("No.", code="Arrearage"), "quota"),
        (400, body("x-anthropic-billing-header is a reserved keyword"), "content"),
        (400, body("Bad schema of list_payments and check_permissions"), "content"),
        (429, body("prompt is too long"), "quota"),
        (404, body("Not Found"), "not_found"),
        (404, body("No endpoints found that support image input"), "content"),
        (422, body("Something new."), "content"),
        (400, body("No.", code="some_new_policy"), "policy"),
        (500, body("error parsing tool call: raw='Invalid image', err=unexpected end"), "slip"),
        (401, body("input item ID does not belong to this connection"), "content"),
        (401, body("Invalid image"), "key"),
        (400, body("max_tokens=9000 cannot be greater than max_model_len=4096."), "content"),
        (400, body("Too much media: 0 document pages + 103 images > 100"), "content"),
    ],
)
def test_the_kind_goes_by_status_then_code_then_words(status, error, kind):
    parsed = parse(error, status)
    assert (parsed.status, parsed.kind) == (status, kind)
    assert kind == "content" or not parsed.rules
    assert (parsed.overflow is not None) == (kind == "too_large")


def test_a_wording_reaches_its_less_likely_rules_last():
    error = parse("Conversation roles must alternate user/assistant/user/assistant/...")
    assert (error.rules[0], error.rules[-1]) == ("roles_not_alternating", "tools_unsupported")
    error = parse("The encrypted content gAAA could not be verified.")
    assert error.rules == ("reasoning_refused", "compaction_refused")


def failed(code, message):
    response = {"instructions": "Mind the rate limit.", "error": {"code": code, "message": message}}
    return f"event: response.failed\ndata: {json.dumps({'type': 'response.failed', 'response': response})}\n\n"


@pytest.mark.parametrize(
    ("error", "given", "status", "kind"),
    [
        ("Something new.", None, 400, "content"),
        (body("Something new."), 200, 500, "outage"),
        ("API Error: 429 Something new.", None, 429, "quota"),
        ("Error code: 401 - {'error': {'message': 'No.', 'param': None}}", None, 401, "key"),
        ({"type": "error", "status": 400, "error": {"message": "Something new."}}, 200, 400, "content"),
        ({"type": "error", "error": {"type": "overloaded_error", "message": "No."}}, 200, 529, "outage"),
        (failed("invalid_request_error", "Something new."), None, 400, "content"),
        (failed("server_error", "Something new."), None, 500, "outage"),
        (failed("other", "Something new."), None, 500, "outage"),
        (failed("other", "Corrupted thought signature."), None, 400, "content"),
        (failed("context_length_exceeded", "No."), None, 400, "too_large"),
    ],
)
def test_an_unknown_status_comes_from_the_error(error, given, status, kind):
    parsed = parse(error, given)
    assert (parsed.status, parsed.kind) == (status, kind)


def test_an_sdks_exception_is_read():
    response = httpx.Response(429, headers={"x-request-id": "req_1"}, request=httpx.Request("POST", "http://x"))
    error = parse(openai.RateLimitError("No.", response=response, body={"message": "Wait.", "code": "slow_down"}))
    assert (error.status, error.kind, error.code, error.request_id) == (429, "quota", "slow_down", "req_1")
    assert parse(openai.APIConnectionError(request=response.request)).kind == "outage"
    assert parse(ValueError("Could not process image")).kind == "content"


@pytest.mark.parametrize(
    ("message", "gone", "kept"),
    [
        (
            "[{'loc': ('body',), 'msg': 'Required', 'input': 'secret'}, {'msg': 'Bad', 'input': 'secret'}]",
            "secret",
            "Bad",
        ),
        ("Extra inputs [type=extra_forbidden, input_value={'a': 'secret'}, input_type=dict]", "secret", "Extra inputs"),
        ("Bad [input_value=[{'message': 'secret'}], input_type=list]", "secret", "Bad"),
        ("{'msg': 'Bad', 'input': 'secret', 'ctx': {'error': ValueError('No')}}", "secret", "Bad"),
        ('Failed to parse tools: no type; tools = [{"name": "secret"}]', "secret", "no type"),
        ("invalid string; last read: '\"secret'", "secret", "invalid string"),
        ("Invalid schema: {'description': 'secret'} is not valid", "secret", "is not valid"),
        (
            "While executing X at line 1, column 2 in source:\n...{{ image }}...\n   ^\nError: No.",
            "image",
            "Error: No.",
        ),
        ("No user at row 4, column 7:\n {%- if image %}\n   ^\n at row 1, column 1:\n{{ image }}", "image", "No user"),
    ],
)
def test_the_text_leaves_out_what_is_echoed(message, gone, kept):
    text = parse(body(f"Upstream failed: {body(message).decode()}")).text
    assert gone not in text
    assert kept in text


@pytest.mark.parametrize(
    ("message", "numbers"),
    [
        ("Since 2026-01-05 12:30:45, max_tokens is at most 8,192 for llama-3.1-405b (request id: 20260105).", (8192,)),
        ("On January 5, 2026 or 5 Jan 2026, Claude 4 allows 4096 at line 1 column 900 in version 2048", (4096,)),
        ("Error code: 400 - the range is from 1 (inclusive) to 65537 (exclusive)", (1, 65536)),
        ("messages.300.content[512]: the range of max_tokens is [1,8192] (2013)", (1, 8192)),
        ("400 Bad Request: you may send at most 400 images of 2000px, or 1-20 files", (400, 2000, 1, 20)),
    ],
)
def test_numbers_are_quantities_alone(message, numbers):
    assert parse(body(message, code="1210"), 400).numbers == numbers


@pytest.mark.parametrize(
    ("error", "overflow"),
    [
        ("prompt is too long: 2100 tokens > 2000 maximum", ("tokens", 2100, 2000, None)),
        ("input length and `max_tokens` exceed context limit: 1900 + 300 > 2000", ("tokens", 1900, 2000, 300)),
        (
            "This model's maximum context length is 2000 tokens. However, you requested about 2300 tokens "
            "(1500 of text input, 500 of tool input, 300 in the output).",
            ("tokens", 2000, 2000, 300),
        ),
        (
            "The input token count (2100) exceeds the maximum number of tokens allowed (2000).",
            ("tokens", 2100, 2000, None),
        ),
        (
            "This model's maximum prompt length is 2000 but the request contains 2100 tokens.",
            ("tokens", 2100, 2000, None),
        ),
        ("prompt token count of 2,100 exceeds the limit of 2,000", ("tokens", 2100, 2000, None)),
        ("Your request exceeded model token limit: 2000 (requested: 2100)", ("tokens", 2100, 2000, None)),
        (body("No.", type="exceed_context_size_error", n_prompt_tokens=910, n_ctx=512), ("tokens", 910, 512, None)),
        ("Request payload size exceeds the limit: 20971520 bytes.", ("bytes", None, 20971520, None)),
        ("A maximum of 100 PDF pages may be provided.", ("pages", None, 100, None)),
    ],
)
def test_an_overflow_has_its_sizes(error, overflow):
    assert parse(error).overflow == Overflow(*overflow)


def test_names_and_places_match_in_either_spelling():
    assert "reasoning_effort" in parse("Argument not supported on this model: reasoningEffort").names
    assert "topK" in parse("Unknown parameter: 'top_k'.").names
    request = read({"contents": [{"parts": [{"functionCall": {"name": "f"}}]}]}, "gemini")
    error = parse("* GenerateContentRequest.contents[0].parts[0].function_call.name: bad", 400, request)
    assert error.places == (("contents", 0, "parts", 0, "functionCall", "name"),)


def test_a_place_is_followed_past_a_validators_tags():
    request = view(text=[{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral", "ttl": "1h"}}])
    error = parse("messages.0.content.0.text.cache_control.ephemeral.ttl: Extra inputs", 400, request)
    assert error.places == (("messages", 0, "content", 0, "cache_control", "ttl"),)


@pytest.mark.parametrize(
    ("param", "logged"),
    [
        ("input[3].arguments.secret", "input[3].arguments"),
        ("messages.1.content.0.tool_use.input.secret", "messages.1.content.0.tool_use.input"),
        ("metadata.secret", "metadata"),
        ("metadata[secret]", "metadata"),
        ("contents[2].parts[0].function_response.response.secret", "contents[2].parts[0].function_response.response"),
        ("input[3].id", "input[3].id"),
        ("input.3.id", "input.3.id"),
        ("secret", None),
        ("a secret sentence", None),
    ],
)
def test_the_param_stops_at_the_callers_data(param, logged):
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": '{"secret": 1}'}}
    request = view(messages=[{"role": "assistant", "tool_calls": [call]}])
    error = parse(body("A secret.", param=param, code="invalid_value"), 400, request)
    assert (error.code, error.param) == ("invalid_value", logged)
    assert "secret" not in repr(error)


def test_the_digest_is_the_same_on_every_turn():
    one, other = ({"message": f"messages.{n}: no call_{n}", "request_id": name} for n, name in ((1, "a"), (22, "b")))
    assert parse(one).digest == parse(other).digest != parse("messages.1: something else").digest


def test_wordings_are_values_that_can_be_extended():
    mine = shipped().extended({"my_rule": ["frobs ... refused"]})
    assert pickle.loads(pickle.dumps(mine)) == mine != shipped()
    assert mine.of("my_rule") == (Wording("frobs ... refused", rules=("my_rule",)),)
    error = parse("Frobs are refused.", 500, wordings=mine)
    assert (error.kind, error.rules) == ("content", ("my_rule",))
    assert pickle.loads(pickle.dumps(error)) == error
    with pytest.raises(ValueError, match="list of strings"):
        mine.extended({"my_rule": "frobs"})


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ('match = "a"\nkind = "odd"', "unknown kind"),
        ('match = "a"\nrule = ["b"]', "unknown key"),
        ('match = "a"\nrules = "b"', "must have a list"),
        ('match = " ... "\nrules = ["b"]', "words to match"),
        ('match = "a"\nkind = "key"\nmessage = "a"', "source"),
        ('match = "a"', "rules or a kind"),
        ('match = "a"\nrules = ["B b"]', "by their ids"),
    ],
)
def test_bad_data_is_refused_when_it_is_loaded(table, complaint):
    with pytest.raises(ValueError, match=f"error 1 of mine.toml .*{complaint}"):
        load(f"[[error]]\n{table}", "mine.toml")


def test_nothing_makes_the_parser_raise():
    pieces = [*"{}[]()'\"\\:,. \n^", "{'error':", '{"error":', "loc", "messages.0", "9" * 5000, "\ud83d", "٣", "400"]
    generator, request = random.Random(1), view("a.b/c", properties=["x"])
    cycle = {"code": 10**5000, "loc": [None, 10**5000], 1: 2}
    cycle |= {"a": cycle, "b": [cycle] * 9}
    texts = ["".join(generator.choices(pieces, k=12)) for _ in range(60)]
    for error in (None, 3, b"\xff", object(), cycle, '{"a":' * 9000, "{'a':" * 9000 + "1" + "}" * 9000, *texts):
        assert 400 <= parse(error, None, request).status < 600


ENTRIES = shipped().entries


def test_a_source_comes_with_its_message():
    assert [entry for entry in ENTRIES if entry.source and not entry.message and not entry.code] == []


def test_each_real_message_reaches_its_rules_or_its_kind():
    for entry in (entry for entry in ENTRIES if entry.message):
        error = parse(body(entry.message, code=entry.code), entry.status)
        assert set(entry.rules) <= set(error.rules), entry
        assert entry.kind in (None, error.kind), entry


def test_each_rules_fragment_is_found_in_its_message_by_itself():
    for entry in (entry for entry in ENTRIES if entry.rules and entry.message):
        assert parse(body(entry.message), 400, wordings=Wordings((entry,))).rules == entry.rules, entry


def test_a_list_of_supported_values_confirms_no_rule_of_its_own():
    message = "Invalid value: 'text'. Supported values are: 'input_text' and 'encrypted_content'."
    assert parse(message).rules == ("content_part_role_mismatch",)


def test_each_kinds_fragment_decides_its_message_by_itself():
    for entry in (entry for entry in ENTRIES if entry.kind):
        error = body("No.", code=entry.code.strip("*")) if entry.code else body(entry.message or entry.match)
        statuses = (200, 400, 500)
        alone = [parse(error, status, wordings=Wordings((entry,))).kind for status in statuses]
        without = [parse(error, status, wordings=Wordings()).kind for status in statuses]
        assert entry.kind in alone, entry
        assert alone != without, entry


# Every recorded 400 or 422 without one of these phrases is about the request's content.
RECORDED_KINDS = {
    "not_found": (
        *("does not exist", "Model Not Exist", "Model not found", "nvalid model", "not a valid model"),
        *("model identifier is invalid", "supported API model names", "model name format", "on-demand throughput"),
    ),
    "key": ("API key",),
    "quota": ("credit balance",),
    "slip": ("Tool call validation failed", "did not call a tool", "output limit was reached"),
}


@needs_cases
def test_the_kinds_of_all_recorded_errors():
    by_status = {401: "key", 403: "key", 404: "not_found", 429: "quota"}
    seen = set()
    for path in (*CASES.glob("recorded/*.xz"), CASES / "field" / "recorded-native.jsonl.xz"):
        with lzma.open(path) as lines:
            cases = [json.loads(line) for line in lines if b'"status":200,' not in line[:400]]
        for case in (case for case in cases if case["status"] != 200 and case["error"]):
            by_phrase = (kind for kind, own in RECORDED_KINDS.items() if any(one in str(case["error"]) for one in own))
            expected = by_status.get(case["status"]) or next(by_phrase, "content")
            assert parse(case["error"], case["status"]).kind == expected, case["id"]
            seen.add(expected)
    assert seen == {"content", *RECORDED_KINDS}
