"""A message or a result whose words are in the wrong field is not empty, and no fix may treat it as if it were."""

import json

import pytest

import turngate
from tests.support.rescue import rewritten
from tests.support.shorthand import chat, claude, responses
from turngate.apis.chat.examples import calls
from turngate.apis.converse.examples import converse, converse_round_trip
from turngate.apis.messages.examples import claude_round_trip
from turngate.apis.responses.examples import OUTPUT, function_call
from turngate.model.examples import ASK, say, text

WORDS = "Heavy rain."


def with_result(**fields):
    return chat(ASK, calls("call_1"), {"role": "tool", "tool_call_id": "call_1", **fields})


@pytest.mark.parametrize(
    ("api", "profile", "make"),
    [
        ("chat", "openai", lambda said: chat({"role": "user", "parts": said and [text(said)]})),
        ("chat", "openai", lambda said: with_result(output=said)),
        ("messages", "anthropic", lambda said: claude({"role": "user", "text": said})),
        ("messages", "anthropic", lambda said: claude(say("user", "", text=said))),
        ("messages", "anthropic", lambda said: claude(*claude_round_trip(is_error=True, content="", error=said))),
        ("converse", "bedrock", lambda said: converse(*converse_round_trip(content=None, text=said)).body),
    ],
)
def test_repair_fills_in_only_what_is_really_empty(api, profile, make):
    assert not turngate.repair(make(WORDS), api, profile=profile, lossy=True).report.ok
    empty = turngate.repair(make(""), api, profile=profile)
    assert (empty.report.ok, len(empty.edits)) == (True, 1)


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("chat", chat({"role": "user", "text": WORDS})),
        ("chat", with_result(content="", output=WORDS)),
        ("messages", claude(*claude_round_trip(content="", output=WORDS))),
        ("responses", responses(ASK, function_call(), {**OUTPUT, "output": None, "content": WORDS})),
        ("gemini", {"contents": [{"role": "user", "content": WORDS}]}),
    ],
)
def test_plain_spelling_keeps_the_words_when_it_runs_again(api, body):
    for _ in range(2):
        body = rewritten(body, api, "plain_spelling", "spelling")
    assert WORDS in json.dumps(body)
    assert "(empty)" not in json.dumps(body)
