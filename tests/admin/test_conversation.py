"""The rows of the replay."""

import base64
import json
import lzma

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.cases import CASES, needs_cases
from turngate import apis
from turngate.admin import composer, conversation


def rows(api, *entries, **fields):
    return conversation.rows(apis.read({apis.APIS[api].transcript_key: list(entries), **fields}, api))


def told(api, *entries, **fields):
    return [(row["kind"], row["text"]) for row in rows(api, *entries, **fields)]


@pytest.mark.parametrize("api", apis.APIS)
def test_every_api_replays_a_round_trip(api):
    body = composer.blank(api)
    for what in ("call", "result", "assistant"):
        body = composer.add(body, api, what)
    question, call, result, answer = conversation.rows(apis.read(body, api))
    assert [(row["role"], row["text"]) for row in (question, answer)] == [
        ("user", "Is it raining in Oslo?"),
        ("assistant", "It is raining."),
    ]
    assert (call["name"], json.loads(call["text"])) == ("get_weather", {"city": "Oslo"})
    assert ("rain" in result["text"], result["error"]) == (True, False)


@pytest.mark.parametrize(("api", "kind"), [("chat", "text"), ("messages", "text"), ("responses", "output_text")])
def test_an_empty_part_is_no_bubble(api, kind):
    assert told(api, {"role": "assistant", "content": [{"type": kind, "text": ""}, {"type": kind}]}) == []


@pytest.mark.parametrize(
    ("api", "entry"),
    [("chat", {"refusal": "No."}), ("responses", {"content": [{"type": "refusal", "refusal": "No."}]})],
)
def test_a_refusal_has_its_text(api, entry):
    (row,) = rows(api, {"role": "assistant", **entry})
    assert (row["text"], row["refusal"]) == ("No.", True)


def test_a_servers_tool_stands_where_it_ran():
    found = {"type": "web_search_result", "title": "Yr", "url": "https://yr.example", "encrypted_content": "abc"}
    failure = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
    blocks = [
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        {"type": "text", "text": "I will look."},
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "rain"}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [found]},
        {"type": "text", "text": "It "},
        {"type": "text", "text": "rains", "citations": []},
        {"type": "text", "text": "."},
    ]
    assert told("messages", {"role": "assistant", "content": blocks}) == [
        ("reasoning", "Hm."),
        ("message", "I will look."),
        ("call", '{"query":"rain"}'),
        ("result", "Yr https://yr.example"),
        ("message", "It rains."),
    ]
    assert rows("messages", {"role": "assistant", "content": [{**blocks[3], "content": failure}]})[0]["error"]


@pytest.mark.parametrize("code", [0, 2])
def test_a_shells_output_and_whether_it_failed(code):
    ran = {"stdout": "a.txt", "stderr": "no b", "outcome": {"type": "exit", "exit_code": code}}
    call, result = rows(
        "responses",
        {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "c", "output": [ran]},
    )
    assert (call["text"], result["text"], result["error"]) == ('{"commands":["ls"]}', "a.txt\nno b", code != 0)


def test_an_error_result_is_marked():
    results = [{"type": "tool_result", "tool_use_id": "a", "is_error": failed} for failed in (True, False)]
    assert [row["error"] for row in rows("messages", {"role": "user", "content": results})] == [True, False]


def test_a_hosted_call_shows_its_own_result_without_its_bytes():
    made = {"type": "image_generation_call", "revised_prompt": "Rain", "result": "AAAA" * 500}
    assert told("responses", made) == [("call", "Rain"), ("result", "[2,000 encoded characters]")]


def test_a_conversation_that_the_provider_holds_says_so():
    question = {"role": "user", "content": "And then?"}
    assert [kind for kind, _ in told("responses", question, previous_response_id="resp_1")] == ["note", "message"]
    assert [kind for kind, _ in told("responses", question)] == ["message"]


def test_a_question_that_is_a_plain_string():
    assert [row["text"] for row in conversation.rows(apis.read({"input": "Hi."}, "responses"))] == ["Hi."]


def _texts(value):
    """What parts and messages say, found without turngate's readers."""
    if isinstance(value, list):
        return [text for one in value for text in _texts(one)]
    if not isinstance(value, dict):
        return []
    own = [value[key] for key in ("text", "content", "refusal") if isinstance(value.get(key), str)]
    return own + _texts(value.get("content")) + _texts(value.get("parts"))


@needs_cases
def test_real_replies_lose_no_text_and_gain_no_empty_rows():
    replayed = 0
    for case in map(json.loads, lzma.decompress((CASES / "field/recorded-replies.jsonl.xz").read_bytes()).splitlines()):
        if (api := apis.APIS.get(case["api"])) is None:
            continue
        data = base64.b64decode(case["reply_b64"]) if "reply_b64" in case else case["reply"].encode()
        entries = api.replies.entries_of_bytes(data, streamed="stream" in case["reply_type"])
        view = apis.read({api.transcript_key: entries}, api.name)
        made = conversation.rows(view)
        shown = "\n".join(row["text"] for row in made)
        assert all(text.strip()[:200] in shown for text in _texts(entries)), case["id"]
        assert not {row["text"].strip() for row in made if row["kind"] == "message"} & {"", "[]", "[text]"}, case["id"]
        assert [call.id for call in view.calls if call.id] == [
            row["id"] for row in made if row["kind"] == "call" and row["id"] in {call.id for call in view.calls} - {""}
        ]
        replayed += bool(made)
    assert replayed > 900


def test_geminis_parts_in_either_spelling():
    parts = [
        {"text": "Hm.", "thought": True},
        {"executable_code": {"language": "PYTHON", "code": "1 / 0"}},
        {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "ZeroDivisionError"}},
        {"inline_data": {"mime_type": "image/png", "data": "AAAA"}},
        {"thoughtSignature": "c2ln"},
        {"functionCall": {"name": "radar", "args": {}}},
    ]
    answer = {"function_response": {"name": "radar", "response": {"error": "down"}}}
    made = rows(
        "gemini",
        {"role": "model", "parts": parts},
        {"parts": answer},
        system_instruction={"parts": {"text": "Be brief."}},
    )
    assert [(row["kind"], row["text"], row.get("error")) for row in made] == [
        ("message", "Be brief.", None),
        ("reasoning", "Hm.", None),
        ("call", "1 / 0", None),
        ("result", "ZeroDivisionError", True),
        ("message", "[image/png]", None),
        ("call", "{}", None),
        ("result", '{"error":"down"}', True),
    ]


def test_the_blocks_of_converse():
    said = [
        {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "s"}}},
        {"citationsContent": {"content": [{"text": "It rains."}], "citations": []}},
        {"toolUse": {"toolUseId": "a", "name": "radar", "input": {}}},
    ]
    answer = [
        {"toolResult": {"toolUseId": "a", "status": "error", "content": [{"json": {"text": 5}}]}},
        {"cachePoint": {"type": "default"}},
        {"image": {"format": "png", "source": {"bytes": "AAAA"}}},
    ]
    made = rows(
        "converse",
        {"role": "assistant", "content": said},
        {"role": "user", "content": answer},
        system=[{"text": "Be brief."}],
    )
    assert [(row["kind"], row["text"], row.get("error")) for row in made] == [
        ("message", "Be brief.", None),
        ("reasoning", "Hm.", None),
        ("message", "It rains.", None),
        ("call", "{}", None),
        ("result", '{"text":5}', True),
        ("message", "[image]", None),
    ]


@settings(max_examples=60)
@given(st.sampled_from(list(apis.APIS)), st.data())
def test_any_value_in_any_place_replays(api, data):
    body = json.loads(json.dumps(composer.broken(api)))
    holder, key = data.draw(st.sampled_from(list(_places(body))))
    holder[key] = data.draw(st.sampled_from([None, 5, "", "x", [], {}, [5, None, [], {}], {"type": [], "text": {}}]))
    assert all(isinstance(row["text"], str) for row in conversation.rows(apis.read(body, api)))


def _places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from _places(inner)
