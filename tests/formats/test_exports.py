"""The shapes in which Langfuse, OpenInference and LangGraph record a request. tests/interop runs the real ones."""

import json

import pytest

import turngate
from tests.formats.sessions import call, output
from tests.formats.test_dumps import as_constructor, chat, flattened, langchain, otel
from tests.support.bodies import transcript
from tests.support.cases import CASES, needs_cases

ASK, RULES = {"role": "user", "content": "Rain?"}, {"role": "system", "content": "Be brief."}
CONFIG = {"configurable": {"thread_id": "1"}}
HELD = {"previous_response_id": "resp_1"}
DEFINITION = {"role": "tool", "content": {"type": "function", "function": {"name": "w"}}}
RESULT = {"role": "tool", "tool_call_id": "a", "content": "Yes"}


def generation(given, **more):
    return {"id": "g", "traceId": "t", "type": "GENERATION", "input": given, **more}


def span(attributes, name="call"):
    return {"name": name, "context": {"span_id": "1"}, "attributes": attributes}


def langfuse_span(given, kind="generation"):
    return span({"langfuse.observation.type": kind, "langfuse.observation.input": json.dumps(given)})


def openinference(body=None, messages=(), parameters=None, kind="LLM", name="call"):
    own = {"input.value": json.dumps(body), "llm.invocation_parameters": json.dumps(parameters)}
    return span({"openinference.span.kind": kind, **own, **flattened(list(messages), "llm.input_messages")}, name)


def handled(answered):
    asks = {"role": "assistant", "content": "", "tool_calls": [{"id": "a", "name": "w", "args": {}}]}
    return [ASK, asks, *[RESULT] * answered, DEFINITION]


def parallel(answered):
    return [ASK, call("a"), call("b"), output("b"), *[output("a")] * answered]


def one_call_each(answered):
    calls = ({"role": "assistant", "tool_calls": [{"id": one, "name": "w"}]} for one in "ab")
    return [ASK, *calls, {**RESULT, "tool_call_id": "b"}, *[RESULT] * answered]


def snapshot(state):
    return [state, [], CONFIG, {"step": 1}, "2026-01-01", None, [], []]


def printed_snapshot(state):
    return f"StateSnapshot(values={state!r}, next=(), config={CONFIG!r}, tasks=(PregelTask(id='1', error=None),))"


EXPORTS = {
    "a page": lambda answered: {"data": [generation(json.dumps(chat(answered)))], "meta": {}},
    "a page of traces": lambda answered: {"data": [{"observations": [generation(chat(answered))]}]},
    "beside a chain": lambda answered: [generation(chat(False), type="CHAIN"), generation(chat(answered))],
    "beside prompts": lambda answered: [generation(["Once upon"]), generation(chat(answered))],
    "Langfuse's spans": lambda answered: [langfuse_span(chat(False), "chain"), langfuse_span(chat(answered))],
    "the callback handler": lambda answered: generation(handled(answered)),
    "parallel calls": lambda answered: openinference({"input": parallel(answered)}, one_call_each(answered)),
    "only flattened": lambda answered: openinference(None, one_call_each(answered), name="Response"),
    "Messages": lambda answered: openinference(
        {"messages": transcript("messages", "u c:a r:a" if answered else "u c:a u")}
    ),
    "LangChain": lambda answered: openinference({"messages": [list(map(as_constructor, langchain(answered)))]}),
    "a chain's span": lambda answered: [
        openinference(None, chat(False), kind="CHAIN"),
        openinference(None, chat(answered)),
    ],
    "no signatures": lambda answered: span(
        {"gen_ai.request.model": "gemini-3-flash-preview", "gen_ai.input.messages": json.dumps(otel(answered)[:-1])}
    ),
    "a snapshot": lambda answered: snapshot({"messages": langchain(answered)}),
    "a history": lambda answered: [snapshot({"messages": langchain(answered)}), snapshot({"messages": []})],
    "a checkpoint": lambda answered: [CONFIG, {"channel_values": {"messages": langchain(answered)}}, {}, None, []],
    "a repr": lambda answered: printed_snapshot({"messages": langchain(answered)}),
    "a history's repr": lambda answered: f"[{printed_snapshot({'messages': chat(answered)})}, {printed_snapshot({})}]",
}


@pytest.mark.parametrize("make", EXPORTS.values(), ids=EXPORTS)
def test_each_export(found, write, make):
    assert found(write("f.json", make(True))) == []
    assert found(write("f.json", make(False))) == [("unanswered_tool_call", 1)]


@pytest.mark.parametrize(
    ("export", "is_assumed"),
    [
        (openinference({"input": [output("a")], **HELD}, [RESULT], HELD), False),
        (openinference(None, [RESULT], HELD), False),
        (generation([output("a")], modelParameters=HELD), False),
        (generation([RULES, output("a"), ASK]), True),
        (langfuse_span({"input": [output("a")], "tools": []}), True),
        (generation([RESULT, DEFINITION]), True),
    ],
)
def test_results_may_continue_an_earlier_response(cli, printed, write, export, is_assumed):
    done = cli("check", path := write("f.json", export))
    assert (done.exit_code, "does not record previous_response_id" in done.stdout) == (0, is_assumed)
    assert "a" in [item.get("call_id") for item in printed(path)["input"]]


@pytest.mark.parametrize(
    "export",
    [
        openinference({"input": [output("a")]}, [RESULT]),
        generation([ASK, output("a")]),
        generation([output("a"), call("b"), output("b")]),
        generation([RESULT]),
        generation([RESULT, ASK, DEFINITION]),
    ],
)
def test_a_trimmed_history_is_still_rejected(found, write, export):
    assert found(write("f.json", export)) == [("orphan_tool_result", 1)]


def test_a_state_with_its_messages_elsewhere_is_not_clean(cli, write):
    done = cli("check", write("f.json", snapshot({"history": langchain(False)})))
    assert done.exit_code == 2 and "--path '[*].history'" in done.stderr


@needs_cases
def test_every_sample_gets_the_verdict_in_its_name(cli):
    codes = {path.name: cli("check", path).exit_code for path in (CASES / "field/exports").iterdir()}
    assert codes and codes == {name: int(name.startswith("broken")) for name in codes}


def test_only_a_request_with_its_url_is_rejected_for_lacking_max_tokens(cli, found, write):
    """A tracer keeps the options apart, and a body by itself may be meant for count_tokens."""
    body = {"model": "claude-opus-5", "system": "Be brief.", "messages": [{"role": "user", "content": "Hi"}]}
    for export in (generation(body), openinference(body)):
        assert found(write("trace.json", export), "--profile=anthropic") == []
    assert cli("check", write("body.json", body), "--profile=anthropic").exit_code == 0
    assert cli("check", write("sent.json", {"url": "/v1/messages", "body": body}), "--profile=anthropic").exit_code == 1


def test_a_frameworks_list_is_not_faulted_for_the_reasoning_that_reading_it_leaves_out():
    made = {"type": "ai", "content": "", "tool_calls": [{"id": "a", "name": "w", "args": {}}]}
    thought = {**made, "additional_kwargs": {"reasoning_content": "Hm."}}
    messages = [{"type": "human", "content": "Hi"}, thought, {"type": "tool", "tool_call_id": "a", "content": "Yes"}]
    assert turngate.check(messages, profile="moonshot", model="kimi-k2.5").findings == []


def in_lines(messages):
    return "\n".join(messages), ()


def in_a_string(messages):
    return json.dumps({"log": f"[{','.join(messages)}]"}), ("--path", "log")


def in_a_trace(messages):
    return json.dumps({"type": "GENERATION", "input": f"[{','.join(messages)}]"}), ()


@pytest.mark.parametrize("form", [in_lines, in_a_string, in_a_trace])
@pytest.mark.parametrize(
    ("fields", "rule"),
    [('"content": "Hi \\ud83d"', "lone_surrogate"), ('"content": "a", "content": "b"', "ambiguous_key")],
)
def test_a_fault_of_the_json_itself_is_found_wherever_the_messages_stand(found, write, form, fields, rule):
    text, options = form([f'{{"role": "user", {fields}}}', '{"role": "user", "content": "Well?"}'])
    assert found(write("f.json", text), "--api=messages", "--profile=anthropic", *options) == [(rule, 1)]


def test_repair_does_not_choose_between_two_values_of_a_key(cli, write):
    lines = '{"role": "user", "content": "a", "content": "b"}', '{"role": "tool", "tool_call_id": "c", "content": ""}'
    done = cli("repair", write("f.jsonl", *lines))
    assert done.exit_code == 1 and "ambiguous_key" in done.stderr
