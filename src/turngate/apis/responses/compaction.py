"""Handles the reply of /responses/compact, which is a shorter history to continue from, and not a model's turn."""

from turngate.apis.responses.replies import ResponsesReplies
from turngate.apis.responses.writer import ResponsesWriter
from turngate.model.findings import Json
from turngate.model.reply.outputs import Output
from turngate.model.reply.writer import Answer, Author, Stream
from turngate.model.request.view import View

_OBJECT = "response.compaction"


class RepliesOrCompactions(ResponsesReplies):
    def outputs(self, reply: Json) -> list[Output]:
        """A compaction repeats calls of the request, which the reply rules would take for new ones."""
        return [] if reply.get("object") == _OBJECT else super().outputs(reply)


class CompactionWriter(ResponsesWriter):
    def whole(self, view: View, answers: list[Answer], author: Author) -> Json:
        """The mock provider keeps the user's messages, and puts one opaque item in place of the rest."""
        reply = super().whole(view, answers, author)
        kept = [item for item in view.api.listed(view.body).get("input") or () if item.get("role") == "user"]
        summary = {"type": "compaction", "id": author.new_id("cmp_"), "encrypted_content": author.new_id("")}
        head = {name: reply[name] for name in ("id", "created_at", "usage")}
        return {**head, "object": _OBJECT, "output": [*({"type": "message", **item} for item in kept), summary]}

    def streamed(self, view: View, reply: Json, target: str) -> Stream | None:
        return None
