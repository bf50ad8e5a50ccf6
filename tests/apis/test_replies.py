import json

import pytest

from turngate import apis


def joined(*deltas):
    events = (json.dumps({"choices": [{"index": 0, "delta": delta}]}).encode() for delta in deltas)
    return apis.named("chat").replies.entries_of_bytes(
        b"".join(b"data: %b\n\n" % event for event in events), streamed=True
    )


def text(words):
    return {"type": "text", "text": words}


def thinking(words):
    return {"type": "thinking", "thinking": [text(words)]}


@pytest.mark.parametrize(
    ("pieces", "content"),
    [
        (
            ["", [thinking("Twelve")], [thinking(" squared"), text("1")], "44"],
            [thinking("Twelve squared"), text("144")],
        ),
        (["1", [], None, "44"], "144"),
        ([[text("See")], [{"type": "reference"}], "."], [text("See"), {"type": "reference"}, text(".")]),
    ],
)
def test_content_may_stream_as_lists_of_parts(pieces, content):
    assert joined(*({"content": piece} for piece in pieces)) == [{"role": "assistant", "content": content}]


def test_streamed_audio_is_kept_by_its_id():
    deltas = ({"audio": {"id": "audio_1", "transcript": "Hi"}}, {"audio": {"data": "AAAA"}})
    assert joined(*deltas) == [{"role": "assistant", "audio": {"id": "audio_1"}}]


def test_a_custom_calls_input_is_joined():
    call = {"id": "a", "type": "custom", "custom": {"name": "sql", "input": "SELECT "}}
    (message,) = joined(
        {"tool_calls": [{"index": 0, **call}]}, {"tool_calls": [{"index": 0, "custom": {"input": "1"}}]}
    )
    assert message["tool_calls"] == [{**call, "custom": {"name": "sql", "input": "SELECT 1"}}]
