"""Holds what the APIs on Bedrock's runtime share: their routes, their errors and the framing of their streams."""

import re

from turngate.apis import aws_frames
from turngate.model.findings import Json
from turngate.model.json.decoding import as_text, encode
from turngate.model.reply.framing import Framing
from turngate.model.reply.replies import Replies
from turngate.model.request.route import Facts

_MODEL = re.compile("/model/(.+)", re.IGNORECASE | re.DOTALL)  # An ARN has a slash of its own.
_EXCEPTIONS = {
    "authentication_error": "AccessDeniedException",
    "permission_error": "AccessDeniedException",
    "not_found_error": "ResourceNotFoundException",
    "rate_limit_error": "ThrottlingException",
    "server_error": "ServiceUnavailableException",
}
_STREAM_EXCEPTIONS = {408: "internalServerException", 429: "throttlingException", 503: "serviceUnavailableException"}


def match(path: str, whole: str, streamed: str) -> tuple[str, bool] | None:
    """Returns the model that a path names, and whether its action is the one that streams."""
    resource, _, action = path.rpartition("/")
    named = _MODEL.search(resource) if action.casefold() in (whole, streamed) else None
    return (named[1], action.casefold() == streamed) if named else None


def error_fields(error: Json) -> Json:
    """AWS's SDKs read the message, and choose the exception's class by this name."""
    return {"__type": _EXCEPTIONS.get(error["type"], "ValidationException"), "message": error["message"]}


def error_headers(body: Json) -> list[tuple[bytes, bytes]]:
    """A scripted error's body is the caller's own, so it may have any name, or none."""
    name = as_text(body.get("__type"))
    return [(b"x-amzn-errortype", name.encode())] if name.isascii() and name.isalnum() else []


class RepliesInFrames(Replies):
    """This is the base for an API whose streams may come in AWS's frames."""

    def is_streamed(self, body: Json, facts: Facts) -> bool:
        return super().is_streamed(body, facts) if facts.streams is None else facts.streams

    def framing(self, content_type: str, *, streamed: bool) -> Framing | None:
        if content_type.startswith(aws_frames.CONTENT_TYPE):
            return aws_frames.AwsFrames()
        return super().framing(content_type, streamed=streamed)

    def failure(self, framing: Framing, status: int, error: Json) -> bytes:
        if not isinstance(framing, aws_frames.AwsFrames):
            return super().failure(framing, status, error)
        name = _STREAM_EXCEPTIONS.get(status, "validationException" if status < 500 else "internalServerException")
        return aws_frames.exception_frame(name, encode({"message": error["message"]}))

    def framing_of(self, data: bytes) -> Framing | None:
        return aws_frames.AwsFrames() if aws_frames.begins_a_stream(data) else super().framing_of(data)
