"""Frameworks' dumps and objects, and traces. Each form is written with its result and without."""

import json
from dataclasses import dataclass
from pathlib import Path

import pydantic
import pytest

import turngate
from tests.support.bodies import transcript
from tests.support.cases import CASES, needs_cases
from turngate.formats import files

WANTED = [
    {"role": "user", "content": "Rain?"},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "a", "type": "function", "function": {"name": "w", "arguments": '{"at":1}'}}],
    },
    {"role": "tool", "tool_call_id": "a", "content": "Yes"},
    {"role": "user", "content": "Rain?"},
]
ARGS = {"at": 1}


def turn(ask, call, result):
    return lambda answered: [ask, call, *([result] * answered), ask]


langchain = turn(
    {"type": "human", "content": "Rain?"},
    {
        "type": "ai",
        "content": [{"type": "tool_use", "id": "a"}],
        "tool_calls": [{"id": "a", "name": "w", "args": ARGS}],
    },
    {"type": "tool", "content": "Yes", "tool_call_id": "a"},
)
pydantic_ai = turn(
    {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Rain?"}]},
    {
        "kind": "response",
        "parts": [
            {"part_kind": "builtin-tool-call", "tool_call_id": "s"},
            {"part_kind": "tool-call", "tool_call_id": "a", "tool_name": "w", "args": ARGS},
        ],
    },
    {
        "kind": "request",
        "parts": [{"part_kind": "retry-prompt", "tool_name": "w", "tool_call_id": "a", "content": "Yes"}],
    },
)
vercel = turn(
    WANTED[0],
    {
        "role": "assistant",
        "content": [
            {"type": "tool-call", "toolCallId": "s", "toolName": "search", "providerExecuted": True},
            {"type": "tool-call", "toolCallId": "a", "toolName": "w", "input": ARGS},
        ],
    },
    {
        "role": "tool",
        "content": [{"type": "tool-result", "toolCallId": "a", "output": {"type": "text", "value": "Yes"}}],
    },
)
otel = turn(
    {"role": "user", "parts": [{"type": "text", "content": "Rain?"}]},
    {"role": "assistant", "parts": [{"type": "tool_call", "id": "a", "name": "w", "arguments": ARGS}]},
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "a", "response": "Yes"}]},
)
chat = turn(*WANTED[:3])


def vercel_ui(answered):
    ask = {"role": "user", "parts": [{"type": "text", "text": "Rain?"}]}
    state = {"state": "output-available", "output": "Yes"} if answered else {"state": "input-available"}
    parts = [{"type": "step-start"}, {"type": "tool-w", "toolCallId": "a", "input": ARGS, **state}]
    return [ask, {"role": "assistant", "parts": parts}, ask]


def vercel_4(answered):
    state = {"state": "result", "result": "Yes"} if answered else {"state": "call"}
    calls = [{"toolCallId": "a", "toolName": "w", "args": ARGS, "step": 0, **state}]
    return [WANTED[0], {"role": "assistant", "content": "", "toolInvocations": calls}, WANTED[0]]


def any_value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(any_value, value))}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": key, "value": any_value(one)} for key, one in value.items()]}}
    return {"stringValue" if isinstance(value, str) else "intValue": value}


def otlp(messages):
    spans = [{"name": "GET"}, {"attributes": [{"key": "gen_ai.input.messages", "value": any_value(messages)}]}]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def flattened(value, name):
    if not isinstance(value, dict | list):
        return {name: value}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: one for step, child in members for key, one in flattened(child, f"{name}.{step}").items()}


def as_constructor(message):
    return {"lc": 1, "id": ["messages", f"{message['type'].title()}Message"], "kwargs": message}


FORMS = [
    ("LangChain", langchain),
    ("LangChain", lambda answered: [{"type": one["type"], "data": one} for one in langchain(answered)]),
    ("LangChain", lambda answered: list(map(as_constructor, langchain(answered)))),
    ("LangChain", lambda answered: {"values": {"messages": langchain(answered)}}),
    ("pydantic-ai", pydantic_ai),
    ("Vercel", vercel),
    ("Vercel", lambda answered: {"model": "m", "messages": vercel(answered)}),
    ("Vercel", vercel_ui),
    ("Vercel", vercel_4),
    ("OpenTelemetry GenAI", otel),
    ("spans", lambda answered: {"attributes": {"gen_ai.input.messages": json.dumps(otel(answered))}}),
    ("spans", lambda answered: otlp(otel(answered))),
    ("spans", lambda answered: [{"attributes": flattened(chat(answered), "gen_ai.prompt")}]),
    ("Langfuse", lambda answered: {"type": "GENERATION", "model": "m", "input": chat(answered)}),
    ("Langfuse", lambda answered: {"observations": [{"type": "GENERATION", "input": {"messages": chat(answered)}}]}),
]


@pytest.mark.parametrize(("name", "make"), FORMS)
def test_each_form(cli, found, write, name, make):
    assert [rule for rule, _ in found(write("f.json", make(False)))] == ["unanswered_tool_call"]
    path = write("f.json", json.dumps(make(True), indent=1))
    report = cli("check", path).stdout
    assert report.startswith("Checked 1 request: no findings. Read as") and name in report
    *_, saved = files.read(Path(path).read_bytes().splitlines(keepends=True), files.Options())
    assert saved.document.value["messages"] == WANTED


def test_a_message_to_a_line(found, write):
    assert found(write("f.jsonl", *pydantic_ai(False))) == [("unanswered_tool_call", 2)]


def test_a_dump_may_end_on_a_call_and_what_was_sent_may_not(found, write):
    assert found(write("f.json", otel(False)[:2])) == []
    assert found(write("f.json", otlp(otel(False)[:2]))) == [("unanswered_tool_call", 1)]


def test_what_a_reader_does_not_know_is_not_clean(cli, found, write):
    assert found(write("f.json", [*langchain(True), 7])) == [("invalid_shape", 1)]
    assert cli("check", write("f.json", [*vercel(True), *transcript("messages", "c:b u")])).exit_code != 0
    assert found(write("f.json", {"attributes": {"gen_ai.input.messages": '[{"role": "us'}})) == [("invalid_json", 1)]


def test_images_stay():
    image = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
    (message,) = turngate.repair([{"type": "human", "content": ["See", image]}]).body["messages"]
    assert message["content"][1] == {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


class Message(pydantic.BaseModel, extra="allow"):
    artifact: object = object()


@dataclass
class ModelMessage:
    kind: str
    parts: list
    raw: bytes = b"\xff"


@pytest.mark.parametrize(("kind", "make"), [(Message, langchain), (ModelMessage, pydantic_ai)])
def test_the_library_takes_message_objects(kind, make):
    good, bad = ([kind(**one) for one in make(answered)] for answered in (True, False))
    assert turngate.check(good).findings == []
    assert [finding.rule for finding in turngate.check(bad).findings] == ["unanswered_tool_call"]
    assert turngate.check(turngate.repair(bad).body).ok
    assert turngate.project(good) == {"messages": [WANTED[0]] * 2}


@needs_cases
def test_every_sample_has_its_unanswered_call(found):
    samples = [path for path in (CASES / "field/files").iterdir() if path.name != "provider_error.txt"]
    assert {tuple(rule for rule, _ in found(path)) for path in samples} == {("unanswered_tool_call",)}
