"""Gemini's and Bedrock's streams, however they are cut into chunks."""

import json

import pytest
from botocore.eventstream import EventStreamBuffer

import turngate
from tests.support.native import NATIVE, request
from turngate import apis
from turngate.apis import aws_frames
from turngate.model.reply.framing import StreamEvent
from turngate.model.reply.stream import StreamReader
from turngate.model.reply.writer import Answer, Author, MadeCall

G, B = NATIVE
TARGETS = [
    "/v1beta/models/m:streamGenerateContent?alt=sse",
    "/v1beta/models/m:streamGenerateContent",
    "/model/m/converse-stream",
    "/model/anthropic.claude-opus-4-8/invoke-with-response-stream",
]
CALL = MadeCall("id_1", "f", '{"city": "a \\" } ] \\\\"}', False, None)


def written(target, *calls, truncated=False):
    """The API, a request, and its reply both whole and as a stream."""
    api = apis.route(target).api
    asked = request(api.name) if api.name in NATIVE else {"messages": [], "tools": [{"name": "f"}]}
    view = apis.read(asked, api.name)
    whole = api.writer.whole(view, [Answer('Looking: {"é\\', list(calls), truncated)], Author(0, "{}x".format, {}))
    return api, asked, whole, api.writer.streamed(view, whole, target)


def reader_for(api, stream, **options):
    framing = api.replies.framing(stream.content_type.decode(), streamed=True)
    return StreamReader(framing, api.replies.assembly(), **options)


@pytest.mark.parametrize("size", [1, 7, 10**6])
@pytest.mark.parametrize("target", TARGETS)
def test_a_stream_passes_whole_and_says_what_its_reply_says(target, size):
    api, _, whole, stream = written(target, CALL)
    data, reader = b"".join(stream.frames), reader_for(api, stream, keep=10**6)
    passed = [reader.feed(data[at : at + size]) for at in range(0, len(data), size)]
    assert (b"".join(passed) + reader.finish(), reader.complete) == (data, True)
    (joined,), (meant,) = api.replies.entries_of_stream(reader.kept), api.replies.entries(whole)
    assert [part for part in joined[api.content_key] if part != {"text": ""}] == meant[api.content_key]


@pytest.mark.parametrize("target", TARGETS)
def test_a_cut_stream_ends_in_an_error_after_its_last_whole_frame(target):
    api, _, _, stream = written(target, CALL)
    reader, start = reader_for(api, stream), b"".join(stream.frames[:2])
    assert (reader.feed(start + stream.frames[2][:20]) + reader.finish(), reader.complete) == (start, False)
    after = reader_for(api, stream)
    after.feed(start + reader.error_frame(StreamEvent(b"", b'{"error": {"code": 503}}')))
    after.finish()
    assert after.assembly.failed


@pytest.mark.parametrize("target", TARGETS)
def test_bytes_in_another_framing_pass_unread(target):
    api, _, _, stream = written(target)
    reader, other = reader_for(api, stream), b'{"this is": "no stream at all"}\n\n'
    assert reader.feed(other) == other


def test_our_frames_are_those_that_botocore_reads():
    buffer = EventStreamBuffer()
    buffer.add_data(aws_frames.event_frame("messageStop", {"stopReason": "end_turn"}))
    (frame,) = buffer
    assert (frame.headers[":event-type"], json.loads(frame.payload)) == ("messageStop", {"stopReason": "end_turn"})


@pytest.mark.parametrize("target", TARGETS[:3])
@pytest.mark.parametrize(
    ("calls", "truncated", "rules"),
    [
        ([CALL], False, []),
        ([CALL, CALL], False, ["reply_duplicate_call_id"]),
        ([CALL._replace(name="h")], False, ["reply_unknown_tool"]),
        ([CALL._replace(arguments='{"ci')], False, ["reply_arguments_not_json"]),
        ([CALL._replace(arguments='{"ci')], True, ["reply_call_truncated"]),
    ],
)
def test_a_reply_gets_one_verdict_whole_and_streamed(target, calls, truncated, rules):
    api, asked, whole, stream = written(target, *calls, truncated=truncated)
    for reply in (whole, b"".join(stream.frames)):
        assert [finding.rule for finding in turngate.check_reply(asked, reply, api.name).findings] == rules


def chunks(*payloads):
    return b"".join(b"data: %b\r\n\r\n" % json.dumps(payload).encode() for payload in payloads)


def parts(*given, **candidate):
    return {"candidates": [{"content": {"role": "model", "parts": list(given)}, **candidate}]}


def test_a_blocked_prompt_and_arguments_in_pieces_are_no_faults():
    in_pieces = chunks(
        parts({"functionCall": {"name": "f", "willContinue": True}}),
        parts({"functionCall": {"partialArgs": [{"jsonPath": "$.city", "stringValue": "Oslo"}], "willContinue": True}}),
        parts({"functionCall": {}}, finishReason="STOP"),
    )
    for stream in (in_pieces, chunks({"promptFeedback": {"blockReason": "SAFETY"}})):
        assert turngate.check_reply(request(G), stream).findings == []
        assert apis.APIS[G].replies.entries_of_bytes(stream, streamed=True) == []


def test_reasoning_keeps_its_signature_in_the_journal():
    stream = chunks(
        parts({"text": "H", "thought": True}, {"text": "m.", "thought": True}, {"text": "Ye"}),
        parts({"text": "s.", "thoughtSignature": "c2ln"}, finishReason="STOP"),
    )
    (entry,) = apis.APIS[G].replies.entries_of_bytes(stream, streamed=True)
    assert entry["parts"] == [{"text": "Hm.", "thought": True}, {"text": "Yes.", "thoughtSignature": "c2ln"}]
    deltas = [{"delta": {"reasoningContent": one}} for one in ({"text": "H"}, {"text": "m."}, {"signature": "c2ln"})]
    frames = [aws_frames.event_frame("contentBlockDelta", delta) for delta in deltas]
    stream = b"".join([*frames, aws_frames.event_frame("messageStop", {"stopReason": "end_turn"})])
    (entry,) = apis.APIS[B].replies.entries_of_bytes(stream, streamed=True)
    assert entry["content"] == [{"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}}]
