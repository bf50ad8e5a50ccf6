from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turngate.core.events import EndWatch

STREAMS = [
    ("chat", b"data: [DONE]\n\n", True),
    ("chat", b"data:[DONE]", True),
    ("chat", b'data: {"choices": [{"finish_reason" : "stop"}]}\n\n', True),
    ("chat", b'data: {"choices":\ndata: [{"finish_reason": "length"}]}\n\n', True),
    ("chat", b'data: {"error": {"message": "x"}}\n\n', True),
    ("chat", b'data: {"choices": [{"finish_reason": null}], "error": null}\n\n', False),
    ("chat", b'data: {"choices": [{"finish_reason": ""}]}\n\n', False),
    ("chat", b'data: {"choices": [{"delta": {"content": "data: [DONE] \\"finish_reason\\":\\"x"}}]}\n\n', False),
    ("chat", b'data: {"choices": [{"finish_reason": "st', False),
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
    watch, edges = EndWatch(api), [0, *sorted(cuts), len(stream)]
    for start, end in pairwise(edges):
        watch.feed(stream[start:end])
    assert watch.complete is complete


@pytest.mark.parametrize(("kind", "complete"), [(b"response.completed", True), (b"response.output_item.done", False)])
def test_a_huge_event_is_judged_in_bounded_memory(kind, complete):
    watch = EndWatch("responses")
    watch.feed(b'data: {"type": "%b", "image": "' % kind)
    for _ in range(100):
        watch.feed(b"A" * 100_000)
        assert len(watch._open) < 1_200_000
    assert not watch.complete
    watch.feed(b'"}\n\n')
    assert watch.complete is complete


@pytest.mark.parametrize(("chunks", "mid_event"), [([b"data: 1\n\n", b"\n"], False), ([b"\n", b"data: 1\n"], True)])
def test_a_spare_blank_line_begins_no_event(chunks, mid_event):
    watch = EndWatch("chat")
    for chunk in chunks:
        watch.feed(chunk)
    assert watch.mid_event is mid_event
