"""What is kept of a stream, and which of its events wait in `enforce`."""

import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import turngate
from tests.support.bodies import request, tool
from tests.support.streams import event_reader
from turngate import apis
from turngate.model.reply import assembly, framing, markup
from turngate.model.reply.events import event

CHAT = apis.named("chat").replies
DONE = b"data: [DONE]\n\n"


def chunk(reason=None, **delta):
    return event({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}, named=False)


def piece(name=None, arguments=None, **fields):
    return {**fields, "function": {"name": name, "arguments": arguments}}


def rules(stream, api="chat"):
    return [one.rule for one in turngate.check_reply(request(api, tools=[tool(api)]), stream, api).findings]


@pytest.mark.parametrize(
    ("pieces", "calls"),
    [
        ([piece("a", "", index=0, id="1"), piece(None, "{", index=0), piece(None, "}", index=0)], ["1 a"]),
        (
            [piece("a", "{", index=0, id="1"), piece("b", "{}", index=1, id="2"), piece(None, "}", index=0)],
            ["1 a", "2 b"],
        ),
        ([piece("ge", "", index=0, id="1"), piece("t", "{}", index=0)], ["1 get"]),
        ([piece("a", part, index=0, id="1") for part in ("", "{", "}", "")], ["1 a"]),
        ([piece("a", "{", index=0, id="1"), piece("", "}", index=0, id="")], ["1 a"]),
        ([piece("a", "{}", index=0, id="1"), piece("b", "{}", index=0, id="2")], ["1 a", "2 b"]),
        ([piece("a", "{}", id=""), piece("b", "{}", id="")], [" a", " b"]),
        ([piece("a", "{}", id="1"), piece("a", "{}", id="1")], ["1 a", "1 a"]),
        ([piece("a", "{", id="1"), piece(None, "}")], ["1 a"]),
        ([piece("a", {}, index=3, id="1")], ["1 a"]),
    ],
    ids=[
        "plain",
        "in turns",
        "split name",
        "name again",
        "blanks",
        "one index",
        "no label",
        "one id",
        "no index",
        "value",
    ],
)
def test_the_ways_in_which_servers_stream_calls(pieces, calls):
    reader = event_reader("chat", keep=10_000)
    reader.feed(b"".join(chunk(tool_calls=[one]) for one in pieces) + DONE)
    reader.finish()
    (output,), (entry,) = CHAT.outputs_of_stream(reader.assembly), CHAT.entries_of_stream(reader.kept)
    assert [(f"{call.id} {call.name}", call.arguments) for call in output.calls] == [(one, {}) for one in calls]
    assert [call["function"]["arguments"] for call in entry["tool_calls"]] == ["{}"] * len(calls)


@given(
    st.sampled_from(["<tool_call>", "<|channel|>commentary to=", "<function="]),
    st.sets(st.integers(0, 40)),
    st.booleans(),
)
def test_markup_is_found_however_the_events_divide_it(mark, cuts, escaped):
    text, edges = f"So a < b. {mark}weather", [0, *sorted(cuts), 60]
    stream = b"".join(chunk(content=text[start:end]) for start, end in pairwise(edges))
    assert rules((stream.replace(b"<", b"\\u003c") if escaped else stream) + chunk("stop")) == ["reply_call_as_text"]


def test_mistrals_markup_is_found():
    assert rules(chunk(content="Well.") + chunk(content="[TOOL_CALLS]weather") + chunk("stop")) == [
        "reply_call_as_text"
    ]
    assert markup.markup_in("[TOOL_RESULTS]") is None


def test_a_long_text_is_neither_kept_nor_parsed(monkeypatch):
    reader, text = event_reader("chat"), chunk(content="word " * 200, tool_calls=None, function_call=None)
    reader.feed(text * 10)
    monkeypatch.setattr(framing.StreamEvent, "payload", None)
    assert reader.feed(text * 10 + chunk(reasoning_content="a < b")) == text * 10 + chunk(reasoning_content="a < b")
    monkeypatch.undo()
    tracemalloc.start()
    for _ in range(300):
        reader.feed(chunk(content="a < b " * 200))
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 50_000


def test_past_the_bound_a_stream_passes_unchecked_and_its_end_is_still_watched(monkeypatch):
    monkeypatch.setattr(assembly, "MAX_REPLY_BYTES", 5000)
    reader, part = event_reader("chat", holds=True), chunk(tool_calls=[piece("a", "x" * 1000, index=0)])
    assert b"".join(reader.feed(part) for _ in range(3)) == b""
    assert b"".join(reader.feed(part) for _ in range(7)) == part * 10
    assert not reader.complete
    assert reader.feed(DONE) + reader.finish() == DONE
    assert (reader.complete, CHAT.outputs_of_stream(reader.assembly)) == (True, [])


def test_an_event_of_a_call_that_does_not_parse_leaves_the_reply_unchecked():
    broken = chunk(tool_calls=[piece(None, '"a": 1', index=0)]).replace(b"}\n", b"\n")
    assert rules(chunk(tool_calls=[piece("weather", "{", index=0, id="1")]) + broken + DONE) == ["unreadable_reply"]


def named(kind, **fields):
    return event({"type": kind, **fields}, named=True)


@pytest.mark.parametrize(
    ("api", "flowing", "waiting"),
    [
        (
            "messages",
            named("content_block_start", index=0, content_block={"type": "server_tool_use", "name": "web_search"})
            + named("content_block_stop", index=0)
            + named("content_block_start", index=1, content_block={"type": "tool_use", "id": "a", "name": "weather"})
            + named("content_block_delta", index=1, delta={"type": "input_json_delta", "partial_json": "{}"}),
            named("content_block_stop", index=1) + named("ping") + named("message_stop"),
        ),
        (
            "responses",
            named("response.output_item.done", item={"type": "web_search_call"})
            + named("response.function_call_arguments.delta", delta="{}"),
            named("response.output_item.done", item={"type": "local_shell_call", "call_id": "a"})
            + named("response.completed", response={"status": "completed", "output": []}),
        ),
    ],
    ids=["messages", "responses"],
)
def test_only_a_call_for_the_agent_makes_events_wait(api, flowing, waiting):
    reader = event_reader(api, holds=True)
    assert reader.feed(flowing + waiting) == flowing
    assert reader.release() == waiting
    assert rules(flowing + waiting, api) == []


def test_a_call_that_comes_whole_in_the_first_event_is_judged():
    made = {"type": "tool_use", "id": "a", "name": "weather", "input": {}}
    opening = named("message_start", message={"content": [made, made], "stop_reason": "tool_use"})
    assert event_reader("messages", holds=True).feed(opening) == b""
    assert rules(opening + named("message_stop"), "messages") == ["reply_duplicate_call_id"]
    entries = apis.named("messages").replies.entries_of_bytes(opening + named("message_stop"), streamed=True)
    assert entries == [{"role": "assistant", "content": [made, made]}]


@pytest.mark.parametrize("arguments", ["{}", "", '{"a": "}"}'])
def test_a_name_in_every_chunk_does_not_have_the_arguments_read_again(monkeypatch, arguments):
    read, parse = [], assembly.parsed_arguments
    monkeypatch.setattr(assembly, "parsed_arguments", lambda text: read.append(len(text)) or parse(text))
    pieces = ['{"a": {}', *[arguments] * 500]
    stream = b"".join(
        chunk(tool_calls=[piece("weather", text, index=0, id=f"c{at}")]) for at, text in enumerate(pieces)
    )
    assert rules(stream + chunk("tool_calls") + DONE) == ["reply_arguments_not_json"]
    assert sum(read) <= len("".join(pieces))


@given(st.lists(st.sampled_from(["{", "}", '"', "\\", '\\"', '"a":', '"}"', "{}", '{"a":"', '"}', " ", ""])))
def test_the_end_of_an_object_is_found_wherever_its_pieces_are_cut(pieces):
    gathered = CHAT.assembly()
    for text in pieces:
        gathered.add("key", text)
        assert gathered.is_whole_object("key") == (type(assembly.parsed_arguments(gathered.joined("key"))) is dict)


def test_pieces_are_added_without_copying_what_came_before():
    """A copy shows as a peak of memory above what is kept."""
    cited = {"type": "content_block_delta", "index": 0, "delta": {"type": "citations_delta", "citation": None}}
    opened = {"type": "content_block_start", "index": 0, "content_block": {"type": "text"}}
    names = [{"choices": [{"delta": {"tool_calls": [piece(name * 8, index=0)]}}]} for name in "ab"]
    call = {"name": "f", "willContinue": True, **dict.fromkeys(map(str, range(5000)))}
    parts = [
        {"candidates": [{"content": {"parts": [{"functionCall": one}]}}]} for one in (call, {"willContinue": True})
    ]
    for api, (first, again) in {"messages": (opened, cited), "chat": names, "gemini": parts}.items():
        gathered = apis.named(api).replies.assembly(verbatim=True)
        for payload in (first, *[again] * 5000):
            gathered.gather(payload.get("type", ""), payload)
        tracemalloc.start()
        gathered.gather(again.get("type", ""), again)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20_000, api
