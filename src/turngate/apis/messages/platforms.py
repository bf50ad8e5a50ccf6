"""Handles Messages requests on Vertex and on Bedrock, where the path names the model."""

import re

from turngate.apis import aws_frames, bedrock
from turngate.apis.messages.replies import MessagesReplies
from turngate.apis.messages.writer import MessagesWriter
from turngate.model.findings import Json
from turngate.model.reply.events import ServerSentEvents
from turngate.model.reply.writer import Stream
from turngate.model.request.view import View

_VERTEX = re.compile(r"/publishers/anthropic/models/(?!count-tokens:)([^/]+):(?:stream)?rawPredict\Z", re.IGNORECASE)
# InvokeModel takes each maker's own body, and from the first Claude models also a bare prompt.
_TAKES_MESSAGES = re.compile(r"claude-(?!v[12]|instant)", re.IGNORECASE)
_INVOKE = ("invoke", "invoke-with-response-stream")


def on_vertex(path: str) -> str | None:
    """Returns the model, if this is a path to Claude on Vertex."""
    named = _VERTEX.search(path)
    return named[1] if named else None


def on_bedrock(path: str) -> tuple[str, bool] | None:
    """Returns the model and whether the reply is streamed, if this is a path to Claude on Bedrock."""
    found = bedrock.match(path, *_INVOKE)
    return found if found and _TAKES_MESSAGES.search(found[0]) else None


class AnyMessagesReplies(bedrock.RepliesInFrames, MessagesReplies):
    """Reads a Messages reply from any platform."""


class BedrockReplies(AnyMessagesReplies):
    def error_body(self, error: Json, request_id: str) -> Json:
        """Writes an error body that both boto3 and Anthropic's client can read."""
        return {**bedrock.error_fields(error), **super().error_body(error, request_id)}


class BedrockWriter(MessagesWriter):
    def streamed(self, view: View, reply: Json, target: str) -> Stream | None:
        if _INVOKE[1] not in target.partition("?")[0].casefold():
            return None
        events = filter(None, map(ServerSentEvents().event, self.stream(view, reply)))
        return Stream(aws_frames.CONTENT_TYPE.encode(), [aws_frames.chunk_frame(one.data) for one in events])
