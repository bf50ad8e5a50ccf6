"""Real replies, on every API: the verdict that each one's label calls for, however its stream is split."""

import base64
import functools
import json
import lzma
import random

import pytest

import turngate
from tests.support.cases import CASES, field, needs_cases
from turngate.apis import APIS
from turngate.engine.check import Checker
from turngate.engine.judge import judge
from turngate.model.json.decoding import encode
from turngate.model.reply.outputs import Asked
from turngate.model.reply.stream import StreamReader
from turngate.rules import shipped

pytestmark = [needs_cases, pytest.mark.sweep]
KINDS = {
    "truncated-call": "reply_call_truncated",
    "garbage-tool-name": "reply_tool_name_invalid",
    "empty-tool-name": "reply_tool_name_invalid",
    "call-leaked-as-text": "reply_call_as_text",
    "duplicate-call-id": "reply_duplicate_call_id",
    "empty-reply": "reply_empty",
    "unknown-tool-and-non-object-arguments": "reply_arguments_not_json",
    "invalid-json-arguments": "reply_arguments_not_json",
    "forced-tool-choice-ignored": "reply_ignored_tool_choice",
}
LABELS = {  # The first that a reply has decides.
    "cut_call": "reply_call_truncated",
    **dict.fromkeys(
        ("arguments_not_json", "arguments_not_object", "arguments_empty_string"), "reply_arguments_not_json"
    ),
    "forced_but_no_call": "reply_ignored_tool_choice",
    "no_call_id": "reply_missing_call_id",
    "name_not_in_tools": "reply_unknown_tool",
    "schema_violation": "reply_arguments_violate_schema",
    "empty": "reply_empty",
}
LEGAL = {
    *("9dff21ce5abb", "28b264766a68", "e3517b6d0930", "df7685bf5879"),  # The token limit came before the forced call.
    "84ef896825b7",  # It came after a whole call.
    "23cd464982ff",  # Two replies have this id, and one of them has text.
    # The transcript supplies the tool.
    *("2a2daecc7a83", "4e38d2b7cc47", "652626e03687", "d23e72e3fd46", "4d38f74a41c7", "6ccc4a0464d1", "7fe8315a0afa"),
}


@functools.cache
def _recorded():
    return list(map(json.loads, lzma.decompress((CASES / "field/recorded-replies.jsonl.xz").read_bytes()).splitlines()))


def recorded(api):
    cases = [case for case in _recorded() if case["api"] == api]
    return [
        (case, case["reply"].encode() if "reply" in case else base64.b64decode(case["reply_b64"])) for case in cases
    ]


@pytest.mark.parametrize("api", APIS)
def test_every_reply_that_poisoned_a_conversation_is_named(api):
    cases = [case for case in field("replies") if case["api"] == api and "error" not in case["reply"]]
    found = [turngate.check_reply(case["request"], case["reply"], api).findings[0].rule for case in cases]
    assert found == [KINDS[case["kind"].split()[0]] for case in cases] != []


@pytest.mark.parametrize("api", APIS)
def test_only_odd_replies_are_rejected_and_each_by_the_fitting_rule(api):
    wrong = {}
    for case, data in recorded(api):
        profile, rules = (
            case["profile"] if case["profile"] in shipped().providers else "generic",
            {LABELS["schema_violation"]: "warn"},
        )
        report = turngate.check_reply(case["body"], data, api, profile=profile, rules=rules, model=case.get("model"))
        found = [finding.rule for finding in report.findings if "the schema cannot be used" not in finding.message]
        wanted = next((rule for label, rule in LABELS.items() if label in case.get("odd", ())), None)
        wanted = "reply_failed" if b"UNEXPECTED_TOOL_CALL" in data else wanted
        is_right = wanted in found if wanted and case["id"] not in LEGAL else report.ok
        if not is_right or ("unreadable_reply" in found and b'"error"' not in data and len(data) > 20):
            wrong[case["id"]] = (case.get("odd"), found)
    assert wrong == {}


def read(replies, case, data, sizes, keep):
    framing = replies.framing(case["reply_type"].lower(), streamed=True)
    reader, passed, at = StreamReader(framing, replies.assembly(replies.choices(case["body"])), keep), [], 0
    while at < len(data):
        passed.append(reader.feed(data[at : (at := at + sizes())]))
    assert b"".join(passed) + reader.finish() == data or not reader.complete
    return reader.complete, replies.outputs_of_stream(reader.assembly), replies.entries_of_stream(reader.kept or ())


@pytest.mark.parametrize("api", APIS)
def test_a_stream_gives_the_same_verdict_and_entries_however_it_is_split(api):
    replies, chance = APIS[api].replies, random.Random(14)
    streams = [(case, data) for case, data in recorded(api) if "stream" in case["reply_type"]]
    assert streams
    for case, data in streams:
        at_once = read(replies, case, data, data.__len__, 10**7)
        assert read(replies, case, data, lambda: chance.choice((1, 7, 100, 900)), 10**7) == at_once, case["id"]
        assert read(replies, case, data, lambda: chance.choice((1, 7, 100, 900)), 0)[:2] == at_once[:2], case["id"]


@pytest.mark.parametrize("api", APIS)
def test_the_gist_of_a_stream_has_all_that_the_rules_see_in_the_whole(api):
    """The events that are never parsed hide no call and no text."""
    replies = APIS[api].replies
    for case, data in recorded(api):
        if "stream" in case["reply_type"]:
            reader = StreamReader(replies.framing_of(data), replies.assembly(), 10**7)
            reader.feed(data)
            reader.finish()
            verbatim = replies.assembly(verbatim=True)
            for event in reader.kept:
                verbatim.read(event)
            gist, whole = (
                [(bool(one.text.strip()), [call[1:] for call in one.calls if not call.hosted]) for one in outputs]
                for outputs in map(replies.outputs_of_stream, (reader.assembly, verbatim))
            )
            assert gist == whole, case["id"]


@pytest.mark.parametrize("api", APIS)
def test_no_value_of_a_wrong_type_makes_the_check_raise(api):
    chance, odd = random.Random(14), [None, 7, True, "", "x", [], [None], [{}], {}, {"type": []}]

    def spoilt(value):
        if chance.random() < 0.03:
            return chance.choice(odd)
        if isinstance(value, dict):
            return {key: spoilt(child) for key, child in value.items()}
        return list(map(spoilt, value)) if isinstance(value, list) else value

    replies, verdicts = APIS[api].replies, set()
    for _, data in chance.sample(recorded(api), 50):
        if framing := replies.framing_of(data):
            events = filter(None, map(framing.event, framing.frames(framing.feed(data))))
            events = [one._replace(data=encode(spoilt(one.payload()))) for one in events if one.payload()]
            replies.entries_of_stream(events)
            assembly = replies.assembly()
            for event in events:
                assembly.read(event)
            outputs = replies.outputs_of_stream(assembly)
        else:
            outputs = replies.outputs_of_bytes(encode(spoilt(json.loads(data))))
        verdicts.add(judge(Checker(), api, Asked(), outputs).report.ok)
    assert True in verdicts
