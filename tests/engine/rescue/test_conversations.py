"""Histories with several faults at once, and the bounds that every fix keeps."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turngate
from tests.support import cases
from tests.support.bodies import APIS, forcing, key, request, tool, transcript
from tests.support.rescue import new_memory, rescue
from turngate import apis

MODELS = {"chat": "gpt-5.2", "responses": "gpt-5.2", "messages": "claude-opus-4-6"}
PROFILES = {"chat": ["openai", "mistral", "anthropic"], "responses": ["openai"], "messages": ["anthropic"]}
STALE = "U3RhbGUtc2lnbmF0dXJlLXRoYXQtdGhlLXByb3ZpZGVyLXJlZnVzZXM"
STALE_ERRORS = {
    "chat": "Invalid `signature` in `thinking` block",
    "responses": "The encrypted content for item rs_1 could not be verified.",
    "messages": "Invalid `signature` in `thinking` block",
}
FAULTS = ("none", "unanswered", "interrupted", "odd id", "same id", "bad name", "blank", "thinking", "bad image")
NOT_AN_IMAGE = "bm90IGFuIGltYWdlIGF0IGFsbA=="


def _turn(api, fault, number):
    """A question, a call and its result, with one fault. What users and tools say is unique."""
    id_ = {"odd id": f"a.b|{number}" + "x" * 70, "same id": "sameid000"}.get(fault, f"callid{number:03}")
    items = transcript(api, f"u:SAID-{number}. c:{id_} r:{id_} a:Done.")
    items[2] = json.loads(json.dumps(items[2]).replace("SECRET-RESULT r", f"GIVEN-{number}."))
    if fault == "unanswered":
        del items[2]
    elif fault == "interrupted":
        items[2:2] = transcript(api, f"u:SAID-{number}-too.")
    elif fault == "bad name":
        items[1] = json.loads(json.dumps(items[1]).replace('"weather"', '"multi_tool_use.parallel"'))
    elif fault == "blank":
        items[3]["content"] = [{"type": "output_text" if api == "responses" else "text", "text": ""}]
    elif fault == "bad image":
        url, source = f"data:image/png;base64,{NOT_AN_IMAGE}", {"type": "base64", "media_type": "image/png"}
        items[0]["content"] = [
            {"type": "input_text" if api == "responses" else "text", "text": items[0]["content"]},
            {
                "chat": {"type": "image_url", "image_url": {"url": url}},
                "responses": {"type": "input_image", "image_url": url},
                "messages": {"type": "image", "source": {**source, "data": NOT_AN_IMAGE}},
            }[api],
        ]
    elif fault == "thinking":
        thought = {"type": "thinking", "thinking": "Hm.", "signature": f"{STALE}{number}"}
        if api == "messages":
            items[1]["content"].insert(0, thought)
        elif api == "chat":
            items[1]["thinking_blocks"] = [thought]
        else:
            items.insert(
                1, {"type": "reasoning", "id": "rs_1" + "0" * number, "summary": [], "encrypted_content": STALE}
            )
    return items


@st.composite
def conversations(draw):
    api = draw(st.sampled_from(APIS))
    faults = draw(st.lists(st.sampled_from(FAULTS), min_size=1, max_size=5))
    turns = [_turn(api, fault, number) for number, fault in enumerate(faults)]
    return api, draw(st.sampled_from(["generic", *PROFILES[api]])), turns


def _request(api, turns):
    body = request(api, model=MODELS[api], tools=[tool(api)], tool_choice=forcing(api, "weather"), temperature=1)
    return {**body, key(api): [*(item for turn in turns for item in turn), *transcript(api, "u:Next.")]}


def _provider(api, profile, body):
    """Its refusal, if it has one. Behind a gateway it is vague about what the model's maker refuses."""
    if STALE in json.dumps(body):
        return STALE_ERRORS[api]
    return (
        None if turngate.check(body, api, profile=PROFILES[api][0] if profile == "generic" else profile).ok else "Bad"
    )


def _send(api, profile, body, memory):
    """The bodies that the proxy would send, in `rescue` mode."""
    done = rescue(body, api, lambda sent: _provider(api, profile, sent), profile, memory)
    assert done.accepted, done.sent
    return done.sent


def _said(value, role=None):
    """Each text of a user or a tool, with whose it is."""
    if isinstance(value, dict):
        is_result = value.get("type") in ("tool_result", "function_call_output")
        value, role = list(value.values()), "tool" if is_result else value.get("role", role)
    if isinstance(value, list):
        return [said for child in value for said in _said(child, role)]
    return [(role, word) for word in str(value).split() if word.startswith(("SAID", "GIVEN"))]


@settings(max_examples=120)
@given(conversations())
def test_a_conversation_comes_back_within_the_bounds_and_keeps_its_prefix(conversation):
    api, profile, turns = conversation
    memory, before, was_refused = new_memory(), [], False
    for length in range(1, len(turns) + 1):
        body = _request(api, turns[:length])
        sent = _send(api, profile, copy.deepcopy(body), memory)
        final = sent[-1]
        assert _provider(api, profile, sent[-1]) is None
        assert turngate.check(final, api, profile=profile).ok
        assert sorted(_said(final)) == sorted(_said(body))
        assert {**final, key(api): None} == {**body, key(api): None}
        if _provider(api, profile, body) is None and turngate.check(body, api, profile=profile).ok:
            assert sent == [body] or was_refused
        was_refused = was_refused or len(sent) > 1
        if len(sent) == 1:
            assert final[key(api)][: len(before)] == before
        assert _send(api, profile, body, memory) == sent[-1:]
        before = final[key(api)][:-2]  # The newest question goes, and a fix may have joined it to what it follows.


@pytest.mark.parametrize("error", ["Bad request", {"error": {"message": "Bad request"}}, b'{"message": "Bad request"}'])
def test_a_warning_alone_edits_nothing_and_a_lossy_fix_needs_leave(error):
    body = _request("messages", [_turn("messages", "bad image", 0)])
    assert turngate.repair(body, "messages", lossy=True).edits == []
    refused = turngate.repair(body, "messages", error=error)
    assert (refused.body, refused.report.ok, refused.report.findings[0].rule) == (body, False, "image_unreadable")
    assert [edit.lossy for edit in turngate.repair(body, "messages", lossy=True, error=error).edits] == [True]


def _entry(param):
    return (param or "").partition(".")[0]


@cases.needs_cases
def test_real_reports_are_named_and_brought_back():
    unnamed, stuck = [], []
    for case in (case for case in cases.field("reports") if case["api"] in apis.APIS):
        options = {"api": case["api"], "profile": case["profile"], "model": case["model"]}
        report = turngate.check(case["body"], **options)
        if case["expect"] == "forward":
            assert report.ok, case["id"]
            continue
        if _entry(case["param"]) not in {_entry(finding.param) for finding in report.findings}:
            unnamed.append(case["id"])
        fixed = turngate.repair(case["body"], lossy=True, error=case.get("error") or "Bad request", **options)
        if case["repairable"] and not (fixed.edits and fixed.report.ok):
            stuck.append(case["id"])
    unseen = ["fable-forced-tool", "vertex-id-on-function-call"]  # Others take these, and no error is quoted.
    assert unnamed == [*unseen, "converse-more-results-than-calls"]  # That is named where its group is interrupted.
    assert sorted(stuck) == sorted([*unseen, "gemini-function-name"])  # No fix drops the last tool.
