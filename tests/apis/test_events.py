from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.streams import event_reader
from turngate.model.reply import stream as streams

STREAMS = [
    ("chat", b"data: [DONE]\n\n", True),
    ("chat", b"data:[DONE]", True),
    ("chat", b"\xef\xbb\xbfdata: [DONE]\n\n", True),
    ("chat", b'data: {"choices": [{"finish_reason" : "stop"}]}\n\n', True),
    ("chat", b'data: {"choices":\ndata: [{"finish_reason": "length"}]}\n\n', True),
    ("chat", b'data: {"error": {"message": "x"}}\n\n', True),
    ("chat", b'data: {"choices": [{"finish_reason": null}], "error": null}\n\n', False),
    ("chat", b'data: {"choices": [{"finish_reason": ""}]}\n\n', False),
    ("chat", b'data: {"choices": [{"delta": {"content": "data: [DONE] \\"finish_reason\\":\\"x"}}]}\n\n', False),
    ("chat", b'data: {"choices": [{"finish_reason": "st', False),
    ("chat", b'data: {"choices": [{"finish_reason": "stop"}]}\n\ndata: {"usa', False),
    ("chat", b'data: {"choices": [{"finish_reason": "stop"}]}\n\ndata: {"usage": {}}', True),
    ("chat", b'data: [DONE]\n\ndata: {"spare', True),
    ("chat", b'data: {"choices": [{"index": 1}]}\n\ndata: {"choices": [{"finish_reason": "stop"}]}\n\n', False),
    ("chat", b'data: {"choices": [{"index": 1, "finish_reason": "stop"}]}\n\n', False),
    ("chat", b'data: {"choices": [{"index": 1, "finish_reason": "a"}, {"index": 0, "finish_reason": "b"}]}', True),
    ("chat", b": data: [DONE]\n\n", False),
    ("responses", b'event: response.completed\ndata: {"type": "response.completed"}\n\n', True),
    ("responses", b'data: {"type": "response.incomplete"}\n\n', True),
    ("responses", b'data: {"type": "response.failed"}\n\n', True),
    ("responses", b'data: {"type": "response.created", "response": {"error": null}}\n\n', False),
    ("responses", b'data: {"type": "response.output_text.delta", "delta": "response.completed"}\n\n', False),
    ("responses", b'event: response.completed\ndata: {"type": "response.completed", "resp', False),
    ("messages", b'event: message_stop\ndata: {"type": "message_stop"}\n\n', True),
    ("messages", b'event: error\ndata: {"type": "error"}\n\n', True),
    ("messages", b'event: message_delta\ndata: {"delta": {"stop_reason": "end_turn"}}\n\n', False),
    ("messages", b"event: message_stop\n", False),
]


@given(st.sampled_from(STREAMS), st.sampled_from([b"\n", b"\r\n", b"\r"]), st.lists(st.integers(0, 120), max_size=6))
def test_the_verdict_does_not_depend_on_chunks_or_line_ends(case, line_end, cuts):
    api, ending, complete = case
    stream = (b': ping\n\ndata: {"n": 1}\n\n' + ending).replace(b"\n", line_end)
    reader, edges = event_reader(api, keep=1000), [0, *sorted(cuts), len(stream)]
    passed = b"".join(reader.feed(stream[start:end]) for start, end in pairwise(edges)) + reader.finish()
    assert reader.complete is complete
    if complete:
        assert passed == stream
    else:
        assert stream.startswith(passed)
        assert passed.replace(line_end, b"\n").endswith((b"\n\n", b"\n\r"))
        assert reader.kept[0].payload() == {"n": 1}


def test_every_choice_that_was_asked_for_has_to_finish():
    for indexes, complete in (((0,), False), ((0, 0), False), ((0, 1), True)):
        reader = event_reader("chat", choices=2)
        for index in indexes:
            reader.feed(b'data: {"choices": [{"index": %d, "finish_reason": "stop"}]}\n\n' % index)
        reader.finish()
        assert reader.complete is complete


@pytest.mark.parametrize(("kind", "complete"), [(b"response.completed", True), (b"response.output_item.done", False)])
def test_a_huge_event_goes_on_in_pieces_and_is_judged_by_its_ends(monkeypatch, kind, complete):
    monkeypatch.setattr(streams, "MAX_HELD_BYTES", 250_000)
    reader, held = event_reader("responses"), 0
    for chunk in (b'data: {"type": "%b", "image": "' % kind, *[b"A" * 100_000] * 20, b'"}\n'):
        held += len(chunk) - len(reader.feed(chunk))
        assert held <= 250_000
    assert (reader.complete, reader.mid_event, held) == (False, True, 0)
    assert reader.feed(b"\n: next\n") == b"\n: next\n"
    assert (reader.complete, reader.mid_event) == (complete, False)


def test_comments_that_keep_a_line_alive_are_not_held_back():
    reader = event_reader("chat")
    assert [reader.feed(chunk) for chunk in (b": ping\n", b"\n", b"data: 1\n", b": inside\n")] == [
        b": ping\n",
        b"\n",
        b"",
        b"",
    ]
