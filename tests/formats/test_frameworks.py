"""`repair` and `trim` give back the form that they were given: an API's list, or a framework's messages or dump."""

import base64
import copy
import json
import random
from collections import deque

import pytest
from anthropic.types import ThinkingBlock, ToolUseBlock

import turngate
from tests.formats import test_dumps as dumps
from tests.support.bodies import request
from tests.support.cases import CASES, needs_cases
from turngate.apis import APIS, transcript_key
from turngate.formats.frameworks.writing.history import History
from turngate.rules.contract.body import body_incomplete

MARKER = {"type": "ephemeral"}
SEEDS = 12
LONG_ID = "call_" * 20
IMAGE = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(30_000)).decode()


class LangChain:
    def ask(self, words):
        return [{"type": "human", "id": words, "content": [{"type": "text", "text": words, "cache_control": MARKER}]}]

    def turn(self, signature, ids, results):
        blocks = [{"type": "tool_use", "id": one, "name": "w", "input": {"at": 1}} for one in ids]
        content = [{"type": "thinking", "thinking": "Hm", "signature": signature}, *blocks]
        calls = [{"id": one, "name": "w", "args": {"at": 1}, "type": "tool_call"} for one in ids]
        return [{"type": "ai", "id": f"m{signature}", "content": content, "tool_calls": calls}, *results]

    def result(self, call_id, words, failed):
        return {"type": "tool", "tool_call_id": call_id, "content": words, "status": "error" if failed else "success"}

    def image(self, call_id):
        return self.result(call_id, [{"type": "image", "base64": IMAGE, "mime_type": "image/png"}], False)


class PydanticAi:
    def ask(self, words):
        part = {"part_kind": "user-prompt", "content": [words, {"kind": "cache-point"}]}
        return [{"kind": "request", "parts": [part]}]

    def turn(self, signature, ids, results):
        calls = [{"part_kind": "tool-call", "tool_call_id": one, "tool_name": "w", "args": {"at": 1}} for one in ids]
        reply = {"kind": "response", "parts": [{"part_kind": "thinking", "signature": signature}, *calls]}
        return [reply, *[{"kind": "request", "parts": results}] * bool(results)]

    def result(self, call_id, words, failed):
        kind = "retry-prompt" if failed else "tool-return"
        return {"part_kind": kind, "tool_name": "w", "tool_call_id": call_id, "content": words}

    def image(self, call_id):
        return self.result(call_id, [{"kind": "binary", "data": IMAGE, "media_type": "image/png"}], False)


class Vercel:
    def ask(self, words):
        return [{"role": "user", "content": words, "providerOptions": {"anthropic": {"cacheControl": MARKER}}}]

    def thinking(self, signature):
        return {"type": "reasoning", "text": "Hm", "providerOptions": {"anthropic": {"signature": signature}}}

    def turn(self, signature, ids, results):
        calls = [{"type": "tool-call", "toolCallId": one, "toolName": "w", "input": {"at": 1}} for one in ids]
        reply = {"role": "assistant", "content": [self.thinking(signature), *calls]}
        return [reply, *[{"role": "tool", "content": results}] * bool(results)]

    def result(self, call_id, words, failed):
        output = {"type": "error-text" if failed else "text", "value": words}
        return {"type": "tool-result", "toolCallId": call_id, "toolName": "w", "output": output}

    def image(self, call_id):
        output = {"type": "content", "value": [{"type": "image-data", "data": IMAGE, "mediaType": "image/png"}]}
        return {**self.result(call_id, "", False), "output": output}


class VercelUi(Vercel):
    def ask(self, words):
        return [{"id": words, "role": "user", "parts": [{"type": "text", "text": words}]}]

    def turn(self, signature, ids, results):
        outcomes = {one["toolCallId"]: one for one in results}
        call = {"type": "tool-w", "input": {"at": 1}, "state": "input-available"}
        calls = [{**call, "toolCallId": one, **outcomes.get(one, {})} for one in ids]
        return [{"role": "assistant", "parts": [{"type": "step-start"}, self.thinking(signature), *calls]}]

    def result(self, call_id, words, failed):
        if failed:
            return {"toolCallId": call_id, "state": "output-error", "errorText": words}
        return {"toolCallId": call_id, "state": "output-available", "output": words}


FRAMEWORKS = [LangChain(), PydanticAi(), Vercel(), VercelUi()]
each_framework = pytest.mark.parametrize("form", FRAMEWORKS, ids=lambda form: type(form).__name__)


def history(form, *turns):
    """Each turn has the ids of its calls, and its results."""
    messages = form.ask("First?")
    for number, (ids, results) in enumerate(turns):
        messages += [*form.turn(f"sig{number}", ids, results), *form.ask(f"Then {number}?")]
    return messages


def listed(api, spec):
    """`spec` has u for a user's words, c:ID for a call and r:ID for its result."""
    if api not in ("gemini", "converse"):
        return request(api, spec)[transcript_key(api)]
    messages = []
    for kind, _, call_id in (word.partition(":") for word in spec.split()):
        if api == "gemini":
            named = {"id": call_id, "name": "w"}
            parts = {
                "c": {"functionCall": {**named, "args": {}}},
                "r": {"functionResponse": {**named, "response": {"a": 1}}},
            }
            messages.append({"role": "model" if kind == "c" else "user", "parts": [parts.get(kind, {"text": "Hi"})]})
        else:
            call = {"toolUse": {"toolUseId": call_id, "name": "w", "input": {}}}
            blocks = {"c": call, "r": {"toolResult": {"toolUseId": call_id, "content": [{"text": "Yes"}]}}}
            messages.append(
                {"role": "assistant" if kind == "c" else "user", "content": [blocks.get(kind, {"text": "Hi"})]}
            )
    return messages


def rules_of(report):
    return [finding.rule for finding in report.findings]


def is_among(message, messages):
    return any(message is one for one in messages)


@pytest.mark.parametrize("api", APIS)
def test_a_plain_list_comes_back_as_a_list(api):
    messages = listed(api, "u c:a r:a u c:b u")
    before = copy.deepcopy(messages)
    fixed = turngate.repair(messages)
    assert (fixed.report.ok, [edit.rule for edit in fixed.edits]) == (True, ["unanswered_tool_call"])
    assert fixed.messages == fixed.body[transcript_key(api)] != messages == before
    assert all(new is old for new, old in zip(fixed.messages[:5], messages[:5], strict=True))
    again = turngate.repair(tuple(fixed.messages), api)
    assert (again.edits, list(map(id, again.messages))) == ([], list(map(id, fixed.messages)))


@pytest.mark.parametrize("api", APIS)
def test_a_plain_list_is_trimmed(api):
    messages = listed(api, "u " + " ".join(f"c:{n} r:{n}" for n in range(40)) + " u")
    short = turngate.trim(messages, max_tokens=600)
    assert short.report.ok
    assert len(short.messages) < len(messages)
    assert (short.messages[0] is messages[0], short.messages[-1] is messages[-1]) == (True, True)


def test_a_request_has_no_messages_and_a_refused_list_has_its_own():
    assert turngate.repair(request("chat", "u")).messages is None
    for messages in ([1], [{"role": "user", "content": {1}}], [], LangChain().ask("Hi " * 50)):
        refused = turngate.trim(messages, max_tokens=1)
        assert (refused.report.ok, refused.messages, refused.messages is messages) == (False, messages, False)


def test_an_edited_message_keeps_the_blocks_of_the_sdk():
    thinking = ThinkingBlock(type="thinking", thinking="Hm", signature="sig")
    call = ToolUseBlock(type="tool_use", id="a:0", name="w", input={})
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a:0", "content": "Yes"}]}
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": [thinking, call]}, result]
    kept, renamed = turngate.repair(messages, profile="anthropic").messages[1]["content"]
    assert (kept is thinking, ":" in renamed["id"], call.id) == (True, False, "a:0")


def test_raw_bytes_stay_bytes():
    image = {"image": {"format": "png", "source": {"bytes": base64.b64decode(IMAGE)}}}
    messages = listed("converse", "u c:a u")
    messages[-1]["content"].append(image)
    fixed = turngate.repair(messages)
    assert fixed.edits
    assert is_among(image, fixed.messages[-1]["content"])


@each_framework
def test_a_valid_history_is_the_same_objects_and_the_body_says_what_it_lacks(form):
    messages = history(form, ("a", [form.result("a", "Down", True)]))
    for done in (turngate.repair(messages), turngate.trim(messages, max_tokens=9000)):
        assert (done.edits, list(map(id, done.messages))) == ([], list(map(id, messages)))
        (warning,) = done.report.findings
        assert (warning.rule, warning.severity) == ("body_incomplete", "warn")
        assert "reasoning" in warning.message
        assert "failed tool" in warning.message


def test_the_warning_has_a_level_like_any_rule():
    bad, good = (json.loads(example.body) for example in (body_incomplete.bad, body_incomplete.good))
    assert [rules_of(turngate.repair(one).report) for one in (bad, good)] == [["body_incomplete"], []]
    assert turngate.check(bad).findings == turngate.repair(bad, rules={"body_incomplete": "off"}).report.findings == []
    broken = history(LangChain(), ("a", []))
    refused = turngate.repair(broken, rules={"body_incomplete": "reject"})
    assert (refused.report.ok, refused.edits, refused.messages) == (False, [], broken)


@each_framework
def test_a_missing_result_is_added_as_a_failure(form):
    messages = history(form, ("ab", [form.result("a", "Down", True)]))
    fixed = turngate.repair(messages).messages
    assert turngate.check(fixed).ok
    assert (fixed[0] is messages[0], fixed[-1] is messages[-1]) == (True, True)
    text = json.dumps(fixed)
    assert "sig0" in text
    assert sum(map(text.count, ('"error"', "retry-prompt", '"failed"', "error-text", "output-error"))) == 2


@each_framework
def test_a_renamed_call_keeps_all_else(form):
    messages = history(form, ([LONG_ID], [form.result(LONG_ID, "Down", True)]))
    fixed = turngate.repair(messages, profile="openai")
    new_id = fixed.body["messages"][1]["tool_calls"][0]["id"]
    assert new_id != LONG_ID
    assert fixed.messages == history(form, ([new_id], [form.result(new_id, "Down", True)]))


@each_framework
def test_a_trimmed_failure_stays_a_failure(cli, write, form):
    messages = history(form, ("a", [form.result("a", "word " * 4000, True)]), ("b", [form.result("b", "Yes", False)]))
    short = turngate.trim(messages, max_tokens=800)
    words = short.body["messages"][2]["content"]
    assert len(words) < 4000
    assert json.loads(cli("trim", write("f.json", messages), "--to", "800").stdout) == short.messages
    assert short.messages == history(
        form, ("a", [form.result("a", words, True)]), ("b", [form.result("b", "Yes", False)])
    )


@pytest.mark.parametrize("form", FRAMEWORKS[:3], ids=lambda form: type(form).__name__)
def test_an_image_in_a_result_is_not_cut_as_words(cli, write, form):
    messages = history(form, ("a", [form.image("a")]), ("b", [form.result("b", "Yes", False)]))
    assert turngate.trim(messages, max_tokens=5000).messages == messages
    assert json.loads(cli("trim", write("f.json", messages), "--to", "5000").stdout) == messages
    short = turngate.trim(messages, max_bytes=5000)
    assert short.report.ok
    assert IMAGE[-40:-4] not in json.dumps(short.messages)


def test_edits_that_cannot_be_written_are_not_hidden(cli, write, monkeypatch):
    monkeypatch.setattr(History, "edited", lambda *arguments: None)
    messages = history(LangChain(), ("a", []))
    refused = turngate.repair(messages)
    assert (refused.report.ok, refused.edits, refused.messages) == (False, [], messages)
    assert "cannot be written" in cli("repair", write("f.json", messages)).stderr


@each_framework
def test_calls_at_the_end_get_a_result_only_if_they_were_interrupted(cli, write, form):
    messages = [*form.ask("First?"), *form.turn("sig", "ab", [form.result("a", "Yes", False)])]
    assert turngate.repair(messages).messages == messages
    assert "awaits a result" in cli("repair", write("f.json", messages)).stderr
    fixed = turngate.repair(messages, interrupted=True)
    assert [edit.rule for edit in fixed.edits] == ["unanswered_tool_call"]
    assert turngate.check([*fixed.messages, *form.ask("Next?")]).ok


@pytest.mark.parametrize("api", APIS)
def test_an_interrupted_plain_list_can_be_sent(api):
    fixed = turngate.repair(deque(listed(api, "u c:a")), interrupted=True)
    assert (fixed.report.ok, len(fixed.messages)) == (True, 3)


def test_langchains_pairs_are_read_and_stay_pairs():
    messages = [("system", "Be brief."), ("human", "Hi"), *LangChain().turn("sig", "a", []), ("user", "Hello?")]
    fixed = turngate.repair(messages).messages
    assert (fixed.pop(3)["tool_call_id"], list(map(id, fixed))) == ("a", list(map(id, messages)))
    pairs = [("human", "Hi"), ("ai", "Yes?"), ("system", "Late"), ("user", "Hello?")]
    fixed = turngate.repair(pairs, error="System message must be at the beginning.", lossy=True)
    assert (len(fixed.edits), fixed.messages[:2], fixed.messages[2]["content"]) == (1, pairs[:2], "Late")
    assert rules_of(turngate.check(["Hi"])) == ["invalid_shape"]


def test_a_tool_may_return_a_number_that_json_lacks():
    form = PydanticAi()
    messages = history(form, ("ab", [form.result("a", {"mean": float("nan")}, False)]))
    fixed = turngate.repair(messages)
    assert (fixed.report.ok, len(fixed.edits), fixed.messages[2] is messages[2]) == (True, 1, True)


def merged(messages):
    fixed = turngate.repair(messages, error="Conversation roles must alternate user/assistant/user/assistant/...")
    assert {edit.rule for edit in fixed.edits} == {"roles_not_alternating"}
    return fixed.messages


def test_merged_messages_keep_what_each_held_for_the_provider():
    replies = [{"type": "ai", "content": one, "additional_kwargs": {"reasoning_content": one}} for one in ("R1", "R2")]
    ask, reply, _ = merged([{"type": "human", "content": "One"}, *LangChain().ask("Two"), *replies, ("user", "So?")])
    assert ask["content"] == [{"type": "text", "text": "One\n\nTwo", "cache_control": MARKER}]
    assert reply["additional_kwargs"] == {"reasoning_content": "R1\n\nR2"}
    form = Vercel()
    turn = form.turn("sig", "a", [form.result("a", "Yes", False)])
    assert merged([{"role": "user", "content": "One"}, *form.ask("Two"), *turn]) == [*form.ask("One\n\nTwo"), *turn]


@pytest.mark.parametrize(
    ("answer", "state", "is_kept"),
    [({}, "output-error", False), ({"approved": True}, "output-error", True), ({"approved": False}, None, True)],
)
def test_a_vercel_approval_stays_as_the_sdk_accepts_it(answer, state, is_kept):
    asked = {"toolCallId": "a", "state": "approval-responded" if answer else "approval-requested"}
    approval = {"id": "p", **answer}
    call = turngate.repair(history(VercelUi(), ("a", [{**asked, "approval": approval}]))).messages[1]["parts"][-1]
    assert (call["state"], call.get("approval")) == (state or asked["state"], approval if is_kept else None)


def test_a_trimmed_denial_stays_a_denial():
    form, approval = VercelUi(), {"id": "p", "approved": False, "reason": "No! " * 4000}
    denied = {"toolCallId": "a", "state": "output-denied", "approval": approval}
    messages = history(form, ("a", [denied]), ("b", [form.result("b", "Yes", False)]))
    call = turngate.trim(messages, max_tokens=800).messages[1]["parts"][-1]
    assert (call["state"], call["approval"]["approved"]) == ("output-denied", False)
    assert len(call["approval"]["reason"]) < 4000


def broken(form, chance):
    messages = form.ask("First?")
    for number in range(chance.randint(1, 5)):
        ids = [chance.choice([f"call_{number}_{at}", f"{LONG_ID}{at}"]) for at in range(chance.randint(1, 3))]
        answered = [one for one in ids if chance.random() < 0.8] + ["gone"] * (chance.random() < 0.1)
        chance.shuffle(answered)
        results = [
            form.result(one, f"R{number}{one} " * chance.choice([1, 300]), chance.random() < 0.3) for one in answered
        ]
        turn = form.turn(f"sig{number}", ids, results)
        if chance.random() < 0.4:
            at = chance.randint(1, len(turn))
            turn[at:at] = form.ask(f"Wait {number}!")
        messages += turn
    return [*messages, *form.ask("Last?")]


@each_framework
def test_any_edit_is_carried_into_the_messages(form):
    edited = 0
    for seed in range(SEEDS):
        chance = random.Random(seed)
        messages = broken(form, chance)
        before, profile = copy.deepcopy(messages), chance.choice(["generic", "openai", "mistral", "gemini"])
        answered = turngate.repair(messages, profile=profile)
        dropped = turngate.repair(messages, profile=profile, repair_unanswered="drop")
        for done in (answered, dropped, turngate.trim(messages, profile=profile, max_tokens=700)):
            assert messages == before
            assert "invalid_shape" not in rules_of(done.report), seed
            if done.report.ok:
                edited += bool(done.edits)
                assert turngate.check(done.messages, profile=profile).ok, seed
                assert done.messages[0] is messages[0], seed
                assert json.dumps(done.messages).count("Wait ") >= json.dumps(messages).count("Wait "), seed
        repeats = sum(edit.rule == "duplicated_turn" for edit in answered.edits)
        signed, were_signed = (json.dumps(one).count('"signature"') for one in (answered.messages, messages))
        assert were_signed - repeats <= signed <= were_signed, seed
    assert edited > SEEDS


@pytest.mark.parametrize("make", [make for name, make in dumps.FORMS if name in ("LangChain", "pydantic-ai", "Vercel")])
def test_a_dump_is_printed_in_its_own_form(cli, printed, found, write, make):
    assert printed(write("f.json", make(True))) == make(True)
    fixed = printed(write("f.json", make(False)))
    assert found(write("fixed.json", fixed)) == []
    assert (type(fixed), "tool_calls" in json.dumps(fixed)) == (
        type(make(True)),
        "tool_calls" in json.dumps(make(True)),
    )


@pytest.mark.parametrize("with_parts", [False, True])
def test_version_4_of_the_vercel_ui(printed, write, with_parts):
    ask, reply, _ = dumps.vercel_4(False)
    parts = (
        {"parts": [{"type": "tool-invocation", "toolInvocation": reply["toolInvocations"][0]}]} if with_parts else {}
    )
    _, fixed, _ = printed(write("f.json", [ask, {**reply, **parts}, ask]))
    (call,) = fixed["toolInvocations"]
    assert call == {**reply["toolInvocations"][0], "state": "result", "result": call["result"]}
    assert fixed.get("parts") == ([{"type": "tool-invocation", "toolInvocation": call}] if with_parts else None)


def test_a_message_to_a_line_stays_so(cli, write):
    lines = cli("repair", write("f.jsonl", "\n".join(map(json.dumps, dumps.langchain(False))))).stdout.splitlines()
    assert [json.loads(line)["type"] for line in lines] == ["human", "ai", "tool", "human"]


@needs_cases
def test_the_samples_only_gain_a_result(printed):
    for name in ("lc_dumps", "lc_messages_to_dict", "lc_model_dump", "pydantic_ai", "vercel_model_messages"):
        path = CASES / f"field/files/{name}.json"
        fixed = printed(path)
        assert "outcome is unknown" in json.dumps(fixed.pop(2))
        assert fixed == json.loads(path.read_text())
    snapshot = CASES / "field/exports/valid-langgraph-snapshot-dumps.json"
    assert printed(snapshot) == json.loads(snapshot.read_text())


@pytest.mark.parametrize(
    "messages",
    [
        [*LangChain().ask("Hi"), None],
        [one | {"tool_calls": ["w"]} for one in history(LangChain(), ("a", [LangChain().result("a", "Yes", False)]))],
        history(Vercel(), ("a", [{"type": "new"}])),
    ],
    ids=["no message", "no call", "no result"],
)
def test_a_malformed_history_is_rejected_and_comes_back_as_it_was(messages):
    done = turngate.trim(messages, max_bytes=5000, profile="mistral")
    assert (done.report.ok, done.edits, done.messages) == (False, [], messages)
